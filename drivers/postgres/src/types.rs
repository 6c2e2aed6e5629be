//! PostgreSQL's types, and what each refuses.
//!
//! Those that [`crate::wire`] knows travel as they are. The server casts any other to and from its
//! *carrier*: the type that would be created for its logical type, which is text for most.

use rowtide_core::schema::{Column, Digits, Length, Type};
use rowtide_core::value::{Batch, Coercion, Fit, Misfit, Value};
use rowtide_sql::catalog::{decimal, second_digits, split_type};

use crate::wire::Interval;

const MAX_LENGTH: u32 = 10_485_760;

/// A type as `format_type` spells it. One that is not built in is followed by what it rests on, as
/// in `email /* text */`, `mood /* enum */` and `address /* user-defined */`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Native<'a> {
    pub name: &'a str,
    pub base: &'a str,
}

impl<'a> Native<'a> {
    pub fn of(native: &'a str) -> Self {
        let parts = native.strip_suffix(" */").and_then(|rest| rest.rsplit_once(" /* "));
        let (name, base) = parts.unwrap_or((native, native));
        Self { name, base }
    }

    /// The built-in type that holds its values.
    pub fn built_in(self) -> &'a str {
        if matches!(self.base, "enum" | "user-defined") { "text" } else { self.base }
    }

    /// Whether its text can have instants within, which are spelled in the session's time zone.
    fn may_hold_instants(self) -> bool {
        ["user-defined", "tstz", "timestamp"].iter().any(|it| self.base.starts_with(it))
    }
}

/// What a type means.
pub(crate) fn logical(native: &str) -> Type {
    let base = Native::of(native).base;
    direct(base).unwrap_or_else(|| carried(base))
}

fn direct(base: &str) -> Option<Type> {
    let (words, numbers) = split_type(base);
    let digits = second_digits(&numbers, 6);
    let length = |kind: fn(u32) -> Length| {
        Type::Text(numbers.first().copied().map_or(Length::Unbounded, kind))
    };
    Some(match words.as_str() {
        "boolean" => Type::Bool,
        "smallint" => Type::Int { bits: 16, signed: true },
        "integer" => Type::Int { bits: 32, signed: true },
        "bigint" => Type::BIGINT,
        "real" => Type::Float32,
        "double precision" => Type::Float64,
        "numeric" if !base.contains('-') => decimal(&numbers),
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
        _ => return None,
    })
}

fn carried(base: &str) -> Type {
    // What is left of `numeric` has a negative scale, which adds that many digits.
    let (words, numbers) = split_type(&base.replace('-', ""));
    match (words.as_str(), numbers.as_slice()) {
        ("numeric", [precision, zeros]) => decimal(&[precision + zeros]),
        // The server's locale puts the point, and no currency has more than four digits after it.
        ("money", _) => decimal(&[23, 4]),
        ("oid", _) => Type::Int { bits: 32, signed: false },
        ("bit" | "bit varying", [length]) => Type::Text(Length::Max(*length)),
        (
            "enum" | "inet" | "cidr" | "macaddr" | "macaddr8" | "pg_lsn" | "time with time zone",
            _,
        ) => Type::Text(Length::Max(63)),
        _ if words.starts_with("interval ") && !words.ends_with(']') => Type::Elapsed(6),
        _ => Type::TEXT,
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
        Type::Text(_) | Type::Any => "text".into(),
        Type::Bytes(_) => "bytea".into(),
        Type::Date => "date".into(),
        Type::Time(digits) => time("time", digits, " without time zone"),
        Type::Elapsed(digits) => time("interval", digits, ""),
        Type::DateTime(digits) => time("timestamp", digits, " without time zone"),
        Type::Instant(digits) | Type::Zoned(digits) => time("timestamp", digits, " with time zone"),
        Type::Uuid => "uuid".into(),
        Type::Json => "jsonb".into(),
        Type::Other => return None,
    })
}

/// The type in which the column's values travel, unless that is its own.
pub(crate) fn carrier(column: &Column) -> Option<String> {
    let base = Native::of(&column.native).base;
    match column.ty {
        _ if base.is_empty() || direct(base).is_some() => None,
        Type::Text(_) => Some("text".into()),
        ty => declare(ty),
    }
}

/// A value of the column in its carrier, if it has one.
pub(crate) fn outward(value: &str, column: &Column) -> Option<String> {
    let (carrier, native) = (carrier(column)?, Native::of(&column.native));
    let text = match (carrier.as_str(), native.base) {
        // A cast would give each host a netmask.
        (_, "inet") => format!("abbrev({value})"),
        _ => format!("{value}::{carrier}"),
    };
    // The zone goes back at once, since views, filters and defaults may depend on it.
    let [utc, own] = ["'UTC'", "NULL"].map(|zone| format!("set_config('TimeZone', {zone}, true)"));
    Some(if native.may_hold_instants() {
        format!("(ARRAY[{utc}, {text}, {own}])[2]")
    } else {
        text
    })
}

/// A parameter or a staged value in the column's own type.
pub(crate) fn inward(value: &str, column: &Column) -> String {
    match carrier(column) {
        Some(carrier) => format!("{value}::{carrier}::{}", Native::of(&column.native).name),
        None => value.into(),
    }
}

pub(crate) struct Limits {
    coercion: Coercion,
    /// `name` cuts what is longer without a word.
    max_bytes: usize,
    /// `json` keeps any text that is a document.
    is_json: bool,
}

impl Limits {
    pub fn new(column: &Column, from: Type) -> Self {
        let base = Native::of(&column.native).base;
        Self {
            coercion: Coercion { from, to: column.ty },
            max_bytes: if base == "name" { 63 } else { 1 << 30 },
            is_json: base == "json",
        }
    }
}

impl Fit for Limits {
    #[inline(always)]
    fn fit(&self, value: Value<'_>, scratch: &mut String, out: &mut Batch) -> Result<(), Misfit> {
        let value = match (self.coercion.to, value) {
            (
                Type::Date | Type::DateTime(_) | Type::Instant(_),
                Value::Text("infinity" | "-infinity"),
            )
            | (Type::Decimal(_), Value::Text("NaN"))
            | (Type::Decimal(None), Value::Text("Infinity" | "-Infinity")) => value,
            (Type::Elapsed(digits), Value::Text(_)) if let Some(interval) = Interval::of(value) => {
                interval
                    .has_digits(digits)
                    .then(|| interval.value(scratch))
                    .ok_or("would be rounded")?
            }
            _ => self.coercion.apply(value, scratch)?,
        };
        if self.is_json {
            Coercion { from: Type::TEXT, to: Type::Json }.apply(value, &mut String::new())?;
        }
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
