//! Conversions between types: which are allowed, and what each does to a value.

use super::Scalar;
use crate::error::{Error, Result};
use crate::types::Type::{
    Binary, Bit, Clr, Date, DateTime, DateTime2, Decimal, Float, Guid, Int, Money, Null, Offset,
    RowVersion, SmallDateTime, Text, Time, Variant, Xml,
};
use crate::types::{Size, Type};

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
                "CASE WHEN {x} IS NOT NULL
                 THEN sys.fail(50000, 'The stand-in does not model WKT.') END"
            )),
            _ if from.is_legacy()
                && !matches!((from, to), (Text(..), Text(..)) | (Binary(_), Binary(_))) =>
            {
                None
            }
            (_, Text(charset, size)) => {
                let is_strict = is_strict || from.is_number() || from == Guid;
                let (text, (length, pads)) = (text(x, from, style)?, bounds(size));
                Some(format!("sys.fit({text}, '{charset:?}', {length}, {pads}, {is_strict})"))
            }
            (_, Binary(_) | RowVersion) => {
                let (length, pads) =
                    bounds(if let Binary(size) = to { size } else { Size::Fixed(8) });
                Some(format!("sys.fit({}, {length}, {pads}, {is_strict})", bytes(x, from, style)?))
            }
            (Binary(_), Guid) => Some(format!("sys.guid_from({x})")),
            (Text(..), Guid) => Some(format!("sys.parse_guid({x})")),
            _ if to.is_number() => number(x, from, to),
            _ if to.is_temporal() => temporal(x, from, to),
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

fn temporal(x: &str, from: Type, to: Type) -> Option<String> {
    let is_old = matches!(to, DateTime | SmallDateTime);
    let zoned = match (from, to) {
        (Text(..), _) => format!("sys.parse_time({x}, {is_old})"),
        (Date, Time(_)) | (Time(_), Date) => return None,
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
fn text(x: &str, from: Type, style: Option<u8>) -> Result<String> {
    let digits = from.measures().2;
    Ok(match (from, style) {
        (Bit | Int(_) | Decimal(..) | Text(..) | Xml, _) => format!("{x}::text"),
        (Float(_), Some(3)) => format!("ltrim(to_char({x}::float8, '9.9999999999999999EEEE'))"),
        (Guid, _) => format!("upper(encode(sys.guid_spelling({x}), 'hex')::uuid::text)"),
        (Binary(_) | RowVersion, Some(2)) => format!("upper(encode({x}, 'hex'))"),
        (Date, None | Some(121)) => format!("left(sys.spell({x}, 0), 10)"),
        (Time(_), None | Some(121)) => format!("substr(sys.spell({x}, {digits}), 12)"),
        (DateTime2(_), None | Some(121)) => format!("sys.spell({x}, {digits})"),
        (Offset(_), None | Some(121)) => format!("sys.spell_offset({x}, {digits})"),
        _ => return Err(Error::not_modelled(format!("{from} as text in that style"))),
    })
}

/// The whole of a value as bytes.
fn bytes(x: &str, from: Type, style: Option<u8>) -> Result<String> {
    Ok(match (from, style) {
        (Text(charset, _), None) => format!("sys.encoded({x}, '{charset:?}')"),
        (Binary(_) | RowVersion | Clr(_), _) => x.into(),
        _ => return Err(Error::not_modelled(format!("{from} as bytes in that style"))),
    })
}
