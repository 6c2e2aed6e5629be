//! The rowtide binary that is being timed.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::changes::Changes;
use super::database::Database;
use super::measure::{Cost, measure, measure_if};
use crate::command::{Run, cargo};

/// The exit status by which `verify` reports differences.
const DIFFERENCES: i32 = 1;

pub struct Rowtide {
    binary: PathBuf,
}

impl Rowtide {
    /// A binary that was built elsewhere.
    pub fn at(binary: &Path) -> Result<Self> {
        Ok(Self { binary: fs::canonicalize(binary)? })
    }

    /// Builds the checkout for release.
    pub fn build() -> Result<Self> {
        #[derive(Deserialize)]
        struct Metadata {
            target_directory: PathBuf,
        }

        let status = cargo().args(["build", "--release", "--package=rowtide-cli"]).attend()?;
        ensure!(status.success(), "cannot build rowtide");
        let metadata = cargo().args(["metadata", "--no-deps", "--format-version=1"]).capture()?;
        let metadata: Metadata = serde_json::from_str(&metadata)?;
        Self::at(&metadata.target_directory.join("release/rowtide"))
    }

    /// Times a sync, and returns the changes that it says it made.
    pub fn sync(
        &self,
        source: &Database,
        target: &Database,
        options: &[&str],
    ) -> Result<(Cost, Changes)> {
        self.sync_urls(&[source.url(), target.url()], options)
    }

    pub fn sync_urls(
        &self,
        [source, target]: &[String; 2],
        options: &[&str],
    ) -> Result<(Cost, Changes)> {
        let (cost, output) =
            measure(self.with(&[&["sync", source, target, "--json"], options].concat()))?;
        let tables: Vec<Changes> = tables(&output)?;
        let total = |count: fn(&Changes) -> u64| tables.iter().map(count).sum();
        Ok((cost, Changes { written: total(|it| it.written), deleted: total(|it| it.deleted) }))
    }

    /// Times a two-way sync, and returns the changes that it says it moved down and up.
    pub fn two_way(&self, local: &Database, central: &Database) -> Result<(Cost, [Changes; 2])> {
        #[derive(Deserialize)]
        struct Table {
            down: Changes,
            up: Changes,
        }

        let (cost, Table { down, up }) = summarised(self.command("two-way", local, central))?;
        Ok((cost, [down, up]))
    }

    /// Runs `track` with these options.
    pub fn track(&self, database: &Database, options: &[&str]) -> Result<()> {
        self.with(&["track", &database.url()]).args(options).capture().map(drop)
    }

    /// Times a comparison, and returns how many rows it says differ.
    pub fn verify(&self, source: &Database, target: &Database) -> Result<(Cost, u64)> {
        #[derive(Deserialize)]
        struct Table {
            missing: u64,
            extra: u64,
            changed: u64,
        }

        let (cost, output) = measure_if(self.command("verify", source, target), &[0, DIFFERENCES])?;
        let tables: Vec<Table> = tables(&output)?;
        Ok((cost, tables.iter().map(|it| it.missing + it.extra + it.changed).sum()))
    }

    fn command(&self, action: &str, source: &Database, target: &Database) -> Command {
        self.with(&[action, &source.url(), &target.url(), "--json"])
    }

    /// The command with these arguments.
    pub fn with(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(arguments);
        command
    }
}

/// Times a command, and reads what it says of the one table.
pub fn summarised<T: DeserializeOwned>(command: Command) -> Result<(Cost, T)> {
    let (cost, output) = measure(command)?;
    let [table] = tables(&output)?;
    Ok((cost, table))
}

fn tables<T: DeserializeOwned>(output: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct Summary<T> {
        tables: T,
    }

    let summary: Summary<T> = serde_json::from_str(output)
        .with_context(|| format!("cannot read rowtide's summary: {output}"))?;
    Ok(summary.tables)
}
