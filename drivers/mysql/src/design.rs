//! The tables that rowtide creates on MySQL and MariaDB. From one of those, types stay as they are.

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

pub(crate) fn design(engine: &Mysql, wanted: &Table) -> Result<Design> {
    let mut table = Table { engine: ENGINE, ..wanted.clone() };
    let (mut notes, mut has_identity) = (Vec::new(), false);
    for column in &mut table.columns {
        let kept = (wanted.engine == ENGINE).then(|| keep(engine, &column.native)).flatten();
        if kept.is_none() && column.ty == Type::Json && !engine.is_mariadb {
            notes.push(format!(
                "{} is LONGTEXT, since MySQL's JSON type rounds numbers",
                column.name
            ));
        }
        let native = kept.or_else(|| declare(column.ty, engine.collation()));
        column.native = native.ok_or_else(|| ddl::no_counterpart(column))?;
        column.ty = types::logical(&column.native);
        let can_count = matches!(column.ty, Type::Int { .. })
            && wanted.primary_key.contains(&column.name)
            && !has_identity;
        has_identity |= can_count && column.upkeep == Upkeep::Identity;
        if column.upkeep == Upkeep::Identity && !can_count {
            column.upkeep = Upkeep::None;
            notes.push(format!("not carried over: the numbering of {}", column.name));
        }
    }
    if let Some(name) = needs_an_index(&table).cloned() {
        table.indexes.retain(|index| index.unique || index.columns != [&*name]);
    }
    let keyed = key_lengths(&table);
    for column in &mut table.columns {
        notes.extend(keyed.get(&column.name).and_then(|most| shorten(column, *most)));
    }
    let is_copy = wanted.engine == ENGINE
        && table.columns.iter().zip(&wanted.columns).all(|(a, b)| bytes(a) == bytes(b));
    if !is_copy {
        fit_row(&mut table, |column| !keyed.contains_key(&column.name));
    }
    Ok(Design { indexes_before_load: true, ..ddl::design(engine, wanted, table, notes) })
}

/// InnoDB numbers only a column that leads an index. This one gets its own when the table is created.
fn needs_an_index(table: &Table) -> Option<&String> {
    let identity = table.columns.iter().find(|column| column.upkeep == Upkeep::Identity);
    identity.map(|column| &column.name).filter(|name| table.primary_key.first() != Some(name))
}

/// A type of either server as this one has it, if it does.
fn keep(engine: &Mysql, native: &str) -> Option<String> {
    let exists = match types::base(native) {
        "inet4" | "inet6" | "uuid" => engine.is_mariadb,
        "json" => !engine.is_mariadb,
        "" | "vector" => false,
        _ => !types::has_doubtful_labels(native),
    };
    exists.then(|| match native.rsplit_once(" COLLATE ") {
        Some((sized, collation)) if !engine.has_collation(collation) => {
            format!("{sized} COLLATE {}", engine.collation())
        }
        _ => native.into(),
    })
}

/// Widens columns until their values may leave the page, and then the row, for as long as either is
/// too small.
fn fit_row(table: &mut Table, is_movable: impl Fn(&Column) -> bool) {
    let [in_page, in_row]: [fn(&Column) -> u32; 2] = [bytes_in_page, bytes_in_row];
    let limits = [(in_page, PAGE_BYTES, Some(256)), (in_row, ROW_BYTES, None)];
    for (size, room, widened) in limits {
        while table.columns.iter().map(size).sum::<u32>() > room {
            let movable =
                table.columns.iter_mut().filter(|it| is_movable(it) && size(it) > POINTER_BYTES);
            let Some(widest) = movable.max_by_key(|column| size(column)) else { break };
            resize(widest, widened);
        }
    }
}

/// Gives a column of text or bytes room for this many bytes, or for any number.
fn resize(column: &mut Column, bytes: Option<u32>) {
    let unit = types::bytes_per_character(&column.native);
    let length = bytes.map_or(Length::Unbounded, |bytes| Length::Max(bytes.div_ceil(unit)));
    column.ty =
        if let Type::Text(_) = column.ty { Type::Text(length) } else { Type::Bytes(length) };
    column.native = declare(column.ty, types::collation(&column.native)).unwrap_or_default();
}

/// The bytes that a column takes in a row or a key, at most. `None` if it is stored apart.
fn bytes(column: &Column) -> Option<u32> {
    let unit = types::bytes_per_character(&column.native);
    match column.ty {
        _ if matches!(types::base(&column.native), "enum" | "set" | "inet4" | "inet6") => Some(16),
        Type::Text(length) | Type::Bytes(length) => {
            length.limit().map(|limit| limit.saturating_mul(unit).min(1 << 17))
        }
        Type::Json => None,
        Type::Decimal(_) | Type::Uuid => Some(36),
        _ => Some(8),
    }
}

fn bytes_in_row(column: &Column) -> u32 {
    bytes(column).unwrap_or(12)
}

/// InnoDB moves a value out of its row's page only if the column can take more than 255 bytes.
fn bytes_in_page(column: &Column) -> u32 {
    bytes(column).filter(|bytes| *bytes <= 255).map_or(POINTER_BYTES, |bytes| bytes + 1)
}

/// The bytes that each of the columns may take in one index over them all.
fn shares(table: &Table, names: &[String]) -> Vec<(String, u32)> {
    let columns = names
        .iter()
        .filter_map(|name| Some((name.clone(), bytes(table.column(name)?).unwrap_or(u32::MAX))));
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
    let unit = match column.ty {
        _ if bytes(column).is_some_and(|bytes| bytes <= most) => return None,
        Type::Text(_) => "characters",
        Type::Bytes(_) => "bytes",
        _ => return None,
    };
    let width = types::bytes_per_character(&column.native);
    let length = most / width;
    resize(column, Some(length * width));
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
        Type::Decimal(Some(Digits { precision: precision @ ..=65, scale: scale @ ..=30 })) => {
            format!("decimal({precision},{scale})")
        }
        Type::Text(Length::Max(length) | Length::Fixed(length)) => {
            format!("varchar({length}) COLLATE {collation}")
        }
        // MySQL's `json` turns 0.9999999999999999 into 1.0.
        Type::Text(Length::Unbounded) | Type::Json | Type::Decimal(_) | Type::Any => {
            format!("longtext COLLATE {collation}")
        }
        Type::Bytes(Length::Fixed(length @ ..=255)) => format!("binary({length})"),
        Type::Bytes(Length::Max(length) | Length::Fixed(length)) => format!("varbinary({length})"),
        Type::Bytes(Length::Unbounded) => "longblob".into(),
        Type::Date => "date".into(),
        Type::Time(digits) => time("time", digits),
        // `time` ends at 838 hours, and has no months.
        Type::Elapsed(_) => format!("varchar(63) COLLATE {collation}"),
        // `timestamp` ends in 2038.
        Type::DateTime(digits) | Type::Instant(digits) | Type::Zoned(digits) => {
            time("datetime", digits)
        }
        Type::Uuid => "char(36) COLLATE ascii_bin".into(),
        Type::Other => return None,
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
        (Type::TEXT | Type::Json, _) => format!("DEFAULT ({value})"),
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

    fn inline_index(&self, table: &Table) -> Option<String> {
        needs_an_index(table).map(|name| format!("KEY rowtide_numbering ({})", self.quote(name)))
    }

    fn alter_column(&self, _: &Column, to: &Column) -> String {
        format!("MODIFY {}", ddl::definition(self, to))
    }

    fn drop_foreign_key(&self) -> &'static str {
        "DROP FOREIGN KEY"
    }

    /// An index on long text covers its beginning. Unique ones have been given room for all of it.
    fn index_column(&self, table: &Table, name: &str) -> String {
        let indexes =
            table.indexes.iter().filter(|index| index.columns.iter().any(|it| it == name));
        let shares =
            indexes.flat_map(|index| shares(table, &index.columns)).filter(|(it, _)| it == name);
        let is_keyed = key_lengths(table).contains_key(name);
        match (table.column(name), shares.map(|(_, share)| share).min()) {
            (Some(column @ Column { ty: Type::Text(_) | Type::Bytes(_), .. }), Some(share))
                if !is_keyed && bytes(column).is_none_or(|it| it > share) =>
            {
                let length = share / types::bytes_per_character(&column.native);
                format!("{}({})", self.quote(name), length.min(191))
            }
            _ => self.quote(name).to_string(),
        }
    }
}
