-- $1 writes, $2 their data. Each statement acts only if the one before it changed a row.
UPDATE store SET last_value_version = last_value_version + 1
WHERE NOT EXISTS (
    SELECT 1 FROM json_each($1) AS item
    WHERE item.value ->> 'version' <> coalesce(
        (SELECT version FROM stored_values WHERE stored_values.key = item.value ->> 'key'), 0
    )
)
RETURNING last_value_version;

-- A value to delete is written too, so that the next statement can tell that this one acted.
INSERT INTO stored_values (key, version, data)
SELECT
    value ->> 'key', last_value_version,
    coalesce(substr($2, value ->> '$.data[0]', value ->> '$.data[1]'), x'')
FROM store CROSS JOIN json_each($1)
WHERE changes() > 0
ON CONFLICT (key) DO UPDATE SET version = excluded.version, data = excluded.data;

DELETE FROM stored_values
WHERE changes() > 0
    AND key IN (SELECT value ->> 'key' FROM json_each($1) WHERE value ->> 'data' IS NULL);
