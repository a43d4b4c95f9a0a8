description: Raises an alert only if something failed. Try the param broken=orders,users.
params: {broken: none}
defaults: {env: {BROKEN: "${{ params.broken }}"}}
tasks:
  - {name: orders, task: cookbook/work}
  - {name: users, task: cookbook/work}
  - {name: report, task: cookbook/work, after: [orders, users]}
  - name: alert
    after: [report]
    run-if: failure
    env: {MESSAGE: "run ${{ run.id }} failed at ${{ run.failed-steps }}"}
    manifest: {name: alert, image: "busybox:1", script: printf '%s\n' "$MESSAGE"}
