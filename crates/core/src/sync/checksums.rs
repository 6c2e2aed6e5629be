//! Closes the hole that a coarse stamp leaves. A second write within the same tick that commits late
//! changes neither key nor stamp, so no audit sees it. The source therefore checksums the rows of
//! each recent second, and a second whose checksum has changed is read again.

use super::digests::coalesce;
use crate::Result;
use crate::cursor::{Cursor, Gauge, Step};
use crate::driver::{Reader, Span};
use crate::plan::Route;
use crate::question::Question;
use crate::schema::{Column, Type};
use crate::state::{Checksums, TableState};

const MICROS: i64 = 1_000_000;
const HOUR: i64 = 3600;
/// A wall-clock stamp may come from a writer whose zone is behind the server's.
const ZONE_ALLOWANCE: i64 = 14 * HOUR;
/// Bounds the size of the state. These newest seconds span more than an hour.
const KEPT_SECONDS: usize = 4096;

/// The seconds of one table whose checksums a pass takes. It must do so before the rows are read:
/// without a snapshot, a write in between then shows up next time.
pub(super) struct Window<'a> {
    route: &'a Route,
    stamp: &'a Column,
    saved: Option<&'a Checksums>,
    recent: Span,
    /// The saved seconds and the recent ones, in microseconds.
    spans: Vec<Span>,
}

impl<'a> Window<'a> {
    /// `None` unless the table has a coarse stamp. Only a pass that `reads_on` heeds the saved checksums.
    pub fn new(
        route: &'a Route,
        step: Option<Step>,
        state: &'a TableState,
        reads_on: bool,
    ) -> Option<Self> {
        let Some(Cursor { gauge: Gauge::Stamp(stamp), is_coarse: true, .. }) = &route.cursor else {
            return None;
        };
        let end = step?.save.bound.div_euclid(MICROS) + 1;
        let reach = match stamp.ty {
            Type::Instant(_) | Type::Zoned(_) => HOUR,
            _ => HOUR + ZONE_ALLOWANCE,
        };
        let (recent, saved) = (end - 1 - reach..end, state.checksums.as_ref().filter(|_| reads_on));
        let mut seconds: Vec<_> =
            saved.map(|saved| saved.seconds.clone()).into_iter().chain([recent.clone()]).collect();
        seconds.sort_by_key(|span| span.start);
        Some(Self { route, stamp, saved, recent, spans: in_micros(seconds) })
    }

    pub fn question(&self) -> Question<'_> {
        let Self { route, stamp, spans, .. } = self;
        Question::Checksums { table: &route.source, columns: &route.mapping.source, stamp, spans }
    }

    pub async fn take(&self, source: &mut dyn Reader) -> Result<(Vec<Span>, Checksums)> {
        let Self { route, stamp, spans, .. } = self;
        Ok(self.judge(source.checksums(&route.source, &route.mapping.source, stamp, spans).await?))
    }

    /// Returns the spans that must be read again, and the checksums to save.
    pub fn judge(&self, mut sums: Vec<(i64, u64)>) -> (Vec<Span>, Checksums) {
        sums.sort_unstable();
        let has_changed = |sum: &&(i64, u64)| {
            self.saved.is_some_and(|saved| {
                saved.seconds.contains(&sum.0) && saved.sums.binary_search(sum).is_err()
            })
        };
        let changed = sums.iter().filter(has_changed).map(|(second, _)| *second..second + 1);
        let changed = in_micros(changed.collect());

        let mut recent = self.recent.clone();
        sums.retain(|(second, _)| recent.contains(second));
        if sums.len() > KEPT_SECONDS {
            sums.drain(..sums.len() - KEPT_SECONDS);
            recent.start = sums[0].0;
        }
        (changed, Checksums { seconds: recent, sums })
    }
}

fn in_micros(seconds: Vec<Span>) -> Vec<Span> {
    coalesce(seconds).into_iter().map(|span| span.start * MICROS..span.end * MICROS).collect()
}
