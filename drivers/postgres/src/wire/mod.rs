//! Values in PostgreSQL's binary format, as both the extended protocol and `COPY` use it.

mod interval;
mod numeric;

use std::error::Error as StdError;

use bytes::{BufMut, BytesMut};
use rowtide_core::value::{Timestamp, Value};
use rowtide_core::{Error, Result};
use tokio_postgres::types::{
    Format as Encoding, FromSql, IsNull, Kind, ToSql, Type, to_sql_checked,
};

pub(crate) use interval::Interval;

/// From 1970 to 2000, where PostgreSQL counts from.
const EPOCH_DAYS: i32 = 10_957;
const EPOCH_SECONDS: i64 = 946_684_800;

type Outcome<T> = std::result::Result<T, Box<dyn StdError + Sync + Send>>;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Format {
    Bool,
    Int2,
    Int4,
    Int8,
    Float4,
    Float8,
    Numeric,
    Text,
    Jsonb,
    Bytea,
    Date,
    Time,
    Interval,
    Timestamp,
    Uuid,
}

impl Format {
    pub fn of(ty: &Type) -> Option<Self> {
        Some(match *ty {
            Type::BOOL => Self::Bool,
            Type::INT2 => Self::Int2,
            Type::INT4 => Self::Int4,
            Type::INT8 => Self::Int8,
            Type::FLOAT4 => Self::Float4,
            Type::FLOAT8 => Self::Float8,
            Type::NUMERIC => Self::Numeric,
            Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME | Type::JSON => Self::Text,
            Type::JSONB => Self::Jsonb,
            Type::BYTEA => Self::Bytea,
            Type::DATE => Self::Date,
            Type::TIME => Self::Time,
            Type::INTERVAL => Self::Interval,
            Type::TIMESTAMP | Type::TIMESTAMPTZ => Self::Timestamp,
            Type::UUID => Self::Uuid,
            _ => match ty.kind() {
                Kind::Domain(base) => Self::of(base)?,
                _ if ty.name() == "citext" => Self::Text,
                _ => return None,
            },
        })
    }

    /// `None` if the bytes are malformed.
    #[inline(always)]
    pub fn decode<'a>(self, bytes: Option<&'a [u8]>, scratch: &'a mut String) -> Option<Value<'a>> {
        let Some(bytes) = bytes else { return Some(Value::Null) };
        let int4 = || bytes.try_into().ok().map(i32::from_be_bytes);
        let int8 = || bytes.try_into().ok().map(i64::from_be_bytes);
        Some(match self {
            Self::Bool => Value::Bool(bytes != [0]),
            Self::Int2 => Value::Int(i16::from_be_bytes(bytes.try_into().ok()?).into()),
            Self::Int4 => Value::Int(int4()?.into()),
            Self::Int8 => Value::Int(int8()?),
            Self::Float4 => Value::Float(f32::from_be_bytes(bytes.try_into().ok()?).into()),
            Self::Float8 => Value::Float(f64::from_be_bytes(bytes.try_into().ok()?)),
            Self::Numeric => numeric::decode(bytes, scratch)?,
            Self::Text => Value::Text(str::from_utf8(bytes).ok()?),
            Self::Jsonb => Value::Json(str::from_utf8(bytes.strip_prefix(&[1])?).ok()?),
            Self::Bytea => Value::Bytes(bytes),
            Self::Date => match int4()? {
                i32::MAX => Value::Text("infinity"),
                i32::MIN => Value::Text("-infinity"),
                days => Value::Date(days.checked_add(EPOCH_DAYS)?),
            },
            Self::Time => Value::Time(int8()?.checked_mul(1000)?),
            Self::Interval => Interval::decode(bytes)?.value(scratch),
            Self::Timestamp => match int8()? {
                i64::MAX => Value::Text("infinity"),
                i64::MIN => Value::Text("-infinity"),
                micros => {
                    let stamp = Timestamp::from_micros(micros);
                    Value::Timestamp(Timestamp { seconds: stamp.seconds + EPOCH_SECONDS, ..stamp })
                }
            },
            Self::Uuid => Value::Uuid(bytes.try_into().ok()?),
        })
    }

    /// Appends a value as `COPY` wants it, after its length.
    #[inline(always)]
    pub fn encode_field(self, value: Value<'_>, out: &mut BytesMut) -> Result<()> {
        let start = out.len();
        out.put_i32(-1);
        if !value.is_null() {
            let length =
                self.encode(value, out).and_then(|()| i32::try_from(out.len() - start - 4).ok());
            out[start..start + 4]
                .copy_from_slice(&length.ok_or_else(|| self.mismatch(value))?.to_be_bytes());
        }
        Ok(())
    }

    #[inline(always)]
    fn encode(self, value: Value<'_>, out: &mut BytesMut) -> Option<()> {
        match (self, value) {
            (Self::Bool, Value::Bool(flag)) => out.put_u8(flag.into()),
            (Self::Int2, Value::Int(number)) => out.put_i16(number.try_into().ok()?),
            (Self::Int4, Value::Int(number)) => out.put_i32(number.try_into().ok()?),
            (Self::Int8, Value::Int(number)) => out.put_i64(number),
            #[expect(
                clippy::cast_possible_truncation,
                reason = "the column's fit has shown it to be exact"
            )]
            (Self::Float4, Value::Float(number)) => out.put_f32(number as f32),
            (Self::Float8, Value::Float(number)) => out.put_f64(number),
            (Self::Numeric, Value::Decimal(text) | Value::Text(text)) => {
                numeric::encode(text, out)?
            }
            (Self::Numeric, Value::Int(_) | Value::UInt(_)) => {
                numeric::encode(&value.to_string(), out)?
            }
            (Self::Text, Value::Text(text)) => out.put_slice(text.as_bytes()),
            (Self::Jsonb, Value::Json(text)) => {
                out.put_u8(1);
                out.put_slice(text.as_bytes());
            }
            (Self::Bytea, Value::Bytes(bytes)) => out.put_slice(bytes),
            (Self::Date, Value::Date(days)) => out.put_i32(days.checked_sub(EPOCH_DAYS)?),
            (Self::Date, Value::Text("infinity")) => out.put_i32(i32::MAX),
            (Self::Date, Value::Text("-infinity")) => out.put_i32(i32::MIN),
            (Self::Time, Value::Time(nanos)) => out.put_i64(nanos / 1000),
            (Self::Interval, _) => Interval::of(value)?.encode(out),
            (Self::Timestamp, Value::Timestamp(stamp)) => {
                out.put_i64(
                    (stamp.micros() - i128::from(EPOCH_SECONDS) * 1_000_000).try_into().ok()?,
                );
            }
            (Self::Timestamp, Value::Text("infinity")) => out.put_i64(i64::MAX),
            (Self::Timestamp, Value::Text("-infinity")) => out.put_i64(i64::MIN),
            (Self::Uuid, Value::Uuid(bytes)) => out.put_slice(&bytes),
            _ => return None,
        }
        Some(())
    }

    fn mismatch(self, value: Value<'_>) -> Error {
        Error::failed(format!("{} cannot be sent as {self:?}", value.brief()))
    }
}

/// A cell as the server sent it.
pub(crate) struct Raw<'a>(pub Option<&'a [u8]>);

impl<'a> FromSql<'a> for Raw<'a> {
    #[inline]
    fn from_sql(_: &Type, raw: &'a [u8]) -> Outcome<Self> {
        Ok(Self(Some(raw)))
    }

    fn from_sql_null(_: &Type) -> Outcome<Self> {
        Ok(Self(None))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

/// A value that is sent as whichever type the server expects.
#[derive(Debug)]
pub(crate) struct Parameter<'a>(pub Value<'a>);

impl Parameter<'_> {
    /// The text that the server must parse, since it has no binary form in this type.
    fn unparsed(&self, ty: &Type) -> Option<&str> {
        let Value::Text(text) = self.0 else { return None };
        let is_binary = match Format::of(ty) {
            Some(Format::Text) => true,
            other => other.and_then(|it| it.encode(self.0, &mut BytesMut::new())).is_some(),
        };
        (!is_binary).then_some(text)
    }
}

impl ToSql for Parameter<'_> {
    fn encode_format(&self, ty: &Type) -> Encoding {
        self.unparsed(ty).map_or(Encoding::Binary, |_| Encoding::Text)
    }

    fn to_sql(&self, ty: &Type, out: &mut BytesMut) -> Outcome<IsNull> {
        if self.0.is_null() {
            return Ok(IsNull::Yes);
        }
        if let Some(text) = self.unparsed(ty) {
            out.put_slice(text.as_bytes());
            return Ok(IsNull::No);
        }
        let format = Format::of(ty).ok_or_else(|| format!("no value can be sent as {ty}"))?;
        format.encode(self.0, out).ok_or_else(|| format.mismatch(self.0))?;
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}
