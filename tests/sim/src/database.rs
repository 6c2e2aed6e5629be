//! Transactions over tables in memory: each statement sees what is committed, and locks the rows
//! that it changes.

use std::collections::BTreeMap;

use rowtide_core::Result;
use rowtide_core::cursor::{Counter, Observation};

use crate::tables::{Changes, Statement, Tables, broken};

#[derive(Default)]
pub struct Database {
    pub committed: Tables,
    open: BTreeMap<i64, Transaction>,
    counter: i64,
}

struct Transaction {
    changes: Changes,
    /// When it began, unless the observer cannot see it.
    began: Option<i64>,
}

impl Database {
    /// The one counter behind the ids of transactions and rows, and row versions.
    pub fn next(&mut self) -> i64 {
        self.counter += 1;
        self.counter
    }

    pub fn begin(&mut self, began: Option<i64>) -> i64 {
        let id = self.next();
        self.open.insert(id, Transaction { changes: Changes::new(), began });
        id
    }

    pub fn view(&self, transaction: i64) -> Tables {
        self.committed.with(&self.open[&transaction].changes)
    }

    /// Makes a statement part of its transaction. False if another holds one of its rows.
    pub fn accept(&mut self, transaction: i64, statement: Statement) -> bool {
        let mut others = self.open.iter().filter(|(id, _)| **id != transaction);
        if others.any(|(_, it)| statement.changes.keys().any(|row| it.changes.contains_key(row))) {
            return false;
        }
        let own = self.open.get_mut(&transaction).expect("an open transaction");
        own.changes.extend(statement.changes);
        true
    }

    /// Commits, or rolls back if a key is broken. Transactions that a server would make wait for each
    /// other's keys meet only here.
    pub fn commit(
        &mut self,
        transaction: i64,
        orphans: impl Fn(&Tables) -> Vec<String>,
    ) -> Result<()> {
        let changes = self.open.remove(&transaction).expect("an open transaction").changes;
        let after = self.committed.with(&changes);
        changes.keys().try_for_each(|&(table, id)| after.0[table].admits(id))?;
        if let Some(orphan) = orphans(&after).pop() {
            return Err(broken(orphan));
        }
        self.committed = after;
        Ok(())
    }

    pub fn roll_back(&mut self, transaction: i64) {
        self.open.remove(&transaction);
    }

    pub fn observe(&self, now: i64) -> Observation {
        let next = self.counter + 1;
        let oldest_open = self.open.keys().next().copied().unwrap_or(next);
        Observation {
            now,
            oldest_open: self.open.values().filter_map(|it| it.began).min(),
            utc_offset: 0,
            counter: Some(Counter { oldest_open, next }),
        }
    }
}
