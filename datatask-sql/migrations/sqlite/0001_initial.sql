-- Times are microseconds since 1970, except `leased_until`, which is milliseconds.
-- Columns named `run` hold the run's position.

PRAGMA application_id = 0x4454736b; -- "DTsk"

CREATE TABLE store (
    last_run INTEGER NOT NULL,
    pruned_through INTEGER NOT NULL,
    last_schedule_version INTEGER NOT NULL,
    schedules_revision INTEGER NOT NULL
) STRICT;
INSERT INTO store VALUES (0, 0, 0, 0);

CREATE TABLE runs (
    position INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    state TEXT NOT NULL,
    open INTEGER NOT NULL,
    epoch INTEGER NOT NULL,
    leased_until INTEGER NOT NULL,
    journal_length INTEGER NOT NULL,
    cancel INTEGER,
    created_at INTEGER NOT NULL,
    scheduled_time INTEGER NOT NULL,
    started_at INTEGER,
    finished_at INTEGER,
    request_key TEXT,
    target_key TEXT NOT NULL,
    target TEXT NOT NULL,
    labels TEXT NOT NULL,
    header BLOB NOT NULL
) STRICT;
CREATE UNIQUE INDEX runs_by_request_key ON runs (request_key) WHERE request_key IS NOT NULL;
CREATE INDEX runs_by_target ON runs (target_key);
CREATE INDEX runs_by_state ON runs (state);
CREATE INDEX runs_by_created_at ON runs (created_at);
CREATE INDEX runs_by_scheduled_time ON runs (scheduled_time);
CREATE INDEX open_runs ON runs (position) WHERE open;
CREATE INDEX closed_runs ON runs (finished_at) WHERE NOT open;
CREATE INDEX active_runs ON runs (target_key) WHERE state IN ('queued', 'running');
CREATE INDEX runs_to_cancel ON runs (cancel) WHERE cancel IS NOT NULL;

-- The earliest and latest times among each 256 positions. They tell a search by time which
-- positions to walk.
CREATE TABLE periods (
    first_position INTEGER PRIMARY KEY,
    min_created_at INTEGER NOT NULL,
    max_created_at INTEGER NOT NULL,
    min_scheduled_time INTEGER NOT NULL,
    max_scheduled_time INTEGER NOT NULL
) STRICT;

CREATE TABLE labels (
    label TEXT NOT NULL,
    run INTEGER NOT NULL,
    PRIMARY KEY (label, run)
) STRICT, WITHOUT ROWID;
CREATE INDEX labels_by_run ON labels (run);

CREATE TABLE plans (
    run INTEGER PRIMARY KEY,
    plan BLOB NOT NULL
) STRICT;

CREATE TABLE journal (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    run INTEGER NOT NULL,
    sequence INTEGER NOT NULL,
    entry BLOB NOT NULL,
    UNIQUE (run, sequence)
) STRICT;

CREATE TABLE logs (
    run INTEGER NOT NULL,
    step_key TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    first_line INTEGER NOT NULL,
    end_line INTEGER NOT NULL,
    byte_offset INTEGER NOT NULL,
    resume_cursor TEXT,
    data BLOB NOT NULL,
    UNIQUE (run, step_key, attempt, first_line)
) STRICT;
CREATE INDEX logs_by_offset ON logs (run, step_key, attempt, byte_offset);

CREATE TABLE schedules (
    id TEXT PRIMARY KEY,
    version INTEGER NOT NULL,
    target_key TEXT NOT NULL,
    target TEXT NOT NULL,
    progress BLOB NOT NULL,
    spec BLOB NOT NULL
) STRICT;

CREATE TRIGGER delete_run AFTER DELETE ON runs BEGIN
    UPDATE store SET pruned_through = max(pruned_through, (
        SELECT position FROM journal WHERE run = old.position ORDER BY sequence DESC LIMIT 1
    ));
    DELETE FROM journal WHERE run = old.position;
    DELETE FROM logs WHERE run = old.position;
    DELETE FROM plans WHERE run = old.position;
    DELETE FROM labels WHERE run = old.position;
    DELETE FROM periods WHERE first_position = old.position / 256 * 256 AND NOT EXISTS (
        SELECT 1 FROM runs WHERE position >= first_position AND position < first_position + 256
    );
END;
