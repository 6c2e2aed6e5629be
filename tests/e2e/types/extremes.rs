//! The ordinary types of each family of engines, each with a low and a high value.

use rowtide_tests::{Engine, Family};

use self::Kind::{Float, Hex, Instant, Plain};

/// A type and two of its values, spelled as they read back. An *end* picks one of them, or NULL.
pub struct Extremes {
    pub declared: &'static str,
    values: [&'static str; 2],
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Written in quotes, and the same on every engine.
    Plain,
    /// Written as `X'00ff'`.
    Hex,
    /// Read as a double, since MySQL prints only six digits of a float.
    Float,
    /// In UTC, and shown with its offset where the engine keeps one.
    Instant,
}

impl Extremes {
    pub fn literal(&self, end: Option<usize>) -> String {
        match end.map(|end| self.values[end]) {
            None => "NULL".to_owned(),
            Some(value) if self.kind == Hex => format!("X'{}'", value.trim_start_matches(r"\x")),
            Some(value) => format!("'{value}'"),
        }
    }

    pub fn reading(&self, column: &str) -> String {
        if self.kind == Float { format!("CAST({column} AS {{double}})") } else { column.to_owned() }
    }

    pub fn shown(&self, end: Option<usize>, engine: Engine) -> String {
        let offset =
            if self.kind == Instant && engine.family() != Family::Mysql { "+00:00" } else { "" };
        end.map_or("<null>".to_owned(), |end| format!("{}{offset}", self.values[end]))
    }
}

pub fn of(family: Family) -> Vec<Extremes> {
    let own = match family {
        Family::Sqlite => SQLITE,
        Family::Mysql => MYSQL,
        Family::Postgres => POSTGRES,
    };
    let rows = STANDARD.iter().chain(own);
    rows.map(|&(declared, kind, low, high)| Extremes { declared, values: [low, high], kind })
        .collect()
}

type Row = (&'static str, Kind, &'static str, &'static str);

const STANDARD: &[Row] = &[
    ("SMALLINT", Plain, "-32768", "32767"),
    ("BIGINT", Plain, "-9223372036854775808", "9223372036854775807"),
    ("BOOLEAN", Plain, "0", "1"),
    ("DOUBLE PRECISION", Plain, "-1.7976931348623157e308", "2.2250738585072014e-308"),
    ("DOUBLE PRECISION", Plain, "0.1", "0.30000000000000004"),
    ("DECIMAL(15, 2)", Plain, "-9999999999999.99", "0.01"),
    ("CHAR(3)", Plain, "abc", "ΩΩΩ"),
    ("VARCHAR(4)", Plain, "", "😀😀😀😀"),
    ("TEXT", Plain, "007", "1e3"),
    ("DATE", Plain, "0001-01-01", "9999-12-31"),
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
    ("TIME", Plain, "-838:59:59", "838:59:59"),
    ("TIME(6)", Plain, "-00:00:00.000001", "23:59:59.999999"),
    ("DATETIME", Plain, "1000-01-01 00:00:00", "9999-12-31 23:59:59"),
    ("DATETIME(6)", Plain, "1000-01-01 00:00:00.000001", "9999-12-31 23:59:59.999999"),
    ("TIMESTAMP(6)", Instant, "1970-01-01 00:00:01", "2038-01-19 03:14:07.999999"),
];

const POSTGRES: &[Row] = &[
    ("integer", Plain, "-2147483648", "2147483647"),
    ("real", Float, "-3.4028234663852886e38", "16777215"),
    WIDE_DECIMAL,
    (
        "numeric",
        Plain,
        "-0.000000000000000000000000000001",
        "99999999999999999999999999999999999.999999999999999999999999999999",
    ),
    ("bytea", Plain, r"\x", r"\x00ff5c27"),
    ("uuid", Plain, "00000000-0000-0000-0000-000000000000", "ffffffff-ffff-ffff-ffff-ffffffffffff"),
    ("json", Plain, "null", r#"{"a": [1, true, "Ω"]}"#),
    ("jsonb", Plain, "[]", r#"{"a": [1, true, "Ω"]}"#),
    ("time", Plain, "00:00:00", "23:59:59.999999"),
    ("timestamp", Plain, "0001-01-01 00:00:00", "9999-12-31 23:59:59.999999"),
    ("timestamptz", Instant, "1000-01-01 00:00:00", "9999-12-31 23:59:59.999999"),
];
