//! The values that tiberius decodes, in the text that the other engines give.

use tiberius::ColumnData;
use tiberius::numeric::Numeric;
use tiberius::time::{DateTime2, DateTimeOffset, Time};

use crate::engine::{bytes_text, float_text, trim_fraction};

/// Times are counted in units of the seventh digit, from the start of year 1.
const SECOND: i64 = 10_000_000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
const YEAR_1900: i64 = 693_595 * DAY;

/// `money` comes as a double, so a story that needs its last digits selects it as a decimal.
pub(super) fn of(value: ColumnData) -> Option<String> {
    Some(match value {
        ColumnData::Bit(bit) => u8::from(bit?).to_string(),
        ColumnData::U8(integer) => integer?.to_string(),
        ColumnData::I16(integer) => integer?.to_string(),
        ColumnData::I32(integer) => integer?.to_string(),
        ColumnData::I64(integer) => integer?.to_string(),
        ColumnData::F32(real) => float_text(real?.to_string().parse().expect("a float")),
        ColumnData::F64(double) => float_text(double?),
        ColumnData::Numeric(number) => decimal(number?),
        ColumnData::String(text) => text?.into_owned(),
        ColumnData::Xml(xml) => xml?.to_string(),
        ColumnData::Guid(guid) => guid?.to_string(),
        ColumnData::Binary(bytes) => bytes_text(&bytes?),
        ColumnData::Date(date) => day(i64::from(date?.days()) * DAY),
        ColumnData::Time(time) => clock(since_midnight(time?)),
        ColumnData::DateTime2(value) => moment(since_year_1(value?)),
        ColumnData::DateTimeOffset(value) => with_offset(value?),
        ColumnData::SmallDateTime(value) => {
            let (days, minutes) = (value?.days(), value?.seconds_fragments());
            moment(YEAR_1900 + i64::from(days) * DAY + i64::from(minutes) * MINUTE)
        }
        ColumnData::DateTime(value) => {
            // The server shows a 300th of a second as the nearest millisecond.
            let milliseconds = (i64::from(value?.seconds_fragments()) * 10 + 1) / 3;
            moment(YEAR_1900 + i64::from(value?.days()) * DAY + milliseconds * (SECOND / 1000))
        }
    })
}

fn decimal(number: Numeric) -> String {
    let (digits, scale) = (number.value().unsigned_abs(), usize::from(number.scale()));
    let digits = format!("{digits:0width$}", width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    let sign = if number.value() < 0 { "-" } else { "" };
    trim_fraction(&format!("{sign}{whole}.{fraction}"))
}

fn since_midnight(time: Time) -> i64 {
    time.increments().cast_signed() * (SECOND / 10_i64.pow(time.scale().into()))
}

fn since_year_1(value: DateTime2) -> i64 {
    i64::from(value.date().days()) * DAY + since_midnight(value.time())
}

/// The value travels in UTC, and is shown as it was written.
fn with_offset(value: DateTimeOffset) -> String {
    let offset = i64::from(value.offset());
    let local = moment(since_year_1(value.datetime2()) + offset * MINUTE);
    let sign = if offset < 0 { '-' } else { '+' };
    format!("{local}{sign}{:02}:{:02}", offset.abs() / 60, offset.abs() % 60)
}

fn moment(units: i64) -> String {
    format!("{} {}", day(units), clock(units % DAY))
}

fn day(units: i64) -> String {
    const JULIAN_DAY_OF_YEAR_1: i32 = 1_721_426;
    let days = i32::try_from(units / DAY).expect("a day before year 10000");
    time::Date::from_julian_day(JULIAN_DAY_OF_YEAR_1 + days).expect("a date").to_string()
}

fn clock(units: i64) -> String {
    let (hours, minutes, seconds) = (units / HOUR, units % HOUR / MINUTE, units % MINUTE / SECOND);
    trim_fraction(&format!("{hours:02}:{minutes:02}:{seconds:02}.{:07}", units % SECOND))
}
