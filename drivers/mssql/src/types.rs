//! SQL Server's types, and the carrier of each. [`crate::design`] goes the other way.
//!
//! | Logical type | Read from | Carrier |
//! |---|---|---|
//! | `Bool` | `bit` | `bit` |
//! | `Int` | `tinyint` to `bigint` | `bigint` |
//! | `Float32`, `Float64` | `real`, `float` | `float` |
//! | `Decimal` | `decimal`, `numeric`, `money`, `smallmoney` | `decimal` out, `nvarchar` in |
//! | `Text` | the `char` and `text` types, `xml`, `hierarchyid` | `nvarchar` |
//! | `Bytes` | the `binary` types, `image`, `rowversion`, `geography`, `geometry` | `varbinary` |
//! | `Date`, `DateTime` | `date`, `smalldatetime`, `datetime`, `datetime2` | `datetime2` |
//! | `Time`, `Zoned`, `Uuid` | `time`, `datetimeoffset`, `uniqueidentifier` | the same |
//!
//! An alias type counts as its base type. Spatial values stay in SQL Server's own serialization, which
//! alone has their SRID, Z and M. A `datetime` is the millisecond that SQL Server prints for it.

use rowtide_core::schema::{Column, Length, Type};
use rowtide_sql::catalog::{decimal, second_digits, split_type};

/// The most UTF-16 units of an `nvarchar(n)`.
pub(crate) const MAX_UNITS: u32 = 4000;
/// The most bytes of a `varbinary(n)`.
pub(crate) const MAX_BYTES: u32 = 8000;

/// The parts of a type such as `varchar(10) COLLATE Greek_CI_AS /* code page 1253 */`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Native<'a> {
    pub base: &'a str,
    /// The base with its size.
    pub sized: &'a str,
    pub collation: Option<&'a str>,
    /// Given for text that is not UTF-16.
    pub code_page: Option<u16>,
}

impl<'a> Native<'a> {
    pub fn of(native: &'a str) -> Self {
        let (native, comment) = native.split_once(" /* code page ").unwrap_or((native, ""));
        let (sized, collation) = native.split_once(" COLLATE ").unzip();
        let sized = sized.unwrap_or(native);
        let code_page = comment.trim_end_matches(" */").parse().ok();
        Self { base: sized.split('(').next().unwrap_or_default(), sized, collation, code_page }
    }

    /// Its declared length: in UTF-16 units for the `n` types, and otherwise in bytes.
    pub fn length(self) -> Option<u32> {
        split_type(self.sized).1.first().copied()
    }
}

/// What a type means.
pub(crate) fn logical(native: &str) -> Type {
    let native = Native::of(native);
    let numbers = split_type(native.sized).1;
    let digits = second_digits(&numbers, 7);
    let length = |kind: fn(u32) -> Length| native.length().map_or(Length::Unbounded, kind);
    match native.base {
        "bit" => Type::Bool,
        "tinyint" => Type::Int { bits: 8, signed: false },
        "smallint" => Type::Int { bits: 16, signed: true },
        "int" => Type::Int { bits: 32, signed: true },
        "bigint" => Type::BIGINT,
        "real" => Type::Float32,
        "float" => Type::Float64,
        "decimal" | "numeric" => decimal(&numbers),
        "money" => decimal(&[19, 4]),
        "smallmoney" => decimal(&[10, 4]),
        // Where a character can take several bytes, a padded value has no fixed number of them.
        "char" if matches!(native.code_page, Some(932 | 936 | 949 | 950 | 65001)) => {
            Type::Text(length(Length::Max))
        }
        "char" | "nchar" => Type::Text(length(Length::Fixed)),
        "varchar" | "nvarchar" | "text" | "ntext" | "xml" => Type::Text(length(Length::Max)),
        "hierarchyid" => Type::Text(Length::Max(MAX_UNITS)),
        "binary" => Type::Bytes(length(Length::Fixed)),
        "rowversion" => Type::Bytes(Length::Fixed(8)),
        "varbinary" | "image" | "geography" | "geometry" => Type::Bytes(length(Length::Max)),
        "date" => Type::Date,
        "time" => Type::Time(digits),
        "smalldatetime" => Type::DateTime(0),
        "datetime" => Type::DateTime(3),
        "datetime2" => Type::DateTime(digits),
        "datetimeoffset" => Type::Zoned(digits),
        "uniqueidentifier" => Type::Uuid,
        _ => Type::Other,
    }
}

/// A type with a length, or with `max` if that is above `most`.
pub(crate) fn sized(name: &str, length: Option<u32>, most: u32) -> String {
    match length.filter(|length| *length <= most) {
        Some(length) => format!("{name}({})", length.max(1)),
        None => format!("{name}(max)"),
    }
}

/// The type in which a bulk insert takes the values of a column. tiberius declares `nvarchar` at
/// twice its length and times at their full scale, and sends a decimal at a length that
/// follows its value and not its column.
pub(crate) fn carrier(column: &Column) -> String {
    match column.ty {
        Type::Bool => "bit".into(),
        Type::Int { .. } => "bigint".into(),
        Type::Float32 | Type::Float64 => "float".into(),
        Type::Decimal(_) => "nvarchar(42)".into(),
        Type::Text(length) => sized("nvarchar", length.limit(), MAX_UNITS / 2),
        Type::Bytes(length) => sized("varbinary", length.limit(), MAX_BYTES),
        Type::Date | Type::DateTime(_) | Type::Instant(_) => "datetime2(7)".into(),
        Type::Time(_) | Type::Elapsed(_) => "time(7)".into(),
        Type::Zoned(_) => "datetimeoffset(7)".into(),
        Type::Uuid => "uniqueidentifier".into(),
        Type::Json | Type::Any | Type::Other => "nvarchar(max)".into(),
    }
}

/// A value of the column in a type that tiberius decodes exactly.
pub(crate) fn outward(value: &str, column: &Column) -> String {
    let ty = match (Native::of(&column.native).base, column.ty) {
        ("money" | "smallmoney", _) => "decimal(19,4)".into(),
        ("datetime" | "smalldatetime", _) => "datetime2(3)".into(),
        ("char" | "varchar" | "text" | "ntext" | "xml" | "hierarchyid", Type::Text(length)) => {
            sized("nvarchar", length.limit(), MAX_UNITS)
        }
        ("image" | "geography" | "geometry", _) => "varbinary(max)".into(),
        _ => return value.into(),
    };
    format!("CAST({value} AS {ty})")
}

/// A parameter or a staged value in the column's own type, so that its index serves. The collation
/// goes inside the cast, where it chooses the code page.
pub(crate) fn inward(value: &str, column: &Column) -> String {
    let native = Native::of(&column.native);
    let ty = match native.base {
        "xml" => return format!("CONVERT(xml, {value}, 1)"),
        "text" => "varchar(max)",
        "ntext" => "nvarchar(max)",
        "image" => "varbinary(max)",
        "rowversion" => "binary(8)",
        _ => native.sized,
    };
    match native.collation {
        Some(collation) => format!("CAST({value} COLLATE {collation} AS {ty})"),
        None => format!("CAST({value} AS {ty})"),
    }
}
