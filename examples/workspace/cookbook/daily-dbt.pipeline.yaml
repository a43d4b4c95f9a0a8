description: Runs dbt for the date of each tick. Backfill it to load past days.
schedule: 0 23 * * *
params: {day: "${{ run.scheduled-date }}"}
tasks:
  - {name: load, task: dbt/load-day, params: {day: "${{ params.day }}"}}
  - name: report
    task: dbt/query
    after: [load]
    params: {sql: "select * from {{ ref('daily_events') }} where day = '${{ params.day }}'"}
