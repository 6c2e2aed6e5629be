//! Turns a value into the one that a column of another type would hold, or refuses.

use std::fmt::Write;

use super::calendar::{self, SECOND};
use super::{Batch, Decimal, Timestamp, Value, json};
use crate::schema::{Digits, Length, Type};

/// Why a column cannot hold a value, as the end of the sentence "… holds X, which …".
pub type Misfit = &'static str;

const WRONG_TYPE: Misfit = "is not of that type";
const OUT_OF_RANGE: Misfit = "is out of range";
const ROUNDED: Misfit = "would be rounded";
const TOO_LONG: Misfit = "is too long";
const LOCAL: Misfit = "would lose its time zone";

/// What one column makes of the values written to it.
pub trait Fit: Send + Sync {
    /// Appends to `out` exactly what a scan would return after `value` was written, provided that
    /// this loses nothing. `value` is not NULL. `scratch` is empty, and free for any use.
    fn fit(&self, value: Value<'_>, scratch: &mut String, out: &mut Batch) -> Result<(), Misfit>;

    /// The same for one column of many rows. False at the first value that does not fit. It is here so
    /// that the loop is compiled for each implementation, with no indirect call for each value.
    #[doc(hidden)]
    fn fit_column(&self, rows: &Batch, column: usize, takes_null: bool, out: &mut Batch) -> bool {
        let mut scratch = String::new();
        for row in rows.rows() {
            scratch.clear();
            match row.get(column) {
                Value::Null if takes_null => out.push(Value::Null),
                Value::Null => return false,
                value if self.fit(value, &mut scratch, out).is_ok() => {}
                _ => return false,
            }
        }
        true
    }
}

/// The rules that follow from logical types alone. A driver's [`Fit`] adds its engine's limits.
#[derive(Debug, Clone, Copy)]
pub struct Coercion {
    /// The type of the column that the values come from.
    pub from: Type,
    /// The type of the column that is to hold them.
    pub to: Type,
}

impl Fit for Coercion {
    fn fit(&self, value: Value<'_>, scratch: &mut String, out: &mut Batch) -> Result<(), Misfit> {
        self.apply(value, scratch).map(|value| out.push(value))
    }
}

impl Coercion {
    /// The value in the new type. `scratch` must be empty.
    #[inline(always)]
    pub fn apply<'a>(
        &self,
        value: Value<'a>,
        scratch: &'a mut String,
    ) -> Result<Value<'a>, Misfit> {
        Ok(match (self.to, value) {
            (_, Value::Null) | (Type::Any, _) => value,
            (Type::Bool, Value::Text(text @ ("true" | "false"))) => Value::Bool(text == "true"),
            (Type::Bool, _) => match integer(value)? {
                number @ (0 | 1) => Value::Bool(number == 1),
                _ => return Err(OUT_OF_RANGE),
            },
            (Type::Int { .. }, _) => {
                let number = integer(value)?;
                let in_range =
                    self.to.range().is_some_and(|(least, most)| (least..=most).contains(&number));
                Value::integer(number).filter(|_| in_range).ok_or(OUT_OF_RANGE)?
            }
            (Type::Float64, _) => Value::Float(float(value)?),
            (Type::Float32, _) => {
                let wide = float(value)?;
                #[expect(clippy::cast_possible_truncation, reason = "the loss is what is tested")]
                let is_exact = f64::from(wide as f32) == wide || wide.is_nan();
                is_exact.then_some(Value::Float(wide)).ok_or(ROUNDED)?
            }
            (Type::Decimal(digits), _) => {
                decimal(value, digits, scratch)?;
                Value::Decimal(scratch)
            }
            (Type::Text(length), _) => Value::Text(self.text(value, length, scratch)?),
            (Type::Bytes(length), Value::Bytes(bytes)) => sized(bytes, length)?,
            (Type::Bytes(length), Value::Text(text)) => sized(text.as_bytes(), length)?,
            (Type::Date, Value::Date(_))
            | (Type::Uuid, Value::Uuid(_))
            | (Type::Json, Value::Json(_)) => value,
            (Type::Date, _) => {
                Value::Date(timestamp(value, false)?.as_days().ok_or("has a time of day")?)
            }
            (Type::Time(digits) | Type::Elapsed(digits), _) => {
                let nanos = match value {
                    Value::Time(nanos) => nanos,
                    Value::Text(text) => calendar::parse_time(text).ok_or(WRONG_TYPE)?,
                    _ => return Err(WRONG_TYPE),
                };
                if matches!(self.to, Type::Time(_)) && !(0..=86_400 * SECOND).contains(&nanos) {
                    return Err(OUT_OF_RANGE);
                }
                has_digits(nanos, digits).then_some(Value::Time(nanos)).ok_or(ROUNDED)?
            }
            (Type::DateTime(digits) | Type::Instant(digits), _) => {
                let stamp = timestamp(value, matches!(self.to, Type::Instant(_)))?;
                has_digits(stamp.nanos.into(), digits)
                    .then_some(Value::Timestamp(stamp))
                    .ok_or(ROUNDED)?
            }
            (Type::Zoned(digits), _) => {
                let (stamp, offset) = zoned(value)?;
                has_digits(stamp.nanos.into(), digits)
                    .then_some(Value::Zoned(stamp, offset))
                    .ok_or(ROUNDED)?
            }
            (Type::Uuid, Value::Text(text)) => {
                Value::Uuid(uuid::Uuid::try_parse(text).or(Err(WRONG_TYPE))?.into_bytes())
            }
            (Type::Json, Value::Text(text)) if json::is_valid(text) => Value::Json(text),
            _ => return Err(WRONG_TYPE),
        })
    }

    #[inline(always)]
    fn text<'a>(
        &self,
        value: Value<'a>,
        length: Length,
        scratch: &'a mut String,
    ) -> Result<&'a str, Misfit> {
        let given = match value {
            Value::Text(text) | Value::Json(text) | Value::Decimal(text) => Some(text),
            _ => {
                self.render(value, scratch)?;
                None
            }
        };
        let text = given.unwrap_or(scratch);
        match length {
            Length::Max(limit)
                if text.len() > limit as usize && text.chars().count() > limit as usize =>
            {
                return Err(TOO_LONG);
            }
            Length::Fixed(limit) => {
                let padding = (limit as usize).checked_sub(text.chars().count()).ok_or(TOO_LONG)?;
                scratch.push_str(given.unwrap_or_default());
                scratch.extend(std::iter::repeat_n(' ', padding));
                return Ok(scratch);
            }
            _ => {}
        }
        Ok(given.unwrap_or(scratch))
    }

    /// Writes a value that is not text as text. Fractions of a second get their column's digits.
    fn render(&self, value: Value<'_>, out: &mut String) -> Result<(), Misfit> {
        let digits = self.from.second_digits().unwrap_or_default();
        let written = match value {
            Value::Bytes(_) => return Err("is not text"),
            Value::Date(days) if !Timestamp::from_days(days).has_four_digit_year() => {
                return Err(OUT_OF_RANGE);
            }
            Value::Timestamp(stamp) if !stamp.has_four_digit_year() => return Err(OUT_OF_RANGE),
            Value::Time(nanos) => calendar::write_time(out, nanos, digits),
            Value::Timestamp(stamp) => {
                let zone = if matches!(self.from, Type::Instant(_)) { "+00:00" } else { "" };
                calendar::write_timestamp(out, stamp, digits).and_then(|()| out.write_str(zone))
            }
            Value::Zoned(stamp, offset) => calendar::write_zoned(out, stamp, offset, digits),
            other => write!(out, "{other}"),
        };
        written.or(Err(WRONG_TYPE))
    }
}

#[inline]
fn integer(value: Value<'_>) -> Result<i128, Misfit> {
    match value {
        Value::Int(number) => Ok(number.into()),
        // "007" is text that happens to hold digits, and would not come back.
        Value::Text(text) => {
            text.parse().ok().filter(|number: &i128| number.to_string() == text).ok_or(WRONG_TYPE)
        }
        Value::Float(_) | Value::Decimal(_) => value.as_integer().ok_or(ROUNDED),
        _ => value.as_integer().ok_or(WRONG_TYPE),
    }
}

#[inline]
fn float(value: Value<'_>) -> Result<f64, Misfit> {
    let exact = |text: &str| Decimal::parse(text).ok_or(WRONG_TYPE)?.as_float().ok_or(ROUNDED);
    match value {
        Value::Float(number) => Ok(number),
        Value::Text(text @ ("NaN" | "Infinity" | "-Infinity" | "inf" | "-inf")) => {
            text.parse().or(Err(WRONG_TYPE))
        }
        Value::Decimal(text) | Value::Text(text) => exact(text),
        Value::Int(_) | Value::UInt(_) => {
            let whole = integer(value)?;
            let float = whole as f64;
            (Value::Float(float).as_integer() == Some(whole)).then_some(float).ok_or(ROUNDED)
        }
        _ => Err(WRONG_TYPE),
    }
}

#[inline]
fn decimal(value: Value<'_>, digits: Option<Digits>, out: &mut String) -> Result<(), Misfit> {
    let printed;
    let text = match value {
        Value::Decimal(text) | Value::Text(text) => text,
        Value::Bool(flag) => ["0", "1"][usize::from(flag)],
        Value::Int(_) | Value::UInt(_) | Value::Float(_) => {
            printed = value.to_string();
            &printed
        }
        _ => return Err(WRONG_TYPE),
    };
    let number = Decimal::parse(text).ok_or(WRONG_TYPE)?;
    match digits {
        None => number.write(0, out),
        Some(Digits { precision, scale }) => {
            let number = number.trimmed();
            if number.fraction.len() > scale.into() {
                return Err(ROUNDED);
            }
            if number.whole.len() > precision.saturating_sub(scale).into() {
                return Err(OUT_OF_RANGE);
            }
            number.write(scale.into(), out);
        }
    }
    Ok(())
}

fn sized(bytes: &[u8], length: Length) -> Result<Value<'_>, Misfit> {
    match length {
        Length::Max(limit) | Length::Fixed(limit) if bytes.len() > limit as usize => Err(TOO_LONG),
        Length::Fixed(limit) if bytes.len() < limit as usize => Err("would be padded"),
        _ => Ok(Value::Bytes(bytes)),
    }
}

#[inline]
fn timestamp(value: Value<'_>, is_instant: bool) -> Result<Timestamp, Misfit> {
    match value {
        Value::Timestamp(stamp) | Value::Zoned(stamp, 0) => Ok(stamp),
        Value::Zoned(..) => Err(LOCAL),
        Value::Date(days) => Ok(Timestamp::from_days(days)),
        Value::Text(text) => match calendar::parse_timestamp(text).ok_or(WRONG_TYPE)? {
            (stamp, offset) if offset == 0 || is_instant => {
                Ok(Timestamp { seconds: stamp.seconds - offset, ..stamp })
            }
            _ => Err(LOCAL),
        },
        _ => Err(WRONG_TYPE),
    }
}

/// A time that gives no offset is taken for UTC.
#[inline]
fn zoned(value: Value<'_>) -> Result<(Timestamp, i16), Misfit> {
    match value {
        Value::Zoned(stamp, offset) => Ok((stamp, offset)),
        Value::Text(text) => {
            let (local, seconds) = calendar::parse_timestamp(text).ok_or(WRONG_TYPE)?;
            let minutes = i16::try_from(seconds / 60).ok().filter(|_| seconds % 60 == 0);
            minutes.map(|minutes| (local.at_offset(-minutes), minutes)).ok_or(ROUNDED)
        }
        _ => timestamp(value, true).map(|stamp| (stamp, 0)),
    }
}

#[inline]
fn has_digits(nanos: i64, digits: u8) -> bool {
    match digits {
        6 => nanos % 1000 == 0,
        _ => nanos % 10_i64.pow(9_u32.saturating_sub(digits.into())) == 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn coerced(value: Value<'_>, to: Type) -> Result<String, Misfit> {
        Coercion { from: Type::Any, to }
            .apply(value, &mut String::new())
            .map(|value| value.to_string())
    }

    #[test]
    fn what_fits_is_exact() {
        let money = Type::Decimal(Some(Digits { precision: 5, scale: 2 }));
        for (value, to, expected) in [
            (Value::Float(0.1), money, "0.10"),
            (Value::Decimal("-0.000"), money, "0.00"),
            (Value::Decimal("999.990"), money, "999.99"),
            (Value::UInt(u64::MAX), Type::Decimal(None), "18446744073709551615"),
            (
                Value::Decimal("18446744073709551615"),
                Type::Int { bits: 64, signed: false },
                "18446744073709551615",
            ),
            (Value::Text("2024-01-02T03:04:05.5+02:00"), Type::Instant(6), "2024-01-02 01:04:05.5"),
            (Value::Text("0001-01-01 00:00:00"), Type::Date, "0001-01-01"),
            (
                Value::Text("9999-12-31 23:59:59.9999999"),
                Type::DateTime(7),
                "9999-12-31 23:59:59.9999999",
            ),
            (Value::Text("-838:59:59.25"), Type::Elapsed(2), "-838:59:59.25"),
            (Value::Text("2024-01-01T00:10:00-00:30"), Type::Zoned(0), "2024-01-01 00:10:00-00:30"),
            (Value::Text("жж"), Type::Text(Length::Fixed(3)), "жж "),
        ] {
            assert_eq!(coerced(value, to).as_deref(), Ok(expected), "{value:?} as {to:?}");
        }
    }

    #[test]
    fn nothing_is_rounded_or_cut() {
        let money = Type::Decimal(Some(Digits { precision: 5, scale: 2 }));
        for (value, to, expected) in [
            (Value::Float(0.1 + 0.2), money, ROUNDED),
            (Value::Int(1000), money, OUT_OF_RANGE),
            (Value::Float(f64::NAN), money, WRONG_TYPE),
            (Value::Int(9_007_199_254_740_993), Type::Float64, ROUNDED),
            (Value::Float(0.1), Type::Float32, ROUNDED),
            (Value::Int(128), Type::Int { bits: 8, signed: true }, OUT_OF_RANGE),
            (Value::Int(4), Type::Bool, OUT_OF_RANGE),
            (Value::Text("007"), Type::BIGINT, WRONG_TYPE),
            (Value::Text("abcd"), Type::Text(Length::Max(3)), TOO_LONG),
            (Value::Text("0000-00-00"), Type::Date, WRONG_TYPE),
            (Value::Text("2016-12-31 23:59:60"), Type::DateTime(0), WRONG_TYPE),
            (Value::Text("2024-01-02 03:04:05.5"), Type::DateTime(0), ROUNDED),
            (Value::Text("25:00:00"), Type::Time(0), OUT_OF_RANGE),
        ] {
            assert_eq!(coerced(value, to), Err(expected), "{value:?} as {to:?}");
        }
    }
}
