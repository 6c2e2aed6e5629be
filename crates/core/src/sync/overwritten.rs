//! Notices timestamps that the target replaces with its own, as a trigger does. They could never be
//! made equal, so they are left out of later checks. A login may not be shown triggers, so a few
//! written rows are read back instead.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::Result;
use crate::diff::ByKey;
use crate::driver::{Filter, Scan, Writer, collect};
use crate::plan::Route;
use crate::value::{Batch, Hasher, Row};

const SAMPLED: usize = 8;

/// The rows to read back, of some that are written.
pub(super) fn sample(rows: &Batch) -> Batch {
    Batch::of(rows.width(), rows.rows().take(SAMPLED).flat_map(Row::values))
}

/// The target's timestamp columns that do not hold what the transaction wrote to them in `sample`.
pub(super) async fn find(
    writer: &mut dyn Writer,
    route: &Route,
    sample: &Batch,
) -> Result<BTreeSet<String>> {
    let (mapping, key) = (&route.mapping, route.mapping.key);
    let is_stamp = |at: &usize| mapping.target[*at].ty.stamp_digits().is_some();
    let places =
        (0..key).chain(route.compared[key..].iter().copied().filter(is_stamp)).collect_vec();
    if places.len() == key || sample.is_empty() {
        return Ok(BTreeSet::new());
    }
    let (columns, written) = (mapping.select(&places).target, sample.select(&places));
    let filter = Filter::Keys { columns: &columns[..key], keys: &sample.select(&places[..key]) };
    let held = collect(
        columns.len(),
        writer.scan(Scan { table: &route.target, columns: &columns, filter }),
    )
    .await?;

    let mut hasher = Hasher::default();
    let written: ByKey<Row<'_>> =
        written.rows().map(|row| (hasher.hash(row.first(key)), row)).collect();
    let pairs =
        held.rows().filter_map(|held| Some((*written.get(&hasher.hash(held.first(key)))?, held)));
    let differing = pairs.flat_map(|(written, held)| {
        written.values().zip(held.values()).positions(|(written, held)| !written.same_as(&held))
    });
    Ok(differing.map(|at| columns[at].name.clone()).collect())
}
