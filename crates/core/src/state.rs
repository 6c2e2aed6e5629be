//! What rowtide remembers about each table. It lives in two tables of the target, and is written in
//! the same transaction as the rows that it describes.
//!
//! Claiming a table raises its run number, and every later write of state names that number. So a
//! run that lost its lock to another cannot commit.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use crate::cursor::Position;
use crate::driver::{
    Alteration, Filter, Operation, Purpose, Reader, Scan, Span, Target, Write, Writer, collect,
    once,
};
use crate::schema::{Catalog, Column, Length, Table, TableName, Type};
use crate::value::{Batch, Value};
use crate::{Deletes, Error, Result};

/// Tables whose names begin like this are rowtide's own, and are never synced.
pub(crate) const PREFIX: &str = "rowtide_";

/// Raised whenever a release stores something that an earlier one would misread.
const FORMAT: i64 = 1;

/// The site of a link that owns its whole table.
const WHOLE_TABLE: Value<'static> = Value::Text("");

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TableState {
    /// The [`Table::identity`] of the source table.
    pub source: String,
    /// The [`Table::version`] of the target table, which changes if it is replaced.
    pub target: String,
    /// Whether rowtide created the table, and so may alter it.
    pub created: bool,
    /// What the user chose on adopting the table.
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

/// The right to write one table.
#[derive(Debug, Clone, Default)]
pub(crate) struct Claim {
    table: String,
    run: i64,
}

/// What is stored about one table.
#[derive(Debug, Clone, Default)]
pub(crate) struct Record {
    pub claim: Claim,
    /// `None` until a run has committed something.
    pub state: Option<TableState>,
    /// The pieces of an unfinished load that are done.
    pub pieces: BTreeSet<i64>,
}

pub(crate) type Records = HashMap<String, Record>;

pub(crate) struct Store {
    tables: Table,
    pieces: Table,
    missing: Vec<Table>,
}

impl Store {
    pub fn new(target: &dyn Target, catalog: &Catalog) -> Result<Self> {
        let design = |name: &str, key: usize, rest: Vec<Column>| {
            let place = [("target_table", 300), ("site", 100)];
            let place =
                place.map(|(name, length)| Column::new(name, Type::Text(Length::Max(length))));
            let columns: Vec<_> = place.into_iter().chain(rest).collect();
            let primary_key = columns[..key].iter().map(|column| column.name.clone()).collect();
            let name = format!("{PREFIX}{name}").as_str().into();
            Ok::<_, Error>(
                target.design(&Table { name, columns, primary_key, ..Table::default() })?.table,
            )
        };
        let number = |name| Column::new(name, Type::BIGINT);
        let state = Column { nullable: true, ..Column::new("state", Type::TEXT) };
        let tables = design("tables", 2, vec![number("run"), number("format"), state])?;
        let pieces = design("pieces", 3, vec![number("piece")])?;
        let missing =
            [&tables, &pieces].into_iter().filter(|table| catalog.table(&table.name).is_none());
        Ok(Self { missing: missing.cloned().collect(), tables, pieces })
    }

    /// What is stored about the tables. It writes nothing.
    pub async fn read(&self, target: &dyn Target, names: &[&TableName]) -> Result<Records> {
        if self.missing.iter().any(|table| table.name == self.tables.name) {
            return Ok(Records::new());
        }
        let mut reader = target.snapshot(&[]).await?;
        let records = self.records(&mut *reader, names).await?;
        reader.close().await;
        Ok(records)
    }

    /// Takes the tables over from whichever run had them. `known` is what [`Self::read`] returned.
    pub async fn claim(
        &self,
        target: &dyn Target,
        names: &[&TableName],
        known: &Records,
    ) -> Result<Records> {
        for table in &self.missing {
            if let Err(error) = target.alter(Alteration::Create(table)).await {
                // A run on other tables may have been creating it too.
                target.describe().await?.table(&table.name).ok_or_else(|| error.at(&table.name))?;
            }
        }
        let (mut new, mut raised) = (Batch::new(4), Batch::new(5));
        for name in names.iter().map(ToString::to_string) {
            match known.get(&name) {
                Some(Record { claim, .. }) => {
                    raised.extend(claim.key().chain([claim.run + 1, FORMAT].map(Value::Int)))
                }
                None => {
                    new.extend([Value::Text(&name), WHOLE_TABLE, Value::Int(1), Value::Int(FORMAT)])
                }
            }
        }
        let mut writer = target.begin(Purpose::Change).await?;
        self.update(&mut *writer, &[2, 3], raised).await?;
        writer
            .write(write(&self.tables, &self.tables.columns[..4], Operation::Insert), once(new))
            .await?;
        // The run before may have committed since `known` was read. From here on it cannot.
        let records = self.records(&mut *writer, names).await?;
        writer.commit().await?;
        let is_as_known = |(name, now): (&String, &Record)| {
            let known = known.get(name).cloned().unwrap_or_default();
            known.state == now.state && known.pieces == now.pieces
        };
        records.iter().all(is_as_known).then_some(records).ok_or_else(overtaken)
    }

    /// Writes states, or fails if another run has claimed one of the tables.
    pub async fn save(
        &self,
        writer: &mut dyn Writer,
        states: &[(&Claim, &TableState)],
    ) -> Result<()> {
        let mut rows = Batch::new(4);
        for (claim, state) in states {
            let json = serde_json::to_string(state).map_err(|e| Error::failed(e.to_string()))?;
            rows.extend(claim.key().chain([Value::Text(&json)]));
        }
        self.update(writer, &[4], rows).await
    }

    /// Marks a piece as done, or fails if another run has claimed the table.
    pub async fn mark(&self, writer: &mut dyn Writer, claim: &Claim, piece: i64) -> Result<()> {
        self.update(writer, &[3], Batch::of(4, claim.key().chain([Value::Int(FORMAT)]))).await?;
        let mark = Batch::of(3, claim.key().take(2).chain([Value::Int(piece)]));
        writer
            .write(write(&self.pieces, &self.pieces.columns, Operation::Insert), once(mark))
            .await
            .map(drop)
    }

    /// Forgets the marks of the given pieces.
    pub async fn unmark(
        &self,
        writer: &mut dyn Writer,
        pieces: &[(&Claim, &BTreeSet<i64>)],
    ) -> Result<()> {
        let mut marks = Batch::new(3);
        for (claim, pieces) in pieces {
            marks.extend(
                pieces.iter().flat_map(|piece| claim.key().take(2).chain([Value::Int(*piece)])),
            );
        }
        writer
            .write(write(&self.pieces, &self.pieces.columns, Operation::Delete), once(marks))
            .await
            .map(drop)
    }

    async fn update(&self, writer: &mut dyn Writer, set: &[usize], rows: Batch) -> Result<()> {
        let columns: Vec<_> =
            [0, 1, 2].iter().chain(set).map(|&at| self.tables.columns[at].clone()).collect();
        let expected = rows.len() as u64;
        if writer
            .write(write(&self.tables, &columns, Operation::Update { key: 3 }), once(rows))
            .await?
            != expected
        {
            return Err(Error::refused("this run lost its lock, and another has taken over")
                .with_hint("let the other run finish: it carries on from the last commit"));
        }
        Ok(())
    }

    async fn records(&self, reader: &mut dyn Reader, names: &[&TableName]) -> Result<Records> {
        let mut records = Records::new();
        for row in scan(reader, &self.tables, names).await?.rows() {
            let table = row.text(0).unwrap_or_default().to_owned();
            if row.int(3) != Some(FORMAT) {
                return Err(Error::refused(format!(
                    "{table}: its state is in format {}, not {FORMAT}",
                    row.get(3)
                ))
                .with_hint("upgrade rowtide to the release that wrote it"));
            }
            let state = row.text(4).map(serde_json::from_str).transpose().map_err(|cause| {
                Error::refused(format!("{table}: its state is damaged: {cause}")).with_hint(
                    format!("delete its row from {}, and run again with --adopt", self.tables.name),
                )
            })?;
            let claim = Claim { table: table.clone(), run: row.int(2).unwrap_or_default() };
            records.insert(table, Record { claim, state, pieces: BTreeSet::new() });
        }
        let is_loading = |record: &Record| {
            record.state.as_ref().is_some_and(|state| state.phase != Phase::Synced)
        };
        if records.values().any(is_loading) {
            for row in scan(reader, &self.pieces, names).await?.rows() {
                if let Some(record) = row.text(0).and_then(|name| records.get_mut(name)) {
                    record.pieces.extend(row.int(2));
                }
            }
        }
        Ok(records)
    }
}

/// The error for a plan that the last commit of an earlier run has outdated.
pub(crate) fn overtaken() -> Error {
    Error::transient("another run wrote to the target while this one was starting")
        .with_hint("let the other run finish")
}

impl Claim {
    fn key(&self) -> impl Iterator<Item = Value<'_>> {
        [Value::Text(&self.table), WHOLE_TABLE, Value::Int(self.run)].into_iter()
    }
}

fn write<'a>(table: &'a Table, columns: &'a [Column], operation: Operation) -> Write<'a> {
    Write { table, columns, operation }
}

async fn scan(reader: &mut dyn Reader, table: &Table, names: &[&TableName]) -> Result<Batch> {
    let mut keys = Batch::new(2);
    names.iter().for_each(|name| keys.extend([Value::Text(&name.to_string()), WHOLE_TABLE]));
    let filter = Filter::Keys { columns: &table.columns[..2], keys: &keys };
    collect(table.columns.len(), reader.scan(Scan { table, columns: &table.columns, filter })).await
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Users' targets hold this. It must open in every later release.
    #[test]
    fn format_1_is_readable() {
        let stored = r#"{"source":"s","target":"t","created":true,"deletes":"keep","overwritten":["o"],"phase":{"loading":{"boundaries":[2,7,0,0,0,0,0,0,0]}},
            "epoch":"e","position":{"bound":1,"observed":2,"utc_offset":3},
            "checksums":{"seconds":{"start":4,"end":6},"sums":[[5,9]]},"audited":7,"compared":8}"#;
        let mut boundaries = Vec::new();
        Value::Int(7).encode(&mut boundaries);
        let expected = TableState {
            source: "s".into(),
            target: "t".into(),
            created: true,
            deletes: Some(Deletes::Keep),
            overwritten: ["o".into()].into(),
            phase: Phase::Loading { boundaries },
            epoch: "e".into(),
            position: Some(Position { bound: 1, observed: 2, utc_offset: 3 }),
            checksums: Some(Checksums { seconds: 4..6, sums: vec![(5, 9)] }),
            audited: 7,
            compared: 8,
        };
        assert_eq!(serde_json::from_str::<TableState>(stored).unwrap(), expected);
    }
}
