//! Many histories on several threads, and what they add up to.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::world::Fault;
use crate::{Flaw, Violation, history};

/// Which histories to play.
#[derive(Debug, Clone)]
pub struct Campaign {
    /// One history for each.
    pub seeds: Range<u64>,
    /// No history begins after this much time.
    pub limit: Option<Duration>,
    /// How many threads play them.
    pub jobs: NonZeroUsize,
    /// A mistake for the drivers to make.
    pub flaw: Option<Flaw>,
}

/// What has been played.
#[derive(Debug, Clone, Default)]
pub struct Totals {
    /// Histories.
    pub histories: u64,
    /// Runs of the engine.
    pub runs: u64,
    /// Commits to the target, each of which was checked.
    pub commits: u64,
    /// Histories whose last run was refused, so that the target did not become equal.
    pub refused: u64,
    pub(crate) faults: BTreeMap<Fault, u64>,
}

/// A history in which a property did not hold.
#[derive(Debug, Clone)]
pub struct Failure {
    /// Its seed.
    pub seed: u64,
    /// The first thing that went wrong.
    pub violation: Violation,
}

impl Campaign {
    /// Plays histories until the seeds or the time run out, or until `go_on` declines a failure.
    pub fn play(self, go_on: impl FnMut(Failure) -> bool + Send) -> Totals {
        let began = Instant::now();
        let shared = Mutex::new((self.seeds, Totals::default(), go_on));
        let lock = || shared.lock().expect("no thread has panicked");
        let next = || lock().0.next().filter(|_| self.limit.is_none_or(|it| began.elapsed() < it));
        let work = || {
            while let Some(seed) = next() {
                let (more, violation) = history::check(seed, self.flaw);
                let (seeds, totals, go_on) = &mut *lock();
                totals.add(more);
                if violation.is_some_and(|violation| !go_on(Failure { seed, violation })) {
                    *seeds = 0..0;
                }
            }
        };
        std::thread::scope(|scope| (0..self.jobs.get()).for_each(|_| drop(scope.spawn(work))));
        lock().1.clone()
    }
}

impl Totals {
    fn add(&mut self, more: Self) {
        self.histories += more.histories;
        self.runs += more.runs;
        self.commits += more.commits;
        self.refused += more.refused;
        for (fault, count) in more.faults {
            *self.faults.entry(fault).or_default() += count;
        }
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { histories, runs, commits, refused, faults } = self;
        writeln!(
            f,
            "{histories} histories, {runs} runs, {commits} commits checked, {refused} ended in a refusal"
        )?;
        write!(f, "{} faults: {faults:?}", faults.values().sum::<u64>())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, violation } = self;
        writeln!(f, "seed {seed}: {violation}")?;
        write!(f, "  replay: cargo xtask sim --seed {seed} --trace")
    }
}
