-- $4 chunks, $5 their data, $6 cuts. Runs before the journals' lengths move on.
INSERT INTO logs (run, step_key, attempt, first_line, end_line, byte_offset, resume_cursor, data)
SELECT
    position, value ->> 'step_key', value ->> 'attempt', value ->> 'first_line',
    value ->> 'end_line', value ->> 'byte_offset', value ->> 'resume_cursor',
    substr($5, value ->> '$.data[0]', value ->> '$.data[1]')
FROM json_each($4) CROSS JOIN runs
WHERE runs.id = value ->> 'id' AND epoch = value ->> 'epoch' AND journal_length = value ->> 'sequence'
ON CONFLICT DO NOTHING;

DELETE FROM logs WHERE rowid IN (
    SELECT logs.rowid
    FROM json_each($6) CROSS JOIN runs CROSS JOIN logs INDEXED BY logs_by_offset
    WHERE runs.id = value ->> 'id' AND epoch = value ->> 'epoch' AND journal_length = value ->> 'sequence'
        AND run = position AND step_key = value ->> 'step_key' AND attempt = value ->> 'attempt'
        AND byte_offset >= value ->> 'from_offset' AND byte_offset < value ->> 'end_offset'
);
