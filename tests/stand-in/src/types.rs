//! SQL Server's types, and how PostgreSQL holds their values.
//!
//! | Types | Held as |
//! |---|---|
//! | `bit`, integers, decimals, money, floats | The nearest PostgreSQL number |
//! | Dates and times | `bigint`: ticks of 100 ns since 0001-01-01, or since midnight |
//! | `datetimeoffset` | `numeric`: ticks in UTC, and a zero decimal per minute east of -14:00 |
//! | Text and `xml` | `bpchar`, which compares without trailing spaces. NUL is held as [`NUL`] |
//! | `uniqueidentifier` | `bytea`, in the order by which SQL Server sorts |
//! | Binary types, `rowversion` and CLR types | `bytea` |
//!
//! PostgreSQL keeps those zeros and compares without them, as SQL Server does with an offset.

use std::fmt;

use crate::error::{Error, Result};

/// A noncharacter, in place of the one character that PostgreSQL cannot store.
pub const NUL: &str = "\u{FDD0}";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    /// Of the literal NULL.
    Null,
    Bit,
    /// With its width in bytes, as for `Money` and `Float`.
    Int(u8),
    Money(u8),
    Float(u8),
    Decimal(u8, u8),
    Date,
    SmallDateTime,
    DateTime,
    /// With its digits after the second, as for `DateTime2` and `Offset`.
    Time(u8),
    DateTime2(u8),
    Offset(u8),
    Guid,
    Text(Charset, Size),
    Binary(Size),
    RowVersion,
    Xml,
    /// `geometry` or `geography` as opaque bytes, or `hierarchyid` as the bytes of its text.
    Clr(&'static str),
    /// Only its columns are modelled, not its values.
    Variant,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Charset {
    Windows1252,
    /// Any other code page. It holds every character, and goes out marked as code page 437.
    Other,
    Utf8,
    Utf16,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Size {
    Fixed(u16),
    Varying(u16),
    Max,
    /// `text`, `ntext` and `image`.
    Legacy,
}

/// A value as PostgreSQL writes it in text, or NULL.
#[derive(Debug, Clone)]
pub struct Value {
    pub ty: Type,
    pub text: Option<String>,
}

impl Charset {
    /// What `varchar` holds under a collation.
    pub fn of(collation: &str) -> Self {
        match collation.to_lowercase() {
            name if name.ends_with("_utf8") => Self::Utf8,
            name if name.starts_with("latin1") || name.contains("_cp1_") => Self::Windows1252,
            _ => Self::Other,
        }
    }

    /// The longest length that can be declared.
    pub fn limit(self) -> u16 {
        if self == Self::Utf16 { 4000 } else { 8000 }
    }
}

impl Size {
    /// The size for a result of up to `length` units.
    pub fn of(length: usize, limit: u16) -> Self {
        let length = u16::try_from(length.max(1)).ok().filter(|length| *length <= limit);
        length.map_or(Self::Max, Self::Varying)
    }

    pub fn length(self) -> Option<u16> {
        match self {
            Self::Fixed(length) | Self::Varying(length) => Some(length),
            Self::Max | Self::Legacy => None,
        }
    }
}

impl Type {
    pub const INT: Self = Self::Int(4);
    pub const BIGINT: Self = Self::Int(8);
    pub const NAME: Self = Self::Text(Charset::Utf16, Size::Varying(128));
    pub const NVARCHAR: Self = Self::Text(Charset::Utf16, Size::Varying(4000));

    /// Reads a declaration. An omitted length is `unstated`, and `varchar` holds `charset`.
    pub fn parse(declared: &str, unstated: u16, charset: Charset) -> Result<Self> {
        let lower = declared.to_lowercase().replace(['[', ']', '"', ')'], "");
        let (name, inside) = lower.split_once('(').unwrap_or((&lower, ""));
        let invalid = |number| Error::new(number, format!("The size of {declared} is invalid."));
        let mut numbers = inside.split(',').map(|number| number.trim().parse::<u32>().ok());
        let (first, second) = (numbers.next().flatten(), numbers.next().flatten());
        let small = |given: Option<u32>, default, range: std::ops::RangeInclusive<u8>| {
            let number = given.map_or(Some(default), |number| number.try_into().ok());
            number.filter(|number| range.contains(number)).ok_or_else(|| invalid(2750))
        };
        let length = |limit| {
            let length = first.map_or(Some(unstated), |length| length.try_into().ok());
            length.filter(|length| (1..=limit).contains(length)).ok_or_else(|| invalid(131))
        };
        let varying =
            |limit| if inside == "max" { Ok(Size::Max) } else { length(limit).map(Size::Varying) };
        Ok(match name.trim().trim_start_matches("sys.") {
            "decimal" | "numeric" | "dec" => {
                let precision = small(first, 18, 1..=38)?;
                Self::Decimal(precision, small(second, 0, 0..=precision)?)
            }
            "float" => Self::Float(if small(first, 53, 1..=53)? > 24 { 8 } else { 4 }),
            "time" => Self::Time(small(first, 7, 0..=7)?),
            "datetime2" => Self::DateTime2(small(first, 7, 0..=7)?),
            "datetimeoffset" => Self::Offset(small(first, 7, 0..=7)?),
            "char" | "character" => Self::Text(charset, Size::Fixed(length(8000)?)),
            "varchar" | "character varying" => Self::Text(charset, varying(8000)?),
            "nchar" => Self::Text(Charset::Utf16, Size::Fixed(length(4000)?)),
            "nvarchar" => Self::Text(Charset::Utf16, varying(4000)?),
            "binary" => Self::Binary(Size::Fixed(length(8000)?)),
            "varbinary" => Self::Binary(varying(8000)?),
            _ if !inside.is_empty() => return Err(invalid(2716)),
            "bit" => Self::Bit,
            "tinyint" => Self::Int(1),
            "smallint" => Self::Int(2),
            "int" | "integer" => Self::INT,
            "bigint" => Self::BIGINT,
            "smallmoney" => Self::Money(4),
            "money" => Self::Money(8),
            "real" => Self::Float(4),
            "double precision" => Self::Float(8),
            "date" => Self::Date,
            "smalldatetime" => Self::SmallDateTime,
            "datetime" => Self::DateTime,
            "uniqueidentifier" => Self::Guid,
            "sysname" => Self::NAME,
            "text" => Self::Text(charset, Size::Legacy),
            "ntext" => Self::Text(Charset::Utf16, Size::Legacy),
            "image" => Self::Binary(Size::Legacy),
            "rowversion" | "timestamp" => Self::RowVersion,
            "xml" => Self::Xml,
            "hierarchyid" => Self::Clr("hierarchyid"),
            "geometry" => Self::Clr("geometry"),
            "geography" => Self::Clr("geography"),
            "sql_variant" => Self::Variant,
            _ => return Err(Error::new(2715, format!("Cannot find data type {declared}."))),
        })
    }

    /// Its name in `sys.types`.
    pub fn name(self) -> &'static str {
        let by_size = |size, [fixed, varying, legacy]: [&'static str; 3]| match size {
            Size::Fixed(_) => fixed,
            Size::Varying(_) | Size::Max => varying,
            Size::Legacy => legacy,
        };
        match self {
            Self::Bit => "bit",
            Self::Int(1) => "tinyint",
            Self::Int(2) => "smallint",
            Self::Int(4) | Self::Null => "int",
            Self::Int(_) => "bigint",
            Self::Money(4) => "smallmoney",
            Self::Money(_) => "money",
            Self::Float(4) => "real",
            Self::Float(_) => "float",
            Self::Decimal(..) => "decimal",
            Self::Date => "date",
            Self::SmallDateTime => "smalldatetime",
            Self::DateTime => "datetime",
            Self::Time(_) => "time",
            Self::DateTime2(_) => "datetime2",
            Self::Offset(_) => "datetimeoffset",
            Self::Guid => "uniqueidentifier",
            Self::Text(Charset::Utf16, size) => by_size(size, ["nchar", "nvarchar", "ntext"]),
            Self::Text(_, size) => by_size(size, ["char", "varchar", "text"]),
            Self::Binary(size) => by_size(size, ["binary", "varbinary", "image"]),
            Self::RowVersion => "timestamp",
            Self::Xml => "xml",
            Self::Clr(name) => name,
            Self::Variant => "sql_variant",
        }
    }

    /// The PostgreSQL type that holds it.
    pub fn storage(self) -> &'static str {
        match self {
            Self::Bit | Self::Int(1 | 2) => "int2",
            Self::Int(4) | Self::Null => "int4",
            Self::Money(_) | Self::Decimal(..) | Self::Offset(_) => "numeric",
            Self::Float(4) => "float4",
            Self::Float(_) => "float8",
            Self::Text(..) | Self::Xml | Self::Variant => "bpchar",
            Self::Guid | Self::Binary(_) | Self::RowVersion | Self::Clr(_) => "bytea",
            _ => "int8",
        }
    }

    /// Its `max_length`, `precision` and `scale` in `sys.columns`.
    pub fn measures(self) -> (i32, u8, u8) {
        let clock = |bytes: u8, width: u8, digits: u8| {
            (i32::from(bytes + time_bytes(digits)), width + digits + digits.min(1), digits)
        };
        match self {
            Self::Bit => (1, 1, 0),
            Self::Int(1) => (1, 3, 0),
            Self::Int(2) => (2, 5, 0),
            Self::Int(4) | Self::Null => (4, 10, 0),
            Self::Int(_) => (8, 19, 0),
            Self::Money(4) => (4, 10, 4),
            Self::Money(_) => (8, 19, 4),
            Self::Float(4) => (4, 24, 0),
            Self::Float(_) => (8, 53, 0),
            Self::Decimal(precision, scale) => (decimal_bytes(precision).into(), precision, scale),
            Self::Date => (3, 10, 0),
            Self::SmallDateTime => (4, 16, 0),
            Self::DateTime => (8, 23, 3),
            Self::Time(digits) => clock(0, 8, digits),
            Self::DateTime2(digits) => clock(3, 19, digits),
            Self::Offset(digits) => clock(5, 26, digits),
            Self::Guid | Self::Text(_, Size::Legacy) | Self::Binary(Size::Legacy) => (16, 0, 0),
            Self::Text(Charset::Utf16, size) => {
                (size.length().map_or(-1, |n| i32::from(n) * 2), 0, 0)
            }
            Self::Text(_, size) | Self::Binary(size) => (size.length().map_or(-1, i32::from), 0, 0),
            Self::RowVersion => (8, 0, 0),
            Self::Clr("hierarchyid") => (892, 0, 0),
            Self::Xml | Self::Clr(_) => (-1, 0, 0),
            Self::Variant => (8016, 0, 0),
        }
    }

    /// Whether each of its values is, as it is held, a value of `other` too.
    pub fn always_fits(self, other: Self) -> bool {
        let holds = |small: Size, large: Size| match large {
            Size::Fixed(_) => small == large,
            Size::Varying(most) => small.length().is_some_and(|length| length <= most),
            Size::Max | Size::Legacy => true,
        };
        match (self, other) {
            (Self::Text(a, small), Self::Text(b, large)) => {
                (a == b || b == Charset::Utf16) && holds(small, large)
            }
            (Self::Binary(small), Self::Binary(large)) => holds(small, large),
            _ => self == other,
        }
    }

    pub fn is_exact(self) -> bool {
        matches!(self, Self::Bit | Self::Int(_) | Self::Money(_) | Self::Decimal(..))
    }

    pub fn is_number(self) -> bool {
        self.is_exact() || matches!(self, Self::Float(_))
    }

    pub fn is_temporal(self) -> bool {
        use Type::{Date, DateTime, DateTime2, Offset, SmallDateTime, Time};
        matches!(self, Date | SmallDateTime | DateTime | Time(_) | DateTime2(_) | Offset(_))
    }

    pub fn is_legacy(self) -> bool {
        matches!(self, Self::Text(_, Size::Legacy) | Self::Binary(Size::Legacy))
    }

    /// Whether its values can be compared, sorted and grouped.
    pub fn is_comparable(self) -> bool {
        !self.is_legacy() && !matches!(self, Self::Xml | Self::Clr("geometry" | "geography"))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        match *self {
            Self::Decimal(precision, scale) => write!(f, "({precision},{scale})"),
            Self::Time(digits) | Self::DateTime2(digits) | Self::Offset(digits) => {
                write!(f, "({digits})")
            }
            Self::Text(_, Size::Max) | Self::Binary(Size::Max) => f.write_str("(max)"),
            Self::Text(_, size) | Self::Binary(size) => {
                size.length().map_or(Ok(()), |length| write!(f, "({length})"))
            }
            _ => Ok(()),
        }
    }
}

/// The bytes of a time of day with so many digits after the second.
pub fn time_bytes(digits: u8) -> u8 {
    match digits {
        ..=2 => 3,
        3 | 4 => 4,
        _ => 5,
    }
}

/// The bytes of a decimal, with its sign.
pub fn decimal_bytes(precision: u8) -> u8 {
    match precision {
        ..=9 => 5,
        10..=19 => 9,
        20..=28 => 13,
        _ => 17,
    }
}
