//! Looks at the tables of a first load, to decide how each is cut into pieces.

use std::sync::Arc;

use futures::TryStreamExt;
use itertools::Itertools;

use super::{Member, Start};
use crate::driver::{Filter, Measure, Reader};
use crate::plan::{Route, Standing};
use crate::schema::{Index, Length, Type};
use crate::state::Phase;
use crate::value::Batch;
use crate::{Error, Result};

const PIECE_ROWS: u64 = 100_000;
/// Large rows make pieces of about this size.
const PIECE_BYTES: u64 = 64 << 20;
const WEIGHED: usize = 8;

/// So few rows are indexed as they come sooner than an index is built.
const FEW_ROWS: u64 = 5000;

/// How one table is loaded.
pub(super) struct Cut {
    /// The values of the first key column at which one piece ends and the next begins.
    pub boundaries: Arc<Batch>,
    /// Roughly the rows of a piece.
    pub rows: u64,
    /// The indexes that it is to be created with.
    pub indexes: Vec<Index>,
}

pub(super) async fn cut(source: &mut dyn Reader, member: &Member) -> Result<Cut> {
    let route = &*member.route;
    let (mut boundaries, mut rows, mut indexes) = (Batch::new(1), PIECE_ROWS, Vec::new());
    match &member.state.phase {
        Phase::Loading { boundaries: stored } if member.start == Start::Resume => {
            let damaged = || Error::failed("the stored pieces of its load are damaged");
            boundaries.decode(stored).ok_or_else(damaged)?;
        }
        _ if route.mapping.is_keyed => {
            (boundaries, rows) = split(source, route).await?;
            if boundaries.is_empty() {
                indexes = early_indexes(source, route).await?;
            }
        }
        _ => {}
    }
    Ok(Cut { boundaries: Arc::new(boundaries), rows, indexes })
}

/// The boundaries, and the rows between two. Where rows can have any size, the first is weighed, and if
/// that is large, a few from all over the table have the last word.
async fn split(source: &mut dyn Reader, route: &Route) -> Result<(Batch, u64)> {
    let (table, columns) = (&route.source, route.mapping.source_key());
    let is_unbounded = |ty| matches!(ty, Type::TEXT | Type::Bytes(Length::Unbounded) | Type::Json);
    let mut rows = PIECE_ROWS;
    if columns.len() == 1 && route.mapping.source.iter().any(|column| is_unbounded(column.ty)) {
        rows = piece_rows(source, route, Filter::One).await?;
    }
    let boundaries = source.split(table, &columns[0], rows).await?;
    if rows == PIECE_ROWS || boundaries.is_empty() {
        return Ok((boundaries, rows));
    }
    let keys = &Batch::of(1, boundaries.values().step_by(boundaries.len().div_ceil(WEIGHED)));
    match piece_rows(source, route, Filter::Keys { columns, keys }).await? {
        more if more > 2 * rows => Ok((source.split(table, &columns[0], more).await?, more)),
        _ => Ok((boundaries, rows)),
    }
}

/// How many rows like these make a piece.
async fn piece_rows(source: &mut dyn Reader, route: &Route, filter: Filter<'_>) -> Result<u64> {
    let weigh = async |(rows, bytes), batch: Batch| {
        Ok((rows + batch.len() as u64, bytes + batch.size() as u64))
    };
    let (rows, bytes) = source.scan(route.scan_source(filter)).try_fold((0, 0), weigh).await?;
    Ok((PIECE_BYTES * rows).checked_div(bytes).map_or(PIECE_ROWS, |it| it.clamp(16, PIECE_ROWS)))
}

async fn early_indexes(source: &mut dyn Reader, route: &Route) -> Result<Vec<Index>> {
    let is_new = matches!(route.standing, Standing::Absent);
    let design = route.design.iter().filter(|it| it.indexes_before_load && is_new);
    let indexes =
        design.flat_map(|it| &it.table.indexes).filter(|it| !it.unique).cloned().collect_vec();
    let many = Measure::Beyond(&route.mapping.source[0], FEW_ROWS);
    let is_late = indexes.is_empty() || source.measure(&route.source, many).await?.is_some();
    Ok(if is_late { Vec::new() } else { indexes })
}
