//! Tries values on the server before they are written, where only the server can tell what a column
//! would make of them. A value that would be rejected, or come back changed, is refused by its row.

use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use rowtide_core::driver::Rows;
use rowtide_core::schema::Column;
use rowtide_core::value::{Batch, Row, Value};
use rowtide_core::{Error, Result};

use crate::{Engine, Pool, Statement};

/// The most values in one query.
const AT_ONCE: usize = 256;

/// Passes on the rows that `columns` hold exactly. The queries take a connection of their own, since
/// the writer's is busy, and since an error would end its transaction.
pub(crate) fn rehearsed<'a, E: Engine>(
    pool: &'a Pool<E>,
    columns: &'a [Column],
    rows: Rows<'a>,
) -> Rows<'a> {
    let doubtful =
        columns.iter().positions(|it| pool.engine.read_back(1, it).is_some()).collect_vec();
    if doubtful.is_empty() {
        return rows;
    }
    let rehearse = move |batch: Batch| {
        let doubtful = doubtful.clone();
        async move {
            for at in doubtful {
                rehearse(pool, columns, at, &batch).await?;
            }
            Ok(batch)
        }
    };
    rows.and_then(rehearse).boxed()
}

async fn rehearse<E: Engine>(
    pool: &Pool<E>,
    columns: &[Column],
    at: usize,
    batch: &Batch,
) -> Result<()> {
    let filled = batch.rows().filter(|row| !row.get(at).is_null()).collect_vec();
    for rows in filled.chunks(AT_ONCE) {
        if fault(pool, &columns[at], at, rows).await?.is_none() {
            continue;
        }
        for row in rows {
            let Some(why) = fault(pool, &columns[at], at, &[*row]).await? else { continue };
            let (key, column) = (&columns[0].name, &columns[at]);
            return Err(Error::refused(format!(
                "row ({key} = {}): column \"{}\" holds {}, which the target's {} column {why}",
                row.get(0).brief(),
                column.name,
                row.get(at).brief(),
                column.native,
            ))
            .with_hint(
                "spell the value in the source as the target does, or alter the target's column",
            ));
        }
    }
    Ok(())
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
