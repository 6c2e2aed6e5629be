//! Dates and times: their arithmetic, and their ISO 8601 text.

use std::fmt;

use jiff::SignedDuration;
use jiff::civil::Date;
use jiff::fmt::temporal::Pieces;

const EPOCH: Date = Date::constant(1970, 1, 1);
const DAY: i64 = 86_400;
pub(super) const SECOND: i64 = 1_000_000_000;

/// A date and time, counted from 1970-01-01 00:00.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp {
    /// Whole seconds, rounded down.
    pub seconds: i64,
    /// Nanoseconds past them.
    pub nanos: u32,
}

/// A date and time as a calendar and a clock show it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Civil {
    pub year: u16,
    pub month: u8,
    pub day: u8,
    pub hour: u8,
    pub minute: u8,
    pub second: u8,
    pub nanos: u32,
}

impl Timestamp {
    /// Midnight of a day counted from 1970-01-01.
    pub fn from_days(days: i32) -> Self {
        Self { seconds: i64::from(days) * DAY, nanos: 0 }
    }

    /// From microseconds since 1970.
    pub fn from_micros(micros: i64) -> Self {
        let nanos = u32::try_from(micros.rem_euclid(1_000_000)).unwrap_or_default() * 1000;
        Self { seconds: micros.div_euclid(1_000_000), nanos }
    }

    /// Microseconds since 1970, rounded down.
    pub fn micros(self) -> i128 {
        i128::from(self.seconds) * 1_000_000 + i128::from(self.nanos / 1000)
    }

    /// What a clock that is `minutes` ahead shows at this time.
    #[must_use]
    pub fn at_offset(self, minutes: i16) -> Self {
        Self { seconds: self.seconds + i64::from(minutes) * 60, ..self }
    }

    /// The day counted from 1970-01-01, if this is its midnight.
    pub fn as_days(self) -> Option<i32> {
        (self.nanos == 0 && self.seconds % DAY == 0)
            .then(|| (self.seconds / DAY).try_into().ok())?
    }

    /// From a calendar's fields, if that day exists.
    #[inline]
    pub fn from_civil(civil: Civil) -> Option<Self> {
        let date = Date::new(
            civil.year.try_into().ok()?,
            civil.month.try_into().ok()?,
            civil.day.try_into().ok()?,
        )
        .ok()?;
        let clock =
            i64::from(civil.hour) * 3600 + i64::from(civil.minute) * 60 + i64::from(civil.second);
        Some(Self { seconds: date.duration_since(EPOCH).as_secs() + clock, nanos: civil.nanos })
    }

    /// A calendar's fields, for the years 0 to 9999.
    pub fn civil(self) -> Option<Civil> {
        let date = date(self.seconds.div_euclid(DAY))?;
        let clock = self.seconds.rem_euclid(DAY);
        Some(Civil {
            year: date.year().try_into().ok()?,
            month: date.month().unsigned_abs(),
            day: date.day().unsigned_abs(),
            hour: (clock / 3600).try_into().ok()?,
            minute: (clock / 60 % 60).try_into().ok()?,
            second: (clock % 60).try_into().ok()?,
            nanos: self.nanos,
        })
    }

    /// Whether it lies in the years 0 to 9999, which ISO 8601 text can express.
    pub fn has_four_digit_year(self) -> bool {
        (-62_167_219_200..253_402_300_800).contains(&self.seconds)
    }
}

fn date(days: i64) -> Option<Date> {
    EPOCH.checked_add(SignedDuration::from_secs(days.checked_mul(DAY)?)).ok()
}

pub(super) fn write_date(out: &mut impl fmt::Write, days: i64) -> fmt::Result {
    match date(days) {
        Some(date) => write!(out, "{date}"),
        None => write!(out, "1970-01-01 plus {days} days"),
    }
}

/// Writes `HH:MM:SS`, then a fraction of at least `digits` digits unless it is zero.
pub(super) fn write_time(out: &mut impl fmt::Write, nanos: i64, digits: u8) -> fmt::Result {
    let sign = if nanos < 0 { "-" } else { "" };
    let (seconds, mut fraction) = ((nanos / SECOND).abs(), (nanos % SECOND).abs());
    write_digits(out, sign, seconds / 3600, 2)?;
    write_digits(out, ":", seconds / 60 % 60, 2)?;
    write_digits(out, ":", seconds % 60, 2)?;
    if fraction == 0 {
        return Ok(());
    }
    let mut width = 9;
    while width > usize::from(digits) && fraction % 10 == 0 {
        fraction /= 10;
        width -= 1;
    }
    write_digits(out, ".", fraction, width)
}

/// As `{before}{number:0width$}`, which takes several times as long.
fn write_digits(out: &mut impl fmt::Write, before: &str, number: i64, width: usize) -> fmt::Result {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    [before, &"000000000"[..width.saturating_sub(digits.len())], digits]
        .iter()
        .try_for_each(|it| out.write_str(it))
}

pub(super) fn write_timestamp(
    out: &mut impl fmt::Write,
    stamp: Timestamp,
    digits: u8,
) -> fmt::Result {
    write_date(out, stamp.seconds.div_euclid(DAY))?;
    out.write_char(' ')?;
    write_time(out, stamp.seconds.rem_euclid(DAY) * SECOND + i64::from(stamp.nanos), digits)
}

/// Writes the time as its writer's clock showed it, then the offset.
pub(super) fn write_zoned(
    out: &mut impl fmt::Write,
    stamp: Timestamp,
    offset: i16,
    digits: u8,
) -> fmt::Result {
    write_timestamp(out, stamp.at_offset(offset), digits)?;
    let (sign, minutes) = (if offset < 0 { '-' } else { '+' }, offset.unsigned_abs());
    write!(out, "{sign}{:02}:{:02}", minutes / 60, minutes % 60)
}

/// Reads a date with an optional time. Returns it as written, and its offset from UTC in seconds.
pub(super) fn parse_timestamp(text: &str) -> Option<(Timestamp, i64)> {
    // The parser would turn a leap second into :59.
    if text.get(16..19) == Some(":60") || text.get(4..5) != Some("-") {
        return None;
    }
    let pieces =
        Pieces::parse(text).ok().filter(|pieces| pieces.time_zone_annotation().is_none())?;
    let time = pieces.time().unwrap_or_default();
    let clock =
        i64::from(time.hour()) * 3600 + i64::from(time.minute()) * 60 + i64::from(time.second());
    let stamp = Timestamp {
        seconds: pieces.date().duration_since(EPOCH).as_secs() + clock,
        nanos: time.subsec_nanosecond().unsigned_abs(),
    };
    Some((stamp, pieces.to_numeric_offset().map_or(0, |offset| offset.seconds().into())))
}

/// Reads `[-]H…H:MM[:SS[.F…F]]` as nanoseconds.
pub(super) fn parse_time(text: &str) -> Option<i64> {
    let number = |digits: &str| {
        digits.bytes().all(|b| b.is_ascii_digit()).then(|| digits.parse::<i64>().ok())?
    };
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let (hours, rest) = text.split_once(':')?;
    let (minutes, rest) = rest.split_once(':').unwrap_or((rest, "0"));
    let (seconds, fraction) = rest.split_once('.').unwrap_or((rest, "0"));
    let (minutes, seconds) = (number(minutes)?, number(seconds)?);
    let nanos = number(fraction)? * 10_i64.pow(9_u32.checked_sub(fraction.len().try_into().ok()?)?);
    if minutes > 59 || seconds > 59 {
        return None;
    }
    let whole = number(hours)?.checked_mul(3600)?.checked_add(minutes * 60 + seconds)?;
    Some(sign * whole.checked_mul(SECOND)?.checked_add(nanos)?)
}
