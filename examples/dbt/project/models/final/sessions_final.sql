select user_id, session_number, min(happened_at) as started_at, count(*) as events
from {{ ref('session_events') }}
group by user_id, session_number
