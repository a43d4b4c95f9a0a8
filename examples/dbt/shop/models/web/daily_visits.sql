select day, count(*) as visits from {{ ref('stg_visits') }} group by day
