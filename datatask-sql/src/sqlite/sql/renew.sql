-- $1 leases, $2 ttl.
UPDATE runs SET leased_until = CAST(unixepoch('subsec') * 1000 AS INTEGER) + $2
FROM json_each($1)
WHERE runs.id = value ->> 'id' AND epoch = value ->> 'epoch'
RETURNING id, epoch;
