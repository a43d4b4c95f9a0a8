-- One day a run. Running a day again replaces its row, so a backfill is safe to repeat.
{{ config(materialized='incremental', unique_key='day') }}

select date '{{ var("day", run_started_at.date()) }}' as day, count(*) as events
from {{ source('tracking', 'events') }}
where happened_at::date = date '{{ var("day", run_started_at.date()) }}'
