-- $1 writes, $2 entries, $3 ttl.
INSERT INTO journal (run, sequence, entry)
SELECT position, journal_length, substr($2, value ->> '$.entry[0]', value ->> '$.entry[1]')
FROM json_each($1) CROSS JOIN runs
WHERE runs.id = value ->> 'id' AND epoch = value ->> 'epoch' AND journal_length = value ->> 'sequence'
    AND value ->> 'entry' IS NOT NULL;

-- A write that is repeated finds the journal at its next length already.
UPDATE runs SET
    journal_length = value ->> 'next_sequence',
    leased_until = CAST(unixepoch('subsec') * 1000 AS INTEGER) + $3
FROM json_each($1)
WHERE runs.id = value ->> 'id' AND epoch = value ->> 'epoch'
    AND journal_length BETWEEN value ->> 'sequence' AND value ->> 'next_sequence'
RETURNING id, epoch;
