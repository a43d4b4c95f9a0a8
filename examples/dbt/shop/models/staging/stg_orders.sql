select order_id, customer_id, status, ordered_at::date as day from {{ source('raw', 'orders') }}
