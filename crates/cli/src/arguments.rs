//! The command line.

use std::num::NonZeroUsize;
use std::time::Duration;

use clap::{Args, Parser};
use rowtide::{Deletes, Every, Options};

use crate::{Status, terminal};

const DATABASES: &str = "\
A database is one of:
  sqlite:PATH
  postgres://USER:PASSWORD@HOST:PORT/DATABASE
  mysql://USER:PASSWORD@HOST:PORT/DATABASE     (or mariadb://)
  mssql://USER:PASSWORD@HOST:PORT/DATABASE     (or an ADO.NET, ODBC or JDBC string)
  env:NAME                                     the URL in an environment variable

Exit status: 0 done, 1 differences found, 2 wrong usage, 3 failed or refused.";

/// Keeps tables in sync between databases, with nothing but SELECT on the source
#[derive(Parser)]
#[command(name = "rowtide", version, after_help = DATABASES, max_term_width = 110)]
pub enum Command {
    /// Make the target equal to the source, and create what is missing
    #[command(after_help = DATABASES)]
    Sync(Sync),
    /// Compare whole rows and list the differences; never writes
    #[command(after_help = DATABASES)]
    Verify(Shared),
}

#[derive(Args)]
pub struct Shared {
    /// The database to read
    pub source: String,
    /// The database that is to hold the same rows
    pub target: String,
    /// Only this table or view, or the tables that match this glob; repeatable [default: every table]
    #[arg(long = "table", value_name = "NAME")]
    tables: Vec<String>,
    /// Leave out this table, or those that match this glob; repeatable
    #[arg(long = "exclude-table", value_name = "NAME")]
    exclude_tables: Vec<String>,
    /// Whether rows that left the source leave the target [default: apply, or as adopted]
    #[arg(long, value_name = "apply|keep", value_parser = deletes)]
    deletes: Option<Deletes>,
    /// A timestamp column that every write sets; without TABLE, for each table that has it; repeatable
    #[arg(long = "cursor", value_name = "[TABLE:]COLUMN")]
    cursors: Vec<String>,
    /// How far a timestamp cursor stays behind the source's clock, at least 1s [default: 5s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    lookback: Option<Duration>,
    /// How many tables or pieces to work on at once [default: 4]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Print one JSON object instead of text
    #[arg(long)]
    pub json: bool,
    /// Log retries and DDL to standard error
    #[arg(long, short)]
    pub verbose: bool,
}

#[derive(Args)]
pub struct Sync {
    #[command(flatten)]
    shared: Shared,
    /// How often to check keys and stamps, which finds deletes and late commits [default: each run]
    #[arg(long, value_name = "DURATION|never", value_parser = every)]
    audit_every: Option<Every>,
    /// How often to compare whole rows of tables that have a cursor [default: 24h]
    #[arg(long, value_name = "DURATION|never", value_parser = every)]
    compare_every: Option<Every>,
    /// Compare whole rows now
    #[arg(long)]
    full: bool,
    /// Take over target tables that already hold rows; needs --deletes, which is then remembered
    #[arg(long)]
    adopt: bool,
    /// Take over target tables that a different source feeds
    #[arg(long)]
    replace_source: bool,
    /// Delete at most N rows from a table [default: half of it, or 100]
    #[arg(long, value_name = "N")]
    max_deletes: Option<u64>,
    /// Show the plan and write nothing
    #[arg(long)]
    pub dry_run: bool,
}

/// The command, or the status to exit with once help or an error has been shown.
pub fn parse() -> Result<Command, Status> {
    Command::try_parse().map_err(|error| {
        if !error.use_stderr() {
            let _ = error.print();
            return Status::Done;
        }
        // clap quotes a word that it does not expect, and that may be a URL with its password.
        let mut text = error.render().to_string();
        for (_, value) in error.context() {
            let value = value.to_string();
            if ["://", "@", "password", "pwd"]
                .iter()
                .any(|mark| value.to_lowercase().contains(mark))
            {
                text = text.replace(&value, "…");
            }
        }
        text.lines().for_each(terminal::warn);
        Status::Usage
    })
}

impl Command {
    pub fn shared(&self) -> &Shared {
        match self {
            Self::Sync(Sync { shared, .. }) | Self::Verify(shared) => shared,
        }
    }

    pub fn options(&self) -> Options {
        let (shared, default) = (self.shared(), Options::default());
        let options = Options {
            tables: shared.tables.clone(),
            exclude_tables: shared.exclude_tables.clone(),
            deletes: shared.deletes,
            cursors: shared.cursors.clone(),
            lookback: shared.lookback.unwrap_or(default.lookback),
            jobs: shared.jobs.unwrap_or(default.jobs),
            ..default
        };
        let Self::Sync(sync) = self else { return options };
        Options {
            audit_every: sync.audit_every.unwrap_or(options.audit_every),
            compare_every: sync.compare_every.unwrap_or(options.compare_every),
            full: sync.full,
            adopt: sync.adopt,
            replace_source: sync.replace_source,
            max_deletes: sync.max_deletes,
            ..options
        }
    }
}

fn deletes(text: &str) -> Result<Deletes, &'static str> {
    serde_json::from_value(text.into()).or(Err("write apply or keep"))
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text).or(Err("write a number with its unit, such as 30s, 5m or 24h"))
}

fn every(text: &str) -> Result<Every, &'static str> {
    if text == "never" { Ok(Every::Never) } else { duration(text).map(Every::Interval) }
}
