-- $1 runs, $5 ticks, $7 the active runs that the guarded ticks know of.
SELECT 1 WHERE NOT EXISTS (
    SELECT 1 FROM json_each($5) tick LEFT JOIN schedules ON schedules.id = tick.value ->> 'schedule'
    WHERE schedules.version IS NOT tick.value ->> 'version' OR (tick.value ->> 'guarded' AND EXISTS (
        SELECT 1 FROM runs INDEXED BY active_runs
        WHERE target_key = schedules.target_key AND state IN ('queued', 'running')
            AND runs.id NOT IN (SELECT known.value FROM json_each($7) known)
    ))
) AND NOT EXISTS (
    SELECT 1 FROM json_each($1) CROSS JOIN runs ON request_key = value ->> 'request_key'
);
