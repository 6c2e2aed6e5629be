//! The other tools that rowtide is timed against. Those that are libraries have a script in `peers/`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::database::Database;
use super::measure::{Cost, measure};
use super::shape::{KEY, NAME, STAMP, Shape};
use super::workload::Rival;
use crate::home::Home;
use crate::packages::python;

/// The table in which DuckDB puts changed rows.
pub const STAGE: &str = "stage";

/// A Python environment that has every peer.
pub struct Peers {
    python: PathBuf,
}

impl Peers {
    /// Installs them, unless an earlier run has.
    pub fn install(home: &Home) -> Result<Self> {
        Ok(Self { python: python::install(home, "peers", &file("requirements.txt"))? })
    }

    /// Times a first load. What rowtide builds and the peer does not is added to the peer's cost.
    pub fn load(&self, peer: Rival, source: &str, target: &Database) -> Result<Cost> {
        // The tables that DuckDB would create have no key, and lose the microseconds.
        let adds_key = target.dialect.adds_key_after_load();
        let mut cost = match peer {
            Rival::Apitap => Cost::default(),
            _ => target.for_each_table(|table| target.create_table(table, !adds_key))?.0,
        };
        cost =
            cost.then(measure(self.script(peer, "load", source, &target.url(), target.shape))?.0);
        let keyed = target.query(target.dialect.indexes())?;
        let finish = |table: &str| {
            let has_key = keyed.lines().any(|it| it == format!("{table}\t{KEY}\t1"));
            let key = target.primary_key().filter(|_| !has_key);
            let key = key.map(|key| format!("ALTER TABLE {table} ADD {key};"));
            key.unwrap_or_default() + &target.create_index(table)
        };
        Ok(cost.then(target.for_each_table(finish)?.0))
    }

    /// Times a sync of the rows whose stamps are new. DuckDB stages them, and then runs `upsert`.
    pub fn merge(
        &self,
        peer: Rival,
        source: &Database,
        target: &Database,
        upsert: &str,
    ) -> Result<Cost> {
        let mut script = self.script(peer, "merge", &source.url(), &target.url(), target.shape);
        script.env("UPSERT", upsert);
        Ok(measure(script)?.0)
    }

    /// Times reladiff, and returns how many rows it says have changed.
    pub fn compare(&self, source: &Database, target: &Database) -> Result<(Cost, u64)> {
        let mut reladiff = Command::new(&self.python);
        reladiff.args(["-m", "reladiff"]);
        for url in [source.url(), target.url()] {
            reladiff.args([&url.replace("postgres://", "postgresql://"), NAME]);
        }
        reladiff.args(["--key-columns", KEY, "--columns", "%", "--assume-unique-key", "--json"]);
        reladiff.args(["--threads", &std::thread::available_parallelism()?.to_string()]);
        let (cost, output) = measure(reladiff)?;
        Ok((cost, output.lines().filter(|line| line.starts_with("[\"+\"")).count() as u64))
    }

    pub fn script(
        &self,
        peer: Rival,
        action: &str,
        source: &str,
        target: &str,
        shape: &Shape,
    ) -> Command {
        let mut script = Command::new(&self.python);
        script.arg(file(&format!("run_{}.py", peer.name().to_lowercase())));
        script.args([action, source, target, STAMP]).args(shape.table_names());
        script
    }
}

fn file(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "peers", name].iter().collect()
}
