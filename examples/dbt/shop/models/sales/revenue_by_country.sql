{{ config(materialized='view') }}

select country, sum(revenue) as revenue from {{ ref('customer_value') }} group by country
