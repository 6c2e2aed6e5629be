//! Counts the faults that have struck, by kind.

use std::collections::BTreeMap;
use std::fmt;

use rowtide_tests::{Outcome, Status};

use crate::fault::Fault;
use crate::moment::Stage;

/// For each kind: those in first loads, those in passes, and the runs that succeeded all the same.
#[derive(Default)]
pub struct Tally(BTreeMap<Fault, [u64; 3]>);

impl Tally {
    pub fn count(&mut self, fault: Fault, stage: Stage, outcome: &Outcome) {
        let [loads, passes, survived] = self.0.entry(fault).or_default();
        *if stage == Stage::Load { loads } else { passes } += 1;
        *survived += u64::from(outcome.has_status(Status::Done));
    }

    pub fn add(&mut self, other: &Self) {
        for (fault, counts) in &other.0 {
            let sums = self.0.entry(*fault).or_default();
            sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
        }
    }

    pub fn total(&self) -> u64 {
        self.0.values().map(|[loads, passes, _]| loads + passes).sum()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{:<16}{:>13}{:>13}{:>13}", "fault", "first loads", "passes", "exited 0")?;
        for (fault, [loads, passes, survived]) in &self.0 {
            writeln!(f, "{:<16}{loads:>13}{passes:>13}{survived:>13}", format!("{fault:?}"))?;
        }
        write!(f, "{} faults", self.total())
    }
}
