{{ config(materialized='ephemeral') }}

select order_id, sum(amount) as amount
from {{ ref('stg_payments') }}
join {{ ref('payment_methods') }} using (method)
where is_revenue
group by order_id
