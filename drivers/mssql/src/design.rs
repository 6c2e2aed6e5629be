//! The tables that rowtide creates on SQL Server. From another SQL Server, types stay as they are.

use itertools::Itertools;
use rowtide_core::Result;
use rowtide_core::digest::is_integer;
use rowtide_core::driver::Design;
use rowtide_core::schema::{Action, Column, Digits, Index, Initial, Length, Table, Type, Upkeep};
use rowtide_sql::{Dialect, ddl};

use crate::engine::{ENGINE, Mssql};
use crate::types::{self, MAX_BYTES, MAX_UNITS, Native, sized};

/// The most bytes of a clustered key, and of any other index.
const KEY_BYTES: u32 = 900;
const INDEX_BYTES: u32 = 1700;
/// It takes no two strings for equal but those that differ in trailing spaces, as every collation does.
const KEY_COLLATION: &str = "Latin1_General_100_BIN2";

pub(crate) fn design(engine: &Mssql, wanted: &Table) -> Result<Design> {
    let mut table = Table { engine: ENGINE, ..wanted.clone() };
    let mut notes = Vec::new();
    let unique = wanted.indexes.iter().filter(|index| index.unique).map(|index| &index.columns);
    let keys = unique.chain(wanted.foreign_keys.iter().map(|key| &key.columns));
    let keyed = keys.chain([&wanted.primary_key]).flatten().collect_vec();
    let mut has_identity = false;
    for column in &mut table.columns {
        if wanted.engine != ENGINE || column.native == "rowversion" {
            column.native = declare(column.ty).ok_or_else(|| ddl::no_counterpart(column))?;
            if keyed.contains(&&column.name) {
                notes.extend(make_key(column));
            }
        }
        column.ty = types::logical(&column.native);
        // An identity cannot be updated, so it must be part of the key.
        if column.upkeep == Upkeep::Identity {
            if is_integer(column.ty) && wanted.primary_key.contains(&column.name) && !has_identity {
                has_identity = true;
            } else {
                column.upkeep = Upkeep::None;
                notes.push(format!("not carried over: the numbering of {}", column.name));
            }
        }
    }

    for index in std::mem::take(&mut table.indexes) {
        let sizes = index.columns.iter().filter_map(|name| table.column(name)).map(bytes);
        if index.unique || wanted.engine == ENGINE || sizes.sum::<u32>() <= INDEX_BYTES {
            table.indexes.push(index);
        } else {
            let columns = index.columns.join(", ");
            notes.push(format!(
                "not carried over: the index on ({columns}), which would refuse long values"
            ));
        }
    }
    for key in table.foreign_keys.iter_mut().filter(|key| key.parent == wanted.name) {
        if [key.on_delete, key.on_update] != [Action::Refuse; 2] {
            (key.on_delete, key.on_update) = (Action::Refuse, Action::Refuse);
            notes.push(format!(
                "not carried over: the actions of {}, which refers to its own table",
                key.name
            ));
        }
    }
    Ok(ddl::design(engine, wanted, table, notes))
}

/// The bytes that a column can take in an index, or a little more.
fn bytes(column: &Column) -> u32 {
    match column.ty {
        Type::Text(length) => length.limit().unwrap_or(MAX_UNITS) * 2,
        Type::Bytes(length) => length.limit().unwrap_or(MAX_BYTES),
        _ => 17,
    }
}

/// Gives a column a length that can be indexed, and a collation that keeps its values apart.
fn make_key(column: &mut Column) -> Option<String> {
    let base = Native::of(&column.native).base.to_owned();
    let (length, unit) =
        if base == "nvarchar" { (KEY_BYTES / 2, "characters") } else { (KEY_BYTES, "bytes") };
    let note = column.native.ends_with("(max)").then(|| {
        column.native = format!("{base}({length})");
        format!("{} holds at most {length} {unit}, the most that its key can index", column.name)
    });
    if base == "nvarchar" {
        column.native = format!("{} COLLATE {KEY_COLLATION}", column.native);
    }
    note
}

fn declare(ty: Type) -> Option<String> {
    let time = |name: &str, digits: u8| format!("{name}({})", digits.min(7));
    Some(match ty {
        Type::Bool => "bit".into(),
        Type::Int { bits: ..=8, signed: false } => "tinyint".into(),
        Type::Int { bits, signed } => match bits + u8::from(!signed) {
            ..=16 => "smallint".into(),
            17..=32 => "int".into(),
            33..=64 => "bigint".into(),
            _ => "decimal(20,0)".into(),
        },
        Type::Float32 => "real".into(),
        Type::Float64 => "float".into(),
        Type::Decimal(Some(Digits { precision: precision @ 1..=38, scale })) => {
            format!("decimal({precision},{scale})")
        }
        // A sign, a point and the zero before it.
        Type::Decimal(digits) => {
            sized("nvarchar", digits.map(|it| u32::from(it.precision) + 3), MAX_UNITS)
        }
        // A character can take two units.
        Type::Text(length) => {
            sized("nvarchar", length.limit().map(|it| it.saturating_mul(2)), MAX_UNITS)
        }
        Type::Json | Type::Any => "nvarchar(max)".into(),
        Type::Bytes(Length::Fixed(length @ 1..=MAX_BYTES)) => format!("binary({length})"),
        Type::Bytes(length) => sized("varbinary", length.limit(), MAX_BYTES),
        Type::Date => "date".into(),
        Type::Time(digits) => time("time", digits),
        // `time` ends at midnight.
        Type::Elapsed(_) => "nvarchar(100)".into(),
        Type::DateTime(digits) => time("datetime2", digits),
        Type::Instant(digits) | Type::Zoned(digits) => time("datetimeoffset", digits),
        Type::Uuid => "uniqueidentifier".into(),
        Type::Other => return None,
    })
}

/// The filter that makes a unique index admit any number of NULLs, as it does on other engines.
pub(crate) fn null_filter(engine: &Mssql, table: &Table, columns: &[String]) -> String {
    let nullable = columns.iter().filter(|name| table.column(name).is_some_and(|it| it.nullable));
    nullable.map(|name| format!("{} IS NOT NULL", engine.quote(name))).join(" AND ")
}

/// Text as a constant. A backslash before a line break would swallow both, unless it is doubled so.
pub(crate) fn literal(text: &str) -> String {
    let text =
        text.replace('\'', "''").replace("\\\n", "\\\\\n\n").replace("\\\r\n", "\\\\\r\n\r\n");
    format!("N'{text}'")
}

impl ddl::Style for Mssql {
    fn column_options(&self, column: &Column) -> Option<String> {
        let value = match (&column.default, column.ty) {
            _ if column.upkeep == Upkeep::Identity => return Some("IDENTITY(1,1)".into()),
            (Some(Initial::Literal(flag)), Type::Bool) => u8::from(flag == "true").to_string(),
            (Some(Initial::Literal(text)), Type::Text(_)) => literal(text),
            // Without the T, some languages read the day before the month.
            (Some(Initial::Literal(text)), Type::DateTime(_)) => literal(&text.replace(' ', "T")),
            (_, Type::Zoned(_)) => ddl::default_value(column, "SYSDATETIMEOFFSET()")?,
            _ => ddl::default_value(column, "SYSDATETIME()")?,
        };
        Some(format!("DEFAULT {value}"))
    }

    fn index_options(&self, table: &Table, index: &Index) -> String {
        match null_filter(self, table, &index.columns) {
            filter if index.unique && !index.nulls_clash && !filter.is_empty() => {
                format!(" WHERE {filter}")
            }
            _ => String::new(),
        }
    }
}
