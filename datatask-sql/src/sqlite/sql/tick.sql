-- $5 schedule, $7 progress, $9 cancel requests, at most one for each run.
UPDATE store SET last_schedule_version = last_schedule_version + 1;

UPDATE schedules SET progress = $7, version = (SELECT last_schedule_version FROM store)
WHERE id = $5;

UPDATE runs SET cancel = max(coalesce(cancel, 0), request.value)
FROM json_each($9) request
-- The plus keeps the planner on the index of ids.
WHERE runs.id = request.key AND +state IN ('queued', 'running');
