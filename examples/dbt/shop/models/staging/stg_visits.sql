select visit_id, page, visited_at::date as day from {{ source('raw', 'visits') }}
