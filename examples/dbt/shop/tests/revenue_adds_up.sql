select *
from (select sum(revenue) as by_day from {{ ref('daily_revenue') }})
cross join (select sum(revenue) as by_country from {{ ref('revenue_by_country') }})
where by_day != by_country
