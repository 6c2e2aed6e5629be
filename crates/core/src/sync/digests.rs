//! The audit's shortcut: the servers sum their rows, and only buckets whose sums differ are read.

use std::ops::{Bound, Range};
use std::sync::{Mutex, PoisonError};

use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::balance::{Balance, SOURCE, TARGET};
use super::changes::{Changes, Sides};
use crate::Result;
use crate::diff::{Diff, diff};
use crate::digest::{FACTORS, Grouping, Kind};
use crate::driver::{self, Filter, MAX_RANGES, Measure, Reader, Scan};
use crate::mapping::Mapping;
use crate::schema::{Column, Length, Table, Type};
use crate::value::Value;

/// A table this small is read whole sooner than it is summed again.
const SMALL_TABLE: u64 = 2000;
const ROWS_PER_BUCKET: u64 = 128;
const MAX_BUCKETS: u64 = 8192;
/// With more scattered buckets to open than this, every row is read.
const MAX_OPENED: usize = 1000;
/// Keys that lie further apart than this on average may crowd into a few ranges.
const MAX_GAP: i128 = 16;

/// The audited columns that count in a sum, if all of them can. A site that only the target has is the
/// same in every row.
pub(crate) fn summed(audited: &Mapping) -> Option<Vec<usize>> {
    let places = (0..audited.width()).filter(|&at| audited.constant(at).is_none()).collect_vec();
    let is_summable = |&at: &usize| {
        let (from, to) = (audited.source[at].ty, audited.target[at].ty);
        let pads = matches!(to, Type::Text(Length::Fixed(_))) && from != to && from != Type::Uuid;
        Kind::of(from).is_some() && Kind::of(from) == Kind::of(to) && !pads
    };
    (places.len() <= FACTORS.len() && places.iter().all(is_summable)).then_some(places)
}

/// The differences beyond the changes found so far. `None` if digests cannot tell, and every row must
/// be read.
pub(super) async fn search(
    sides: &mut Sides,
    changes: &Changes,
    audited: &Mapping,
) -> Result<Option<Diff>> {
    let Some(places) = summed(audited) else { return Ok(None) };
    let Some(whole) = Balance::take(sides, changes, &places, Grouping::Whole).await? else {
        return Ok(None);
    };
    let [source_rows, target_rows] = whole.rows;
    let counted = |found| Some(Diff { source_rows, target_rows, ..found });
    let (surplus, rows) = (whole.total(|_| true), source_rows.max(target_rows));
    if surplus == (0, 0) {
        return Ok(counted(Diff::new(&changes.scratch, audited.key)));
    }
    if rows <= SMALL_TABLE {
        return Ok(None);
    }
    let key = places.iter().filter(|&&at| at < audited.key).count();
    let grouping = grouping(sides, changes, &whole.summed, key, rows).await?;
    if !matches!(grouping, Grouping::Ranges(_)) && surplus.0.unsigned_abs() > MAX_OPENED as u128 {
        return Ok(None);
    }
    // Most often rows were deleted and nothing else, which the keys alone show at half the cost.
    let keys_first = (surplus.0 != 0 && key < places.len()).then_some(&places[..key]);
    for stage in keys_first.into_iter().chain([&places[..]]) {
        let Some(parts) = Balance::take(sides, changes, stage, grouping).await? else { break };
        let Some(opened) = Opened::new(&parts) else { break };
        let mut seen = Balance::new(changes, &places, grouping)?;
        let found = opened.diff(sides, changes, audited, &mut seen).await?;
        // Without a snapshot the sums may never agree. Then nothing is taken for granted.
        if seen.is_sound && seen.total(|id| opened.has(id)) == surplus {
            return Ok(counted(found));
        }
    }
    Ok(None)
}

/// Ranges are read through the key's index, and other buckets by one more scan.
async fn grouping(
    sides: &mut Sides,
    changes: &Changes,
    summed: &Mapping,
    key: usize,
    rows: u64,
) -> Result<Grouping> {
    let count = (rows / ROWS_PER_BUCKET).min(MAX_BUCKETS);
    let scattered = Grouping::Scattered { key, count: count.cast_signed() };
    if Kind::of(summed.source[0].ty) != Some(Kind::Integer) {
        return Ok(scattered);
    }
    let (source, target) = futures::try_join!(
        ends(&mut *sides.source, &changes.route.source, &summed.source[0]),
        ends(&mut *sides.target, &changes.route.live, &summed.target[0]),
    )?;
    // A measure stops at the ends of 64 bits, and the keys may not.
    let ends = source.into_iter().chain(target).flatten().minmax().into_option();
    let ends = ends.filter(|(low, high)| *low > i64::MIN && *high < i64::MAX);
    let span = ends.map_or(0, |(low, high)| i128::from(high) - i128::from(low) + 1);
    let is_even = (count.into()..=MAX_GAP * i128::from(rows)).contains(&span);
    let width = i64::try_from(span / i128::from(count) + 1).ok().filter(|_| is_even);
    Ok(width.map_or(scattered, Grouping::Ranges))
}

async fn ends(reader: &mut dyn Reader, table: &Table, column: &Column) -> Result<[Option<i64>; 2]> {
    let lowest = reader.measure(table, Measure::Lowest(column)).await?;
    Ok([lowest, reader.measure(table, Measure::Highest(column)).await?])
}

/// The buckets that are read.
struct Opened<'a> {
    parts: &'a Balance,
    /// The ids of those that differ, rising.
    ids: Vec<i128>,
    /// The same as spans, which take in others where there would be too many ranges.
    spans: Vec<Range<i128>>,
}

impl<'a> Opened<'a> {
    fn new(parts: &'a Balance) -> Option<Self> {
        let ids = parts.uneven();
        let spans = ids.iter().map(|&id| id..id + 1).collect_vec();
        let spans = match parts.grouping {
            Grouping::Ranges(_) => coalesce(spans),
            _ => (ids.len() <= MAX_OPENED).then_some(spans)?,
        };
        Some(Self { parts, ids, spans })
    }

    fn has(&self, id: i128) -> bool {
        let after = self.spans.partition_point(|span| span.end <= id);
        self.spans.get(after).is_some_and(|span| span.contains(&id))
    }

    /// Diffs their rows, and adds each to `seen`.
    async fn diff(
        &self,
        sides: &mut Sides,
        changes: &Changes,
        audited: &Mapping,
        seen: &mut Balance,
    ) -> Result<Diff> {
        let (Self { parts, ids, .. }, route, seen) = (self, &changes.route, &Mutex::new(seen));
        let summed = [&parts.summed.source, &parts.summed.target];
        let ranges = summed.map(|columns| self.ranges(&columns[0]));
        let filter = |side: usize| match parts.grouping {
            Grouping::Ranges(_) => {
                Filter::Ranges { column: &summed[side][0], ranges: &ranges[side] }
            }
            Grouping::Scattered { key, count } if !parts.has_declined[side] => {
                Filter::Buckets { columns: &summed[side][..key], count, ids }
            }
            _ => Filter::All,
        };
        let scans = [(&route.source, &audited.source), (&route.live, &audited.target)];
        let readers = [(SOURCE, &mut sides.source), (TARGET, &mut sides.target)];
        let [source, target] = readers.map(|(side, reader)| {
            let ((table, columns), filter) = (scans[side], filter(side));
            let note = move |mut rows| {
                if matches!(filter, Filter::All) {
                    rows = parts.within(&rows, side, ids);
                }
                seen.lock().unwrap_or_else(PoisonError::into_inner).add_audited(&rows, side);
                rows
            };
            reader.scan(Scan { table, columns, filter }).map_ok(note).boxed()
        });
        diff(source, target, audited, &changes.settled(), &changes.scratch, &|_| {}).await
    }

    /// The spans as ranges of values that the column can hold. A quotient is rounded toward zero.
    fn ranges(&self, column: &Column) -> Vec<driver::Range<'static>> {
        let Grouping::Ranges(width) = self.parts.grouping else { return Vec::new() };
        let (least, most) = column.ty.range().unwrap_or((i128::MIN, i128::MAX));
        let bound = |value| {
            Value::integer(value)
                .filter(|_| (least..=most).contains(&value))
                .map_or(Bound::Unbounded, Bound::Included)
        };
        let width = i128::from(width);
        let first = |id: i128| if id > 0 { id * width } else { (id - 1) * width + 1 };
        let values = self.spans.iter().map(|span| (first(span.start), first(span.end) - 1));
        let within = values.filter(|(low, high)| *low <= most && *high >= least);
        within.map(|(low, high)| (bound(low), bound(high))).collect()
    }
}

/// Joins rising spans that touch, and then those that lie closest, until a filter can take them all.
pub(super) fn coalesce<T>(spans: Vec<Range<T>>) -> Vec<Range<T>>
where
    T: Copy + Ord + Default + std::ops::Sub<Output = T>,
{
    let gaps = spans.iter().tuple_windows().map(|(a, b)| b.start - a.end).sorted_unstable().rev();
    let bridged = gaps.into_iter().nth(MAX_RANGES - 1).unwrap_or_default().max(T::default());
    let join = |a: Range<T>, b: Range<T>| {
        if b.start - a.end <= bridged { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) }
    };
    spans.into_iter().coalesce(join).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_spans_become_few_that_cover_them() {
        let spans: Vec<_> = (0..1000_i64).map(|n| n * n..n * n + 1).collect();
        let joined = coalesce(spans.clone());
        assert_eq!(joined.len(), MAX_RANGES);
        assert!(spans.iter().all(|span| joined.iter().any(|wide| wide.contains(&span.start))));
        assert_eq!(coalesce(vec![0..2, 2..3, 5..6]), [0..3, 5..6]);
    }
}
