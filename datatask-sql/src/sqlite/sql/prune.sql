-- $1 time, $2 how many at most. A trigger deletes what belongs to each run.
DELETE FROM runs WHERE position IN (
    SELECT position FROM runs INDEXED BY closed_runs WHERE NOT open AND finished_at < $1 LIMIT $2
)
RETURNING position;
