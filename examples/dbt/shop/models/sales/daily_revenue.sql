{{ config(materialized='incremental', unique_key='day') }}

select day, coalesce(sum(amount), 0) as revenue
from {{ ref('orders') }}
where status != 'returned'
{% if is_incremental() %}
    and day >= (select max(day) - 7 from {{ this }})
{% endif %}
group by day
