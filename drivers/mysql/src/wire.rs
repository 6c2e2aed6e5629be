//! Values in MySQL's binary protocol. Dates and times travel as text in both directions.

use std::fmt::Write;

use rowtide_core::schema::Type;
use rowtide_core::value::{Civil, Coercion, Timestamp, Value};
use rowtide_core::{Error, Result};
use sqlx::Arguments;
use sqlx::mysql::MySqlArguments;

/// A cell of a column of type `ty`. `None` if the bytes are malformed.
#[inline(always)]
pub(crate) fn decode<'a>(
    bytes: Option<&'a [u8]>,
    ty: Type,
    scratch: &'a mut String,
) -> Option<Value<'a>> {
    let Some(bytes) = bytes else { return Some(Value::Null) };
    Some(match ty {
        Type::Bool => Value::Bool(bytes.iter().any(|byte| *byte != 0)),
        Type::Int { signed: true, .. } => Value::Int(match *bytes {
            [a] => a.cast_signed().into(),
            [a, b] => i16::from_le_bytes([a, b]).into(),
            [a, b, c, d] => i32::from_le_bytes([a, b, c, d]).into(),
            _ => i64::from_le_bytes(bytes.try_into().ok()?),
        }),
        Type::Int { signed: false, .. } => {
            bytes.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte)).into()
        }
        Type::Float32 | Type::Float64 => Value::Float(match bytes.try_into() {
            Ok(narrow) => f32::from_le_bytes(narrow).into(),
            Err(_) => f64::from_le_bytes(bytes.try_into().ok()?),
        }),
        Type::Decimal(_) => Value::Decimal(without_zero_fill(str::from_utf8(bytes).ok()?)),
        Type::Text(_) => Value::Text(str::from_utf8(bytes).ok()?),
        Type::Json => Value::Json(str::from_utf8(bytes).ok()?),
        Type::Bytes(_) => Value::Bytes(bytes),
        Type::Uuid | Type::Time(_) | Type::Elapsed(_) => Coercion { from: Type::TEXT, to: ty }
            .apply(Value::Text(str::from_utf8(bytes).ok()?), scratch)
            .ok()?,
        Type::Date | Type::DateTime(_) | Type::Instant(_) => {
            let civil = civil(bytes)?;
            match Timestamp::from_civil(civil) {
                Some(stamp) if ty == Type::Date => Value::Date(stamp.as_days()?),
                Some(stamp) => Value::Timestamp(stamp),
                None => {
                    scratch.clear();
                    Value::Text(spell(civil, ty != Type::Date, scratch))
                }
            }
        }
        Type::Zoned(_) | Type::Any | Type::Other => return None,
    })
}

/// The same in the text protocol, which differs only in its numbers.
pub(crate) fn decode_text<'a>(
    bytes: Option<&'a [u8]>,
    ty: Type,
    scratch: &'a mut String,
) -> Option<Value<'a>> {
    let text = || str::from_utf8(bytes?).ok();
    match ty {
        _ if bytes.is_none() => Some(Value::Null),
        Type::Bool => Some(Value::Bool(text()? != "0")),
        Type::Int { .. } => Value::integer(text()?.parse().ok()?),
        Type::Float32 | Type::Float64 => text()?.parse().ok().map(Value::Float),
        _ => decode(bytes, ty, scratch),
    }
}

fn without_zero_fill(mut text: &str) -> &str {
    while let [b'0', b'0'..=b'9', ..] = text.as_bytes() {
        text = &text[1..];
    }
    text
}

/// Reads `YYYY-MM-DD[ hh:mm:ss[.f]]`, whether or not that day exists.
#[inline]
pub(crate) fn civil(text: &[u8]) -> Option<Civil> {
    let number = |digits: &[u8]| {
        digits
            .iter()
            .try_fold(0, |sum: u32, digit| Some(sum * 10 + char::from(*digit).to_digit(10)?))
    };
    let pair = |at: usize| u8::try_from(number(text.get(at..at + 2).unwrap_or_default())?).ok();
    let fraction = text.get(20..).unwrap_or_default();
    let unit = 10_u32.pow(9_u32.checked_sub(fraction.len().try_into().ok()?)?);
    Some(Civil {
        year: number(text.get(..4)?)?.try_into().ok()?,
        month: pair(5)?,
        day: pair(8)?,
        hour: pair(11)?,
        minute: pair(14)?,
        second: pair(17)?,
        nanos: number(fraction)? * unit,
    })
}

/// A date as MySQL writes it, whether or not that day exists.
pub(crate) fn spell(civil: Civil, with_time: bool, out: &mut String) -> &str {
    let mut digits = |before: Option<char>, number: u32, width: u32| {
        out.extend(before);
        out.extend(
            (0..width)
                .rev()
                .filter_map(|power| char::from_digit(number / 10_u32.pow(power) % 10, 10)),
        );
    };
    digits(None, civil.year.into(), 4);
    digits(Some('-'), civil.month.into(), 2);
    digits(Some('-'), civil.day.into(), 2);
    if with_time {
        digits(Some(' '), civil.hour.into(), 2);
        digits(Some(':'), civil.minute.into(), 2);
        digits(Some(':'), civil.second.into(), 2);
        if civil.nanos != 0 {
            digits(Some('.'), civil.nanos / 1000, 6);
        }
    }
    out
}

/// Adds a parameter. Decimals, dates and times go as text, which the server reads exactly.
#[inline]
pub(crate) fn bind(
    value: Value<'_>,
    arguments: &mut MySqlArguments,
    scratch: &mut String,
) -> Result<()> {
    scratch.clear();
    let added = match value {
        Value::Null => arguments.add(None::<&str>),
        Value::Bool(flag) => arguments.add(flag),
        Value::Int(number) => arguments.add(number),
        Value::UInt(number) => arguments.add(number),
        Value::Float(number) => arguments.add(number),
        Value::Decimal(text) | Value::Text(text) | Value::Json(text) => arguments.add(text),
        Value::Bytes(bytes) => arguments.add(bytes),
        Value::Date(days) if let Some(civil) = Timestamp::from_days(days).civil() => {
            arguments.add(spell(civil, false, scratch))
        }
        Value::Timestamp(stamp) if let Some(civil) = stamp.civil() => {
            arguments.add(spell(civil, true, scratch))
        }
        other => write!(scratch, "{other}")
            .map_err(Into::into)
            .and_then(|()| arguments.add(scratch.as_str())),
    };
    added.map_err(|cause| Error::failed(cause.to_string()))
}

/// At least the bytes that a parameter takes in a packet.
#[inline]
pub(crate) fn size(value: Value<'_>) -> usize {
    match value {
        Value::Decimal(text) | Value::Text(text) | Value::Json(text) => text.len() + 12,
        Value::Bytes(bytes) => bytes.len() + 12,
        Value::Null | Value::Bool(_) | Value::Int(_) | Value::UInt(_) | Value::Float(_) => 12,
        Value::Date(_)
        | Value::Time(_)
        | Value::Timestamp(_)
        | Value::Zoned(..)
        | Value::Uuid(_) => 40,
    }
}
