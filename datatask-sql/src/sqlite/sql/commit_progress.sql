-- $1 writes. Runs before the journals' lengths move on.
UPDATE runs SET
    state = value ->> 'state',
    open = value ->> 'open',
    started_at = value ->> 'started_at',
    finished_at = value ->> 'finished_at',
    cancel = iif(value ->> 'state' IN ('queued', 'running'), cancel, NULL)
FROM json_each($1)
WHERE runs.id = value ->> 'id' AND epoch = value ->> 'epoch' AND journal_length = value ->> 'sequence'
    AND value ->> 'state' IS NOT NULL;
