select order_id, customer_id, status, day, amount
from {{ ref('stg_orders') }}
left join {{ ref('order_payments') }} using (order_id)
