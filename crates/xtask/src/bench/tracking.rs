//! Times a pass over a tracked table, and what tracking costs the application's writes.

use anyhow::{Result, ensure};

use super::measure::{Cost, measure};
use super::rowtide::Rowtide;
use super::trial::{Results, Trial};
use super::workload::{Goal, Writes};

/// A pass over 100 changes takes at most this much of the first load's time.
const PASS_GOAL: Goal = Goal::TimesAsLong(0.1);

/// How the table is tracked: its label, the options of `track`, and its log.
const MODES: [(&str, &[&str], &str); 2] =
    [("tracked", &[], "rowtide_keys_"), ("changelog", &["--changelog"], "rowtide_log_")];

impl Trial<'_> {
    pub fn tracked_passes(&self) -> Result<Results> {
        let rowtide = &self.bench.rowtide;
        rowtide.track(&self.source, &[])?;
        let (mut loads, mut passes) = (Vec::new(), Vec::new());
        for round in 0..self.bench.runs {
            self.target.create()?;
            loads.push(
                self.announce("first load", rowtide.sync(&self.source, &self.target, &[])?.0),
            );
            self.target.settle()?;
            let after = self.after(self.source.change_a_hundred(round)?)?;
            passes.push(self.announce("rowtide", self.sync(&self.target, &[], &after)?));
            self.target.remove()?;
        }
        rowtide.track(&self.source, &["--remove"])?;
        Ok(Results {
            rowtide: passes,
            against: vec![("first load", PASS_GOAL, loads)],
            ..Results::default()
        })
    }

    /// The modes take turns, so that a slow spell of the machine falls on all of them.
    pub fn writes(&self, writes: Writes) -> Result<Results> {
        let rowtide = &self.bench.rowtide;
        let (mut plain, mut tracked) = (Vec::new(), [Vec::new(), Vec::new()]);
        for _ in 0..self.bench.runs {
            plain.push(self.announce("untracked", self.write(writes)?.0));
            for ((label, options, log), costs) in MODES.into_iter().zip(&mut tracked) {
                costs
                    .push(self.announce(label, self.write_tracked(rowtide, writes, options, log)?));
            }
        }
        let others = MODES.into_iter().map(|(label, ..)| label).zip(tracked);
        let variants = [("untracked", plain)].into_iter().chain(others).collect();
        Ok(Results { variants, ..Results::default() })
    }

    fn write_tracked(
        &self,
        rowtide: &Rowtide,
        writes: Writes,
        options: &[&str],
        log: &str,
    ) -> Result<Cost> {
        rowtide.track(&self.source, options)?;
        let (cost, rows) = self.write(writes)?;
        let logged = self.source.logged_updates(log)?;
        ensure!(logged == rows, "{rows} rows were updated, but the log has {logged}");
        rowtide.track(&self.source, &["--remove"]).map(|()| cost)
    }

    fn write(&self, writes: Writes) -> Result<(Cost, u64)> {
        self.source.settle()?;
        let (command, rows) = self.source.application_writes(writes)?;
        Ok((measure(command)?.0, rows))
    }
}
