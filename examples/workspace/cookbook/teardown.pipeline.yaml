description: Creates a cluster, uses it, and deletes it whatever happens. Try the params exit-code=1, or seconds=60 to time out or cancel.
params: {seconds: 0, exit-code: 0}
x-shell: &shell {name: shell, image: "busybox:1", stop-grace: 2s}
tasks:
  - name: create
    rerun: true
    manifest: {<<: *shell, script: echo "id=cluster-$DATATASK_RUN_ID" | tee -a "$DATATASK_OUTPUT"}
  - name: use
    after: [create]
    timeout: 30s
    env:
      CLUSTER: ${{ steps.create.outputs.id }}
      DURATION: ${{ params.seconds }}
      CODE: ${{ params.exit-code }}
    manifest: {<<: *shell, script: echo "using $CLUSTER"; sleep "$DURATION"; exit "$CODE"}
  - name: delete
    after: [use]
    run-if: always
    env: {CLUSTER: "${{ steps.create.outputs.id ?? 'nothing' }}"}
    manifest: {<<: *shell, script: echo "deleting $CLUSTER"}
