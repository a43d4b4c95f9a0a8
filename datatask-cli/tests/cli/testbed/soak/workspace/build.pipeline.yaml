schedule: "* * * * *"
overlap: allow
catch-up: all
params: {data: good}
tasks:
  - {name: sales, wait: {run: sales}}
  - {name: crm, wait: {run: crm}}
  - name: dbt
    task: job
    after: [sales, crm]
    pool: warehouse
    produces: [main.*]
    env: {DATA: "${{ params.data }}"}
    params:
      work: |
        [ "$DATA" = good ] || { report '{"part": "test", "state": "failed"}'; exit 1; }
        report '{"part": "test", "state": "succeeded"}'
        report '{"dataset": "main.revenue"}'
        echo "run=$DATATASK_RUN_ID" >>"$DATATASK_OUTPUT"
  - name: docs
    task: job
    after: [dbt]
    env: {BUILT_BY: "${{ steps.dbt.outputs.run }}"}
    params: {work: '[ "$BUILT_BY" = "$DATATASK_RUN_ID" ]'}
