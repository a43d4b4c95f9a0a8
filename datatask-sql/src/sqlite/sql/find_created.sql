-- $1 a list of the one run that was to be created.
SELECT coalesce(
    (SELECT id FROM runs WHERE id = $1 ->> '$[0].id'),
    (SELECT id FROM runs WHERE request_key = $1 ->> '$[0].request_key')
);
