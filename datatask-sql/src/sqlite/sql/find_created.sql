-- $1 the runs that were to be created.
SELECT coalesce(
    (SELECT runs.id FROM runs WHERE runs.id = value ->> 'id'),
    (SELECT runs.id FROM runs WHERE request_key = value ->> 'request_key')
)
FROM json_each($1) ORDER BY key;
