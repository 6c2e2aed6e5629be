//! Times first loads into and out of a SQLite file.

use anyhow::Result;
use tempfile::TempDir;

use super::measure::{Cost, measure};
use super::peer::Peers;
use super::shape::NAME;
use super::trial::{Results, Trial};
use super::workload::Rival;

impl Trial<'_> {
    /// Each tool takes the table there and back, which checks both ways, and one of them counts.
    pub fn sqlite_loads(&self, is_target: bool) -> Result<Results> {
        let (rows, target) = (self.source.fingerprint()?, &self.target);
        let there_and_back = |rival: Option<(&Peers, Rival)>, _: &()| {
            let folder = TempDir::new()?;
            let path = folder.path().join("copy.db");
            let file = format!("sqlite:{}", path.display());
            target.create()?;
            let costs = match rival {
                None => [[self.source.url(), file.clone()], [file, target.url()]]
                    .map(|urls| Ok(self.bench.rowtide.sync_urls(&urls, &[])?.0)),
                Some((peers, rival)) => {
                    let build = |sql: String| {
                        let began = std::time::Instant::now();
                        rusqlite::Connection::open(&path)?.execute_batch(&sql)?;
                        let wall_seconds = began.elapsed().as_secs_f64();
                        anyhow::Ok(Cost { wall_seconds, ..Cost::default() })
                    };
                    // As rowtide declares them, so that the key is the row id and no digit is lost.
                    let table = target.create_table(NAME, true).replacen("BIGINT", "INTEGER", 1);
                    let table =
                        table.replace("TIMESTAMPTZ(6)", "TEXT").replace("TIMESTAMP(6)", "TEXT");
                    let load = peers.script(rival, "load", &self.source.url(), &file, target.shape);
                    let there = build(table)?.then(measure(load)?.0);
                    [
                        Ok(there.then(build(target.create_index(NAME))?)),
                        peers.load(rival, &file, target),
                    ]
                }
            };
            let [there, back]: [Result<Cost>; 2] = costs;
            let cost = if is_target { back.and(there) } else { there.and(back) }?;
            target.check(&rows)?;
            target.remove().map(|()| cost)
        };
        self.race(|_| Ok(()), there_and_back)
    }
}
