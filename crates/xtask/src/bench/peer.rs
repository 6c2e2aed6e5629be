//! The other tools that rowtide is timed against, each driven by a script in `peers/`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::database::Database;
use super::measure::{Cost, measure};
use super::table;
use crate::home::Home;
use crate::packages::python;

pub const APITAP: Peer = Peer { name: "apitap", script: "run_apitap.py", creates_table: true };
/// The table that it would create has no key, and would lose the microseconds.
pub const DUCKDB: Peer = Peer { name: "DuckDB", script: "run_duckdb.py", creates_table: false };

pub struct Peer {
    pub name: &'static str,
    script: &'static str,
    /// Whether it creates the table, with its primary key.
    creates_table: bool,
}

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
    pub fn load(&self, peer: &Peer, source: &Database, target: &Database) -> Result<Cost> {
        let mut script = Command::new(&self.python);
        script.arg(file(peer.script)).args([source.url(), target.url()]);
        script.args([table::NAME, table::STAMP]);

        let create_table = (!peer.creates_table).then(|| target.create_table()).transpose()?;
        let mut steps = create_table.into_iter().chain([script, target.create_index()?]);
        steps.try_fold(Cost::default(), |cost, step| Ok(cost.then(measure(step)?.0)))
    }
}

fn file(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "peers", name].iter().collect()
}
