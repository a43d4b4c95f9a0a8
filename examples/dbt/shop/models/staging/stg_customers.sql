select customer_id, name, country_code, updated_at from {{ source('raw', 'customers') }}
