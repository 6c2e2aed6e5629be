//! The properties of a cursor, checked against one model of a source under seeded random histories.
//!
//! In a history, transactions begin, stamp, wait for locks, and commit late or roll back. Stamps tie,
//! the clock steps back, transactions hide from the observer, the counter wraps around, and the
//! database is restored.
//!
//! A cursor that calls itself exact must hold each [`Property`] by itself. Any other may leave two
//! kinds of change to the audit: one stamped by a clock that was set back, and one that stayed hidden
//! for longer than the margin. A restore is the epoch's to notice, unless the counter shows it.
//!
//! ```
//! use rowtide_conformance::cursors::{Marking, check};
//!
//! check(&rowtide_core::cursor::RowVersion, Marking::WriteCount).unwrap();
//! ```

mod history;
mod source;

use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};
use rowtide_core::cursor::{ChangeCursor, Observation, Position, Step};

pub use history::Event;
pub use source::Marking;

use source::{HALF_OF_IDS, Rows, Source};

/// What a cursor guarantees.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Property {
    /// After a pass, the target holds every change that the pass's snapshot showed.
    MissesNothing,
    /// No change commits below a position that was saved without seeing it.
    StaysBelowTheSafeBound,
    /// The position lags no more than the oldest open transaction, the margin and a tick demand, and
    /// is given up only when the clock or the counter has fallen, or has run out of reach.
    RereadsLittle,
    /// A position that was stored and read back is the same position.
    SurvivesStorage,
}

/// A history in which a property does not hold, shrunk until no event can be left out.
#[derive(Debug, Clone)]
pub struct CounterExample {
    /// The property.
    pub broken: Property,
    /// The history. The sync then runs to the end of two more passes.
    pub history: Vec<Event>,
}

/// Checks every [`Property`] of a cursor for a source that marks its rows in this way.
pub fn check(cursor: &dyn ChangeCursor, marking: Marking) -> Result<(), CounterExample> {
    Subject { cursor, marking, basis: |pass| pass.before }.check()
}

/// What a pass could know by the time that it commits.
struct Pass {
    before: Observation,
    snapshot: Rows,
    #[cfg_attr(not(test), expect(dead_code, reason = "only a wrong cursor goes by it"))]
    after: Observation,
}

struct Subject<'a> {
    cursor: &'a dyn ChangeCursor,
    marking: Marking,
    /// What the position to save is computed from.
    basis: fn(&Pass) -> Observation,
}

/// How far a pass has come.
enum Stage {
    Idle,
    Observed(Observation),
    Read { before: Observation, snapshot: Rows, since: Option<Rows>, unseen: Vec<source::Version> },
}

impl Subject<'_> {
    fn check(&self) -> Result<(), CounterExample> {
        let config = Config {
            cases: 1000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        };
        let fails = |events: &[Event]| self.play(events).is_err();
        let outcome =
            TestRunner::new(config).run(&history::history(), |events| match fails(&events) {
                true => Err(TestCaseError::fail("a property is broken")),
                false => Ok(()),
            });
        let mut history = match outcome {
            Ok(()) => return Ok(()),
            Err(TestError::Fail(_, history)) => history,
            Err(TestError::Abort(why)) => panic!("no history could be drawn: {why}"),
        };
        // proptest drops one event at a time, but a pass that adds nothing goes only as three.
        let shorter = |events: &[Event]| {
            let without = |at: usize| {
                let mut steps = 0;
                let is_kept = |(nth, event): &(usize, &Event)| {
                    let goes = *nth == at
                        || *nth > at && [events[at], **event] == [Event::Sync; 2] && steps < 3;
                    steps += usize::from(goes);
                    !goes
                };
                events
                    .iter()
                    .enumerate()
                    .filter(is_kept)
                    .map(|(_, event)| *event)
                    .collect::<Vec<_>>()
            };
            (0..events.len()).map(without).find(|events| fails(events))
        };
        while let Some(events) = shorter(&history) {
            history = events;
        }
        self.play(&history).map_err(|broken| CounterExample { broken, history })
    }

    fn play(&self, events: &[Event]) -> Result<(), Property> {
        let mut source = Source::new(self.marking);
        let (mut target, mut saved, mut stage) = (Rows::new(), None::<Position>, Stage::Idle);
        let mut is_restored = false;
        for &event in events.iter().chain(&[Event::Sync; 8]) {
            // So many numbers are not used up between two statements of one pass.
            if matches!((event, &stage), (Event::Count(1000..), Stage::Observed(_))) {
                continue;
            }
            let committed = source.play(event);
            if let Some(saved) = saved.filter(|_| !is_restored) {
                self.stays_below(saved, committed.values())?;
            }
            stage = match (event, stage) {
                (Event::Restore, _) => {
                    is_restored = true;
                    Stage::Idle
                }
                (Event::Sync, Stage::Idle) => Stage::Observed(source.observe()),
                (Event::Sync, Stage::Observed(before)) => {
                    if is_restored && !saved.is_some_and(|saved| self.has_fallen(saved, &before)) {
                        saved = None;
                    }
                    let Step { read_from, .. } = self.cursor.advance(saved.as_ref(), &before);
                    if let (Some(saved), None) = (saved, read_from) {
                        self.may_reset(saved, &before)?;
                    }
                    let since = read_from.map(|from| source.since(from));
                    Stage::Read { before, snapshot: source.rows.clone(), since, unseen: Vec::new() }
                }
                (Event::Sync, Stage::Read { before, snapshot, since, unseen }) => {
                    let pass = Pass { before, snapshot, after: source.observe() };
                    target.extend(since.unwrap_or_else(|| pass.snapshot.clone()));
                    let is_missed = |(row, version): (&u8, &source::Version)| {
                        target.get(row) != Some(version) && self.must_find(version)
                    };
                    require(!pass.snapshot.iter().any(is_missed), Property::MissesNothing)?;
                    let save = self.cursor.advance(saved.as_ref(), &(self.basis)(&pass)).save;
                    self.stays_below(save, unseen.iter())?;
                    self.keeps_up(save, &pass.before)?;
                    let stored =
                        serde_json::to_string(&save).and_then(|json| serde_json::from_str(&json));
                    require(stored.ok() == Some(save), Property::SurvivesStorage)?;
                    // The audit brings what was left to it.
                    (target, saved, is_restored) = (pass.snapshot, Some(save), false);
                    Stage::Idle
                }
                (_, mut stage) => {
                    if let Stage::Read { unseen, .. } = &mut stage {
                        unseen.extend(committed.values());
                    }
                    stage
                }
            };
        }
        Ok(())
    }

    fn must_find(&self, version: &source::Version) -> bool {
        self.cursor.is_exact() || !version.needs_audit
    }

    fn stays_below<'v>(
        &self,
        saved: Position,
        mut unseen: impl Iterator<Item = &'v source::Version>,
    ) -> Result<(), Property> {
        let is_passed =
            |version: &source::Version| version.position < saved.bound && self.must_find(version);
        require(!unseen.any(is_passed), Property::StaysBelowTheSafeBound)
    }

    fn has_fallen(&self, saved: Position, seen: &Observation) -> bool {
        match (self.marking.timing(), seen.counter) {
            (None, Some(counter)) => counter.next < saved.observed,
            _ => seen.now < saved.observed,
        }
    }

    fn may_reset(&self, saved: Position, seen: &Observation) -> Result<(), Property> {
        let is_out_of_reach = self.marking == Marking::TransactionId
            && seen.counter.is_some_and(|counter| counter.next - saved.bound >= HALF_OF_IDS);
        require(self.has_fallen(saved, seen) || is_out_of_reach, Property::RereadsLittle)
    }

    fn keeps_up(&self, save: Position, seen: &Observation) -> Result<(), Property> {
        let lowest = match (self.marking.timing(), seen.counter) {
            (Some((tick, margin)), _) => {
                seen.oldest_open.unwrap_or(seen.now).min(seen.now) - margin - tick
            }
            (None, counter) => counter.map_or(i64::MIN, |counter| counter.oldest_open),
        };
        require(save.bound >= lowest, Property::RereadsLittle)
    }
}

fn require(holds: bool, property: Property) -> Result<(), Property> {
    if holds { Ok(()) } else { Err(property) }
}

#[cfg(test)]
mod tests;
