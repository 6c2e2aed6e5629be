//! SQLite's types. A declared type says what a column's values mean, and gives it an affinity.
//! Scans return values as they are stored, so a copy from SQLite to SQLite changes none.
//!
//! | Logical type | Declared as | Stored as |
//! |---|---|---|
//! | `Bool` | `BOOLEAN` | 0 or 1 |
//! | `Int` | `INTEGER` | an integer |
//! | `Int`, 64 bits unsigned | `UNSIGNED64 BLOB` | an integer, or text above 2^63 - 1 |
//! | `Float32`, `Float64` | `REAL` | a double |
//! | `Decimal` of up to 15 digits | `DECIMAL(p,s)` | a number that prints the same |
//! | other `Decimal` | `DECIMAL TEXT(p,s)` | text |
//! | `Text`, `Json` | `TEXT` | text |
//! | `Bytes` | `BLOB` | a blob |
//! | `Date`, `Time`, `Elapsed` | `DATE`, `TIME(n)`, `DURATION(n)` | ISO 8601 text |
//! | `DateTime`, `Instant` | `DATETIME(n)`, `TIMESTAMPTZ(n)` | ISO 8601 text |
//! | `Zoned` | `DATETIMEOFFSET(n)` | ISO 8601 text with its offset |
//! | `Uuid` | `UUID` | text |
//!
//! The words `TEXT` and `BLOB` in a name keep SQLite from turning digits into a double.

use rowtide_core::schema::{Column, Digits, Length, Type, Upkeep};
use rowtide_core::value::{Batch, Coercion, Decimal, Fit, Misfit, Value};
use rowtide_sql::catalog::{decimal, second_digits, split_type};

const UNSIGNED: Type = Type::Int { bits: 64, signed: false };

/// What a declared type means. SQLite enforces no length, so none is taken from it.
pub(crate) fn logical(declared: &str) -> Type {
    let (words, numbers) = split_type(declared);
    let digits = second_digits(&numbers, 6);
    match words.as_str() {
        "bool" | "boolean" | "bit" => Type::Bool,
        "unsigned64 blob" => UNSIGNED,
        "decimal" | "numeric" | "num" | "number" | "money" | "decimal text" => decimal(&numbers),
        "date" => Type::Date,
        "time" => Type::Time(digits),
        "duration" => Type::Elapsed(digits),
        "datetime" | "timestamp" | "timestamp without time zone" => Type::DateTime(digits),
        "timestamptz" | "timestamp with time zone" => Type::Instant(digits),
        "datetimeoffset" => Type::Zoned(second_digits(&numbers, 7)),
        "uuid" | "guid" | "uniqueidentifier" => Type::Uuid,
        "json" | "string" => Type::TEXT,
        "binary" | "varbinary" | "bytea" => Type::Bytes(Length::Unbounded),
        _ => match Affinity::of(declared) {
            Affinity::Integer => Type::BIGINT,
            Affinity::Text => Type::TEXT,
            Affinity::Real => Type::Float64,
            Affinity::Blob if words.contains("blob") => Type::Bytes(Length::Unbounded),
            Affinity::Blob | Affinity::Numeric => Type::Any,
        },
    }
}

/// What a column of no known type means, by the storage classes that its values have.
pub(crate) fn observed(classes: &str) -> Type {
    match classes {
        "integer" | "real" | "text" | "blob" => logical(classes),
        _ => Type::Any,
    }
}

/// The declared type that holds every value of a column of another engine.
pub(crate) fn declare(column: &Column, is_whole_key: bool) -> Option<String> {
    Some(match column.ty {
        Type::Bool => "BOOLEAN".into(),
        // Only INTEGER numbers new rows, and no counter gets as far as its limit.
        UNSIGNED if !(is_whole_key && column.upkeep == Upkeep::Identity) => {
            "UNSIGNED64 BLOB".into()
        }
        Type::Int { .. } => "INTEGER".into(),
        Type::Float32 | Type::Float64 => "REAL".into(),
        Type::Decimal(Some(Digits { precision: precision @ ..=15, scale })) => {
            format!("DECIMAL({precision},{scale})")
        }
        Type::Decimal(Some(Digits { precision, scale })) => {
            format!("DECIMAL TEXT({precision},{scale})")
        }
        Type::Decimal(None) => "DECIMAL TEXT".into(),
        Type::Text(_) | Type::Json => "TEXT".into(),
        Type::Bytes(_) => "BLOB".into(),
        Type::Date => "DATE".into(),
        Type::Time(digits) => format!("TIME({digits})"),
        Type::Elapsed(digits) => format!("DURATION({digits})"),
        Type::DateTime(digits) => format!("DATETIME({digits})"),
        Type::Instant(digits) => format!("TIMESTAMPTZ({digits})"),
        Type::Zoned(digits) => format!("DATETIMEOFFSET({digits})"),
        Type::Uuid => "UUID".into(),
        Type::Any => String::new(),
        Type::Other => return None,
    })
}

/// Whether a sole key column of this type is the table's row id.
pub(crate) fn is_row_id(declared: &str) -> bool {
    declared.eq_ignore_ascii_case("integer")
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Affinity {
    Integer,
    Text,
    Blob,
    Real,
    Numeric,
}

impl Affinity {
    /// SQLite's own rules, in their order.
    fn of(declared: &str) -> Self {
        let declared = declared.to_ascii_lowercase();
        let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
        match () {
            () if has(&["int"]) => Self::Integer,
            () if has(&["char", "clob", "text"]) => Self::Text,
            () if has(&["blob"]) || declared.is_empty() => Self::Blob,
            () if has(&["real", "floa", "doub"]) => Self::Real,
            () => Self::Numeric,
        }
    }
}

/// Does in advance what a column's affinity would do, and refuses where that would lose something.
pub(crate) struct Storage {
    affinity: Affinity,
    as_text: Coercion,
}

impl Storage {
    pub fn new(column: &Column, from: Type) -> Self {
        Self { affinity: Affinity::of(&column.native), as_text: Coercion { from, to: Type::TEXT } }
    }

    fn number(&self, value: Value<'_>) -> Result<Value<'static>, Misfit> {
        let whole = value.as_integer().and_then(|whole| i64::try_from(whole).ok());
        // SQLite leaves the one double that equals the least integer as it is.
        let whole = whole.filter(|whole| *whole != i64::MIN || !matches!(value, Value::Float(_)));
        match (
            whole,
            (Coercion { from: Type::Any, to: Type::Float64 }).apply(value, &mut String::new()),
        ) {
            (Some(whole), _) if self.affinity != Affinity::Real => Ok(Value::Int(whole)),
            (_, Ok(Value::Float(number))) => Ok(Value::Float(number)),
            _ => Err("would be rounded"),
        }
    }
}

impl Fit for Storage {
    #[inline]
    fn fit(&self, value: Value<'_>, scratch: &mut String, out: &mut Batch) -> Result<(), Misfit> {
        out.push(match (value, self.affinity) {
            (Value::Int(_), Affinity::Integer | Affinity::Numeric | Affinity::Blob)
            | (Value::Text(_), Affinity::Text | Affinity::Blob)
            | (Value::Bytes(_), _) => value,
            (Value::Float(number), _) if number.is_nan() => return Err("would become NULL"),
            (Value::Float(_), Affinity::Real | Affinity::Blob) => value,
            (Value::Bool(flag), _) => return self.fit(Value::Int(flag.into()), scratch, out),
            (Value::Decimal(text), Affinity::Blob) => {
                text.parse().map_or(Value::Text(text), Value::Int)
            }
            (_, Affinity::Text | Affinity::Blob) => self.as_text.apply(value, scratch)?,
            (Value::Int(_) | Value::UInt(_) | Value::Float(_) | Value::Decimal(_), _) => {
                self.number(value)?
            }
            (Value::Text(text) | Value::Json(text), _) if looks_like_a_number(text) => {
                let number =
                    Decimal::parse(text).and_then(|_| self.number(Value::Decimal(text)).ok());
                number
                    .filter(|number| number.to_string() == text)
                    .ok_or("would be turned into a number")?
            }
            _ => self.as_text.apply(value, scratch)?,
        });
        Ok(())
    }
}

fn looks_like_a_number(text: &str) -> bool {
    let text = text.trim_matches(|c: char| c.is_ascii_whitespace() || c == '\x0b');
    text.bytes().all(|b| b.is_ascii_digit() || b"+-.eE".contains(&b)) && text.parse::<f64>().is_ok()
}
