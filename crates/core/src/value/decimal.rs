//! Exact numbers, kept as their digits so that no size is too large.

/// A decimal number, split at its point.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Decimal<'a> {
    /// Whether it is below zero.
    pub negative: bool,
    /// The digits before the point, without leading zeros.
    pub whole: &'a str,
    /// The digits after the point, as written.
    pub fraction: &'a str,
}

impl<'a> Decimal<'a> {
    /// Reads `[-]digits[.digits]`.
    #[inline]
    pub fn parse(text: &'a str) -> Option<Self> {
        let (negative, text) = text.strip_prefix('-').map_or((false, text), |rest| (true, rest));
        let point = text.bytes().position(|b| !b.is_ascii_digit()).unwrap_or(text.len());
        let (whole, rest) = text.split_at(point);
        let fraction = if rest.is_empty() { rest } else { rest.strip_prefix('.')? };
        if whole.len() + fraction.len() == 0 || !fraction.bytes().all(|b| b.is_ascii_digit()) {
            return None;
        }
        let whole = &whole[whole.bytes().take_while(|b| *b == b'0').count()..];
        let is_zero = whole.is_empty() && fraction.bytes().all(|b| b == b'0');
        Some(Self { negative: negative && !is_zero, whole, fraction })
    }

    /// The same number without trailing zeros.
    #[must_use]
    pub fn trimmed(self) -> Self {
        let zeros = self.fraction.bytes().rev().take_while(|b| *b == b'0').count();
        Self { fraction: &self.fraction[..self.fraction.len() - zeros], ..self }
    }

    /// The whole number that this is, if it is one and fits.
    pub fn as_integer(self) -> Option<i128> {
        self.scaled(0)
    }

    /// The number in units of its `scale`th digit after the point, if that is whole and fits.
    pub fn scaled(self, scale: usize) -> Option<i128> {
        let Self { negative, whole, fraction } = self.trimmed();
        let zeros = std::iter::repeat_n(b'0', scale.checked_sub(fraction.len())?);
        let mut digits = whole.bytes().chain(fraction.bytes()).chain(zeros);
        let size = digits
            .try_fold(0_i128, |sum, it| sum.checked_mul(10)?.checked_add((it - b'0').into()))?;
        Some(if negative { -size } else { size })
    }

    /// The double that prints as this number, if there is one.
    pub fn as_float(self) -> Option<f64> {
        let mut text = String::new();
        self.write(0, &mut text);
        let float: f64 = text.parse().ok()?;
        let short = self.whole.len() + self.fraction.len() <= 15;
        (short || Decimal::parse(&float.to_string())? == self.trimmed()).then_some(float)
    }

    /// Appends the number, with zeros added up to `scale` digits after the point.
    pub fn write(self, scale: usize, out: &mut String) {
        if self.negative {
            out.push('-');
        }
        out.push_str(if self.whole.is_empty() { "0" } else { self.whole });
        if scale > 0 || !self.fraction.is_empty() {
            out.push('.');
            out.push_str(self.fraction);
            out.extend(std::iter::repeat_n('0', scale.saturating_sub(self.fraction.len())));
        }
    }
}
