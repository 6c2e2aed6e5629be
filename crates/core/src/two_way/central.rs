//! What the local side says to central, and hears back. The local side starts every exchange.

use std::collections::{BTreeMap, VecDeque};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::sheet::Sheet;
use crate::schema::{Catalog, TableName, Type};
use crate::spool::Spool;
use crate::sync::{Changes, Total};
use crate::{Check, Error, Result};

/// The database that local sides sync with. `remote` is the name of the side that calls.
#[async_trait]
pub trait Central: Send + Sync {
    /// The tables on offer. A sync begins with it.
    async fn publication(&self) -> Result<Publication>;

    /// What central remembers of a side.
    async fn history(&self, remote: &str) -> Result<History>;

    /// Merges the edits and commits them with their mark, unless that has been done already. After an
    /// error that is not transient, nothing of them has been written.
    async fn upload(&self, remote: &str, upload: &Upload) -> Result<Receipt>;

    /// Reads what has changed, as of one instant where central has snapshots. It needs no
    /// acknowledgement: the side keeps the bookmarks, and commits them with the rows.
    async fn download(&self, remote: &str, request: &Request) -> Result<Download>;

    /// Records that the side has committed a download.
    async fn acknowledge(&self, remote: &str, download: Mark) -> Result<()>;

    /// Takes the side's word for its last upload and its last download.
    async fn force(&self, remote: &str, marks: [Option<Mark>; 2]) -> Result<()>;

    /// The first of `count` values of a column that nobody else has or will generate. None is below
    /// `least`. `None` if the column has too few left.
    async fn reserve_ids(
        &self,
        table: &TableName,
        column: &str,
        count: i64,
        least: i64,
    ) -> Result<Option<i64>>;
}

/// The tables that central offers.
pub struct Publication {
    /// Names the database, however it is reached.
    pub identity: String,
    /// The tables, parents first, with just the columns that travel. A [generated](crate::schema::Upkeep::Generated)
    /// column only travels down.
    pub catalog: Catalog,
    /// The chosen tables that cannot be synced, each with the reason.
    pub refused: Vec<(TableName, Error)>,
    /// The tables that travel only up.
    pub up_only: Vec<TableName>,
    /// The tables of which a hub chooses the rows. Any number of them may leave at once.
    pub filtered: Vec<TableName>,
    /// The identities of databases that cannot be its local side, such as its own centrals.
    pub follows: Vec<String>,
    /// The side's name and the size of its ranges of ids, where central decides those.
    pub assigned: Option<(String, u32)>,
}

/// Names one upload or one download.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// How many there have been, counting this one.
    pub offset: i64,
    /// Random, since a restored side counts the same offsets again.
    pub token: i64,
}

/// The marks that central has committed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Marks {
    /// The offset of the last.
    pub offset: i64,
    /// The tokens of the last few.
    pub tokens: VecDeque<i64>,
}

impl Marks {
    const KEPT: usize = 128;

    /// A mark from before the kept tokens is taken on trust.
    pub(super) fn has(&self, mark: Mark) -> bool {
        let age = usize::try_from(self.offset.saturating_sub(mark.offset));
        self.tokens.contains(&mark.token) || age.is_ok_and(|age| age >= self.tokens.len())
    }

    pub(super) fn ends_with(&self, mark: Mark) -> bool {
        self.tokens.back() == Some(&mark.token)
    }

    pub(super) fn push(&mut self, token: i64) -> Mark {
        self.offset = self.offset.saturating_add(1);
        self.tokens.push_back(token);
        self.tokens.drain(..self.tokens.len().saturating_sub(Self::KEPT));
        Mark { offset: self.offset, token }
    }
}

impl From<Option<Mark>> for Marks {
    fn from(last: Option<Mark>) -> Self {
        Self {
            offset: last.map_or(0, |it| it.offset),
            tokens: last.iter().map(|it| it.token).collect(),
        }
    }
}

pub(super) fn token() -> Result<i64> {
    let random = getrandom::u64().map_err(|e| Error::failed(format!("no random numbers: {e}")));
    random.map(u64::cast_signed)
}

/// What central remembers of one side.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// Each commits with its rows.
    pub uploads: Marks,
    /// Each commits after its rows have been read, so a backup that has the mark has the rows.
    pub downloads: Marks,
    /// The answer to the last upload, in case it was lost.
    pub receipt: Receipt,
    /// When the last upload was written, in seconds since 1970.
    pub uploaded_at: Option<i64>,
    /// When the last download was read.
    pub downloaded_at: Option<i64>,
    /// The last download that the side has acknowledged, and when that was read.
    pub acknowledged: Option<(Mark, i64)>,
}

/// How the local side holds the rows of one table.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// The table's name at central.
    pub table: TableName,
    /// The key comes first.
    pub fields: Vec<Field>,
    /// How many of the fields are the key.
    pub key: usize,
    /// Whether the table has a trigger of the same name on both sides.
    pub has_twin_trigger: bool,
}

/// A column of the local side.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Field {
    /// The column of central that it holds, or holds a part of.
    pub column: String,
    /// Its own name.
    pub name: String,
    /// Its own type.
    pub ty: Type,
    /// Whether the local database sets it on each write.
    pub is_stamp: bool,
}

/// The edits of one side since its last upload.
#[derive(Serialize, Deserialize)]
pub struct Upload {
    /// Its offset follows that of the last upload that central has.
    pub mark: Mark,
    /// Whether the edits are known to fit together. If they are not, a broken constraint is an error
    /// rather than a conflict, and the side reads them again.
    pub is_whole: bool,
    /// Whether a row that central refuses is to be set aside.
    pub skips_bad_rows: bool,
    /// One for each table that has edits.
    pub sheets: Vec<Sheet>,
}

/// What an upload did, by table.
pub type Receipt = BTreeMap<String, Answer>;

/// What an upload did to one table.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// Its rows.
    pub tally: Tally,
    /// Why the first row that was set aside has been.
    pub note: Option<String>,
}

/// What became of the edits of one table on the side that received them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// Rows inserted or changed.
    pub written: u64,
    /// Rows deleted.
    pub deleted: u64,
    /// Rows that met a conflict.
    pub conflicts: u64,
}

impl Tally {
    pub(super) fn of(Changes { inserts, updates, deletes, .. }: &Changes) -> Self {
        Self { written: inserts.len() + updates.len(), deleted: deletes.len(), conflicts: 0 }
    }
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, more: Self) {
        self.written += more.written;
        self.deleted += more.deleted;
        self.conflicts += more.conflicts;
    }
}

/// What a side wants to download.
#[derive(Serialize, Deserialize)]
pub struct Request {
    /// Its last answered upload and its last download. Central refuses if it lacks either, since it
    /// has then been restored during this sync.
    pub after: [Option<Mark>; 2],
    /// One for each table.
    pub asks: Vec<Ask>,
}

/// What a side wants of one table.
#[derive(Serialize, Deserialize)]
pub struct Ask {
    /// The columns.
    pub layout: Layout,
    /// From the table's last [`Parcel`].
    pub bookmark: Option<String>,
    /// How far central is to look.
    pub depth: Depth,
    /// Rows that it wants whether they have changed or not, by their keys as it holds them.
    pub keys: Spool,
    /// The fields that the last audit listed, and their digest over the rows that the side holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held: Option<(Vec<usize>, Total)>,
}

/// How far central looks for changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Depth {
    /// Only at the keys that are asked for.
    Keys,
    /// With its cursor, and with the check that is due.
    Due,
    /// At whole rows.
    Full,
    /// At the next piece of a table's first download.
    Piece,
}

/// The answer to a [`Request`].
#[derive(Serialize, Deserialize)]
pub struct Download {
    /// For the side to keep.
    pub mark: Mark,
    /// One for each ask.
    pub parcels: Vec<Parcel>,
}

/// What central has of one table, as it holds the values, in the order of the [`Layout`].
#[derive(Serialize, Deserialize)]
pub struct Parcel {
    /// Where the next download goes on. Only central can read it.
    pub bookmark: String,
    /// How central finds the table's changes.
    pub method: String,
    /// What the listing is for.
    pub check: Check,
    /// Whether a row that the listing lacks is surely gone.
    pub is_one_instant: bool,
    /// Whether no other piece follows.
    pub is_last: bool,
    /// The rows that may have changed, and those that were asked for. A row can come twice.
    pub rows: Spool,
    /// The keys of rows that are gone, unless they are among the `rows`.
    pub gone: Spool,
    /// The keys of rows that the side is to leave as they are, since a conflict about them is open.
    pub contested: Spool,
    /// The fields that the listing has. They begin with the key.
    pub listed: Vec<usize>,
    /// Whether the audit has found central's rows to have the digest of the ask, and so lists none.
    #[serde(default)]
    pub is_as_held: bool,
    /// Every row of the table or of the piece, unless there is no check.
    pub listing: Spool,
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn restored_marks_lack_those_that_followed_its_backup() {
        let mut trail = Marks::default();
        let marks = (0..200).map(|token| trail.push(token)).collect_vec();
        let mut restored = trail.clone();
        let lost = trail.push(1000);
        assert!(marks.iter().all(|mark| restored.has(*mark)) && !restored.has(lost));
        assert_eq!(restored.push(2000).offset, lost.offset);
        assert!(!restored.has(lost));
    }
}
