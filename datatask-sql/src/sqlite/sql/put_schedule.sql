-- $1 id, $2 expected version, $3 target's key, $4 target, $5 progress, $6 spec.
INSERT OR REPLACE INTO schedules (id, version, target_key, target, progress, spec)
SELECT $1, last_schedule_version + 1, $3, $4, $5, $6 FROM store
WHERE $2 = coalesce((SELECT version FROM schedules WHERE id = $1), 0)
RETURNING version;

UPDATE store SET
    last_schedule_version = last_schedule_version + 1,
    schedules_revision = schedules_revision + 1
WHERE changes() > 0;
