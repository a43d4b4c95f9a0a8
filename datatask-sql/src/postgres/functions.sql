-- Each write is one call to a function below, so a transaction never waits for its client, and a
-- client that freezes holds no lock.
--
-- Edit and add functions freely, naming each with the schema "this". That stands for a prefix made
-- from this file's hash, so each release calls its own. Those in the first migration serve 0.1.0.

CREATE OR REPLACE FUNCTION this.now_ms() RETURNS bigint LANGUAGE sql VOLATILE AS $$
    SELECT floor(date_part('epoch', clock_timestamp()) * 1000)::bigint
$$;

-- The bytes that a span, [start, length], stands for.
CREATE OR REPLACE FUNCTION this.part(blob bytea, span jsonb) RETURNS bytea LANGUAGE sql IMMUTABLE AS $$
    SELECT substr(blob, (span ->> 0)::integer, (span ->> 1)::integer)
$$;

-- Writers take turns until they commit. So positions become visible in order, a tick sees every
-- run of its target, and batches cannot deadlock. The key spells "datatask". Every release must take
-- this same lock, since they can share a database.
CREATE OR REPLACE FUNCTION this.take_turn() RETURNS void LANGUAGE sql VOLATILE AS $$
    SELECT pg_advisory_xact_lock(7233190438446920555)
$$;

-- Gives the id under which each run is stored.
CREATE OR REPLACE FUNCTION this.create_runs(batch text, small bytea, plan_data bytea, ttl bigint)
RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    item jsonb;
    holder text;
    created bigint;
BEGIN
    PERFORM this.take_turn();
    FOR item IN SELECT jsonb_array_elements(batch::jsonb) LOOP
        holder := coalesce(
            (SELECT id FROM runs WHERE id = item ->> 'id'),
            (SELECT id FROM runs WHERE request_key = item ->> 'request_key')
        );
        RETURN NEXT coalesce(holder, item ->> 'id');
        CONTINUE WHEN holder IS NOT NULL;

        INSERT INTO runs (
            id, state, open, epoch, leased_until, journal_length, created_at, scheduled_time,
            started_at, finished_at, request_key, target_key, target, labels, header
        ) VALUES (
            item ->> 'id', item ->> 'state', (item ->> 'open')::boolean, 1, this.now_ms() + ttl, 1,
            (item ->> 'created_at')::bigint, (item ->> 'scheduled_time')::bigint,
            (item ->> 'started_at')::bigint, (item ->> 'finished_at')::bigint,
            item ->> 'request_key', item ->> 'target_key', item ->> 'target', item ->> 'labels',
            this.part(small, item -> 'header')
        ) RETURNING position INTO created;
        INSERT INTO plans VALUES (created, this.part(plan_data, item -> 'plan'));
        INSERT INTO journal (run, sequence, entry) VALUES (created, 0, this.part(small, item -> 'entry'));
        INSERT INTO labels SELECT jsonb_array_elements_text(item -> 'label_keys'), created;
        INSERT INTO periods
        SELECT position / 256 * 256, created_at, created_at, scheduled_time, scheduled_time
        FROM runs WHERE position = created
        ON CONFLICT (first_position) DO UPDATE SET
            min_created_at = least(periods.min_created_at, excluded.min_created_at),
            max_created_at = greatest(periods.max_created_at, excluded.max_created_at),
            min_scheduled_time = least(periods.min_scheduled_time, excluded.min_scheduled_time),
            max_scheduled_time = greatest(periods.max_scheduled_time, excluded.max_scheduled_time);
    END LOOP;
END $$;

-- Gives the lease of each write that is accepted.
CREATE OR REPLACE FUNCTION this.commit_writes(
    writes text, entries bytea, ttl bigint, chunks text, chunk_data bytea, cuts text
) RETURNS TABLE (held_id text, held_epoch bigint) LANGUAGE plpgsql AS $$
DECLARE
    item record;
    stored record;
    -- The positions, by id, of the runs whose write is accepted and is no repeat.
    ids text[] := '{}';
    positions bigint[] := '{}';
    fresh jsonb;
BEGIN
    PERFORM this.take_turn();
    FOR item IN SELECT * FROM jsonb_to_recordset(writes::jsonb) AS w (
        id text, epoch bigint, sequence bigint, next_sequence bigint, entry jsonb,
        state text, open boolean, started_at bigint, finished_at bigint
    ) LOOP
        UPDATE runs SET journal_length = item.next_sequence, leased_until = this.now_ms() + ttl
        WHERE id = item.id AND epoch = item.epoch AND journal_length = item.sequence
        RETURNING position INTO stored;
        IF FOUND THEN
            ids := ids || item.id;
            positions := positions || stored.position;
            IF item.entry IS NOT NULL THEN
                INSERT INTO journal (run, sequence, entry)
                VALUES (stored.position, item.sequence, this.part(entries, item.entry));
            END IF;
            IF item.state IS NOT NULL THEN
                UPDATE runs SET
                    state = item.state, open = item.open,
                    started_at = item.started_at, finished_at = item.finished_at,
                    cancel = CASE WHEN item.state IN ('queued', 'running') THEN cancel END
                WHERE position = stored.position;
            END IF;
        ELSE
            -- A write that is repeated finds the journal at its next length already.
            UPDATE runs SET leased_until = this.now_ms() + ttl
            WHERE id = item.id AND epoch = item.epoch AND journal_length = item.next_sequence;
            CONTINUE WHEN NOT FOUND;
        END IF;
        held_id := item.id;
        held_epoch := item.epoch;
        RETURN NEXT;
    END LOOP;
    IF chunks = '[]' AND cuts = '[]' THEN
        RETURN;
    END IF;

    fresh := jsonb_object(ids, positions::text[]);
    INSERT INTO logs
    SELECT
        (fresh ->> id)::bigint, step_key, attempt, first_line, end_line, byte_offset,
        resume_cursor, this.part(chunk_data, data)
    FROM jsonb_to_recordset(chunks::jsonb) AS c (
        id text, step_key text, attempt bigint, first_line bigint, end_line bigint,
        byte_offset bigint, resume_cursor text, data jsonb
    )
    WHERE fresh ? id
    ON CONFLICT DO NOTHING;

    FOR item IN SELECT (fresh ->> id)::bigint AS run, c.* FROM jsonb_to_recordset(cuts::jsonb) AS c (
        id text, step_key text, attempt bigint, from_offset bigint, end_offset bigint
    ) LOOP
        DELETE FROM logs
        WHERE run = item.run AND step_key = item.step_key AND attempt = item.attempt
            AND byte_offset >= item.from_offset AND byte_offset < item.end_offset;
    END LOOP;
END $$;

-- Gives each lease that is lost.
CREATE OR REPLACE FUNCTION this.renew_leases(leases text, ttl bigint)
RETURNS TABLE (held_id text, held_epoch bigint) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM this.take_turn();
    FOR held_id, held_epoch IN
        SELECT * FROM jsonb_to_recordset(leases::jsonb) AS l (id text, epoch bigint)
    LOOP
        UPDATE runs SET leased_until = this.now_ms() + ttl WHERE id = held_id AND epoch = held_epoch;
        IF NOT FOUND THEN
            RETURN NEXT;
        END IF;
    END LOOP;
END $$;

-- Gives the position of each run that it deletes. It touches only closed runs and can be slow, so
-- it takes no turn.
CREATE OR REPLACE FUNCTION this.prune_runs(cutoff bigint, most bigint) RETURNS SETOF bigint LANGUAGE plpgsql AS $$
DECLARE
    expired bigint;
    last_deleted bigint := 0;
BEGIN
    FOR expired IN
        SELECT position FROM runs WHERE NOT open AND finished_at < cutoff AND (
            SELECT parent.position FROM runs parent
            WHERE runs.request_key LIKE 'parent:%' AND parent.id = split_part(runs.request_key, ':', 2)
        ) IS NULL
        ORDER BY finished_at LIMIT most FOR UPDATE SKIP LOCKED
    LOOP
        WITH deleted AS (DELETE FROM journal WHERE run = expired RETURNING position)
        SELECT greatest(last_deleted, max(position)) INTO last_deleted FROM deleted;
        DELETE FROM logs WHERE run = expired;
        DELETE FROM plans WHERE run = expired;
        DELETE FROM labels WHERE run = expired;
        DELETE FROM runs WHERE position = expired;
        RETURN NEXT expired;
    END LOOP;
    IF last_deleted = 0 THEN
        RETURN;
    END IF;
    -- Runs are created in the order of their positions, so only the last period can gain one.
    DELETE FROM periods WHERE first_position IN (
        SELECT first_position FROM periods
        WHERE first_position < (SELECT max(first_position) FROM periods) AND (
            SELECT position FROM runs
            WHERE position >= first_position AND position < first_position + 256
            ORDER BY position LIMIT 1
        ) IS NULL
        FOR UPDATE SKIP LOCKED
    );
    UPDATE store SET pruned_through = last_deleted WHERE pruned_through < last_deleted;
END $$;

-- The next four give a row if they made their change.
CREATE OR REPLACE FUNCTION this.put_schedule(
    schedule text, expected bigint, new_target_key text, new_target text,
    new_progress bytea, new_spec bytea
) RETURNS SETOF boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM this.take_turn();
    IF expected = coalesce((SELECT version FROM schedules WHERE id = schedule), 0) THEN
        DELETE FROM schedules WHERE id = schedule;
        INSERT INTO schedules VALUES (
            schedule, nextval('schedule_versions'), new_target_key, new_target, new_progress, new_spec
        );
        UPDATE store SET schedules_revision = schedules_revision + 1;
        RETURN NEXT true;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION this.remove_schedule(schedule text) RETURNS SETOF boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM this.take_turn();
    DELETE FROM schedules WHERE id = schedule;
    IF FOUND THEN
        UPDATE store SET schedules_revision = schedules_revision + 1;
        RETURN NEXT true;
    END IF;
END $$;

-- `active` is the active runs' ids in order, if they matter; `cancels` maps ids to strengths.
CREATE OR REPLACE FUNCTION this.commit_tick(
    batch text, small bytea, plan_data bytea, ttl bigint,
    schedule text, expected bigint, new_progress bytea, active text, cancels text
) RETURNS SETOF boolean LANGUAGE plpgsql AS $$
DECLARE
    request record;
BEGIN
    PERFORM this.take_turn();
    UPDATE schedules SET progress = new_progress, version = nextval('schedule_versions')
    WHERE id = schedule AND version = expected AND (active IS NULL OR active = (
        SELECT coalesce(string_agg(runs.id, ',' ORDER BY runs.id), '') FROM runs
        WHERE runs.target_key = schedules.target_key AND state IN ('queued', 'running')
    ));
    IF FOUND THEN
        FOR request IN SELECT * FROM jsonb_each_text(cancels::jsonb) LOOP
            UPDATE runs SET cancel = greatest(cancel, request.value::bigint)
            WHERE id = request.key AND state IN ('queued', 'running');
        END LOOP;
        PERFORM this.create_runs(batch, small, plan_data, ttl);
        RETURN NEXT true;
    END IF;
END $$;

-- `known` lists the active runs that the guarded ticks know of.
CREATE OR REPLACE FUNCTION this.commit_ticks(
    batch text, small bytea, plan_data bytea, ttl bigint, ticks text, new_progress bytea, known text
) RETURNS SETOF boolean LANGUAGE plpgsql AS $$
DECLARE
    items jsonb := ticks::jsonb;
    -- An object, whose keys are found by bisection.
    known_ids jsonb := (
        SELECT coalesce(jsonb_object_agg(id, true), '{}') FROM jsonb_array_elements_text(known::jsonb) id
    );
    item record;
BEGIN
    PERFORM this.take_turn();
    FOR item IN SELECT * FROM jsonb_to_recordset(items) AS t (schedule text, version bigint, guarded boolean) LOOP
        PERFORM FROM schedules
        WHERE id = item.schedule AND version = item.version AND (NOT item.guarded OR 0 = (
            SELECT count(*) FROM runs
            WHERE runs.target_key = schedules.target_key AND state IN ('queued', 'running')
                AND NOT known_ids ? runs.id
        ));
        IF NOT FOUND THEN
            RETURN;
        END IF;
    END LOOP;
    FOR item IN SELECT * FROM jsonb_to_recordset(batch::jsonb) AS r (request_key text) LOOP
        PERFORM FROM runs WHERE request_key = item.request_key;
        IF FOUND THEN
            RETURN;
        END IF;
    END LOOP;
    FOR item IN SELECT * FROM jsonb_to_recordset(items) AS t (schedule text, progress jsonb) LOOP
        UPDATE schedules
        SET progress = this.part(new_progress, item.progress), version = nextval('schedule_versions')
        WHERE id = item.schedule;
    END LOOP;
    PERFORM this.create_runs(batch, small, plan_data, ttl);
    RETURN NEXT true;
END $$;

-- Gives the values' new version, if every write names the stored one. Writers of values take turns
-- among themselves, which also guards keys that have no row, and delays no commit of runs. Every
-- release must take this same lock.
CREATE OR REPLACE FUNCTION this.write_values(writes text, new_data bytea)
RETURNS SETOF bigint LANGUAGE plpgsql AS $$
DECLARE
    items jsonb := writes::jsonb;
    item record;
    new_version bigint;
BEGIN
    PERFORM pg_advisory_xact_lock(7233190438446920557);
    FOR item IN SELECT * FROM jsonb_to_recordset(items) AS w (key text, version bigint) LOOP
        IF item.version <> coalesce((SELECT version FROM stored_values WHERE key = item.key), 0) THEN
            RETURN;
        END IF;
    END LOOP;
    new_version := nextval('value_versions');
    FOR item IN SELECT * FROM jsonb_to_recordset(items) AS w (key text, data jsonb) LOOP
        IF item.data IS NULL THEN
            DELETE FROM stored_values WHERE key = item.key;
        ELSE
            INSERT INTO stored_values VALUES (item.key, new_version, this.part(new_data, item.data))
            ON CONFLICT (key) DO UPDATE SET version = excluded.version, data = excluded.data;
        END IF;
    END LOOP;
    RETURN NEXT new_version;
END $$;

-- Needs what any write needs: the tables, the turn and a flush. Nothing that a reader sees changes.
CREATE OR REPLACE FUNCTION this.probe(bytes bigint) RETURNS void LANGUAGE plpgsql
SET lock_timeout = '3s' AS $$
BEGIN
    PERFORM this.take_turn();
    LOCK runs, periods, labels, plans, journal, logs, schedules IN ROW EXCLUSIVE MODE;
    -- Format 1 lacks this table.
    IF to_regclass('stored_values') IS NOT NULL THEN
        LOCK stored_values IN ROW EXCLUSIVE MODE;
    END IF;
    UPDATE store SET pruned_through = pruned_through;
    IF bytes > 0 THEN
        -- No run has position 0, and logs are stored uncompressed.
        INSERT INTO logs VALUES (0, '', 0, 0, 0, 0, NULL, repeat('x', bytes::integer)::bytea);
        DELETE FROM logs WHERE run = 0;
    END IF;
END $$;
