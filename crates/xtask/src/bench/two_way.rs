//! Times a two-way sync beside the two one-way syncs that would move the same changes.

use anyhow::{Result, ensure};

use super::trial::{Results, Trial};
use super::workload::Goal;

const GOAL: Goal = Goal::TimesAsLong(3.0);

impl Trial<'_> {
    /// The source is central, and the target the local side. Each also feeds a copy on the other's server.
    pub fn two_way(&self) -> Result<Results> {
        let rowtide = &self.bench.rowtide;
        let (central, local) = (&self.source, &self.target);
        let copies = [(central, local.sibling("copy_down")), (local, central.sibling("copy_up"))];
        local.create()?;
        let fill = self.announce("first fill", rowtide.two_way(local, central)?.0);
        local.check(&central.fingerprint()?)?;
        copies.iter().try_for_each(|(_, copy)| copy.create())?;

        let (mut two_ways, mut one_ways) = (Vec::new(), Vec::new());
        for round in 0..self.bench.runs {
            let (mut changes, mut costs) = (Vec::new(), Vec::new());
            for ((side, copy), first_round) in copies.iter().zip([30, 60]) {
                rowtide.sync(side, copy, &[])?;
                copy.settle()?;
                let changed = side.change((first_round + round) % 100)?;
                side.settle()?;
                let (cost, reported) = rowtide.sync(side, copy, &[])?;
                copy.check(&side.fingerprint()?)?;
                ensure!(reported == changed, "rowtide reports {reported:?}, not {changed:?}");
                copy.settle()?;
                changes.push(changed);
                costs.push(cost);
            }
            one_ways.push(self.announce("two one-way syncs", costs[0].then(costs[1])));

            let (cost, down_and_up) = rowtide.two_way(local, central)?;
            local.check(&central.fingerprint()?)?;
            ensure!(changes == down_and_up, "rowtide reports {down_and_up:?}, not {changes:?}");
            two_ways.push(self.announce("rowtide", cost));
        }
        copies.iter().try_for_each(|(_, copy)| copy.remove())?;
        local.remove()?;
        Ok(Results {
            rowtide: two_ways,
            against: vec![("two one-way syncs", GOAL, one_ways)],
            variants: vec![("first fill", vec![fill])],
            ..Results::default()
        })
    }
}
