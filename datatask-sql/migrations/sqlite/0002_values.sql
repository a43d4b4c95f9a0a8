-- Engines of format 1 may be running, so this only adds.

ALTER TABLE store ADD COLUMN last_value_version INTEGER NOT NULL DEFAULT 0;

CREATE TABLE stored_values (
    key TEXT PRIMARY KEY,
    version INTEGER NOT NULL,
    data BLOB NOT NULL
) STRICT;
