//! Looks at the tables of a first load, to decide how each is cut into pieces.

use std::sync::Arc;

use itertools::Itertools;

use super::{Member, Start};
use crate::driver::{Filter, Measure, Reader, collect};
use crate::plan::{Route, Standing};
use crate::schema::{Index, Length, Type};
use crate::state::Phase;
use crate::value::Batch;
use crate::{Error, Result};

const PIECE_ROWS: u64 = 100_000;
/// Large rows make pieces of about this size.
const PIECE_BYTES: u64 = 64 << 20;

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
    if route.mapping.is_keyed {
        rows = piece_rows(source, route).await?;
    }
    match &member.state.phase {
        Phase::Loading { boundaries: stored } if member.start == Start::Resume => {
            let damaged = || Error::failed("the stored pieces of its load are damaged");
            boundaries.decode(stored).ok_or_else(damaged)?;
        }
        _ if route.mapping.is_keyed => {
            boundaries = source.split(&route.source, &route.mapping.source[0], rows).await?;
            if boundaries.is_empty() {
                indexes = early_indexes(source, route).await?;
            }
        }
        _ => {}
    }
    Ok(Cut { boundaries: Arc::new(boundaries), rows, indexes })
}

/// One row stands for all, where they can have any size.
async fn piece_rows(source: &mut dyn Reader, route: &Route) -> Result<u64> {
    let is_unbounded = |ty| matches!(ty, Type::TEXT | Type::Bytes(Length::Unbounded) | Type::Json);
    if !route.mapping.source.iter().any(|column| is_unbounded(column.ty)) {
        return Ok(PIECE_ROWS);
    }
    let row = collect(route.mapping.width(), source.scan(route.scan_source(Filter::One))).await?;
    Ok((PIECE_BYTES / (row.size() as u64 + 1)).clamp(16, PIECE_ROWS))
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
