//! The tables that rowtide creates on MySQL and MariaDB.
//!
//! | Logical type | Created as |
//! |---|---|
//! | `Bool` | `TINYINT(1)` |
//! | `Int`, `Float32`, `Float64` | the least type that holds it |
//! | `Decimal` | `DECIMAL(p,s)`; `DECIMAL(65,30)` if it has no size; `LONGTEXT` if it is wider |
//! | `Text` | `VARCHAR(n)` or `LONGTEXT`, in a collation that takes no two strings for equal |
//! | `Bytes` | `BINARY(n)`, `VARBINARY(n)` or `LONGBLOB` |
//! | `Date`, `Time`, `Elapsed`, `DateTime` | `DATE`, `TIME(n)`, `TIME(n)`, `DATETIME(n)` |
//! | `Instant`, `Zoned` | `DATETIME(n)` in UTC, since `TIMESTAMP` ends in 2038 |
//! | `Uuid` | `CHAR(36)` |
//! | `Json` | `LONGTEXT`, since MySQL's `JSON` turns 0.9999999999999999 into 1.0 |

use std::collections::HashMap;

use itertools::Itertools;
use rowtide_core::Result;
use rowtide_core::driver::Design;
use rowtide_core::schema::{Column, Digits, Initial, Length, Table, Type, Upkeep};
use rowtide_sql::{Dialect, ddl};

use crate::engine::{ENGINE, Mysql};
use crate::types;

const KEY_BYTES: u32 = 3072;
/// 65,535, less room for lengths, NULL flags and pointers to long values.
const ROW_BYTES: u32 = 60_000;
/// Just under half of a page, and what a value that is stored elsewhere can leave in it.
const PAGE_BYTES: u32 = 7900;
const POINTER_BYTES: u32 = 41;
const BYTES_PER_CHARACTER: u32 = 4;

pub(crate) fn design(engine: &Mysql, wanted: &Table) -> Result<Design> {
    ddl::check_names(wanted, "64 characters", |name| name.chars().count() <= 64)?;
    let mut table = Table { engine: ENGINE, ..wanted.clone() };
    let mut notes = Vec::new();
    let keyed = key_lengths(wanted);
    for column in &mut table.columns {
        if let Some(&most) = keyed.get(&column.name) {
            notes.extend(shorten(column, most));
        }
    }
    while table.columns.iter().map(|column| bytes_in_page(column.ty)).sum::<u32>() > PAGE_BYTES {
        let movable = table.columns.iter_mut().filter(|column| !keyed.contains_key(&column.name));
        let widest = movable.max_by_key(|column| bytes_in_page(column.ty));
        let Some(widest) = widest.filter(|column| bytes_in_page(column.ty) > POINTER_BYTES) else {
            break;
        };
        widest.ty = match widest.ty {
            Type::Text(_) => Type::Text(Length::Max(256 / BYTES_PER_CHARACTER)),
            _ => Type::Bytes(Length::Max(256)),
        };
    }
    while table.columns.iter().map(|column| bytes(column.ty).unwrap_or(12)).sum::<u32>() > ROW_BYTES
    {
        let movable = table.columns.iter_mut().filter(|column| !keyed.contains_key(&column.name));
        let Some(widest) =
            movable.filter(|column| bytes(column.ty) > Some(255)).max_by_key(|it| bytes(it.ty))
        else {
            break;
        };
        widest.ty =
            if let Type::Text(_) = widest.ty { Type::TEXT } else { Type::Bytes(Length::Unbounded) };
    }
    for column in &mut table.columns {
        if column.ty == Type::Json {
            notes.push(format!(
                "{} is LONGTEXT, since MySQL's JSON type rounds numbers",
                column.name
            ));
        }
        let is_kept = wanted.engine == ENGINE
            && matches!(types::base(&column.native), "timestamp" | "year" | "bit");
        if !is_kept {
            column.native = declare(column.ty, engine.collation())
                .ok_or_else(|| ddl::no_counterpart(column))?;
        }
        column.ty = types::logical(&column.native);
        let can_count = matches!(column.ty, Type::Int { .. })
            && wanted.primary_key.first() == Some(&column.name);
        if column.upkeep == Upkeep::Identity && !can_count {
            column.upkeep = Upkeep::None;
            notes.push(format!("not carried over: the numbering of {}", column.name));
        }
    }
    Ok(ddl::design(engine, wanted, table, notes))
}

/// The bytes that a column takes in a row or a key, at most. `None` if it is stored apart.
fn bytes(ty: Type) -> Option<u32> {
    match ty {
        Type::Text(length) => {
            length.limit().map(|limit| limit.saturating_mul(BYTES_PER_CHARACTER).min(1 << 17))
        }
        Type::Bytes(length) => length.limit().map(|limit| limit.min(1 << 17)),
        Type::Json => None,
        Type::Decimal(_) | Type::Uuid => Some(36),
        _ => Some(8),
    }
}

/// InnoDB moves a value out of its row's page only if the column can take more than 255 bytes.
fn bytes_in_page(ty: Type) -> u32 {
    bytes(ty).filter(|bytes| *bytes <= 255).map_or(POINTER_BYTES, |bytes| bytes + 1)
}

/// The bytes that each of the columns may take in one index over them all.
fn shares(table: &Table, names: &[String]) -> Vec<(String, u32)> {
    let columns = names
        .iter()
        .filter_map(|name| Some((name.clone(), bytes(table.column(name)?.ty).unwrap_or(u32::MAX))));
    let mut left = KEY_BYTES;
    let narrowest_first = columns
        .sorted_by_key(|(_, wanted)| *wanted)
        .zip((1..=u32::try_from(names.len()).unwrap_or(1)).rev());
    let share = |((name, wanted), sharing): ((String, u32), u32)| {
        let share = wanted.min(left / sharing);
        left -= share;
        (name, share)
    };
    narrowest_first.map(share).collect()
}

/// The most bytes for each column that a key must index whole.
fn key_lengths(table: &Table) -> HashMap<String, u32> {
    let unique = table.indexes.iter().filter(|index| index.unique).map(|index| &index.columns);
    let keys =
        unique.chain(table.foreign_keys.iter().map(|key| &key.columns)).chain([&table.primary_key]);
    keys.flat_map(|names| shares(table, names)).into_grouping_map().min()
}

fn shorten(column: &mut Column, most: u32) -> Option<String> {
    if bytes(column.ty).is_some_and(|bytes| bytes <= most) {
        return None;
    }
    let (ty, length, unit) = match column.ty {
        Type::Text(_) | Type::Json => {
            (Type::Text as fn(_) -> _, most / BYTES_PER_CHARACTER, "characters")
        }
        Type::Bytes(_) => (Type::Bytes as fn(_) -> _, most, "bytes"),
        _ => return None,
    };
    column.ty = ty(Length::Max(length));
    Some(format!("{} holds at most {length} {unit}, the most that its key can index", column.name))
}

fn declare(ty: Type, collation: &str) -> Option<String> {
    let time = |name: &str, digits: u8| {
        if digits == 0 { name.into() } else { format!("{name}({})", digits.min(6)) }
    };
    Some(match ty {
        Type::Bool => "tinyint(1)".into(),
        Type::Int { bits, signed } => {
            let names =
                [(8, "tinyint"), (16, "smallint"), (24, "mediumint"), (32, "int"), (64, "bigint")];
            format!(
                "{}{}",
                names.iter().find(|name| bits <= name.0)?.1,
                if signed { "" } else { " unsigned" }
            )
        }
        Type::Float32 => "float".into(),
        Type::Float64 => "double".into(),
        Type::Decimal(None) => "decimal(65,30)".into(),
        Type::Decimal(Some(Digits { precision: precision @ ..=65, scale: scale @ ..=30 })) => {
            format!("decimal({precision},{scale})")
        }
        Type::Text(Length::Max(length) | Length::Fixed(length)) => {
            format!("varchar({length}) COLLATE {collation}")
        }
        Type::Text(Length::Unbounded) | Type::Json | Type::Decimal(_) => {
            format!("longtext COLLATE {collation}")
        }
        Type::Bytes(Length::Fixed(length @ ..=255)) => format!("binary({length})"),
        Type::Bytes(Length::Max(length) | Length::Fixed(length)) => format!("varbinary({length})"),
        Type::Bytes(Length::Unbounded) => "longblob".into(),
        Type::Date => "date".into(),
        Type::Time(digits) | Type::Elapsed(digits) => time("time", digits),
        Type::DateTime(digits) | Type::Instant(digits) | Type::Zoned(digits) => {
            time("datetime", digits)
        }
        Type::Uuid => "char(36) COLLATE ascii_bin".into(),
        Type::Any | Type::Other => return None,
    })
}

fn initial_value(column: &Column) -> Option<String> {
    if column.upkeep == Upkeep::Identity {
        return Some("AUTO_INCREMENT".into());
    }
    let now = format!("CURRENT_TIMESTAMP({})", column.ty.stamp_digits().unwrap_or_default());
    let value = ddl::default_value(column, &now)?;
    Some(match (column.ty, &column.default) {
        (Type::Bool, Some(Initial::Literal(flag))) => {
            format!("DEFAULT {}", u8::from(flag == "true"))
        }
        // MySQL 5.7 and MariaDB take no offset, and the session is in UTC anyway.
        (Type::Instant(_), _) => format!("DEFAULT {}", value.replace("+00:00", "")),
        (Type::TEXT, _) => format!("DEFAULT ({value})"),
        _ => format!("DEFAULT {value}"),
    })
}

impl ddl::Style for Mysql {
    /// Each server reads its own one of the two comments, if it is new enough to hide a column.
    fn column_options(&self, column: &Column) -> Option<String> {
        let hidden =
            column.is_hidden.then(|| "/*!80023 INVISIBLE */ /*M!100303 INVISIBLE */".into());
        Some(initial_value(column).into_iter().chain(hidden).join(" "))
    }

    /// An index on long text covers its beginning. Unique ones have been given room for all of it.
    fn index_column(&self, table: &Table, name: &str) -> String {
        let indexes =
            table.indexes.iter().filter(|index| index.columns.iter().any(|it| it == name));
        let shares =
            indexes.flat_map(|index| shares(table, &index.columns)).filter(|(it, _)| it == name);
        let is_keyed = key_lengths(table).contains_key(name);
        match (table.column(name).map(|column| column.ty), shares.map(|(_, share)| share).min()) {
            (Some(ty @ (Type::Text(_) | Type::Bytes(_))), Some(share))
                if !is_keyed && bytes(ty).is_none_or(|it| it > share) =>
            {
                format!("{}({})", self.quote(name), (share / BYTES_PER_CHARACTER).min(191))
            }
            _ => self.quote(name).to_string(),
        }
    }
}
