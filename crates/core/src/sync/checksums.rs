//! Closes the hole that a coarse stamp leaves. A second write within the same tick that commits late
//! changes neither key nor stamp, so no audit sees it. The source therefore checksums the rows of
//! each recent second, and a second whose checksum has changed is read again.

use super::digests::coalesce;
use crate::Result;
use crate::cursor::{Cursor, Gauge, Step};
use crate::driver::{Reader, Span};
use crate::plan::Route;
use crate::schema::Type;
use crate::state::{Checksums, TableState};

const MICROS: i64 = 1_000_000;
const HOUR: i64 = 3600;
/// A wall-clock stamp may come from a writer whose zone is behind the server's.
const ZONE_ALLOWANCE: i64 = 14 * HOUR;
/// Bounds the size of the state. These newest seconds span more than an hour.
const KEPT_SECONDS: usize = 4096;

/// Returns the spans below `read_from` that must be read again, and the checksums to save. It must
/// run before the rows are read: without a snapshot, a write in between then shows up next time.
pub(super) async fn take(
    source: &mut dyn Reader,
    route: &Route,
    step: Option<Step>,
    state: &TableState,
    read_from: Option<i64>,
) -> Result<(Vec<Span>, Option<Checksums>)> {
    let (Some(Cursor { gauge: Gauge::Stamp(stamp), is_coarse: true, .. }), Some(step)) =
        (&route.cursor, step)
    else {
        return Ok((Vec::new(), None));
    };
    let end = step.save.bound.div_euclid(MICROS) + 1;
    let reach = match stamp.ty {
        Type::Instant(_) | Type::Zoned(_) => HOUR,
        _ => HOUR + ZONE_ALLOWANCE,
    };
    let mut recent = end - 1 - reach..end;
    let saved = state.checksums.as_ref().filter(|_| read_from.is_some());

    let mut seconds: Vec<_> =
        saved.map(|saved| saved.seconds.clone()).into_iter().chain([recent.clone()]).collect();
    seconds.sort_by_key(|span| span.start);
    let mut sums =
        source.checksums(&route.source, &route.mapping.source, stamp, &in_micros(seconds)).await?;
    sums.sort_unstable();

    let has_changed = |sum: &&(i64, u64)| {
        saved.is_some_and(|saved| {
            saved.seconds.contains(&sum.0) && saved.sums.binary_search(sum).is_err()
        })
    };
    let changed =
        in_micros(sums.iter().filter(has_changed).map(|(second, _)| *second..second + 1).collect());

    sums.retain(|(second, _)| recent.contains(second));
    if sums.len() > KEPT_SECONDS {
        sums.drain(..sums.len() - KEPT_SECONDS);
        recent.start = sums[0].0;
    }
    Ok((changed, Some(Checksums { seconds: recent, sums })))
}

fn in_micros(seconds: Vec<Span>) -> Vec<Span> {
    coalesce(seconds).into_iter().map(|span| span.start * MICROS..span.end * MICROS).collect()
}
