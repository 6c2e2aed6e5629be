//! Exact cursors over a counter. The source itself tells the lowest number still in flight.

use super::{ChangeCursor, Observation, Position, Step};

/// For SQL Server's `rowversion`, bounded by `MIN_ACTIVE_ROWVERSION()`.
#[derive(Debug, Clone, Copy)]
pub struct RowVersion;

impl ChangeCursor for RowVersion {
    fn method(&self) -> &'static str {
        "rowversion"
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn advance(&self, saved: Option<&Position>, seen: &Observation) -> Step {
        advance(saved, seen, i64::MAX)
    }
}

/// For PostgreSQL's `xmin`, bounded by the oldest running transaction.
#[derive(Debug, Clone, Copy)]
pub struct Xmin;

impl Xmin {
    /// A row keeps only 32 bits of its transaction's id, so a position older than this is ambiguous.
    pub const REACH: i64 = 1 << 31;
}

impl ChangeCursor for Xmin {
    fn method(&self) -> &'static str {
        "xmin"
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn advance(&self, saved: Option<&Position>, seen: &Observation) -> Step {
        advance(saved, seen, Self::REACH)
    }
}

fn advance(saved: Option<&Position>, seen: &Observation, reach: i64) -> Step {
    let Some(counter) = seen.counter else {
        return Step { read_from: None, save: Position::default() };
    };
    let still_holds = |saved: &&Position| {
        saved.observed <= counter.next
            && saved.bound <= counter.oldest_open
            && counter.next - saved.bound < reach
    };
    Step {
        read_from: saved.filter(still_holds).map(|saved| saved.bound),
        save: Position { bound: counter.oldest_open, observed: counter.next, utc_offset: 0 },
    }
}
