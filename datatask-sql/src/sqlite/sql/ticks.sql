-- $5 ticks, $6 their progress.
UPDATE store SET last_schedule_version = last_schedule_version + 1;

UPDATE schedules SET
    progress = substr($6, value ->> '$.progress[0]', value ->> '$.progress[1]'),
    version = (SELECT last_schedule_version FROM store)
FROM json_each($5)
WHERE schedules.id = value ->> 'schedule';
