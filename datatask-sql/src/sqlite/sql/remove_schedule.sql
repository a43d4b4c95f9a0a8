-- $1 id.
DELETE FROM schedules WHERE id = $1 RETURNING version;

UPDATE store SET schedules_revision = schedules_revision + 1 WHERE changes() > 0;
