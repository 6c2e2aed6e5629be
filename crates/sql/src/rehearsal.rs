//! Tries values on the server, where only it can tell what a column would make of them.

use itertools::Itertools;
use rowtide_core::Result;
use rowtide_core::driver::Flaw;
use rowtide_core::schema::Column;
use rowtide_core::value::{Batch, Row, Value};

use crate::{Engine, Pool, Statement};

/// The most values in one query.
const AT_ONCE: usize = 256;

/// The queries take a connection of their own, since an error would end a transaction.
pub(crate) async fn rehearse<E: Engine>(
    pool: &Pool<E>,
    columns: &[Column],
    batch: &Batch,
    most: usize,
) -> Result<Vec<Flaw>> {
    let mut flaws = Vec::<Flaw>::new();
    for (at, column) in columns.iter().enumerate() {
        if pool.engine.read_back(1, column).is_none() {
            continue;
        }
        let flawed: std::collections::HashSet<_> = flaws.iter().map(|flaw| flaw.row).collect();
        let is_open = |nth: &usize| !batch.row(*nth).get(at).is_null() && !flawed.contains(nth);
        for places in (0..batch.len()).filter(is_open).collect_vec().chunks(AT_ONCE) {
            let rows = places.iter().map(|&nth| batch.row(nth)).collect_vec();
            if fault(pool, column, at, &rows).await?.is_none() {
                continue;
            }
            for (&nth, row) in places.iter().zip(rows) {
                let Some(why) = fault(pool, column, at, &[row]).await? else { continue };
                let why = format!("the target's {} column {why}", column.native);
                flaws.push(Flaw { row: nth, column: at, why });
                if flaws.len() >= most {
                    return Ok(flaws);
                }
            }
        }
    }
    Ok(flaws)
}

/// What the column would do to one of the values at `at`, unless it keeps them all.
async fn fault<E: Engine>(
    pool: &Pool<E>,
    column: &Column,
    at: usize,
    rows: &[Row<'_>],
) -> Result<Option<String>> {
    let values = || rows.iter().map(|row| row.get(at));
    // NULLs round the count up, so that few distinct statements get prepared.
    let count = rows.len().next_power_of_two();
    let selected = (1..=count).filter_map(|nth| pool.engine.read_back(nth, column)).join(", ");
    let parameters = Batch::of(1, values().pad_using(count, |_| Value::Null));
    let query = Statement { sql: format!("SELECT {selected}"), parameters, repeats: true };
    match pool.fetch(query, &vec![column.ty; count]).await {
        Ok(held) => {
            let changed = held.values().zip(values()).find(|(held, given)| !held.same_as(given));
            Ok(changed.map(|(held, _)| format!("would turn into {}", held.brief())))
        }
        Err(error) if error.is_transient() => Err(error),
        Err(error) => Ok(Some(format!("rejects: {error}"))),
    }
}
