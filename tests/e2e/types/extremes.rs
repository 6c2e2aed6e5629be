//! The types of each family of engines, each with a low and a high value.

use rowtide_tests::{Database, Engine, Family};

use self::Kind::{Bits, Float, Hex, Instant, Interval, Money, Plain, Spatial, Unicode};

/// A type and some of its values, spelled as they read back. An *end* picks one of them, or NULL.
#[derive(Debug)]
pub struct Extremes {
    pub declared: &'static str,
    pub values: Vec<String>,
    pub kind: Kind,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    /// Written in quotes, and the same on every engine.
    Plain,
    /// Written as `X'00ff'` or `0x00ff`.
    Hex,
    /// Read as a double, since MySQL prints only six digits of a float.
    Float,
    /// In UTC, and shown with its offset where the engine keeps one.
    Instant,
    /// Written and read as a number.
    Bits,
    /// Read as months, days and seconds.
    Interval,
    /// Read as a decimal, since tiberius would make a double of it, and PostgreSQL add a currency.
    Money,
    /// Read from SQL Server as `nvarchar`, since tiberius cannot decode it.
    Unicode,
    /// Written as [`Hex`], and read from SQL Server as `varbinary`.
    Spatial,
}

impl Extremes {
    pub fn literal(&self, end: Option<usize>, engine: Engine) -> String {
        match end.map(|end| &self.values[end]) {
            None => "NULL".to_owned(),
            Some(value) if matches!(self.kind, Hex | Spatial) => {
                match (engine, value.trim_start_matches(r"\x")) {
                    (Engine::Mssql, digits) => format!("0x{digits}"),
                    (_, digits) => format!("X'{digits}'"),
                }
            }
            Some(value) if self.kind == Bits => value.clone(),
            Some(value) => format!("{{N}}'{}'", value.replace('\'', "''")),
        }
    }

    pub fn reading(&self, column: &str, engine: Engine) -> String {
        let read_as = match (self.kind, engine) {
            (Float, _) => "{double}",
            (Money, Engine::Mssql | Engine::Postgres) => "decimal(23, 4)",
            (Money, Engine::Sqlite) => return format!("rtrim({column}, '0')"),
            (Bits, Engine::Mysql | Engine::Mariadb) => "UNSIGNED",
            (Interval, Engine::Postgres) => return INTERVAL_PARTS.replace('?', column),
            (Unicode, Engine::Mssql) => "nvarchar(4000)",
            (Spatial, Engine::Mssql) => "varbinary(max)",
            _ => return column.to_owned(),
        };
        format!("CAST({column} AS {read_as})")
    }

    pub fn shown(&self, end: Option<usize>, engine: Engine) -> String {
        let offset =
            if self.kind == Instant && engine.family() != Family::Mysql { "+00:00" } else { "" };
        end.map_or("<null>".to_owned(), |end| format!("{}{offset}", self.values[end]))
    }
}

const INTERVAL_PARTS: &str = "
    'P' || extract(year FROM ?) * 12 + extract(month FROM ?) || 'M' || extract(day FROM ?) || 'DT'
    || extract(hour FROM ?) * 3600 + extract(minute FROM ?) * 60 + extract(second FROM ?) || 'S'";

pub fn of(engine: Engine) -> Vec<Extremes> {
    let own: &[_] = match engine {
        Engine::Sqlite => &[OUTSIDE_MSSQL, SQLITE],
        Engine::Mssql => &[MSSQL],
        Engine::Mysql => &[OUTSIDE_MSSQL, MYSQL],
        Engine::Mariadb => &[OUTSIDE_MSSQL, MYSQL, MARIADB],
        Engine::Postgres => &[OUTSIDE_MSSQL, POSTGRES],
    };
    STANDARD.iter().chain(own.iter().copied().flatten()).map(Extremes::from).collect()
}

/// Creates the types that are not built in.
pub fn define_own_types(database: &Database) {
    if database.engine() == Engine::Postgres {
        database.execute(
            "CREATE TYPE mood AS ENUM ('sad', 'it''s ok');
             CREATE TYPE visit AS (who text, at timestamptz);
             CREATE TYPE floatrange AS RANGE (subtype = float8);
             CREATE DOMAIN code AS varchar(3) CHECK (VALUE <> '');
             CREATE DOMAIN host AS inet",
        );
    }
}

/// Types of SQL Server that make the journey to another engine and back together.
pub struct Group {
    pub name: &'static str,
    rows: &'static [Row],
}

impl Group {
    const fn of(name: &'static str, rows: &'static [Row]) -> Self {
        Self { name, rows }
    }

    pub fn types(&self) -> Vec<Extremes> {
        self.rows.iter().map(Extremes::from).collect()
    }
}

type Row = (&'static str, Kind, &'static str, &'static str);

impl From<&Row> for Extremes {
    fn from(&(declared, kind, low, high): &Row) -> Self {
        Self { declared, values: vec![low.into(), high.into()], kind }
    }
}

const STANDARD: &[Row] = &[
    ("SMALLINT", Plain, "-32768", "32767"),
    ("BIGINT", Plain, "-9223372036854775808", "9223372036854775807"),
    ("DOUBLE PRECISION", Plain, "-1.7976931348623157e308", "2.2250738585072014e-308"),
    ("DOUBLE PRECISION", Plain, "0.1", "0.30000000000000004"),
    ("DECIMAL(15, 2)", Plain, "-9999999999999.99", "0.01"),
    ("{text}", Plain, "007", "1e3"),
    ("DATE", Plain, "0001-01-01", "9999-12-31"),
];

const OUTSIDE_MSSQL: &[Row] = &[
    ("BOOLEAN", Plain, "0", "1"),
    ("CHAR(3)", Plain, "abc", "ΩΩΩ"),
    ("VARCHAR(4)", Plain, "", "😀😀😀😀"),
];

const SQLITE: &[Row] = &[
    ("INTEGER", Plain, "-9223372036854775808", "9223372036854775807"),
    ("REAL", Plain, "-1e300", "16777217.5"),
    ("VARCHAR(2)", Plain, "a", "longer than declared"),
    ("BLOB", Hex, r"\x", r"\x00ff5c27"),
    ("DATETIME", Plain, "0001-01-01 00:00:00", "9999-12-31 23:59:59.999999"),
];

const WIDE_DECIMAL: Row = (
    "DECIMAL(38, 13)",
    Plain,
    "-9999999999999999999999999.9999999999999",
    "1234567890123456789012345.0000000000001",
);

/// The rest are in [`MSSQL_GROUPS`].
const MSSQL: &[Row] = &[
    ("bit", Plain, "0", "1"),
    ("tinyint", Plain, "0", "255"),
    ("int", Plain, "-2147483648", "2147483647"),
    ("real", Float, "-3.4028234663852886e38", "16777215"),
    WIDE_DECIMAL,
    ("nchar(3)", Plain, "abc", "ΩΩΩ"),
    ("nvarchar(8)", Plain, "", "😀😀😀😀"),
    ("binary(2)", Hex, r"\x0000", r"\xff20"),
    ("varbinary(4)", Hex, r"\x", r"\x00ff5c27"),
    ("time(6)", Plain, "00:00:00", "23:59:59.999999"),
    ("datetime2(6)", Plain, "0001-01-01 00:00:00", "9999-12-31 23:59:59.999999"),
];

const MYSQL: &[Row] = &[
    ("TINYINT", Plain, "-128", "127"),
    ("TINYINT(1)", Plain, "-1", "4"),
    ("TINYINT UNSIGNED", Plain, "0", "255"),
    ("SMALLINT UNSIGNED", Plain, "0", "65535"),
    ("MEDIUMINT", Plain, "-8388608", "8388607"),
    ("INT", Plain, "-2147483648", "2147483647"),
    ("INT UNSIGNED", Plain, "0", "4294967295"),
    ("BIGINT UNSIGNED", Plain, "0", "18446744073709551615"),
    ("FLOAT", Float, "-1.5", "16777215"),
    WIDE_DECIMAL,
    ("LONGTEXT", Plain, "", "Ωж"),
    ("ENUM('small', 'large')", Plain, "small", "large"),
    ("JSON", Plain, "null", r#"{"a": [1, true, "Ω"]}"#),
    ("BINARY(2)", Hex, r"\x0000", r"\xff20"),
    ("VARBINARY(4)", Hex, r"\x", r"\x00ff5c27"),
    ("BLOB", Hex, r"\x", r"\x00ff5c27"),
    ("YEAR", Plain, "1901", "2155"),
    ("BIT(1)", Bits, "0", "1"),
    ("BIT(9)", Bits, "0", "511"),
    ("BIT(64)", Bits, "0", "18446744073709551615"),
    ("INT(5) UNSIGNED ZEROFILL", Bits, "0", "4294967295"),
    ("FLOAT(7, 2)", Float, "-1.5", "99999.75"),
    (r"ENUM('2', '1', 'it''s', 'a\b', '')", Plain, "1", r"a\b"),
    ("ENUM('🙂', '🙁') COLLATE utf8mb4_bin", Plain, "🙂", "🙁"),
    ("SET('a', 'b', 'c')", Plain, "", "a,c"),
    ("TINYTEXT CHARSET latin1", Plain, "", "€ßÿ"),
    ("VARCHAR(1000) CHARSET ascii", Plain, "", "?~"),
    ("VARCHAR(3) CHARSET cp1251", Plain, "", "Жё?"),
    ("CHAR(3) CHARSET sjis", Plain, "", r"表\ｱ"),
    ("VARCHAR(3) CHARSET gbk", Plain, "", "汉字"),
    ("VARCHAR(3) CHARSET ucs2", Plain, "", "Ωж"),
    ("VARCHAR(3) CHARSET utf16", Plain, "", "Ω😀"),
    ("MEDIUMTEXT CHARSET utf32", Plain, "", "Ω😀"),
    // The SRID, then well-known binary.
    (
        "POINT",
        Hex,
        r"\x00000000010100000000000000000008400000000000001040",
        r"\xe6100000010100000000000000008066400000000000805640",
    ),
    (
        "GEOMETRY",
        Hex,
        r"\x00000000010700000000000000",
        r"\x000000000102000000020000009a9999999999b93f000000000000000000000000000008400000000000001040",
    ),
    ("TIME", Plain, "-838:59:59", "838:59:59"),
    ("TIME(6)", Plain, "-00:00:00.000001", "23:59:59.999999"),
    ("DATETIME", Plain, "1000-01-01 00:00:00", "9999-12-31 23:59:59"),
    ("DATETIME(6)", Plain, "1000-01-01 00:00:00.000001", "9999-12-31 23:59:59.999999"),
    ("TIMESTAMP(6)", Instant, "1970-01-01 00:00:01", "2038-01-19 03:14:07.999999"),
];

const MARIADB: &[Row] = &[
    ("INET4", Plain, "0.0.0.0", "255.255.255.255"),
    ("INET6", Plain, "::", "2001:db8::ff00:42:8329"),
    ("UUID", Plain, "00000000-0000-0000-0000-000000000000", "123e4567-e89b-12d3-a456-426655440000"),
];

const POSTGRES: &[Row] = &[
    ("integer", Plain, "-2147483648", "2147483647"),
    ("real", Float, "-3.4028234663852886e38", "16777215"),
    WIDE_DECIMAL,
    (
        "numeric",
        Plain,
        "-0.0000000000000000000000000000000000000001",
        "9999999999999999999999999999999999999999.9999999999999999999999999999999999999999",
    ),
    ("bytea", Plain, r"\x", r"\x00ff5c27"),
    ("uuid", Plain, "00000000-0000-0000-0000-000000000000", "ffffffff-ffff-ffff-ffff-ffffffffffff"),
    ("json", Plain, "null", r#"{"a": [1, true, "Ω"]}"#),
    ("jsonb", Plain, "[]", r#"{"a": [1, true, "Ω"]}"#),
    ("time", Plain, "00:00:00", "23:59:59.999999"),
    ("timestamp", Plain, "0001-01-01 00:00:00", "9999-12-31 23:59:59.999999"),
    ("timestamptz", Instant, "1000-01-01 00:00:00", "9999-12-31 23:59:59.999999"),
    ("interval", Interval, "P-14M3DT-0.000001S", "P2147483647M2147483647DT3600.500000S"),
    ("interval(3)", Interval, "P0M1DT0.001000S", "P1M0DT0.000000S"),
    ("interval year to month", Interval, "P-1M0DT0.000000S", "P14M0DT0.000000S"),
    ("money", Money, "-92233720368547758.08", "92233720368547758.07"),
    ("numeric(3, -2)", Plain, "-99900", "100"),
    ("oid", Plain, "0", "4294967295"),
    ("timetz", Plain, "00:00:00+15:59", "24:00:00-15:59"),
    ("bit(3)", Plain, "000", "101"),
    ("varbit", Plain, "", "0010"),
    ("inet", Plain, "10.0.0.1", "2001:db8::1/64"),
    ("cidr", Plain, "10.0.0.1/32", "::/0"),
    ("macaddr", Plain, "00:00:00:00:00:00", "08:00:2b:01:02:03"),
    ("macaddr8", Plain, "00:00:00:00:00:00:00:00", "08:00:2b:01:02:03:04:05"),
    ("xml", Plain, "<a></a>", "text\n\n<b c='1'>Ω &amp; 😀</b>"),
    ("point", Plain, "(0.1,-1e+300)", "(NaN,Infinity)"),
    ("line", Plain, "{1,-1,0}", "{0,1,0.30000000000000004}"),
    ("lseg", Plain, "[(0,0),(0,0)]", "[(1,2),(3,4)]"),
    ("box", Plain, "(2,2),(0,0)", "(4,1),(0,0)"),
    ("path", Plain, "[(0,0),(1,1)]", "((0,0),(1,1))"),
    ("polygon", Plain, "((0,0))", "((0,0),(1,1),(2,0))"),
    ("circle", Plain, "<(0,0),1>", "<(1,1),1>"),
    ("tsvector", Plain, "", "'a':1A,3 'it''s'"),
    ("tsquery", Plain, "'a'", "'a':* & !( 'b' <-> 'c' )"),
    ("jsonpath", Plain, "$", r#"$."a"[*]?(@ > 1)"#),
    ("pg_lsn", Plain, "0/0", "FFFFFFFF/FFFFFFFF"),
    ("pg_snapshot", Plain, "1:1:", "10:20:10,14"),
    ("regtype", Plain, "integer", "character varying"),
    (r#""char""#, Plain, "", r"\377"),
    ("name", Plain, "", "Ωmega"),
    ("bigint[]", Plain, "{}", "[0:1][1:2]={{1,NULL},{3,4}}"),
    ("varchar(4)[]", Plain, r#"{"",NULL,"NULL"}"#, r#"{"a,\"\\",😀}"#),
    ("bytea[]", Plain, "{}", r#"{"\\x00ff"}"#),
    ("timestamptz[]", Plain, "{infinity}", r#"{"2024-06-01 12:00:00.5+00"}"#),
    ("int4range", Plain, "empty", "[1,)"),
    ("daterange", Plain, "(,)", r#"["0044-03-15 BC",infinity]"#),
    ("tstzrange", Plain, "empty", r#"["2024-06-01 12:00:00+00",)"#),
    ("nummultirange", Plain, "{}", "{[1.50,2],(3,4)}"),
    ("mood", Plain, "sad", "it's ok"),
    ("mood[]", Plain, "{}", r#"{sad,"it's ok"}"#),
    ("visit", Plain, "(,)", r#"("a b","2024-06-01 12:00:00+00")"#),
    ("floatrange", Plain, "empty", "[0.1,1e+300)"),
    ("code", Plain, "a", "ΩΩΩ"),
    ("host", Plain, "10.0.0.1", "::1"),
];

pub const MSSQL_GROUPS: &[Group] = &[
    Group::of("ordinary", MSSQL),
    Group::of(
        "exact_numbers",
        &[
            ("money", Money, "-922337203685477.5808", "922337203685477.5807"),
            ("smallmoney", Money, "-214748.3648", "214748.3647"),
            (
                "decimal(38, 0)",
                Plain,
                "-99999999999999999999999999999999999999",
                "99999999999999999999999999999999999999",
            ),
            (
                "numeric(38, 30)",
                Plain,
                "-99999999.999999999999999999999999999999",
                "0.000000000000000000000000000001",
            ),
        ],
    ),
    Group::of(
        "coarse_times",
        &[
            ("datetime", Plain, "1753-01-01 00:00:00.003", "9999-12-31 23:59:59.997"),
            ("datetime", Plain, "1899-12-31 23:59:59.993", "1900-01-01 00:00:00.007"),
            ("smalldatetime", Plain, "1900-01-01 00:00:00", "2079-06-06 23:59:00"),
            ("datetime2(0)", Plain, "0001-01-01 00:00:00", "9999-12-31 23:59:59"),
            ("time(0)", Plain, "00:00:00", "23:59:59"),
            ("date", Plain, "0001-01-01", "9999-12-31"),
        ],
    ),
    Group::of(
        "guids",
        &[(
            "uniqueidentifier",
            Plain,
            "00112233-4455-6677-8899-aabbccddeeff",
            "ffffffff-ffff-ffff-ffff-ffffffffffff",
        )],
    ),
    Group::of(
        "padding",
        &[
            ("char(4)", Plain, "    ", "ab  "),
            ("nchar(4)", Plain, "    ", " Ω  "),
            ("varchar(4)", Plain, " ", "ab  "),
            ("binary(4)", Hex, r"\x00000000", r"\xff000000"),
        ],
    ),
    Group::of(
        "large_objects",
        &[
            ("varchar(max)", Plain, "", "größe"),
            ("nvarchar(max)", Plain, "", "Ωж😀"),
            ("varbinary(max)", Hex, r"\x", r"\x00ff5c27"),
            ("text", Plain, "", "größe"),
            ("ntext", Plain, "", "Ωж😀"),
            ("image", Hex, r"\x", r"\x00ff5c27"),
        ],
    ),
    Group::of(
        "code_pages",
        &[
            ("varchar(4) COLLATE SQL_Latin1_General_CP1_CI_AS", Unicode, "", "€ßÿŒ"),
            ("varchar(4) COLLATE Cyrillic_General_CI_AS", Unicode, "", "ЖжЁё"),
            ("varchar(4) COLLATE Japanese_CI_AS", Unicode, "", "表示"),
        ],
    ),
    Group::of(
        "code_pages_that_tiberius_lacks",
        &[
            ("char(4) COLLATE SQL_Latin1_General_CP437_CI_AS", Unicode, "    ", "Ω░╬é"),
            ("varchar(4) COLLATE SQL_Latin1_General_CP850_CI_AS", Unicode, "", "Øð░é"),
            ("varchar(8) COLLATE Latin1_General_100_CI_AS_SC_UTF8", Unicode, "", "Ωж😀"),
        ],
    ),
    Group::of("sysname", &[("sysname", Plain, "", "Ωmega")]),
    Group::of("xml", &[("xml", Plain, "<a/>", r#"text<b c="1">Ω &amp; 😀</b>"#)]),
    Group::of("hierarchyid", &[("hierarchyid", Unicode, "/", "/1/-2.5/300/")]),
    // Points, in SQL Server's own format: the SRID, a version, flags and two doubles.
    Group::of(
        "spatial",
        &[
            (
                "geometry",
                Spatial,
                r"\x00000000010c00000000000000000000000000000000",
                r"\x00000000010c00000000000008400000000000001040",
            ),
            (
                "geography",
                Spatial,
                r"\xe6100000010c00000000008056c000000000008066c0",
                r"\xe6100000010c00000000008056400000000000806640",
            ),
        ],
    ),
];
