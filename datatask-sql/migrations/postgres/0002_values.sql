-- Engines of format 1 may be running, so this only adds.

CREATE SEQUENCE value_versions;
-- Room in each page lets a value be rewritten without touching the index.
CREATE TABLE stored_values (
    key text COLLATE "C" PRIMARY KEY,
    version bigint NOT NULL,
    data bytea NOT NULL
) WITH (fillfactor = 50);
-- Compressing would take place while other writers wait.
ALTER TABLE stored_values ALTER data SET STORAGE EXTERNAL;

-- Each role may do with what is new what it may do with schedules, whoever runs this script.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format(
            'GRANT %s ON %s TO %s', privilege_type, added,
            CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
        )
        FROM (VALUES
            ('TABLE stored_values', 'schedules', 'r'),
            ('SEQUENCE value_versions', 'schedule_versions', 's')
        ) AS pairs (added, model, kind)
        JOIN pg_class ON pg_class.oid = model::regclass,
        aclexplode(coalesce(relacl, acldefault(kind::"char", relowner)))
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;
