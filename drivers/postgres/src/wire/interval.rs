//! `interval`: months, days and microseconds, none of which is a multiple of another.
//!
//! One of microseconds alone is a length of time. Any other travels as ISO 8601 text.

use std::fmt::Write;

use bytes::{BufMut, BytesMut};
use rowtide_core::value::{Value, take};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Interval {
    months: i32,
    days: i32,
    micros: i64,
}

impl Interval {
    pub(super) fn decode(mut bytes: &[u8]) -> Option<Self> {
        let micros = i64::from_be_bytes(take(&mut bytes)?);
        Some(Self {
            micros,
            days: i32::from_be_bytes(take(&mut bytes)?),
            months: i32::from_be_bytes(take(&mut bytes)?),
        })
    }

    pub(super) fn encode(self, out: &mut BytesMut) {
        out.put_i64(self.micros);
        out.put_i32(self.days);
        out.put_i32(self.months);
    }

    /// Whether it has no more than this many digits after the second.
    pub fn has_digits(self, digits: u8) -> bool {
        self.micros % 10_i64.pow(6_u32.saturating_sub(digits.into())) == 0
    }

    pub fn value(self, text: &mut String) -> Value<'_> {
        let Self { months, days, micros } = self;
        if let (0, 0, Some(nanos)) = (months, days, micros.checked_mul(1000)) {
            return Value::Time(nanos);
        }
        let (sign, size) = (if micros < 0 { "-" } else { "" }, micros.unsigned_abs());
        text.clear();
        let _ =
            write!(text, "P{months}M{days}DT{sign}{}.{:06}S", size / 1_000_000, size % 1_000_000);
        Value::Text(text)
    }

    /// The reverse of [`Self::value`].
    pub fn of(value: Value<'_>) -> Option<Self> {
        let text = match value {
            Value::Time(nanos) => return Some(Self { months: 0, days: 0, micros: nanos / 1000 }),
            Value::Text(text) => text,
            _ => return None,
        };
        let (months, rest) = text.strip_prefix('P')?.split_once('M')?;
        let (days, seconds) = rest.strip_suffix('S')?.split_once("DT")?;
        let (whole, fraction) =
            seconds.split_once('.').filter(|(_, fraction)| fraction.len() == 6)?;
        Some(Self {
            months: months.parse().ok()?,
            days: days.parse().ok()?,
            micros: format!("{whole}{fraction}").parse().ok()?,
        })
    }
}
