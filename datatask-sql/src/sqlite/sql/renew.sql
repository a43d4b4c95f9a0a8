-- $1 leases, $2 ttl. Gives those that are lost, which is seldom any.
UPDATE runs SET leased_until = CAST(unixepoch('subsec') * 1000 AS INTEGER) + $2
FROM json_each($1)
WHERE runs.id = value ->> 'id' AND epoch = value ->> 'epoch';

SELECT value ->> 'id', value ->> 'epoch'
FROM json_each(iif(changes() < json_array_length($1), $1, '[]'))
WHERE NOT EXISTS (SELECT 1 FROM runs WHERE runs.id = value ->> 'id' AND epoch = value ->> 'epoch');
