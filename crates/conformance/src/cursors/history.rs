//! What can happen to a source, and how proptest draws it.

use proptest::prelude::*;

pub(super) const SECOND: i64 = 1_000_000;
pub(super) const WRITERS: usize = 3;

/// One step of a history. One that cannot happen at its moment does nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Event {
    /// A transaction begins.
    Begin {
        /// Its connection.
        writer: usize,
        /// Whether the observer has no right to see it.
        is_hidden: bool,
    },
    /// A statement writes a row, or waits for the transaction that holds it.
    Write {
        /// Its connection.
        writer: usize,
        /// The row's key.
        row: u8,
    },
    /// A transaction ends.
    End {
        /// Its connection.
        writer: usize,
        /// Whether it commits or rolls back.
        commits: bool,
    },
    /// The clock moves by so many microseconds, which may be backwards.
    Clock(i64),
    /// Work elsewhere on the server uses up so many numbers of the counter.
    Count(i64),
    /// The database is backed up.
    Backup,
    /// The last backup replaces the database, and every connection ends.
    Restore,
    /// The sync takes its next step: it observes, takes its snapshot, or commits.
    Sync,
}

pub(super) fn history() -> impl Strategy<Value = Vec<Event>> {
    let writer = || 0..WRITERS;
    let event = prop_oneof![
        12 => Just(Event::Sync),
        6 => (writer(), any::<bool>()).prop_map(|(writer, is_hidden)| Event::Begin { writer, is_hidden }),
        10 => (writer(), 0..4_u8).prop_map(|(writer, row)| Event::Write { writer, row }),
        5 => (writer(), prop::bool::weighted(0.8)).prop_map(|(writer, commits)| Event::End { writer, commits }),
        6 => prop_oneof![4 => 0..SECOND, 4 => 0..10 * SECOND, 1 => -10 * SECOND..0].prop_map(Event::Clock),
        2 => prop_oneof![0..300_i64, 0..1_i64 << 32].prop_map(Event::Count),
        1 => prop_oneof![Just(Event::Backup), Just(Event::Restore)],
    ];
    prop::collection::vec(event, 0..100)
}
