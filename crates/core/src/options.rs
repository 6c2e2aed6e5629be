//! What a user can ask of a link.

use std::num::NonZeroUsize;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The options of a link. Each has the meaning of the command-line option of the same name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Options {
    /// Names or globs of the tables to sync. Empty means every table.
    pub tables: Vec<String>,
    /// Names or globs of tables to leave out.
    pub exclude_tables: Vec<String>,
    /// Columns that mark changes, each as `[TABLE:]COLUMN`.
    pub cursors: Vec<String>,
    /// How far a timestamp cursor stays behind the source's clock.
    pub lookback: Duration,
    /// What happens to rows that left the source. Unset means as adopted, or else applied.
    pub deletes: Option<Deletes>,
    /// How often keys and stamps are checked against the target.
    pub audit_every: Every,
    /// How often whole rows are checked against the target.
    pub compare_every: Every,
    /// Compare whole rows now.
    pub full: bool,
    /// Take over target tables that already hold rows.
    pub adopt: bool,
    /// Take over target tables that another source feeds.
    pub replace_source: bool,
    /// The most rows that a pass may delete from one table. Unset means half of it, or 100.
    pub max_deletes: Option<u64>,
    /// How many groups or pieces are worked on at once.
    pub jobs: NonZeroUsize,
}

/// What happens to a target row whose source row is gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Deletes {
    /// It is deleted.
    Apply,
    /// It stays.
    Keep,
}

/// How often a check runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Every {
    /// Whenever this much time has passed since it last ran. Zero means on each run.
    Interval(Duration),
    /// Only when something forces it.
    Never,
}

impl Every {
    /// Whether a check that last ran at `last` is due at `now`, both in seconds since 1970.
    pub(crate) fn is_due(self, last: i64, now: i64) -> bool {
        match self {
            // A last run in the future means that the clock was wrong, and proves nothing.
            Self::Interval(interval) => {
                u64::try_from(now - last).ok().is_none_or(|age| age >= interval.as_secs())
            }
            Self::Never => false,
        }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            tables: Vec::new(),
            exclude_tables: Vec::new(),
            cursors: Vec::new(),
            lookback: Duration::from_secs(5),
            deletes: None,
            audit_every: Every::Interval(Duration::ZERO),
            compare_every: Every::Interval(Duration::from_secs(24 * 3600)),
            full: false,
            adopt: false,
            replace_source: false,
            max_deletes: None,
            jobs: const { NonZeroUsize::new(4).unwrap() },
        }
    }
}

impl Options {
    pub(crate) fn validate(&self) -> Result<()> {
        const TEN_YEARS: Duration = Duration::from_secs(3650 * 24 * 3600);
        if !(Duration::from_secs(1)..=TEN_YEARS).contains(&self.lookback) {
            return Err(Error::usage("--lookback must be between 1s and 10 years").with_hint(
                "give it the time that the source's transactions usually stay open, such as 5s",
            ));
        }
        if self.adopt && self.deletes.is_none() {
            return Err(Error::usage(
                "--adopt needs to know what happens to rows that only the target holds",
            )
            .with_hint("add --deletes keep to leave them, or --deletes apply to delete them"));
        }
        if self.jobs.get() > 256 {
            return Err(Error::usage("--jobs must be at most 256")
                .with_hint("each job takes a connection to the source and two to the target"));
        }
        Ok(())
    }
}
