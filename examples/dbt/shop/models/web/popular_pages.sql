select page, count(*) as visits
from {{ ref('stg_visits') }}
group by page
having count(*) >= {{ var('popular_from') }}
