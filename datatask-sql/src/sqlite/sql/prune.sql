-- $1 time, $2 how many at most. A trigger deletes what belongs to each run.
DELETE FROM runs WHERE position IN (
    SELECT position FROM runs child INDEXED BY closed_runs
    WHERE NOT open AND finished_at < $1 AND NOT EXISTS (
        SELECT 1 FROM runs parent
        WHERE child.request_key GLOB 'parent:*'
            AND parent.id = substr(child.request_key, 8, length(child.request_key) - length(child.id) - 8)
    )
    LIMIT $2
)
RETURNING position;
