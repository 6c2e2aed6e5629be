-- Row versions, readers that wait for writers, application locks, and who waits for whom.
--
-- All are advisory locks. One with a single key is a transaction's first row version. Of two keys,
-- the first tells what the second is:
--   1: nothing; the lock guards the version counter
--   2: a table with uncommitted changes
--   3: a table under TABLOCKX
--   4: the hash of an application lock

CREATE SEQUENCE sys.row_version;
SELECT setval('sys.row_version', 2000);

CREATE FUNCTION sys.next_version() RETURNS bytea LANGUAGE plpgsql AS $$
DECLARE
    version int8;
BEGIN
    IF current_setting('tsql.has_version', true) = 'on' THEN
        RETURN int8send(nextval('sys.row_version'));
    END IF;
    PERFORM pg_advisory_lock_shared(1, 0);
    version := nextval('sys.row_version');
    PERFORM pg_advisory_xact_lock(version), set_config('tsql.has_version', 'on', true);
    PERFORM pg_advisory_unlock_shared(1, 0);
    RETURN int8send(version);
END $$;

-- Its argument names the rowversion column.
CREATE FUNCTION sys.stamp_version() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RETURN jsonb_populate_record(NEW, jsonb_build_object(TG_ARGV[0], sys.next_version()::text));
END $$;

CREATE FUNCTION sys.dbts() RETURNS bytea LANGUAGE sql
RETURN (SELECT int8send(last_value) FROM sys.row_version);

CREATE FUNCTION sys.min_active_rowversion() RETURNS bytea LANGUAGE plpgsql SET lock_timeout = 0 AS $$
DECLARE
    bound int8;
BEGIN
    PERFORM pg_advisory_lock(1, 0);
    SELECT last_value + 1 INTO bound FROM sys.row_version;
    SELECT least(bound, min(classid::int8 << 32 | objid::int8)) INTO bound FROM pg_locks
    WHERE locktype = 'advisory' AND objsubid = 1 AND database = sys.db_id();
    PERFORM pg_advisory_unlock(1, 0);
    RETURN int8send(bound);
END $$;

CREATE PROCEDURE sys.mark(kind int, target oid) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(kind, target::int);
END $$;

-- Waits until no other transaction has marked the table. In a queue it would hold up new writers.
CREATE PROCEDURE sys.await(kind int, target oid) LANGUAGE plpgsql AS $$
DECLARE
    patience interval := nullif(current_setting('lock_timeout'), '0')::interval;
BEGIN
    WHILE NOT pg_try_advisory_lock(kind, target::int) LOOP
        IF clock_timestamp() > statement_timestamp() + patience THEN
            RAISE lock_not_available;
        END IF;
        PERFORM pg_sleep(0.02);
    END LOOP;
    PERFORM pg_advisory_unlock(kind, target::int);
END $$;

CREATE PROCEDURE sys.require_snapshots() LANGUAGE plpgsql AS $$
BEGIN
    PERFORM sys.fail(3952, format(
        'Snapshot isolation transaction failed accessing database ''%s'' because snapshot isolation '
        'is not allowed in this database.', name))
    FROM sys.this_database WHERE snapshot_isolation_state = 0;
END $$;

-- The status of sp_getapplock for an exclusive lock. A negative patience has no end.
CREATE FUNCTION sys.get_applock(resource text, for_session bool, milliseconds int) RETURNS int
LANGUAGE plpgsql AS $$
DECLARE
    status int := 0;
BEGIN
    WHILE NOT (CASE WHEN for_session THEN pg_try_advisory_lock(4, hashtext(resource))
                    ELSE pg_try_advisory_xact_lock(4, hashtext(resource)) END) LOOP
        IF milliseconds >= 0
           AND clock_timestamp() >= statement_timestamp() + milliseconds * interval '1 ms' THEN
            RETURN -1;
        END IF;
        status := 1;
        PERFORM pg_sleep(0.02);
    END LOOP;
    RETURN status;
END $$;

CREATE FUNCTION sys.release_applock(resource text) RETURNS int LANGUAGE sql
RETURN CASE WHEN pg_advisory_unlock(4, hashtext(resource)) THEN 0
            ELSE sys.fail(1223, 'Cannot release the application lock: it is not currently held.')::int END;

-- A session's application_name is its login's id, a space, and its program.
CREATE VIEW sys.dm_exec_sessions AS
SELECT pid AS session_id, name AS login_name, substring(application_name FROM ' (.*)') AS program_name
FROM pg_stat_activity JOIN sys.server_principals ON principal_id::text = split_part(application_name, ' ', 1)
WHERE sys.has_permission('VIEW SERVER STATE') OR pid = pg_backend_pid();

-- The blocker of a session that polls is not known, and is given as -1.
CREATE VIEW sys.sysprocesses AS
SELECT pid AS spid,
       CASE WHEN wait_event = 'PgSleep' THEN -1 ELSE coalesce((pg_blocking_pids(pid))[1], 0) END AS blocked
FROM sys.dm_exec_sessions JOIN pg_stat_activity ON pid = session_id;

CREATE VIEW sys.dm_exec_requests AS
SELECT session_id, CASE wait_event WHEN 'ClientWrite' THEN 'ASYNC_NETWORK_IO' END AS wait_type
FROM sys.dm_exec_sessions JOIN pg_stat_activity ON pid = session_id AND state = 'active';

CREATE VIEW sys.dm_tran_locks AS
SELECT 'APPLICATION' AS resource_type, pid AS request_session_id
FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2 AND classid = 4;
