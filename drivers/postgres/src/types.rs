//! PostgreSQL's types.
//!
//! | Logical type | Read from | Created as |
//! |---|---|---|
//! | `Bool` | `boolean` | `boolean` |
//! | `Int` | `smallint`, `integer`, `bigint` | the least of those that holds it, or `numeric(20,0)` |
//! | `Float32`, `Float64` | `real`, `double precision` | the same |
//! | `Decimal` | `numeric` | `numeric` |
//! | `Text` | `text`, `varchar`, `char`, `name`, `citext`, `json`, enums | `text`, `varchar(n)`, `char(n)` |
//! | `Bytes` | `bytea` | `bytea` |
//! | `Date`, `Time`, `Elapsed` | `date`, `time`, `interval` | the same |
//! | `DateTime`, `Instant` | `timestamp`, `timestamptz` | the same |
//! | `Zoned` | | `timestamptz` |
//! | `Uuid`, `Json` | `uuid`, `jsonb` | the same |
//!
//! A domain counts as its base type.

use rowtide_core::schema::{Column, Digits, Length, Type};
use rowtide_core::value::{Batch, Coercion, Fit, Misfit, Value};
use rowtide_sql::catalog::{decimal, second_digits, split_type};

use crate::wire::Interval;

const MAX_LENGTH: u32 = 10_485_760;

/// What a type means, given as `format_type` spells it.
pub(crate) fn logical(native: &str) -> Type {
    let (words, numbers) = split_type(native);
    let digits = second_digits(&numbers, 6);
    let length = |kind: fn(u32) -> Length| {
        Type::Text(numbers.first().copied().map_or(Length::Unbounded, kind))
    };
    match words.as_str() {
        "boolean" => Type::Bool,
        "smallint" => Type::Int { bits: 16, signed: true },
        "integer" => Type::Int { bits: 32, signed: true },
        "bigint" => Type::BIGINT,
        "real" => Type::Float32,
        "double precision" => Type::Float64,
        // A negative scale rounds to tens or more, which no logical type tells.
        "numeric" if !native.contains('-') => decimal(&numbers),
        "text" | "name" | "bpchar" | "json" | "character varying" => length(Length::Max),
        "character" => length(Length::Fixed),
        "bytea" => Type::Bytes(Length::Unbounded),
        "date" => Type::Date,
        "time without time zone" => Type::Time(digits),
        "interval" => Type::Elapsed(digits),
        "timestamp without time zone" => Type::DateTime(digits),
        "timestamp with time zone" => Type::Instant(digits),
        "uuid" => Type::Uuid,
        "jsonb" => Type::Json,
        _ => Type::Other,
    }
}

/// The type that holds every value of a logical one.
pub(crate) fn declare(ty: Type) -> Option<String> {
    let time = |name: &str, digits: u8, zone: &str| match digits {
        6.. => format!("{name}{zone}"),
        _ => format!("{name}({digits}){zone}"),
    };
    Some(match ty {
        Type::Bool => "boolean".into(),
        Type::Int { bits, signed } => match bits + u8::from(!signed) {
            ..=16 => "smallint".into(),
            17..=32 => "integer".into(),
            33..=64 => "bigint".into(),
            _ => "numeric(20,0)".into(),
        },
        Type::Float32 => "real".into(),
        Type::Float64 => "double precision".into(),
        Type::Decimal(Some(Digits { precision: precision @ 1..=1000, scale })) => {
            format!("numeric({precision},{scale})")
        }
        Type::Decimal(_) => "numeric".into(),
        Type::Text(Length::Max(length @ 1..=MAX_LENGTH)) => format!("character varying({length})"),
        Type::Text(Length::Fixed(length @ 1..=MAX_LENGTH)) => format!("character({length})"),
        Type::Text(_) => "text".into(),
        Type::Bytes(_) => "bytea".into(),
        Type::Date => "date".into(),
        Type::Time(digits) => time("time", digits, " without time zone"),
        Type::Elapsed(digits) => time("interval", digits, ""),
        Type::DateTime(digits) => time("timestamp", digits, " without time zone"),
        Type::Instant(digits) | Type::Zoned(digits) => time("timestamp", digits, " with time zone"),
        Type::Uuid => "uuid".into(),
        Type::Json => "jsonb".into(),
        Type::Any | Type::Other => return None,
    })
}

pub(crate) struct Limits {
    coercion: Coercion,
    /// `name` cuts what is longer without a word.
    max_bytes: usize,
}

impl Limits {
    pub fn new(column: &Column, from: Type) -> Self {
        Self {
            coercion: Coercion { from, to: column.ty },
            max_bytes: if column.native == "name" { 63 } else { 1 << 30 },
        }
    }
}

impl Fit for Limits {
    fn fit(&self, value: Value<'_>, scratch: &mut String, out: &mut Batch) -> Result<(), Misfit> {
        let value = match (self.coercion.to, value) {
            (
                Type::Date | Type::DateTime(_) | Type::Instant(_),
                Value::Text("infinity" | "-infinity"),
            )
            | (Type::Decimal(_), Value::Text("NaN"))
            | (Type::Decimal(None), Value::Text("Infinity" | "-Infinity")) => value,
            (Type::Elapsed(6), Value::Text(_)) if let Some(interval) = Interval::of(value) => {
                interval.value(scratch)
            }
            (Type::Elapsed(_), Value::Text(_))
                if self.coercion.from == self.coercion.to && Interval::of(value).is_some() =>
            {
                value
            }
            _ => self.coercion.apply(value, scratch)?,
        };
        match value {
            Value::Text(text) if text.as_bytes().contains(&0) => {
                Err("has a NUL character and cannot be stored")
            }
            Value::Json(text) if text.replace(r"\\", "").contains(r"\u0000") => {
                Err("has a NUL character and cannot be stored")
            }
            Value::Text(text) if text.len() > self.max_bytes => Err("is too long"),
            _ => {
                out.push(value);
                Ok(())
            }
        }
    }
}
