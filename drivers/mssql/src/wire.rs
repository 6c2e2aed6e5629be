//! Values to and from tiberius.

use std::fmt::Write;

use rowtide_core::schema::Type;
use rowtide_core::value::{Timestamp, Value};
use rowtide_core::{Error, Result};
use tiberius::numeric::Numeric;
use tiberius::time::{Date, DateTime2, DateTimeOffset, Time};
use tiberius::{ColumnData, Uuid};

/// From 0001-01-01, where the protocol starts counting, to 1970-01-01.
const EPOCH_DAYS: i64 = 719_162;
const DAY: i64 = 86_400;
const SECOND: i64 = 1_000_000_000;

/// `None` for a type that is no carrier.
#[inline]
pub(crate) fn decode<'a>(data: &'a ColumnData<'_>, scratch: &'a mut String) -> Option<Value<'a>> {
    let nanos = |time: Time| {
        let unit = 10_i64.pow(9_u32.checked_sub(time.scale().into())?);
        i64::try_from(time.increments()).ok()?.checked_mul(unit)
    };
    let timestamp = |it: DateTime2| {
        let (days, nanos) = (i64::from(it.date().days()) - EPOCH_DAYS, nanos(it.time())?);
        Some(Timestamp {
            seconds: days * DAY + nanos / SECOND,
            nanos: (nanos % SECOND).try_into().ok()?,
        })
    };
    let value = match data {
        ColumnData::Bit(it) => it.map(Value::Bool),
        ColumnData::U8(it) => it.map(|number| Value::Int(number.into())),
        ColumnData::I16(it) => it.map(|number| Value::Int(number.into())),
        ColumnData::I32(it) => it.map(|number| Value::Int(number.into())),
        ColumnData::I64(it) => it.map(Value::Int),
        ColumnData::F32(it) => it.map(|number| Value::Float(number.into())),
        ColumnData::F64(it) => it.map(Value::Float),
        ColumnData::Numeric(it) => it.map(|number| Value::Decimal(spell(number, scratch))),
        ColumnData::String(it) => it.as_deref().map(Value::Text),
        ColumnData::Binary(it) => it.as_deref().map(Value::Bytes),
        ColumnData::Guid(it) => it.map(|id| Value::Uuid(id.into_bytes())),
        ColumnData::Date(Some(it)) => {
            Some(Value::Date((i64::from(it.days()) - EPOCH_DAYS).try_into().ok()?))
        }
        ColumnData::Time(Some(it)) => Some(Value::Time(nanos(*it)?)),
        ColumnData::DateTime2(Some(it)) => Some(Value::Timestamp(timestamp(*it)?)),
        ColumnData::DateTimeOffset(Some(it)) => {
            Some(Value::Zoned(timestamp(it.datetime2())?, it.offset()))
        }
        ColumnData::Date(None)
        | ColumnData::Time(None)
        | ColumnData::DateTime2(None)
        | ColumnData::DateTimeOffset(None) => None,
        ColumnData::DateTime(_) | ColumnData::SmallDateTime(_) | ColumnData::Xml(_) => return None,
    };
    Some(value.unwrap_or(Value::Null))
}

fn spell(number: Numeric, out: &mut String) -> &str {
    let (sign, scale) = (if number.value() < 0 { "-" } else { "" }, usize::from(number.scale()));
    out.clear();
    // Writing to a string cannot fail.
    let _ = write!(out, "{sign}{:0digits$}", number.value().unsigned_abs(), digits = scale + 1);
    if scale > 0 {
        out.insert(out.len() - scale, '.');
    }
    out
}

/// A parameter, which the statement casts. So decimals can go as text, and so can NULL, for
/// which the statement must set the parameter itself: tiberius would send it without a type.
pub(crate) fn parameter(value: Value<'_>) -> Result<ColumnData<'static>> {
    let time = |nanos: i64| Some(Time::new((nanos / 100).try_into().ok()?, 7));
    let datetime = |stamp: Timestamp| {
        let days = u32::try_from(stamp.seconds.div_euclid(DAY) + EPOCH_DAYS).ok();
        let date = Date::new(days.filter(|_| stamp.has_four_digit_year())?);
        Some(DateTime2::new(
            date,
            time(stamp.seconds.rem_euclid(DAY) * SECOND + i64::from(stamp.nanos))?,
        ))
    };
    let data = || {
        Some(match value {
            Value::Null => ColumnData::String(Some("".into())),
            Value::Bool(flag) => ColumnData::Bit(Some(flag)),
            Value::Int(number) => ColumnData::I64(Some(number)),
            Value::UInt(number) => ColumnData::String(Some(number.to_string().into())),
            Value::Float(number) => ColumnData::F64(Some(number)),
            Value::Decimal(text) | Value::Text(text) | Value::Json(text) => {
                ColumnData::String(Some(text.to_owned().into()))
            }
            Value::Bytes(bytes) => ColumnData::Binary(Some(bytes.to_vec().into())),
            Value::Date(days) => ColumnData::DateTime2(Some(datetime(Timestamp::from_days(days))?)),
            Value::Time(nanos) => ColumnData::Time(Some(time(nanos)?)),
            Value::Timestamp(stamp) => ColumnData::DateTime2(Some(datetime(stamp)?)),
            Value::Zoned(stamp, offset) => {
                ColumnData::DateTimeOffset(Some(DateTimeOffset::new(datetime(stamp)?, offset)))
            }
            Value::Uuid(bytes) => ColumnData::Guid(Some(Uuid::from_bytes(bytes))),
        })
    };
    data().ok_or_else(|| out_of_range(value))
}

/// A cell of a bulk insert, which must have just the type of the column's carrier.
#[inline]
pub(crate) fn cell(value: Value<'_>, ty: Type) -> Result<ColumnData<'static>> {
    Ok(match (value, ty) {
        (Value::Null, Type::Bool) => ColumnData::Bit(None),
        (Value::Null, Type::Int { .. }) => ColumnData::I64(None),
        (Value::Null, Type::Float32 | Type::Float64) => ColumnData::F64(None),
        (Value::Null, Type::Bytes(_)) => ColumnData::Binary(None),
        (Value::Null, Type::Date | Type::DateTime(_)) => ColumnData::DateTime2(None),
        (Value::Null, Type::Time(_)) => ColumnData::Time(None),
        (Value::Null, Type::Zoned(_)) => ColumnData::DateTimeOffset(None),
        (Value::Null, Type::Uuid) => ColumnData::Guid(None),
        (Value::Null, _) => ColumnData::String(None),
        _ => parameter(value)?,
    })
}

/// Whether a bulk insert takes the value: tiberius refuses more than 65,535 bytes.
#[inline]
pub(crate) fn is_small(value: Value<'_>) -> bool {
    const MOST: usize = 0xffff;
    match value {
        Value::Text(text) => text.len() * 2 <= MOST,
        Value::Bytes(bytes) => bytes.len() <= MOST,
        _ => true,
    }
}

fn out_of_range(value: Value<'_>) -> Error {
    Error::refused(format!("{} is out of SQL Server's range", value.brief()))
}
