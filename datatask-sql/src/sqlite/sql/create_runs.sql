-- $1 runs, $2 headers and entries, $3 plans, $4 ttl.
-- A run that is already there leaves its position unused, so the later statements pass over it.
INSERT INTO runs (
    position, id, state, open, epoch, leased_until, journal_length, created_at, scheduled_time,
    started_at, finished_at, request_key, target_key, target, labels, header
)
SELECT
    last_run + 1 + key, value ->> 'id', value ->> 'state', value ->> 'open', 1,
    CAST(unixepoch('subsec') * 1000 AS INTEGER) + $4, 1,
    value ->> 'created_at', value ->> 'scheduled_time',
    value ->> 'started_at', value ->> 'finished_at',
    value ->> 'request_key', value ->> 'target_key', value ->> 'target', value ->> 'labels',
    substr($2, value ->> '$.header[0]', value ->> '$.header[1]')
FROM store CROSS JOIN json_each($1) WHERE true
ON CONFLICT DO NOTHING;

INSERT INTO plans (run, plan)
SELECT position, substr($3, value ->> '$.plan[0]', value ->> '$.plan[1]')
FROM store CROSS JOIN json_each($1) CROSS JOIN runs ON position = last_run + 1 + key;

INSERT INTO journal (run, sequence, entry)
SELECT position, 0, substr($2, value ->> '$.entry[0]', value ->> '$.entry[1]')
FROM store CROSS JOIN json_each($1) CROSS JOIN runs ON position = last_run + 1 + key;

INSERT INTO labels (label, run)
SELECT label.value, position
FROM store CROSS JOIN json_each($1) new CROSS JOIN runs ON position = last_run + 1 + new.key
CROSS JOIN json_each(new.value, '$.label_keys') label;

INSERT INTO periods
SELECT position / 256 * 256, created_at, created_at, scheduled_time, scheduled_time
FROM store CROSS JOIN runs WHERE position > last_run
ON CONFLICT (first_position) DO UPDATE SET
    min_created_at = min(periods.min_created_at, excluded.min_created_at),
    max_created_at = max(periods.max_created_at, excluded.max_created_at),
    min_scheduled_time = min(periods.min_scheduled_time, excluded.min_scheduled_time),
    max_scheduled_time = max(periods.max_scheduled_time, excluded.max_scheduled_time);

UPDATE store SET last_run = (SELECT max(position) FROM runs)
WHERE last_run < (SELECT max(position) FROM runs);
