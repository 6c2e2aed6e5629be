//! Takes tables of many shapes through the same steps, to show where rowtide is slow.

use anyhow::{Context, Result, ensure};

use super::changes::Changes;
use super::database::Database;
use super::measure::Cost;
use super::shape::Shape;
use super::trial::{Results, Trial};

pub const STEPS: [&str; 4] = ["First load", "Nothing changed", "1% and deletes", "verify"];

/// What each of the [`STEPS`] took on one shape.
pub struct Surveyed {
    pub shape: &'static str,
    pub rows: u32,
    pub costs: [Cost; 4],
}

impl Trial<'_> {
    pub fn survey(&self) -> Result<Results> {
        let survey = |shape: &Shape| {
            let on = |dialect, role| Database::on(self.bench.servers, dialect, shape, role);
            let (source, target) =
                (on(self.workload.source, "surveyed")?, on(self.workload.target, "target")?);
            let costs = Trial { source, target, ..*self }.steps().context(shape.name)?;
            Ok(Surveyed { shape: shape.name, rows: shape.rows * shape.tables, costs })
        };
        let survey =
            Shape::all(self.source.shape.rows).iter().map(survey).collect::<Result<_>>()?;
        Ok(Results { survey, ..Results::default() })
    }

    fn steps(&self) -> Result<[Cost; 4]> {
        let (source, target) = (&self.source, &self.target);
        source.generate()?;
        target.create()?;
        let (written, rows) =
            (u64::from(source.shape.rows * source.shape.tables), source.fingerprint()?);
        let mut after = (Changes { written, deleted: 0 }, rows);
        let load = self.sync(target, &[], &after)?;
        after.0 = Changes::default();
        let unchanged = self.sync(target, &[], &after)?;
        let changed = self.sync(target, &[], &self.after(source.change(0)?)?)?;
        let (verify, found) = self.bench.rowtide.verify(source, target)?;
        ensure!(found == 0, "verify finds {found} differences");
        source.remove().and(target.remove())?;
        let costs = [load, unchanged, changed, verify];
        for (step, cost) in STEPS.iter().zip(costs) {
            self.announce(&format!("{}: {step}", source.shape.name), cost);
        }
        Ok(costs)
    }
}
