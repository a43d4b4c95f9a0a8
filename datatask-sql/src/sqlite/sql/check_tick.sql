-- $5 schedule, $6 version, $8 the active runs' ids in order, if they matter.
SELECT version FROM schedules
WHERE id = $5 AND version = $6 AND ($8 IS NULL OR $8 = (
    SELECT coalesce(string_agg(id, ',' ORDER BY id), '') FROM runs INDEXED BY active_runs
    WHERE target_key = schedules.target_key AND state IN ('queued', 'running')
));
