//! What an application does to the first table of a database.

use std::ops::Range;
use std::process::Command;

use anyhow::Result;

use super::database::{Database, list};
use super::shape::{COUNTER, NAME, STAMP};
use super::workload::{Share, Writes};

/// How many rows were inserted or updated, and how many deleted.
#[derive(Debug, Default, PartialEq, serde::Deserialize)]
pub struct Changes {
    pub written: u64,
    pub deleted: u64,
}

/// Each `round` from 0 to 99 picks different rows.
impl Database<'_> {
    pub fn update_some(&self, share: Share, round: u32) -> Result<Changes> {
        let number = self.shape.number();
        let condition = match share {
            Share::Nothing => return Ok(Changes::default()),
            Share::Spread => format!("{number} % 100 = {round}"),
            Share::Adjacent(percent) => {
                let size = self.shape.rows / 100 * percent;
                let first = size * (round % (100 / percent));
                format!("{number} > {first} AND {number} <= {}", first + size)
            }
        };
        Ok(Changes { written: self.update(&condition)?, deleted: 0 })
    }

    /// Deletes 100 rows, or half of them if the shape says so, and updates 1%.
    pub fn change(&self, round: u32) -> Result<Changes> {
        let deleted = self.delete(&match self.shape.loses_half {
            true => format!("{} % 2 <> {}", self.shape.number(), round % 2),
            false => self.spread(0..100, round),
        })?;
        let Changes { written, .. } = self.update_some(Share::Spread, round)?;
        // Without a key, a changed row is a delete and an insert.
        Ok(Changes {
            written,
            deleted: deleted + if self.shape.key.is_empty() { written } else { 0 },
        })
    }

    /// Deletes 20 rows and updates 80, from the other end than [`Self::change`].
    pub fn change_a_hundred(&self, round: u32) -> Result<Changes> {
        let deleted = self.delete(&self.spread(0..20, 99 - round))?;
        Ok(Changes { written: self.update(&self.spread(20..100, 99 - round))?, deleted })
    }

    /// Adds to one value in each of a hundred rows, leaves their stamps as they are, and returns how many.
    pub fn tamper(&self, by: i32) -> Result<u64> {
        let rows = self.spread(0..100, 50);
        self.query(&format!(
            "UPDATE {NAME} SET {COUNTER} = {COUNTER} + {by}, {STAMP} = {STAMP} WHERE {rows}"
        ))?;
        self.count(&rows)
    }

    /// A command that updates rows as an application would, and how many it will find.
    pub fn application_writes(&self, writes: Writes) -> Result<(Command, u64)> {
        let (rows, key) = (self.shape.rows, self.shape.number());
        let update = |condition: &str| {
            format!("UPDATE {NAME} SET {COUNTER} = {COUNTER} + 1 WHERE {condition}")
        };
        let keys = (1..=1000).map(|nth| (nth * (rows / 1000) - 1).to_string());
        let (sql, condition) = match writes {
            Writes::Single => {
                let each = keys.clone().map(|it| update(&format!("{key} = {it}")));
                let sql = each.map(|sql| format!("BEGIN; {sql}; COMMIT;")).collect::<Vec<_>>();
                (sql.concat(), format!("{key} IN ({})", list(keys)))
            }
            Writes::Bulk => {
                let tenth = format!("{key} <= {}", rows / 10);
                (update(&tenth), tenth)
            }
        };
        Ok((self.statement(&sql)?, self.count(&condition)?))
    }

    /// The updates in the table's log, whose name begins like this.
    pub fn logged_updates(&self, log: &str) -> Result<u64> {
        self.number(&format!("SELECT COUNT(*) FROM {log}{NAME} WHERE op = 'u'"))
    }

    /// The sum of the column that changes raise.
    pub fn total(&self) -> Result<u64> {
        self.number(&format!("SELECT SUM({COUNTER}) FROM {NAME}"))
    }

    fn delete(&self, condition: &str) -> Result<u64> {
        let deleted = self.count(condition)?;
        self.query(&format!("DELETE FROM {NAME} WHERE {condition}")).map(|_| deleted)
    }

    fn update(&self, condition: &str) -> Result<u64> {
        self.query(&format!(
            "UPDATE {NAME} SET {COUNTER} = {COUNTER} + 1, {STAMP} = CURRENT_TIMESTAMP(6) WHERE {condition}"
        ))?;
        self.count(condition)
    }

    fn count(&self, condition: &str) -> Result<u64> {
        self.number(&format!("SELECT COUNT(*) FROM {NAME} WHERE {condition}"))
    }

    fn number(&self, sql: &str) -> Result<u64> {
        Ok(self.query(sql)?.trim().parse()?)
    }

    /// A condition for one row, at `offset`, of each of these hundredths of the table.
    fn spread(&self, hundredths: Range<u32>, offset: u32) -> String {
        let numbers =
            hundredths.map(|nth| (nth * (self.shape.rows / 100) + offset + 1).to_string());
        format!("{} IN ({})", self.shape.number(), list(numbers))
    }
}
