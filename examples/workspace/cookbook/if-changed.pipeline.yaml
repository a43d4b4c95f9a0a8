description: Rebuilds only if the source has changed, and publishes either way. Try the param changed=no.
params: {changed: yes}
x-shell: &shell {name: shell, image: "busybox:1"}
tasks:
  - name: check
    env: {CHANGED: "${{ params.changed }}"}
    manifest: {<<: *shell, script: echo "changed=$CHANGED" >>"$DATATASK_OUTPUT"}
  - name: rebuild
    task: cookbook/work
    after: [check]
    when: {input: "${{ steps.check.outputs.changed }}", in: [yes]}
  - {name: reindex, task: cookbook/work, after: [rebuild]}
  - name: publish
    after: [check, reindex]
    env: {MESSAGE: "publishing; the rebuild was: ${{ steps.rebuild.state }}"}
    manifest: {<<: *shell, script: printf '%s\n' "$MESSAGE"}
