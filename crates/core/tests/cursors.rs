//! No cursor misses a committed change, however transactions and passes interleave.

use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestError, TestRunner};
use rowtide_core::cursor::{
    ChangeCursor, Counter, LockLag, Observation, Overlap, Position, RowVersion, Step, Xmin,
};

const SECOND: i64 = 1_000_000;
const MARGIN: Duration = Duration::from_secs(2);
const WRITERS: usize = 3;

#[derive(Debug, Clone)]
enum Event {
    /// A hidden transaction is one that the observer has no right to see.
    Begin {
        writer: usize,
        is_hidden: bool,
    },
    Write {
        writer: usize,
        row: u8,
    },
    End {
        writer: usize,
        commits: bool,
    },
    Wait {
        micros: i64,
    },
    /// The next half of a pass: its observation, or its snapshot and commit.
    Pass,
}

fn history() -> impl Strategy<Value = Vec<Event>> {
    let event = prop_oneof![
        2 => (0..WRITERS, any::<bool>()).prop_map(|(writer, is_hidden)| Event::Begin { writer, is_hidden }),
        4 => (0..WRITERS, 0..6_u8).prop_map(|(writer, row)| Event::Write { writer, row }),
        2 => (0..WRITERS, prop::bool::weighted(0.8)).prop_map(|(writer, commits)| Event::End { writer, commits }),
        2 => prop_oneof![0..SECOND, 0..10 * SECOND].prop_map(|micros| Event::Wait { micros }),
        3 => Just(Event::Pass),
    ];
    prop::collection::vec(event, 0..120)
}

/// What a source writes into a row.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Marking {
    /// The time of the write, cut to this many microseconds.
    WriteTime(i64),
    /// The time at which the transaction began.
    BeginTime,
    /// The next number of a counter.
    WriteCount,
    /// The low 32 bits of an id that a transaction takes with its first write.
    TransactionId,
}

#[derive(Debug, Clone, Copy, PartialEq)]
struct Version {
    mark: i64,
    value: usize,
}

struct Transaction {
    began: i64,
    is_hidden: bool,
    /// The first number that it took from the counter.
    number: Option<i64>,
    writes: BTreeMap<u8, Version>,
}

struct Source {
    marking: Marking,
    now: i64,
    counter: i64,
    open: [Option<Transaction>; WRITERS],
    rows: BTreeMap<u8, Version>,
}

impl Source {
    fn new(marking: Marking) -> Self {
        // The counter is about to carry into its 33rd bit.
        Self {
            marking,
            now: 1_700_000_000 * SECOND,
            counter: (1 << 32) - 5,
            open: Default::default(),
            rows: BTreeMap::new(),
        }
    }

    fn write(&mut self, writer: usize, row: u8, value: usize) {
        let holds_row =
            |other: usize| self.open[other].as_ref().is_some_and(|it| it.writes.contains_key(&row));
        let is_locked = (0..WRITERS).any(|other| other != writer && holds_row(other));
        let Some(transaction) = self.open[writer].as_mut().filter(|_| !is_locked) else { return };
        let number = *transaction.number.get_or_insert(self.counter);
        let mark = match self.marking {
            Marking::WriteTime(tick) => self.now - self.now % tick,
            Marking::BeginTime => transaction.began,
            Marking::WriteCount => self.counter,
            Marking::TransactionId => number & 0xffff_ffff,
        };
        self.counter += 1;
        transaction.writes.insert(row, Version { mark, value });
    }

    fn end(&mut self, writer: usize, commits: bool) {
        self.rows.extend(
            self.open[writer].take().filter(|_| commits).into_iter().flat_map(|it| it.writes),
        );
    }

    /// A timestamp cursor's one condition is that a hidden transaction ends within the margin.
    fn wait(&mut self, micros: i64) {
        let is_timed = matches!(self.marking, Marking::WriteTime(_) | Marking::BeginTime);
        let deadline = self.now + micros - i64::try_from(MARGIN.as_micros()).unwrap();
        for writer in 0..WRITERS {
            if is_timed
                && self.open[writer].as_ref().is_some_and(|it| it.is_hidden && it.began < deadline)
            {
                self.end(writer, true);
            }
        }
        self.now += micros;
    }

    fn observe(&self) -> Observation {
        let open = || self.open.iter().flatten();
        let oldest_open = open().filter_map(|it| it.number).min().unwrap_or(self.counter);
        Observation {
            now: self.now,
            oldest_open: open().filter(|it| !it.is_hidden).map(|it| it.began).min(),
            utc_offset: 0,
            counter: Some(Counter { oldest_open, next: self.counter }),
        }
    }

    fn is_at_or_above(&self, version: &Version, from: i64) -> bool {
        match self.marking {
            Marking::TransactionId => (version.mark - from) & 0xffff_ffff < self.counter - from,
            _ => version.mark >= from,
        }
    }
}

/// Plays a history. After each pass, the target must hold every row that its snapshot showed.
fn play(
    cursor: &dyn ChangeCursor,
    marking: Marking,
    events: &[Event],
) -> Result<(), TestCaseError> {
    let mut source = Source::new(marking);
    let mut target = BTreeMap::new();
    let (mut saved, mut seen) = (None, None);
    let last_pass = [Event::Pass, Event::Pass, Event::Pass];
    for (value, event) in events.iter().chain(&last_pass).enumerate() {
        match *event {
            Event::Begin { writer, is_hidden } => {
                let began = source.now;
                source.open[writer].get_or_insert(Transaction {
                    began,
                    is_hidden,
                    number: None,
                    writes: BTreeMap::new(),
                });
            }
            Event::Write { writer, row } => source.write(writer, row, value),
            Event::End { writer, commits } => source.end(writer, commits),
            Event::Wait { micros } => source.wait(micros),
            Event::Pass => match seen.take() {
                None => seen = Some(source.observe()),
                Some(seen) => {
                    let Step { read_from, save } = cursor.advance(saved.as_ref(), &seen);
                    prop_assert_eq!(
                        read_from.is_some(),
                        saved.is_some(),
                        "only the first pass reads everything"
                    );
                    let is_read = |version: &Version| {
                        read_from.is_none_or(|from| source.is_at_or_above(version, from))
                    };
                    target.extend(
                        source.rows.clone().into_iter().filter(|(_, version)| is_read(version)),
                    );
                    prop_assert_eq!(&target, &source.rows);
                    saved = Some(save);
                }
            },
        }
    }
    Ok(())
}

fn check(cursor: &dyn ChangeCursor, marking: Marking) -> Result<(), TestError<Vec<Event>>> {
    let config = ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    };
    TestRunner::new(config).run(&history(), |events| play(cursor, marking, &events))
}

#[test]
fn overlap_misses_nothing() {
    for tick in [SECOND, 1000, 1] {
        let cursor = Overlap {
            tick: Duration::from_micros(tick.unsigned_abs()),
            lookback: MARGIN,
            local: false,
        };
        check(&cursor, Marking::WriteTime(tick)).unwrap();
    }
}

#[test]
fn lock_lag_misses_nothing() {
    check(&LockLag { margin: MARGIN, local: false }, Marking::BeginTime).unwrap();
}

#[test]
fn rowversion_misses_nothing() {
    check(&RowVersion, Marking::WriteCount).unwrap();
}

#[test]
fn xmin_misses_nothing() {
    check(&Xmin, Marking::TransactionId).unwrap();
}

#[test]
fn a_cursor_that_ignores_open_transactions_is_caught() {
    #[derive(Debug)]
    struct Blind<C>(C);

    impl<C: ChangeCursor> ChangeCursor for Blind<C> {
        fn method(&self) -> &'static str {
            "blind"
        }

        fn is_exact(&self) -> bool {
            false
        }

        fn advance(&self, saved: Option<&Position>, seen: &Observation) -> Step {
            let counter =
                seen.counter.map(|counter| Counter { oldest_open: counter.next, ..counter });
            self.0.advance(saved, &Observation { oldest_open: None, counter, ..*seen })
        }
    }

    assert!(check(&Blind(RowVersion), Marking::WriteCount).is_err());
    assert!(check(&Blind(Xmin), Marking::TransactionId).is_err());
    assert!(check(&Blind(LockLag { margin: MARGIN, local: false }), Marking::BeginTime).is_err());
}

#[test]
fn a_counter_or_a_clock_that_fell_resets() {
    let at = |now, next| Observation {
        now,
        counter: Some(Counter { oldest_open: next, next }),
        ..Default::default()
    };
    let stamp = LockLag { margin: MARGIN, local: false };
    for cursor in [&RowVersion as &dyn ChangeCursor, &Xmin, &stamp] {
        let saved = cursor.advance(None, &at(100, 100)).save;
        assert_eq!(cursor.advance(Some(&saved), &at(99, 99)).read_from, None, "{cursor:?}");
        assert_eq!(
            cursor.advance(Some(&saved), &at(101, 101)).read_from,
            Some(saved.bound),
            "{cursor:?}"
        );
    }
    let saved = Xmin.advance(None, &at(0, 100)).save;
    assert_eq!(Xmin.advance(Some(&saved), &at(0, 100 + Xmin::REACH)).read_from, None);
}

#[test]
fn local_stamps_are_read_again_when_summer_time_ends() {
    const HOUR: i64 = 3600 * SECOND;
    let cursor = Overlap { tick: Duration::from_secs(1), lookback: MARGIN, local: true };
    let saved = cursor
        .advance(None, &Observation { now: 10 * HOUR, utc_offset: 2 * HOUR, ..Default::default() })
        .save;
    let later = Observation { now: 11 * HOUR, utc_offset: HOUR, ..Default::default() };
    assert_eq!(cursor.advance(Some(&saved), &later).read_from, Some(11 * HOUR - 2 * SECOND));
}
