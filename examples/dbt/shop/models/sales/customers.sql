select customer_id, name, country
from {{ ref('stg_customers') }}
left join {{ ref('countries') }} using (country_code)
