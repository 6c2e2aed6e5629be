//! The queries in which a server sums its rows: digests and checksums.

use std::sync::LazyLock;

use itertools::Itertools;
use rowtide_core::cursor::Gauge;
use rowtide_core::digest::{Bucket, DIVIDEND, FACTORS, Grouping, Kind, NULL, P, Q, SEED, SHIFT};
use rowtide_core::driver::Span;
use rowtide_core::schema::{Column, Table, Type};
use rowtide_core::value::{Batch, Row};
use rowtide_core::{Error, Result};

use crate::read::{any, in_span, only};
use crate::{Dialect, Statement};

/// What a digest selects. Checksums select the first two.
pub(crate) const TOTALS: [Type; 3] = [Type::Decimal(None); 3];
pub(crate) static COLUMNS: LazyLock<[Column; 3]> =
    LazyLock::new(|| TOTALS.map(|ty| Column::new("", ty)));

/// As [`rowtide_core::digest::fold`]. `None` if the server cannot make a number of some column.
fn fold(dialect: &dyn Dialect, columns: &[Column]) -> Option<String> {
    let part = |(column, (a, b)): (&Column, (i64, i64))| {
        let kind = Kind::of(column.ty)?;
        let (value, null) = match kind {
            Kind::Integer => (dialect.number(column), NULL),
            Kind::Time => (dialect.micros(column), NULL),
            Kind::Text | Kind::Bytes => (dialect.hash(column)?, 0),
        };
        let value = if column.nullable { format!("COALESCE({value}, {null})") } else { value };
        let [by_p, by_q] = [P, Q].map(|modulus| dialect.bigint(&format!("{value} % {modulus}")));
        Some(match kind {
            Kind::Integer => format!("({by_p} * {a} + {by_q} * {b}) % {P}"),
            _ => format!("({by_q} * {}) % {P}", a + b),
        })
    };
    Some(columns.iter().zip(FACTORS).map(part).collect::<Option<Vec<_>>>()?.join(" + "))
}

/// A row's bucket in a [`Grouping::Scattered`].
pub(crate) fn scatter(dialect: &dyn Dialect, key: &[Column], count: i64) -> Option<String> {
    Some(format!("(({}) % {count})", fold(dialect, key)?))
}

/// `None` if the server cannot sum these columns.
pub(crate) fn digest(
    dialect: &dyn Dialect,
    table: &Table,
    columns: &[Column],
    grouping: Grouping,
) -> Option<Statement> {
    let folded = fold(dialect, columns).filter(|_| dialect.has_digests())?;
    let [dividend, shift] = [DIVIDEND, SHIFT].map(|number| dialect.bigint(&number.to_string()));
    let term = format!("{dividend} % (({folded} + {SEED}) % {P} + {shift})");
    let first = &columns[0];
    let bucket = match grouping {
        Grouping::Whole => None,
        Grouping::Ranges(width) => {
            Some(dialect.quotient(&dialect.number(first), Some(first), width))
        }
        Grouping::Scattered { key, count } => Some(scatter(dialect, &columns[..key], count)?),
    };
    // COUNT(*) needs the right to read every column on some engines.
    let count = format!("{}({})", dialect.count(), dialect.quote(&first.name));
    let selected = [bucket.clone().unwrap_or("0".into()), count, format!("SUM({term})")];
    Some(totals(dialect, table, &selected, Statement::new(""), None, bucket))
}

pub(crate) fn buckets(totals: &Batch) -> Result<Vec<Bucket>> {
    numbers(totals).map_ok(|[id, rows, sum]| Bucket { id, rows, sum }).collect()
}

pub(crate) fn checksums(
    dialect: &dyn Dialect,
    table: &Table,
    columns: &[Column],
    stamp: &Column,
    spans: &[Span],
) -> Statement {
    let gauge = Gauge::Stamp(stamp.clone());
    let mut statement = Statement::new("");
    let within = any(spans.iter().map(|span| in_span(dialect, &gauge, span, &mut statement)));
    let named = columns
        .iter()
        .map(|column| (dialect.quote(&column.name).to_string(), column))
        .collect_vec();
    let second = dialect.quotient(&dialect.micros(stamp), None, 1_000_000);
    let selected =
        [second.clone(), format!("SUM({})", dialect.checksum(&dialect.fingerprint(&named)))];
    totals(dialect, table, &selected, statement, Some(within), Some(second))
}

pub(crate) fn seconds(totals: &Batch) -> Result<Vec<(i64, u64)>> {
    let narrow = |[second, sum]: [i128; 2]| {
        Some((second.try_into().ok()?, sum.rem_euclid(1 << 48).try_into().ok()?))
    };
    numbers(totals).filter_map_ok(narrow).collect()
}

/// Selects whole numbers of any size. `statement` has the values of the condition.
fn totals(
    dialect: &dyn Dialect,
    table: &Table,
    selected: &[String],
    mut statement: Statement,
    condition: Option<String>,
    group: Option<String>,
) -> Statement {
    let selected =
        selected.iter().map(|number| format!("CAST({number} AS DECIMAL(38, 0))")).join(", ");
    let only = only(dialect, table, condition, &mut statement);
    let group = group.map(|group| format!(" GROUP BY {group}")).unwrap_or_default();
    statement.sql = format!("SELECT {selected} FROM {}{only}{group}", dialect.rows_of(table));
    statement
}

/// The one row of NULLs that an empty table yields is left out.
fn numbers<const N: usize>(totals: &Batch) -> impl Iterator<Item = Result<[i128; N]>> {
    let numbers = |row: Row<'_>| {
        let numbers = row.values().filter_map(|value| value.as_integer()).collect_array();
        numbers.ok_or_else(|| Error::failed("the server's sum is not a whole number"))
    };
    totals.rows().filter(|row| !row.values().any(|value| value.is_null())).map(numbers)
}
