-- Dates and times, which are held as ticks of 100 ns. `src/types.rs` describes a zoned value.

CREATE FUNCTION sys.days(count numeric) RETURNS int8 LANGUAGE sql IMMUTABLE
RETURN count * 864000000000;

CREATE FUNCTION sys.zoned(wall int8, minutes_east int) RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN round((wall - minutes_east * 600000000::int8)::numeric, minutes_east + 840);

CREATE FUNCTION sys.minutes_east(zoned numeric) RETURNS int LANGUAGE sql IMMUTABLE
RETURN scale(zoned) - 840;

-- What the clock on the wall shows.
CREATE FUNCTION sys.local(zoned numeric) RETURNS int8 LANGUAGE sql IMMUTABLE
RETURN zoned::int8 + sys.minutes_east(zoned) * 600000000::int8;

CREATE FUNCTION sys.ticks(civil timestamp) RETURNS int8 LANGUAGE sql IMMUTABLE
RETURN (extract(epoch FROM civil) + 62135596800) * 10000000;

CREATE FUNCTION sys.civil(ticks int8) RETURNS timestamp LANGUAGE sql IMMUTABLE
RETURN date '0001-01-01' + (ticks / 864000000000)::int + ticks % 864000000000 / 10 * interval '1 us';

CREATE FUNCTION sys.in_range(ticks int8, first date, last date) RETURNS int8
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    IF ticks < sys.ticks(first) OR ticks >= sys.ticks(last + 1) THEN
        PERFORM sys.fail(242, 'The conversion of a date resulted in an out-of-range value.');
    END IF;
    RETURN ticks;
END $$;

-- The last moment of the year 9999 is rounded down.
CREATE FUNCTION sys.rounded(ticks int8, digits int) RETURNS int8 LANGUAGE sql IMMUTABLE STRICT
RETURN least(round(ticks::numeric, digits - 7), trunc(3155378975999999999::numeric, digits - 7));

CREATE FUNCTION sys.rounded_offset(zoned numeric, digits int) RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN round(sys.rounded(sys.in_range(zoned::int8, '0001-01-01', '9999-12-31'), digits), scale(zoned));

-- A datetime counts three-hundredths of a second.
CREATE FUNCTION sys.to_datetime(ticks int8) RETURNS int8 LANGUAGE sql IMMUTABLE
RETURN sys.in_range(round(round(ticks * 0.00003) * 100000.0 / 3.00000)::int8, '1753-01-01', '9999-12-31');

CREATE FUNCTION sys.to_smalldatetime(ticks int8) RETURNS int8 LANGUAGE sql IMMUTABLE
RETURN sys.in_range((ticks + 300000000) / 600000000 * 600000000, '1900-01-01', '2079-06-06');

-- Reads ISO 8601 and American dates.
-- The old types take neither an offset nor more than three digits of a second.
CREATE FUNCTION sys.parse_time(x text, is_old bool) RETURNS numeric
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    part text[] := regexp_match(btrim(x) COLLATE "C",
        '^(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?/\d\d?/\d{4}|\d{8})?[ T]?'
        '(?:([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:\.(\d{1,9}))?)?)?'
        ' ?(?:Z|([+-])(\d\d):([0-5]\d))?$');
    east int := coalesce((part[6] || 1)::int * (part[7]::int * 60 + part[8]::int), 0);
BEGIN
    IF part IS NULL OR abs(east) > 840 OR is_old AND (length(part[5]) > 3 OR part[6] IS NOT NULL) THEN
        PERFORM sys.fail(241, 'Conversion failed when converting date and/or time from character string.');
    END IF;
    RETURN sys.zoned(
        sys.ticks(coalesce(part[1], '1900-01-01')::date)
            + ((coalesce(part[2]::int * 3600 + part[3]::int * 60, 0)
                + concat(0, part[4], '.', part[5])::numeric) * 10000000)::int8,
        east);
END $$;

CREATE FUNCTION sys.spell(ticks int8, digits int) RETURNS text LANGUAGE sql IMMUTABLE
RETURN to_char(sys.civil(ticks), 'YYYY-MM-DD HH24:MI:SS')
    || CASE digits WHEN 0 THEN '' ELSE '.' || left(lpad((ticks % 10000000)::text, 7, '0'), digits) END;

CREATE FUNCTION sys.spell_offset(zoned numeric, digits int) RETURNS text LANGUAGE sql IMMUTABLE
RETURN sys.spell(sys.local(zoned), digits)
    || CASE WHEN sys.minutes_east(zoned) < 0 THEN ' -' ELSE ' +' END
    || to_char(abs(sys.minutes_east(zoned)) * interval '1 minute', 'HH24:MI');

CREATE FUNCTION sys.switch_offset(zoned numeric, zone text) RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN round(zoned, scale(sys.parse_time('12:00' || zone, false)));

-- The server's zone is UTC.
CREATE FUNCTION sys.now() RETURNS numeric LANGUAGE sql STABLE
RETURN sys.zoned(sys.ticks(statement_timestamp() AT TIME ZONE 'UTC'), 0);
