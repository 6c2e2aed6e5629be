//! What becomes of a value under each loss that a user can permit.

use itertools::Itertools;

use crate::Loss;
use crate::schema::{Column, Type};
use crate::value::{Batch, Coercion, Fit, Misfit, Timestamp, Value};

const SECOND: i128 = 1_000_000_000;

/// A value that its column has refused.
pub(crate) struct Refused<'a> {
    pub value: Value<'a>,
    pub why: Misfit,
    pub from: &'a Column,
    pub to: &'a Column,
    pub fit: &'a dyn Fit,
}

impl Refused<'_> {
    /// Appends what the column holds of the value after this loss. False if the loss does not help.
    pub fn mend(&self, loss: Loss, out: &mut Batch) -> bool {
        let mut fits = |value: Value<'_>| self.fit.fit(value, &mut String::new(), out).is_ok();
        match (loss, self.value) {
            (Loss::RoundTimes, _) => {
                self.why.contains("round") && self.neighbours().into_iter().any(fits)
            }
            (Loss::NulBytes, Value::Text(text)) => fits(Value::Text(&text.replace('\0', ""))),
            (Loss::NulBytes, Value::Json(text)) => {
                let parts = text.split(r"\\").map(|part| part.replace(r"\u0000", ""));
                fits(Value::Json(&parts.format(r"\\").to_string()))
            }
            (Loss::ZeroDates, Value::Text(text)) => {
                let is_date = [self.from.ty, self.to.ty].into_iter().any(is_dated);
                let mends = is_date && self.to.nullable && is_zero_date(text);
                out.extend(mends.then_some(Value::Null));
                mends
            }
            _ => false,
        }
    }

    /// Times that the column may hold, the nearest first. Some types have a tick of several units, or
    /// of a minute, and the last instant of a range can only be rounded down.
    fn neighbours(&self) -> Vec<Value<'static>> {
        let (to, digits) = match self.to.ty {
            Type::Time(digits) | Type::Elapsed(digits) => (Type::Elapsed(9), digits),
            Type::DateTime(digits) => (Type::DateTime(9), digits),
            Type::Instant(digits) => (Type::Instant(9), digits),
            Type::Zoned(digits) => (Type::Zoned(9), digits),
            _ => return Vec::new(),
        };
        let mut scratch = String::new();
        let whole = |stamp: Timestamp| i128::from(stamp.seconds) * SECOND + i128::from(stamp.nanos);
        let exact = Coercion { from: self.from.ty, to }.apply(self.value, &mut scratch);
        let nanos = match exact {
            Ok(Value::Time(nanos)) => nanos.into(),
            Ok(Value::Timestamp(stamp) | Value::Zoned(stamp, _)) => whole(stamp),
            _ => return Vec::new(),
        };
        let unit = 10_i128.pow(9_u32.saturating_sub(digits.into()));
        let around =
            |unit: i128| (-1..=2).rev().map(move |step| (nanos.div_euclid(unit) + step) * unit);
        let nearest =
            around(unit).chain(around(60 * SECOND)).sorted_by_key(|it| it.abs_diff(nanos));
        let value = |nanos: i128| {
            let seconds = nanos.div_euclid(SECOND).try_into().ok()?;
            let stamp = Timestamp { seconds, nanos: nanos.rem_euclid(SECOND).try_into().ok()? };
            match exact {
                Ok(Value::Time(_)) => nanos.try_into().ok().map(Value::Time),
                Ok(Value::Zoned(_, offset)) => Some(Value::Zoned(stamp, offset)),
                _ => stamp.has_four_digit_year().then_some(Value::Timestamp(stamp)),
            }
        };
        nearest.filter_map(value).collect()
    }
}

/// Whether a value of this type has a year, a month and a day.
pub(crate) fn is_dated(ty: Type) -> bool {
    ty == Type::Date || ty.stamp_digits().is_some()
}

fn is_zero_date(text: &str) -> bool {
    let fields = text.get(..10).unwrap_or_default().split('-').map(str::parse::<u16>);
    matches!(fields.collect_tuple(), Some((Ok(year), Ok(month), Ok(day))) if [year, month, day].contains(&0))
}
