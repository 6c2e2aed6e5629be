//! Writes the columns of a result, and their values from the text in which PostgreSQL holds them.

use super::packet::Put;
use super::{DAY, DAYS_TO_1900, GUID_ORDER, MINUTE, SECOND, WESTERNMOST};
use crate::catalog::{Column, Origin};
use crate::types::{Charset, NUL, Size, Type, decimal_bytes, time_bytes};

const LATIN1_COLLATION: [u8; 5] = [0x09, 0x04, 0xd0, 0x00, 0x34];
const CP437_COLLATION: [u8; 5] = [0x09, 0x04, 0xd0, 0x00, 0x20];
const UTF8_COLLATION: [u8; 5] = [0x09, 0x04, 0xd0, 0x24, 0x00];

pub fn column(out: &mut Vec<u8>, column: &Column) {
    let origin = match column.origin {
        _ if column.ty == Type::RowVersion => 0,
        Origin::Stored => 0x08,
        Origin::Identity => 0x10,
        Origin::Computed => 0x20,
    };
    out.number(4, 0);
    out.number(2, origin | u8::from(column.nullable));
    match fixed_code(column) {
        Some(code) => out.push(code),
        None => type_info(out, column.ty),
    }
    out.text(1, &column.name);
}

/// A column without NULLs has a type of its own, whose values go without a length.
fn fixed_code(column: &Column) -> Option<u8> {
    Some(match column.ty {
        _ if column.nullable => return None,
        Type::Bit => 0x32,
        Type::Int(1) => 0x30,
        Type::Int(2) => 0x34,
        Type::Int(4) => 0x38,
        Type::Int(_) => 0x7f,
        Type::SmallDateTime => 0x3a,
        Type::DateTime => 0x3d,
        Type::Float(4) => 0x3b,
        Type::Float(_) => 0x3e,
        Type::Money(4) => 0x7a,
        Type::Money(_) => 0x3c,
        _ => return None,
    })
}

fn type_info(out: &mut Vec<u8>, ty: Type) {
    let mut string = |size, [fixed, varying, legacy]: [u8; 3], collation: &[u8]| {
        if size == Size::Legacy {
            out.push(legacy);
            out.number(4, i32::MAX);
            // The collation, and a table's name of no parts.
            out.extend(collation.iter().chain(&[0]));
        } else {
            out.push(if matches!(size, Size::Fixed(_)) { fixed } else { varying });
            out.number(2, ty.measures().0);
            out.extend(collation);
        }
    };
    match ty {
        Type::Text(Charset::Utf16, size) => string(size, [0xef, 0xe7, 0x63], &LATIN1_COLLATION),
        Type::Text(Charset::Utf8, size) => string(size, [0xaf, 0xa7, 0x23], &UTF8_COLLATION),
        Type::Text(Charset::Other, size) => string(size, [0xaf, 0xa7, 0x23], &CP437_COLLATION),
        Type::Text(_, size) => string(size, [0xaf, 0xa7, 0x23], &LATIN1_COLLATION),
        Type::Binary(size) => string(size, [0xad, 0xa5, 0x22], &[]),
        Type::RowVersion => out.extend([0xad, 8, 0]),
        Type::Null => out.extend([0x26, 4]),
        Type::Bit => out.extend([0x68, 1]),
        Type::Int(width) => out.extend([0x26, width]),
        Type::Money(width) => out.extend([0x6e, width]),
        Type::Float(width) => out.extend([0x6d, width]),
        Type::Decimal(precision, scale) => out.extend([0x6a, 17, precision, scale]),
        Type::Date => out.push(0x28),
        Type::SmallDateTime => out.extend([0x6f, 4]),
        Type::DateTime => out.extend([0x6f, 8]),
        Type::Time(digits) => out.extend([0x29, digits]),
        Type::DateTime2(digits) => out.extend([0x2a, digits]),
        Type::Offset(digits) => out.extend([0x2b, digits]),
        Type::Guid => out.extend([0x24, 16]),
        Type::Xml => out.extend([0xf1, 0]),
        Type::Variant => out.extend([0x62, 0x49, 0x1f, 0, 0]),
        Type::Clr(name) => {
            out.extend([0xf0, 0xff, 0xff]);
            ["master", "sys", name].iter().for_each(|part| out.text(1, part));
            out.text(2, name);
        }
    }
}

/// `None` if the text is no value of the column.
pub fn cell(out: &mut Vec<u8>, column: &Column, text: Option<&str>) -> Option<()> {
    let bytes = match text {
        Some(text) => Some(bytes(column.ty, text)?),
        None => None,
    };
    let length = bytes.as_ref().map(Vec::len);
    let mut is_chunked = false;
    match (column.ty, length) {
        _ if fixed_code(column).is_some() => length.map(drop)?,
        (Type::Text(_, Size::Max) | Type::Binary(Size::Max) | Type::Xml | Type::Clr(_), _) => {
            out.number(8, length.unwrap_or(usize::MAX));
            is_chunked = length.is_some();
            length
                .into_iter()
                .filter(|length| *length > 0)
                .for_each(|length| out.number(4, length));
        }
        (ty, Some(length)) if ty.is_legacy() => {
            // A text pointer and a timestamp, which clients skip.
            out.extend([16].iter().chain(&[0; 24]));
            out.number(4, length);
        }
        (ty, None) if ty.is_legacy() => out.push(0),
        (Type::Text(..) | Type::Binary(_) | Type::RowVersion, _) => {
            out.number(2, length.unwrap_or(0xffff));
        }
        (Type::Variant, _) => out.number(4, length.unwrap_or(0)),
        _ => out.number(1, length.unwrap_or(0)),
    }
    out.extend_from_slice(&bytes.unwrap_or_default());
    if is_chunked {
        out.number(4, 0);
    }
    Some(())
}

fn bytes(ty: Type, text: &str) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    let point = || text.split_once('.').unwrap_or((text, ""));
    let scaled =
        |scale: usize| format!("{}{:0<scale$.scale$}", point().0, point().1).parse::<i128>();
    let ticks = || point().0.parse::<i64>().ok();
    let binary = || hex::decode(text.strip_prefix("\\x")?).ok();
    match ty {
        Type::Null | Type::Variant => return None,
        Type::Bit => out.number(1, ticks()?),
        Type::Int(width) => out.number(width.into(), ticks()?),
        Type::Float(4) => out.extend(text.parse::<f32>().ok()?.to_le_bytes()),
        Type::Float(_) => out.extend(text.parse::<f64>().ok()?.to_le_bytes()),
        Type::Money(width) => {
            let amount = scaled(4).ok()?;
            out.number(usize::from(width) - 4, amount >> 32);
            out.number(4, amount);
        }
        Type::Decimal(precision, scale) => {
            let digits = scaled(scale.into()).ok()?;
            out.push((digits >= 0).into());
            out.number(usize::from(decimal_bytes(precision)) - 1, digits.abs());
        }
        Type::Date => out.number(3, ticks()? / DAY),
        Type::SmallDateTime => {
            out.number(2, ticks()? / DAY - DAYS_TO_1900);
            out.number(2, ticks()? % DAY / MINUTE);
        }
        Type::DateTime => {
            out.number(4, ticks()? / DAY - DAYS_TO_1900);
            out.number(4, (ticks()? % DAY * 300 + SECOND / 2) / SECOND);
        }
        Type::Time(digits) | Type::DateTime2(digits) | Type::Offset(digits) => {
            out.number(time_bytes(digits).into(), ticks()? % DAY / 10_i64.pow((7 - digits).into()));
            if !matches!(ty, Type::Time(_)) {
                out.number(3, ticks()? / DAY);
            }
            if matches!(ty, Type::Offset(_)) {
                out.number(2, i64::try_from(point().1.len()).ok()? - WESTERNMOST);
            }
        }
        Type::Guid => {
            out.resize(16, 0);
            GUID_ORDER.into_iter().zip(binary()?).for_each(|(at, byte)| out[at] = byte);
        }
        Type::Text(Charset::Utf16, _) | Type::Xml => {
            out.extend(text.replace(NUL, "\0").encode_utf16().flat_map(u16::to_le_bytes));
        }
        Type::Text(Charset::Utf8, _) => out = text.replace(NUL, "\0").into(),
        Type::Text(..) => out = encoding_rs::WINDOWS_1252.encode(&text.replace(NUL, "\0")).0.into(),
        Type::Binary(_) | Type::RowVersion | Type::Clr(_) => out = binary()?,
    }
    Some(out)
}
