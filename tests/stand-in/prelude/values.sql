-- The schemas, the collations, and conversions between numbers, text and bytes.

CREATE SCHEMA sys;
ALTER SCHEMA public RENAME TO dbo;
COMMENT ON SCHEMA dbo IS '{"name": "dbo"}';

-- Text is held as bpchar, and must keep its trailing spaces on the way into a function.
UPDATE pg_cast SET castfunc = 0, castmethod = 'b'
WHERE castsource = 'bpchar'::regtype AND casttarget = 'text'::regtype;

DO $$
DECLARE
    name text;
    rules text;
BEGIN
    FOR name, rules IN
        SELECT concat(family, kind, suffix), definition
        FROM unnest('{sql_latin1_general_cp1, sql_latin1_general_cp437, sql_latin1_general_cp850,
                      latin1_general, latin1_general_100, cyrillic_general, greek, japanese,
                      chinese_prc}'::text[]) AS family,
             unnest('{"", _sc, _utf8, _sc_utf8}'::text[]) AS suffix,
             (VALUES ('_ci_ai', 'provider = icu, deterministic = false, locale = ''und-u-ks-level1'''),
                     ('_ci_as', 'provider = icu, deterministic = false, locale = ''und-u-ks-level2'''),
                     ('_cs_as', 'provider = icu, locale = ''und'''),
                     ('_bin', 'locale = ''C'''),
                     ('_bin2', 'locale = ''C''')) AS kinds (kind, definition)
        WHERE suffix = '' OR family LIKE '%100'
    LOOP
        EXECUTE format('CREATE COLLATION sys.%I (%s)', name, rules);
    END LOOP;
END $$;

-- Raises one of SQL Server's errors.
CREATE FUNCTION sys.fail(number int, message text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RAISE USING MESSAGE = message, HINT = number;
END $$;

CREATE FUNCTION sys.within(x numeric, low numeric, high numeric) RETURNS numeric
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    IF x NOT BETWEEN low AND high THEN
        PERFORM sys.fail(8115, format('Arithmetic overflow error, value = %s.', x));
    END IF;
    RETURN x;
END $$;

-- The length of text in the units that its type is declared in.
CREATE FUNCTION sys.units(x text, charset text) RETURNS int LANGUAGE sql IMMUTABLE
RETURN CASE WHEN charset = 'Utf8' OR octet_length(x) = length(x) THEN octet_length(x)
            ELSE length(x) + regexp_count(x COLLATE "C", '[\U00010000-\U0010FFFF]') END;

-- Brings text into a character set and a length. If strict, only spaces may be cut off.
CREATE FUNCTION sys.fit(x text, charset text, most int, pads bool, is_strict bool) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    kept text COLLATE "C" := x;
BEGIN
    IF charset = 'Windows1252' AND octet_length(kept) > length(kept) THEN
        kept := regexp_replace(kept, '[\U00010000-\U0010FFFF]', '??', 'g');
        kept := regexp_replace(kept, '[^\x01-\x7f\xa0-\xff\uFDD0€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ]', '?', 'g');
    END IF;
    IF sys.units(kept, charset) > most THEN
        IF is_strict AND sys.units(rtrim(kept), charset) > most THEN
            PERFORM sys.fail(2628, 'String or binary data would be truncated.');
        END IF;
        kept := left(kept, most);
        WHILE sys.units(kept, charset) > most LOOP
            kept := left(kept, -1);
        END LOOP;
    END IF;
    RETURN CASE WHEN pads THEN kept || repeat(' ', most - sys.units(kept, charset)) ELSE kept END;
END $$;

CREATE FUNCTION sys.fit(x bytea, most int, pads bool, is_strict bool) RETURNS bytea
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF length(x) > most THEN
        IF is_strict THEN
            PERFORM sys.fail(2628, 'String or binary data would be truncated.');
        END IF;
        RETURN substr(x, 1, most);
    END IF;
    RETURN CASE WHEN pads THEN x || decode(repeat('00', most - length(x)), 'hex') ELSE x END;
END $$;

-- The last bytes of a binary value as a big-endian integer. Only tinyint is unsigned.
CREATE FUNCTION sys.integer(x bytea, width int) RETURNS int8 LANGUAGE sql IMMUTABLE
RETURN (SELECT CASE width WHEN 1 THEN n & 255 ELSE n << 64 - 8 * width >> 64 - 8 * width END
        FROM (SELECT ('x' || right(repeat('0', 16) || encode(x, 'hex'), 16))::bit(64)::int8) AS t (n));

CREATE FUNCTION sys.unit(code int) RETURNS bytea LANGUAGE sql IMMUTABLE
RETURN substr(int4send(code % 256 * 256 + code / 256), 3);

CREATE FUNCTION sys.encoded(x text, charset text) RETURNS bytea
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    plain text COLLATE "C" := x;
BEGIN
    IF charset <> 'Utf16' THEN
        RETURN coalesce((
            SELECT string_agg(convert_to(part, CASE charset WHEN 'Windows1252' THEN 'WIN1252' ELSE 'UTF8' END),
                              '\x00' ORDER BY at)
            FROM string_to_table(plain, U&'\FDD0') WITH ORDINALITY AS parts (part, at)), '');
    END IF;
    RETURN coalesce((
        SELECT string_agg(CASE WHEN code = 64976 THEN '\x0000'
                               WHEN code < 65536 THEN sys.unit(code)
                               ELSE sys.unit(55232 + code / 1024) || sys.unit(56320 + code % 1024) END,
                          '' ORDER BY at)
        FROM string_to_table(plain, NULL) WITH ORDINALITY AS letters (letter, at), ascii(letter) AS code), '');
END $$;

CREATE FUNCTION sys.shuffled(x bytea, places int[]) RETURNS bytea LANGUAGE sql IMMUTABLE STRICT
RETURN (SELECT string_agg(substr(x, place + 1, 1), '' ORDER BY at)
        FROM unnest(places) WITH ORDINALITY AS places (place, at));

CREATE FUNCTION sys.guid_from(x bytea) RETURNS bytea LANGUAGE sql IMMUTABLE
RETURN sys.shuffled(sys.fit(x, 16, true, false), '{10, 11, 12, 13, 14, 15, 8, 9, 6, 7, 4, 5, 0, 1, 2, 3}');

-- The bytes of a uniqueidentifier in the order of its text.
CREATE FUNCTION sys.guid_spelling(x bytea) RETURNS bytea LANGUAGE sql IMMUTABLE
RETURN sys.shuffled(x, '{15, 14, 13, 12, 11, 10, 9, 8, 6, 7, 0, 1, 2, 3, 4, 5}');

CREATE FUNCTION sys.parse_guid(x text) RETURNS bytea LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    IF x COLLATE "C" !~* '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}' THEN
        PERFORM sys.fail(8169, 'Conversion failed when converting to uniqueidentifier.');
    END IF;
    RETURN sys.shuffled(uuid_send(left(x, 36)::uuid),
                        '{10, 11, 12, 13, 14, 15, 8, 9, 7, 6, 5, 4, 3, 2, 1, 0}');
END $$;

