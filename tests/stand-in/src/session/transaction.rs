//! Transactions, and the permissions and locks that a statement needs before it runs.

use super::Session;
use crate::backend::Backend;
use crate::error::{Error, Result};
use crate::translate::Footprint;

/// The marks of `prelude/concurrency.sql`.
const CHANGED: u8 = 2;
const LOCKED: u8 = 3;

#[derive(Default)]
pub struct Transaction {
    /// `@@TRANCOUNT`
    pub depth: u32,
    /// Once PostgreSQL's has begun, whether it has a snapshot. SQL Server takes that when data is
    /// first touched, and not at `BEGIN`.
    begun: Option<bool>,
}

impl Session<'_> {
    pub(super) fn commit(&mut self) -> Result<()> {
        match self.transaction.depth {
            0 => Err(Error::new(3902, "COMMIT has no corresponding BEGIN TRANSACTION.")),
            1 => self.end("COMMIT"),
            _ => {
                self.transaction.depth -= 1;
                Ok(())
            }
        }
    }

    pub(super) fn roll_back(&mut self) -> Result<()> {
        if self.transaction.depth == 0 {
            return Err(Error::new(3903, "ROLLBACK has no corresponding BEGIN TRANSACTION."));
        }
        self.end("ROLLBACK")
    }

    /// Passes an error on, after rolling the transaction back if the error calls for that.
    pub(super) fn abandon<T>(&mut self, error: Error) -> Result<T> {
        if !error.ends_session() && (error.ends_transaction() || self.settings.abort_on_error) {
            self.end("ROLLBACK")?;
            self.publish(0);
        }
        Err(error)
    }

    fn end(&mut self, verb: &str) -> Result<()> {
        if std::mem::take(&mut self.transaction).begun.is_some() {
            self.backend.run(verb)?;
        }
        Ok(())
    }

    /// Does the work of one statement, which returns its count of rows. A failure undoes that work
    /// and leaves the transaction open.
    pub(super) fn atomically(
        &mut self,
        footprint: &Footprint,
        work: impl FnOnce(&Backend) -> Result<u64>,
    ) -> Result<u64> {
        let (snapshot, has_data) = (self.settings.snapshot, !footprint.uses.is_empty());
        if snapshot && has_data {
            match self.transaction.begun {
                Some(true) => {}
                Some(false) => {
                    return Err(Error::new(
                        3951,
                        "The transaction did not start in snapshot isolation.",
                    ));
                }
                None => _ = self.backend.run("CALL sys.require_snapshots()")?,
            }
        }
        let begin = if snapshot { "BEGIN ISOLATION LEVEL REPEATABLE READ" } else { "BEGIN" };
        let Transaction { depth, begun } = &mut self.transaction;
        if *depth > 0 && begun.is_none() && (has_data || footprint.has_effect) {
            self.backend.run(begin)?;
            *begun = Some(snapshot);
        }
        let [open, keep, undo] = match begun {
            Some(_) => ["SAVEPOINT one", "RELEASE one", "ROLLBACK TO one; RELEASE one"],
            None => [begin, "COMMIT", "ROLLBACK"],
        };
        let prepared = self.backend.run(&format!("{open}; {}", self.preparations(footprint)));
        let outcome = prepared.and_then(|_| work(&self.backend));
        match (&outcome, footprint.changed) {
            (Err(error), _) if error.ends_session() => 0,
            (Err(_), _) => self.backend.run(undo)?,
            (Ok(1..), Some(id)) => {
                self.backend.run(&format!("CALL sys.mark({CHANGED}, {id}); {keep}"))?
            }
            (Ok(_), _) => self.backend.run(keep)?,
        };
        outcome
    }

    fn preparations(&self, footprint: &Footprint) -> String {
        let timeout = self.settings.lock_timeout.map_or(0, |timeout| timeout.max(1));
        let mut steps = vec![format!("SET LOCAL lock_timeout = {timeout}")];
        for (permission, id) in &footprint.uses {
            if !self.is_administrator() {
                steps.push(format!("CALL sys.demand('{permission}', {id})"));
            }
            if !self.settings.snapshot && *permission == "SELECT" {
                steps.push(format!("CALL sys.await({LOCKED}, {id})"));
            }
        }
        if !self.settings.snapshot {
            steps.extend(
                footprint.scanned.iter().map(|id| format!("CALL sys.await({CHANGED}, {id})")),
            );
        }
        for (id, table) in &footprint.locked {
            steps.push(format!(
                "LOCK TABLE {table} IN EXCLUSIVE MODE; CALL sys.mark({LOCKED}, {id})"
            ));
        }
        steps.join("; ")
    }
}
