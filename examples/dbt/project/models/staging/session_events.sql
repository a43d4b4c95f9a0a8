-- A user's session ends after half an hour with no event.
with gaps as (
    select
        *,
        happened_at - lag(happened_at) over (partition by user_id order by happened_at) as gap
    from {{ source('tracking', 'events') }}
)

select
    event_id,
    user_id,
    happened_at,
    count(*) filter (where gap is null or gap > interval 30 minute)
        over (partition by user_id order by happened_at) as session_number
from gaps
