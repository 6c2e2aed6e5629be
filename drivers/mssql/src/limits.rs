//! What a column refuses. Left to itself, SQL Server would round a time, and turn a character that
//! its code page lacks into a look-alike or `?`.

use std::ops::Range;

use encoding_rs::Encoding;
use oem_cp::code_table::{DECODING_TABLE_CP437, DECODING_TABLE_CP850};
use rowtide_core::schema::{Column, Length, Type};
use rowtide_core::value::{Batch, Coercion, Decimal, Fit, Misfit, Timestamp, Value};

use crate::types::Native;

const RANGE: Misfit = "is out of range";
/// In seconds since 1970: the years 1 to 9999, the years from 1753, and 1900 to 2079-06-06.
const YEARS: Range<i64> = -62_135_596_800..253_402_300_800;
const DATETIME: Range<i64> = -6_847_804_800..YEARS.end;
const SMALLDATETIME: Range<i64> = -2_208_988_800..3_453_321_600;

pub(crate) struct Limits {
    coercion: Coercion,
    rule: Rule,
}

enum Rule {
    None,
    Text {
        alphabet: Alphabet,
        length: Option<usize>,
        is_padded: bool,
    },
    /// An integer of this many bits counts its ten-thousandths.
    Money(u32),
    /// It counts three-hundredths of a second.
    DateTime,
    /// It counts minutes.
    SmallDateTime,
}

#[derive(Clone, Copy)]
enum Alphabet {
    Utf16,
    Windows(&'static Encoding),
    /// The characters above ASCII.
    Dos(&'static [char]),
}

impl Alphabet {
    fn of(code_page: Option<u16>) -> Self {
        let label = match code_page {
            None => return Self::Utf16,
            Some(437) => return Self::Dos(&DECODING_TABLE_CP437),
            Some(850) => return Self::Dos(&DECODING_TABLE_CP850),
            Some(932) => "shift_jis".into(),
            Some(936) => "gbk".into(),
            Some(950) => "big5".into(),
            Some(65001) => "utf-8".into(),
            Some(number) => format!("windows-{number}"),
        };
        Encoding::for_label(label.as_bytes()).map_or(Self::Dos(&[]), Self::Windows)
    }

    /// The length of the text as the column counts it, if it has each character.
    fn measure(self, text: &str) -> Option<usize> {
        match self {
            _ if text.is_ascii() => Some(text.len()),
            Self::Utf16 => Some(text.encode_utf16().count()),
            Self::Dos(upper) => text
                .chars()
                .all(|c| c.is_ascii() || upper.contains(&c))
                .then(|| text.chars().count()),
            Self::Windows(encoding) => {
                let bytes = encoding.encode(text).0;
                (encoding.decode_without_bom_handling(&bytes).0 == text).then_some(bytes.len())
            }
        }
    }
}

impl Limits {
    pub fn new(column: &Column, from: Type) -> Self {
        let native = Native::of(&column.native);
        let (rule, to) = match (native.base, column.ty) {
            (base, Type::Text(length)) => {
                let length = Length::limit(length).map(|limit| limit as usize);
                let (alphabet, is_padded) =
                    (Alphabet::of(native.code_page), matches!(base, "char" | "nchar"));
                (Rule::Text { alphabet, length, is_padded }, Type::TEXT)
            }
            ("money", ty) => (Rule::Money(64), ty),
            ("smallmoney", ty) => (Rule::Money(32), ty),
            ("datetime", ty) => (Rule::DateTime, ty),
            ("smalldatetime", ty) => (Rule::SmallDateTime, ty),
            (_, ty) => (Rule::None, ty),
        };
        Self { coercion: Coercion { from, to }, rule }
    }

    fn check(&self, value: Value<'_>) -> Result<(), Misfit> {
        const DAY: i64 = 86_400 * 1_000_000_000;
        let require = |holds: bool, otherwise| if holds { Ok(()) } else { Err(otherwise) };
        match (value, &self.rule) {
            (Value::Float(number), _) => require(number.is_finite(), "cannot be stored"),
            (Value::Decimal(text), Rule::Money(bits)) => {
                let units = Decimal::parse(text).and_then(|number| number.scaled(4));
                require(units.is_some_and(|units| matches!(units >> (bits - 1), -1 | 0)), RANGE)
            }
            (Value::Time(nanos), _) => require(nanos < DAY, RANGE),
            (Value::Date(days), _) => {
                require(YEARS.contains(&Timestamp::from_days(days).seconds), RANGE)
            }
            (Value::Timestamp(stamp), Rule::DateTime) => {
                require(DATETIME.contains(&stamp.seconds), RANGE)?;
                require(matches!(stamp.nanos / 1_000_000 % 10, 0 | 3 | 7), "would be rounded")
            }
            (Value::Timestamp(stamp), Rule::SmallDateTime) => {
                require(SMALLDATETIME.contains(&stamp.seconds), RANGE)?;
                require(stamp.seconds % 60 == 0, "would be rounded")
            }
            (Value::Timestamp(stamp), _) => require(YEARS.contains(&stamp.seconds), RANGE),
            (Value::Zoned(stamp, offset), _) => {
                let both = [stamp, stamp.at_offset(offset)];
                require(
                    offset.abs() <= 14 * 60 && both.iter().all(|it| YEARS.contains(&it.seconds)),
                    RANGE,
                )
            }
            _ => Ok(()),
        }
    }
}

impl Fit for Limits {
    #[inline(always)]
    fn fit(&self, value: Value<'_>, scratch: &mut String, out: &mut Batch) -> Result<(), Misfit> {
        let value = self.coercion.apply(value, scratch)?;
        let (Value::Text(text), &Rule::Text { alphabet, length, is_padded }) = (value, &self.rule)
        else {
            return self.check(value).map(|()| out.push(value));
        };
        let used = alphabet.measure(text).ok_or("has a character that does not exist")?;
        match length.unwrap_or(used).checked_sub(used).ok_or("is too long")? {
            spare @ 1.. if is_padded => out.push(Value::Text(&format!("{text}{:spare$}", ""))),
            _ => out.push(value),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fitted(text: &str, native: &str) -> Result<String, Misfit> {
        let column =
            Column { native: native.into(), ..Column::new("c", crate::types::logical(native)) };
        let mut out = Batch::new(1);
        Limits::new(&column, Type::TEXT).fit(Value::Text(text), &mut String::new(), &mut out)?;
        Ok(out.row(0).get(0).to_string())
    }

    #[test]
    fn text_is_measured_in_its_code_page() {
        let paged = |ty: &str, page: u16| format!("{ty} COLLATE c /* code page {page} */");
        assert_eq!(fitted("Ω", &paged("char(2)", 437)).as_deref(), Ok("Ω "));
        assert_eq!(fitted("日", &paged("char(3)", 932)).as_deref(), Ok("日 "));
        assert_eq!(fitted("😀", "nchar(3)").as_deref(), Ok("😀 "));
        assert_eq!(fitted("жж", &paged("varchar(3)", 65001)), Err("is too long"));
        for (text, page) in [("Ω", 850), ("Ω", 1252), ("¥", 932), ("é", 1251)] {
            assert_eq!(
                fitted(text, &paged("text", page)),
                Err("has a character that does not exist")
            );
        }
    }

    #[test]
    fn each_type_ends_where_the_server_says() {
        for (native, last, next) in [
            ("money", "922337203685477.5807", "922337203685477.5808"),
            ("smallmoney", "-214748.3648", "-214748.3649"),
            ("datetime", "1753-01-01 00:00:00", "1752-12-31 23:59:59.997"),
            ("datetime", "9999-12-31 23:59:59.997", "9999-12-31 23:59:59.998"),
            ("smalldatetime", "2079-06-06 23:59:00", "2079-06-07 00:00:00"),
            ("date", "0001-01-01", "0000-12-31"),
            ("time(7)", "23:59:59.9999999", "24:00:00"),
            ("datetimeoffset(0)", "0001-01-01 14:00:00+14:00", "0001-01-01 13:59:59+14:00"),
        ] {
            assert_eq!(fitted(last, native).as_deref(), Ok(last));
            assert!(fitted(next, native).is_err(), "{next} in {native}");
        }
    }
}
