select customer_id, country, coalesce(sum(amount) filter (status != 'returned'), 0) as revenue
from {{ ref('customers') }}
left join {{ ref('orders') }} using (customer_id)
group by customer_id, country
