//! Conversions between types: which are allowed, and what each does to a value.

use super::Scalar;
use crate::error::{Error, Result};
use crate::types::Type::{
    Binary, Bit, Clr, Date, DateTime, DateTime2, Decimal, Float, Guid, Int, Money, Null, Offset,
    RowVersion, SmallDateTime, Text, Time, Variant, Xml,
};
use crate::types::{Charset, Size, Type};

/// Why a value is converted.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    /// `CAST`, or `CONVERT` with this style.
    Explicit(Option<u8>),
    Implicit,
    /// For a column, which refuses what the others cut off.
    Stored,
}

impl Scalar {
    pub fn cast(self, to: Type, style: Option<u8>) -> Result<Self> {
        self.convert(to, Cause::Explicit(style))
    }

    pub fn coerce(self, to: Type) -> Result<Self> {
        self.convert(to, Cause::Implicit)
    }

    pub fn store(self, to: Type) -> Result<Self> {
        self.convert(to, Cause::Stored)
    }

    fn convert(self, to: Type, cause: Cause) -> Result<Self> {
        let (from, x) = (self.ty, &self.sql);
        let style = if let Cause::Explicit(style) = cause { style } else { None };
        if from == to {
            return Ok(self);
        }
        if !matches!(cause, Cause::Explicit(_)) && must_be_explicit(from, to) {
            let message =
                format!("Implicit conversion from data type {from} to {to} is not allowed.");
            return Err(Error::new(257, message));
        }
        let is_strict = cause == Cause::Stored;
        let sql = match (from, to) {
            (Null, _) => Some("NULL".into()),
            (_, Variant) => Some(format!("{x}::text")),
            (Variant, _) => return Err(Error::not_modelled("the values of sql_variant")),
            (Text(..), Text(..)) | (Binary(_), Binary(_)) if from.always_fits(to) => {
                Some(x.clone())
            }
            (Text(..), Xml) | (Binary(_), Clr(_)) => Some(x.clone()),
            (Text(..), Clr("hierarchyid")) => Some(format!("convert_to({x}, 'UTF8')")),
            (Clr("hierarchyid"), Text(..)) => Some(format!("convert_from({x}, 'UTF8')")),
            (Text(..), Clr(_)) | (Clr(_), Text(..)) => Some(format!(
                "CASE WHEN {x} IS NOT NULL THEN sys.fail(50000, 'The stand-in does not model WKT.') END"
            )),
            (_, Text(charset, size)) => text(x, from, charset, style)?.map(|text| {
                let is_strict = is_strict || from.is_number() || from == Guid;
                let (length, pads) = bounds(size);
                format!("sys.fit({text}, '{charset:?}', {length}, {pads}, {is_strict})")
            }),
            _ if from.is_legacy() && !matches!((from, to), (Binary(_), Binary(_))) => None,
            (_, Binary(_) | RowVersion) => bytes(x, from, style).map(|bytes| {
                let (length, pads) =
                    bounds(if let Binary(size) = to { size } else { Size::Fixed(8) });
                // Numbers are padded and cut on the left.
                format!("sys.fit({bytes}, {length}, {pads}, {is_strict}, {})", from.is_number())
            }),
            (Text(..), Guid) => Some(format!("sys.parse_guid({x})")),
            (Binary(_), Guid) => Some(format!("sys.guid_order({x})")),
            _ if to.is_number() => number(x, from, to),
            _ if to.is_temporal() => temporal(x, from, to, style),
            _ => None,
        };
        sql.map(|sql| Self::new(to, sql)).ok_or_else(|| match cause {
            Cause::Explicit(_) => {
                Error::new(529, format!("Explicit conversion from {from} to {to} is not allowed."))
            }
            _ => Error::new(206, format!("Operand type clash: {from} is incompatible with {to}")),
        })
    }
}

fn must_be_explicit(from: Type, to: Type) -> bool {
    match (from, to) {
        (Text(..), Binary(_) | RowVersion) | (Xml | Clr(_), Text(..) | Binary(_)) => true,
        (Variant, _) => true,
        (_, Binary(_)) => from.is_temporal(),
        _ => false,
    }
}

/// The longest length as SQL, and whether shorter values are padded to it.
fn bounds(size: Size) -> (String, bool) {
    (size.length().map_or("NULL".into(), |it| it.to_string()), matches!(size, Size::Fixed(_)))
}

fn number(x: &str, from: Type, to: Type) -> Option<String> {
    let x = match (from, to) {
        (Text(..), Bit) => format!("btrim({x})::bool::int"),
        (Text(..), Int(_)) => format!("{x}::int8"),
        (Text(..), _) => format!("{x}::numeric"),
        (Binary(_) | RowVersion, Int(width)) => format!("sys.integer({x}, {width})"),
        (Decimal(..) | Float(_), Int(_)) => format!("trunc({x})"),
        (Float(_), Decimal(..) | Money(_)) => format!("{x}::float8::text::numeric"),
        _ if from.is_number() => x.into(),
        _ => return None,
    };
    Some(match to {
        Bit => format!("({x} <> 0)::int"),
        Int(1) => format!("sys.within({x}::int8, 0, 255)"),
        Money(4) => format!("sys.within(round({x}, 4), -214748.3648, 214748.3647)"),
        Money(_) => {
            format!("sys.within(round({x}, 4), -922337203685477.5808, 922337203685477.5807)")
        }
        Decimal(precision, scale) => format!("{x}::numeric({precision}, {scale})"),
        _ => x,
    })
}

fn temporal(x: &str, from: Type, to: Type, style: Option<u8>) -> Option<String> {
    let is_old = matches!(to, DateTime | SmallDateTime);
    let zoned = match (from, to) {
        (Text(..), _) => format!("sys.parse_time({x}, {is_old})"),
        (Date, Time(_)) | (Time(_), Date) => return None,
        (Offset(_), _) if style == Some(1) => format!("sys.zoned({x}, 0)"),
        (Offset(_), _) => x.into(),
        (Time(_), _) => format!("sys.zoned(sys.days(693595) + {x}, 0)"),
        _ if from.is_temporal() => format!("sys.zoned({x}, 0)"),
        _ if from.is_number() && is_old => format!("sys.zoned(sys.days(693595 + {x}), 0)"),
        _ => return None,
    };
    Some(match to {
        Date => format!("sys.days(sys.local({zoned}) / sys.days(1))"),
        Time(digits) => {
            format!("sys.rounded(sys.local({zoned}) % sys.days(1), {digits}) % sys.days(1)")
        }
        DateTime2(digits) => format!("sys.rounded(sys.local({zoned}), {digits})"),
        Offset(digits) => format!("sys.rounded_offset({zoned}, {digits})"),
        _ => format!("sys.to_{}(sys.local({zoned}))", to.name()),
    })
}

/// The whole of a value as text.
fn text(x: &str, from: Type, charset: Charset, style: Option<u8>) -> Result<Option<String>> {
    Ok(Some(match (from, style.unwrap_or(0)) {
        (Binary(Size::Legacy), _) => return Ok(None),
        (Money(_), 2 | 126) => format!("round({x}, 4)::text"),
        (Money(_), 0) => format!("round({x}, 2)::text"),
        (Float(_), 0) => format!("trim_scale(to_char({x}, '9.99999EEEE')::numeric)::text"),
        (Float(_), style @ (1 | 2 | 3 | 126)) => {
            let digits = "9".repeat([0, 7, 15, 16].get(usize::from(style)).copied().unwrap_or(15));
            format!("ltrim(to_char({x}::float8, '9.{digits}EEEE'))")
        }
        (Bit | Int(_) | Decimal(..) | Text(..) | Xml, _) => format!("{x}::text"),
        (Guid, _) => format!("upper(encode(sys.guid_spelling({x}), 'hex')::uuid::text)"),
        (Binary(_) | RowVersion, 1) => format!("'0x' || upper(encode({x}, 'hex'))"),
        (Binary(_) | RowVersion, 2) => format!("upper(encode({x}, 'hex'))"),
        (Binary(_), 0) if charset != Charset::Utf16 => format!("convert_from({x}, 'WIN1252')"),
        (DateTime | SmallDateTime, 0) => {
            format!("to_char(sys.civil({x}), 'Mon DD YYYY HH12:MIAM')")
        }
        (Date, 0 | 20 | 21 | 120 | 121 | 126) | (Date | DateTime | DateTime2(_), 23) => {
            format!("to_char(sys.civil({x}), 'YYYY-MM-DD')")
        }
        (_, style @ (0 | 20 | 21 | 120 | 121 | 126 | 127)) if from.is_temporal() => {
            let digits = match from {
                _ if style % 100 == 20 => 0,
                SmallDateTime => 3,
                _ => from.measures().2,
            };
            let between = if style > 125 { 'T' } else { ' ' };
            match from {
                Time(_) => format!("substr(sys.spell({x}, ' ', {digits}), 12)"),
                Offset(_) if style == 127 => format!("sys.spell({x}::int8, 'T', {digits}) || 'Z'"),
                Offset(_) => format!("sys.spell_offset({x}, '{between}', {digits})"),
                _ => format!("sys.spell({x}, '{between}', {digits})"),
            }
        }
        (_, style) => return Err(Error::not_modelled(format!("{from} as text in style {style}"))),
    }))
}

/// The whole of a value as bytes. Those of decimals, dates and times tell values apart as SQL
/// Server's do and are no longer, but are not the same.
fn bytes(x: &str, from: Type, style: Option<u8>) -> Option<String> {
    let low = |number: &str, width: i32| format!("substr(int8send({number}::int8), {})", 9 - width);
    Some(match from {
        Text(..) if matches!(style, Some(1 | 2)) => {
            format!("decode(replace({x}, '0x', ''), 'hex')")
        }
        Text(charset, _) => format!("sys.encoded({x}, '{charset:?}')"),
        Xml => format!("sys.encoded({x}, 'Utf16')"),
        Binary(_) | RowVersion | Clr(_) => x.into(),
        Guid => format!("sys.guid_bytes({x})"),
        Bit | Int(_) | Time(_) => low(x, if from.is_number() { from.measures().0 } else { 5 }),
        Money(width) => low(&format!("({x} * 10000)"), width.into()),
        Float(_) => format!("{}send({x})", from.storage()),
        Decimal(_, scale) => format!("sys.decimal_bytes({x} * 1e{scale})"),
        Date => low(&format!("({x} / sys.days(1))"), 3),
        SmallDateTime => low(&format!("({x} / 600000000)"), 4),
        DateTime | DateTime2(_) => low(x, 8),
        Offset(_) => format!("{} || int2send(sys.minutes_east({x})::int2)", low(x, 8)),
        Null | Variant => return None,
    })
}
