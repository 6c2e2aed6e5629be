//! What rowtide remembers about each table. It lives in tables of the target, and is written in the
//! same transaction as the rows that it describes.

mod own;
mod store;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

pub use own::{Entry, Register};
pub(crate) use own::{OwnTable, format, from_json, to_json};
pub(crate) use store::{Claim, SITE_LENGTH, Store, TWO_WAY, WHOLE_TABLE, lost_lock, overtaken};

use crate::Deletes;
use crate::cursor::Position;
use crate::driver::Span;
use crate::schema::{Column, ForeignKey, Index, TableName};

/// Tables whose names begin like this are rowtide's own, and are never synced.
pub(crate) const PREFIX: &str = "rowtide_";

pub(crate) fn is_own(table: &TableName) -> bool {
    table.name.to_lowercase().starts_with(PREFIX)
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TableState {
    /// The identity of the source table.
    pub source: String,
    /// The version of the target table, which changes if it is replaced.
    pub target: String,
    /// Whether rowtide created the table, and so may alter it.
    pub created: bool,
    /// What such a table was last made to follow.
    #[serde(default)]
    pub shape: Shape,
    /// The columns of the source that the last run left out.
    #[serde(default)]
    pub left_out: BTreeSet<String>,
    /// What the user chose on adopting the table, or its mark.
    pub deletes: Option<Deletes>,
    /// Timestamp columns that the target has been seen to set itself.
    pub overwritten: BTreeSet<String>,
    pub phase: Phase,
    /// Everything that the position depends on, hashed.
    pub epoch: String,
    pub position: Option<Position>,
    pub checksums: Option<Checksums>,
    /// When the last audit and the last compare began, in seconds since 1970.
    pub audited: i64,
    pub compared: i64,
    /// Roughly how many rows the table has. It decides only how the table is read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<u64>,
    /// The column that tells the link's rows from those of other sites.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site_column: Option<String>,
    #[serde(default, skip_serializing_if = "Lineage::is_empty")]
    pub lineage: Lineage,
    /// The positions at or above the bound whose entries of a changelog have been uploaded.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub sent: BTreeSet<i64>,
}

/// Hashes of the versions that a table went through as its sites altered it, the newest last. None
/// of those alterations changed a row, so a position holds across them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lineage(Vec<u32>);

impl Lineage {
    const KEPT: usize = 32;

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn ends_at(&self, version: &str) -> bool {
        self.0.last() == Some(&Shape::hash(version))
    }

    pub fn has(&self, version: &str) -> bool {
        self.0.contains(&Shape::hash(version))
    }

    pub fn record(&mut self, from: &str, to: &str) {
        if from == to {
            return;
        }
        if !self.ends_at(from) {
            self.0 = vec![Shape::hash(from)];
        }
        self.0.push(Shape::hash(to));
        self.0.drain(..self.0.len().saturating_sub(Self::KEPT));
    }
}

impl Phase {
    /// That of a table which has a state, and no row of its link yet.
    pub const UNLOADED: Self = Self::Loading { boundaries: Vec::new() };
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Phase {
    /// Pieces are being copied. They are cut at these encoded values of the first key column.
    Loading { boundaries: Vec<u8> },
    /// The rows are there. Indexes and foreign keys may not be.
    Building,
    #[default]
    Synced,
}

/// The checksum of each second of `seconds` that has rows, in order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checksums {
    pub seconds: Span,
    pub sums: Vec<(i64, u64)>,
}

/// Hashes of the parts that the source has asked of a created table.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shape {
    pub columns: BTreeSet<u32>,
    /// The indexes and foreign keys that rowtide has built, or has found that it cannot.
    pub constraints: BTreeSet<u32>,
}

impl Shape {
    pub fn of_column(Column { name, native, ty, nullable, .. }: &Column) -> u32 {
        Self::hash((name, native, format!("{ty:?}"), nullable))
    }

    /// Of a type that the user has chosen.
    pub fn of_type(column: &Column) -> u32 {
        Self::hash((&column.name, &column.native))
    }

    pub fn of_index(index: &Index) -> u32 {
        Self::hash((&index.columns, index.unique))
    }

    pub fn of_foreign_key(key: &ForeignKey) -> u32 {
        Self::hash((&key.columns, key.parent.to_string()))
    }

    fn hash(part: impl Serialize) -> u32 {
        (xxh3_64(&serde_json::to_vec(&part).unwrap_or_default()) >> 32) as u32
    }
}

/// A row that was skipped.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Reject {
    /// Its key for people to read, as a JSON object.
    pub key: String,
    pub reason: String,
    /// Its key as the target would hold it. Empty if the table has none.
    pub encoded: Vec<u8>,
}

/// By the hash of the row's key.
pub(crate) type Rejects = BTreeMap<u128, Reject>;

/// What is stored about one table.
#[derive(Debug, Clone, Default)]
pub(crate) struct Record {
    pub claim: Claim,
    /// `None` until a run has committed something.
    pub state: Option<TableState>,
    /// The pieces of an unfinished load that are done.
    pub pieces: BTreeSet<i64>,
    pub rejects: Rejects,
}

pub(crate) type Records = HashMap<String, Record>;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::Value;

    /// Users' targets hold this. It must open in every later release.
    #[test]
    fn format_1_is_readable() {
        let stored = r#"{"source":"s","target":"t","created":true,"shape":{"columns":[1],"constraints":[2]},"left_out":["l"],
            "deletes":"keep","overwritten":["o"],"phase":{"loading":{"boundaries":[2,7,0,0,0,0,0,0,0]}},
            "epoch":"e","position":{"bound":1,"observed":2,"utc_offset":3},
            "checksums":{"seconds":{"start":4,"end":6},"sums":[[5,9]]},"audited":7,"compared":8}"#;
        let mut boundaries = Vec::new();
        Value::Int(7).encode(&mut boundaries);
        let expected = TableState {
            source: "s".into(),
            target: "t".into(),
            created: true,
            shape: Shape { columns: [1].into(), constraints: [2].into() },
            left_out: ["l".into()].into(),
            deletes: Some(Deletes::Keep),
            overwritten: ["o".into()].into(),
            phase: Phase::Loading { boundaries },
            epoch: "e".into(),
            position: Some(Position { bound: 1, observed: 2, utc_offset: 3, landmarks: None }),
            checksums: Some(Checksums { seconds: 4..6, sums: vec![(5, 9)] }),
            audited: 7,
            compared: 8,
            ..TableState::default()
        };
        assert_eq!(serde_json::from_str::<TableState>(stored).unwrap(), expected);
    }
}
