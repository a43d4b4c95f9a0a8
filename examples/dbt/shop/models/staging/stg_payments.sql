{{ config(materialized='table') }}

select payment_id, order_id, method, {{ euros('cents') }} as amount
from {{ source('raw', 'payments') }}
