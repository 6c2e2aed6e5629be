//! Values as they travel between drivers.

mod batch;
mod calendar;
mod coerce;
mod decimal;
mod encoding;
mod json;

use std::fmt;

pub use batch::{Batch, Row};
pub use calendar::{Civil, Timestamp};
pub use coerce::{Coercion, Fit, Misfit};
pub use decimal::Decimal;
pub use encoding::take;
pub(crate) use encoding::{Hasher, count_sound};

/// One cell, borrowed from a [`Batch`] or from a driver's buffer.
///
/// A value that its column's logical type cannot express, such as MySQL's `0000-00-00` or
/// PostgreSQL's `infinity`, travels as [`Value::Text`] in its engine's spelling. A target that
/// knows the spelling keeps it, and any other refuses it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value<'a> {
    /// SQL's NULL.
    Null,
    /// True or false.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// An integer above `i64::MAX`. Smaller ones are always [`Value::Int`].
    UInt(u64),
    /// A floating-point number. Single precision is widened, which is exact.
    Float(f64),
    /// An exact number, written as `-123.450`.
    Decimal(&'a str),
    /// Text.
    Text(&'a str),
    /// A JSON document. Two are the same if they mean the same.
    Json(&'a str),
    /// Bytes.
    Bytes(&'a [u8]),
    /// Days since 1970-01-01.
    Date(i32),
    /// Nanoseconds since midnight, or elapsed.
    Time(i64),
    /// A date and time.
    Timestamp(Timestamp),
    /// A point in time in UTC, and the minutes by which its writer's clock was ahead of UTC.
    Zoned(Timestamp, i16),
    /// A UUID, in the order in which it is written.
    Uuid([u8; 16]),
}

impl Value<'_> {
    /// The integer as a value, if it has at most 64 bits.
    #[inline]
    pub fn integer(number: i128) -> Option<Value<'static>> {
        i64::try_from(number)
            .map(Value::Int)
            .or_else(|_| u64::try_from(number).map(Value::UInt))
            .ok()
    }

    /// The whole number that this is, if it is one.
    pub fn as_integer(&self) -> Option<i128> {
        match *self {
            Self::Bool(flag) => Some(flag.into()),
            Self::Int(number) => Some(number.into()),
            Self::UInt(number) => Some(number.into()),
            #[expect(clippy::cast_possible_truncation, reason = "it is whole and in range")]
            Self::Float(number) if number.fract() == 0.0 && number.abs() < 1e30 => {
                Some(number as i128)
            }
            Self::Decimal(text) => Decimal::parse(text)?.as_integer(),
            _ => None,
        }
    }

    /// The value of a counter as a cursor's position: a whole number, or the eight bytes of one.
    pub fn as_position(&self) -> Option<i64> {
        match *self {
            Self::Bytes(bytes) => bytes.try_into().ok().map(i64::from_be_bytes),
            _ => self.as_integer()?.clamp(i64::MIN.into(), i64::MAX.into()).try_into().ok(),
        }
    }

    /// Whether this is NULL.
    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Whether a column that holds one of the two needs no write to hold the other.
    pub fn same_as(&self, other: &Value<'_>) -> bool {
        match (*self, *other) {
            (Value::Float(a), Value::Float(b)) => a == b || (a.is_nan() && b.is_nan()),
            (Value::Json(a), Value::Json(b)) => a == b || json::canonical(a) == json::canonical(b),
            (a, b) => a == b,
        }
    }

    /// The value as a message shows it: text in quotes, and cut short if it is long.
    pub fn brief(&self) -> String {
        const SHOWN: usize = 60;
        let text = match *self {
            Self::Text(text) | Self::Json(text) => {
                format!("{:?}", &text[..text.floor_char_boundary(SHOWN + 8)])
            }
            Self::Bytes(bytes) => Value::Bytes(&bytes[..bytes.len().min(SHOWN)]).to_string(),
            other => other.to_string(),
        };
        if text.len() > SHOWN {
            format!("{}…", &text[..text.floor_char_boundary(SHOWN)])
        } else {
            text
        }
    }
}

impl From<u64> for Value<'_> {
    fn from(number: u64) -> Self {
        i64::try_from(number).map_or(Self::UInt(number), Self::Int)
    }
}

/// Loses nothing: dates and times are ISO 8601, and bytes are hexadecimal.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Null => f.write_str("NULL"),
            Self::Bool(flag) => flag.fmt(f),
            Self::Int(number) => number.fmt(f),
            Self::UInt(number) => number.fmt(f),
            Self::Float(number) => number.fmt(f),
            Self::Decimal(text) | Self::Text(text) | Self::Json(text) => f.write_str(text),
            Self::Bytes(bytes) => {
                f.write_str("0x")?;
                bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
            }
            Self::Date(days) => calendar::write_date(f, days.into()),
            Self::Time(nanos) => calendar::write_time(f, nanos, 0),
            Self::Timestamp(stamp) => calendar::write_timestamp(f, stamp, 0),
            Self::Zoned(stamp, offset) => calendar::write_zoned(f, stamp, offset, 0),
            Self::Uuid(bytes) => uuid::Uuid::from_bytes(bytes).fmt(f),
        }
    }
}
