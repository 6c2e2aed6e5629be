//! Reads a client's values into the text in which PostgreSQL holds them.

use std::io;

use super::packet::{Fields, malformed, utf16};
use super::{DAY, DAYS_TO_1900, GUID_ORDER, MINUTE, SECOND, WESTERNMOST};
use crate::error::{Error, Result};
use crate::types::{Charset, NUL, Size, Type, time_bytes};

/// A type, and how the length of each value is given.
pub struct Format {
    pub ty: Type,
    framing: Framing,
}

enum Framing {
    Fixed(usize),
    Byte,
    Short,
    Chunks,
    Pointer,
}

impl Format {
    pub fn parse(fields: &mut Fields) -> Result<Self> {
        let fixed = |ty, width| Self { ty, framing: Framing::Fixed(width) };
        let short = |ty| Self { ty, framing: Framing::Byte };
        Ok(match fields.byte()? {
            0x1f => fixed(Type::Null, 0),
            0x30 => fixed(Type::Int(1), 1),
            0x32 => fixed(Type::Bit, 1),
            0x34 => fixed(Type::Int(2), 2),
            0x38 => fixed(Type::INT, 4),
            0x7f => fixed(Type::BIGINT, 8),
            0x3a => fixed(Type::SmallDateTime, 4),
            0x3d => fixed(Type::DateTime, 8),
            0x3b => fixed(Type::Float(4), 4),
            0x3e => fixed(Type::Float(8), 8),
            0x7a => fixed(Type::Money(4), 4),
            0x3c => fixed(Type::Money(8), 8),
            0x28 => short(Type::Date),
            0x29 => short(Type::Time(fields.byte()?.min(7))),
            0x2a => short(Type::DateTime2(fields.byte()?.min(7))),
            0x2b => short(Type::Offset(fields.byte()?.min(7))),
            code @ (0x24 | 0x26 | 0x68 | 0x6a | 0x6c..=0x6f) => {
                short(match (code, fields.byte()?) {
                    (0x24, _) => Type::Guid,
                    (0x26, width) => Type::Int(width),
                    (0x68, _) => Type::Bit,
                    (0x6d, width) => Type::Float(width),
                    (0x6e, width) => Type::Money(width),
                    (0x6f, 4) => Type::SmallDateTime,
                    (0x6f, _) => Type::DateTime,
                    _ => Type::Decimal(fields.byte()?, fields.byte()?),
                })
            }
            0xf1 if fields.byte()? == 0 => Self { ty: Type::Xml, framing: Framing::Chunks },
            code @ (0x22 | 0x23 | 0x63) => {
                fields.take(4)?;
                Self::string(fields, code, Size::Legacy, Framing::Pointer)?
            }
            code @ (0xa5 | 0xa7 | 0xad | 0xaf | 0xe7 | 0xef) => match fields.number(2)? {
                0xffff => Self::string(fields, code, Size::Max, Framing::Chunks)?,
                length => Self::string(fields, code, Size::of(length, 8000), Framing::Short)?,
            },
            code => return Err(Error::not_modelled(format!("values of TDS type {code:#x}"))),
        })
    }

    fn string(fields: &mut Fields, code: u8, size: Size, framing: Framing) -> io::Result<Self> {
        if matches!(code, 0x22 | 0xa5 | 0xad) {
            return Ok(Self { ty: Type::Binary(size), framing });
        }
        let is_utf8 = fields.take(5)?[3] & 4 != 0;
        let charset = match code {
            0x63 | 0xe7 | 0xef => Charset::Utf16,
            _ if is_utf8 => Charset::Utf8,
            _ => Charset::Windows1252,
        };
        Ok(Self { ty: Type::Text(charset, size), framing })
    }

    pub fn cell(&self, fields: &mut Fields) -> Result<Option<String>> {
        let length = match self.framing {
            Framing::Fixed(width) => Some(width).filter(|width| *width > 0),
            Framing::Byte => Some(fields.number(1)?).filter(|length| *length > 0),
            Framing::Short => Some(fields.number(2)?).filter(|length| *length < 0xffff),
            Framing::Pointer => match fields.number(1)? {
                0 => None,
                pointer => Some(fields.take(pointer + 8).and_then(|_| fields.number(4))?),
            },
            Framing::Chunks if fields.take(8)? == [0xff; 8] => None,
            Framing::Chunks => {
                let mut whole = Vec::new();
                while let length @ 1.. = fields.number(4)? {
                    whole.extend_from_slice(fields.take(length)?);
                }
                return text(self.ty, &whole).map(Some);
            }
        };
        length.map(|length| text(self.ty, fields.take(length)?)).transpose()
    }
}

fn text(ty: Type, bytes: &[u8]) -> Result<String> {
    let invalid = || Error::new(8023, format!("The value is not a valid instance of {ty}."));
    let halves = || bytes.split_at(bytes.len() / 2);
    let stamp = |digits: u8| {
        let mut fields = Fields(bytes);
        let time =
            unsigned(fields.take(time_bytes(digits).into())?) * 10_i128.pow((7 - digits).into());
        let days = if fields.0.is_empty() { 0 } else { unsigned(fields.take(3)?) };
        if time >= DAY.into() || days > 3_652_058 {
            return Err(invalid());
        }
        Ok((days * i128::from(DAY) + time, signed(fields.0)))
    };
    let since_1900 = |days: i128, ticks: i128| {
        ((days + i128::from(DAYS_TO_1900)) * i128::from(DAY) + ticks).to_string()
    };
    Ok(match ty {
        Type::Bit | Type::Int(1) => unsigned(bytes).to_string(),
        Type::Int(_) => signed(bytes).to_string(),
        Type::Float(_) => match (bytes.try_into().map(f32::from_le_bytes), bytes.try_into()) {
            (Ok(float), _) if float.is_finite() => format!("{float:e}"),
            (_, Ok(double)) if f64::from_le_bytes(double).is_finite() => {
                format!("{:e}", f64::from_le_bytes(double))
            }
            _ => return Err(invalid()),
        },
        Type::Money(4) => format!("{}e-4", signed(bytes)),
        Type::Money(_) => format!("{}e-4", signed(halves().0) << 32 | unsigned(halves().1)),
        Type::Decimal(precision, scale) => {
            let digits = unsigned(&bytes[1..]);
            if precision > 38 || scale > precision || digits >= 10_i128.pow(precision.into()) {
                return Err(invalid());
            }
            format!("{}{digits}e-{scale}", if bytes[0] == 0 { "-" } else { "" })
        }
        Type::Date => (unsigned(bytes) * i128::from(DAY)).to_string(),
        Type::Time(digits) | Type::DateTime2(digits) => stamp(digits)?.0.to_string(),
        Type::Offset(digits) => {
            let (ticks, offset) = stamp(digits)?;
            let zeros = usize::try_from(offset + i128::from(WESTERNMOST)).map_err(|_| invalid())?;
            format!("{ticks}.{}", "0".repeat(zeros))
        }
        Type::SmallDateTime => {
            since_1900(unsigned(halves().0), unsigned(halves().1) * i128::from(MINUTE))
        }
        Type::DateTime => {
            since_1900(signed(halves().0), (unsigned(halves().1) * i128::from(SECOND) + 150) / 300)
        }
        Type::Guid if bytes.len() != 16 => return Err(malformed().into()),
        Type::Guid => format!("\\x{}", hex::encode(GUID_ORDER.map(|at| bytes[at]))),
        Type::Text(Charset::Utf16, _) | Type::Xml => utf16(bytes).replace('\0', NUL),
        Type::Text(Charset::Utf8, _) => String::from_utf8_lossy(bytes).replace('\0', NUL),
        Type::Text(..) => {
            encoding_rs::WINDOWS_1252.decode_without_bom_handling(bytes).0.replace('\0', NUL)
        }
        _ => format!("\\x{}", hex::encode(bytes)),
    })
}

fn unsigned(bytes: &[u8]) -> i128 {
    bytes.iter().rev().fold(0, |sum, byte| sum << 8 | i128::from(*byte))
}

fn signed(bytes: &[u8]) -> i128 {
    let sign = if bytes.last().is_some_and(|byte| *byte >= 0x80) { -1 } else { 0 };
    bytes.iter().rev().fold(sign, |sum, byte| sum << 8 | i128::from(*byte))
}
