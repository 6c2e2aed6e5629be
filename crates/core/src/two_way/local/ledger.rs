//! What the local side remembers of its syncs with one central. Every transaction of a run writes it,
//! so a run that has lost its lock to another cannot commit.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::baseline;
use super::outbox::Outbox;
use crate::driver::{Alteration, Target, Writer};
use crate::plan::Route;
use crate::schema::{Catalog, TableName};
use crate::state::{Entry, PREFIX, Register, TWO_WAY, TableState, lost_lock};
use crate::two_way::central::token;
use crate::two_way::{Mark, TwoWayOptions};
use crate::{Error, Result};

const NAME: &str = "centrals";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Ledger {
    /// Central's identity.
    pub central: String,
    /// What central calls this side.
    pub name: String,
    /// How many ids of each table it keeps for itself.
    pub id_range: u32,
    /// How many baselines it has created.
    pub baselines: u64,
    /// The number under which the last upload was saved.
    pub saved: i64,
    /// If that has not been answered: how far it has read each table.
    pub pending: Option<BTreeMap<String, TableState>>,
    /// The last upload that was answered, and the last download.
    pub uploaded: Option<Mark>,
    pub downloaded: Option<Mark>,
    /// By the local table's name.
    pub pages: BTreeMap<String, Page>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Page {
    /// The table that holds its baseline.
    pub baseline: TableName,
    /// The columns whose baseline that holds, each with its type. Empty if it holds none.
    pub columns: BTreeMap<String, String>,
    /// The columns that the last run synced.
    pub synced: Vec<String>,
    /// What the local table's birth and its triggers were then.
    pub birth: String,
    pub triggers: Vec<String>,
    /// How far the local table's edits have reached the baseline.
    pub read: TableState,
    /// How far central's have.
    pub bookmark: Option<String>,
    /// The fields that the last download audited, if it did.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub audited: Vec<usize>,
    /// Until then, how far its first download has come.
    pub filling: Option<String>,
    /// The columns that the local database has been seen to set itself.
    pub overwritten: BTreeSet<String>,
    pub ids: Option<Range<i64>>,
    /// Whether central may have lost rows of the baseline.
    pub is_doubted: bool,
}

impl Page {
    /// Has the next upload compare whole rows. A changelog is still read on from where it was.
    pub fn compare_next(&mut self) {
        self.read.epoch.clear();
    }

    /// Has the next sync merge the table as a first one does, and so delete nothing.
    pub fn forget_rows(&mut self) {
        *self = Self { baseline: std::mem::take(&mut self.baseline), ..Self::default() };
    }
}

/// The local side's own tables, but for the baselines.
pub(super) struct Books {
    ledgers: Register<Ledger>,
    pub outbox: Outbox,
}

/// One run at a time syncs a local database.
pub(super) fn lock_name() -> TableName {
    format!("{PREFIX}{NAME}").as_str().into()
}

/// Whether the database has ever been a local side.
pub(crate) fn is_local_side(catalog: &Catalog) -> bool {
    catalog.table(&lock_name()).is_some()
}

impl Books {
    pub fn new(local: &dyn Target, catalog: &Catalog) -> Result<Self> {
        Ok(Self {
            ledgers: Register::new(local, catalog, NAME)?,
            outbox: Outbox::new(local, catalog)?,
        })
    }

    /// The ledger for a central. One that has moved is known by its tables, once a plan has let it pass.
    pub async fn open(
        &mut self,
        local: &dyn Target,
        central: &str,
        routes: &[&Route],
        options: &TwoWayOptions,
    ) -> Result<Entry<Ledger>> {
        for own in self.outbox.tables() {
            own.create_if_missing(local).await.map_err(|e| e.at("local"))?;
        }
        self.ledgers.create_if_missing(local).await.map_err(|e| e.at("local"))?;
        let all = self.ledgers.read(local).await?;

        let has_table = |it: &&Entry<Ledger>| {
            let mut known = routes.iter().filter(|route| route.standing.state().is_some());
            known.any(|route| it.value.pages.contains_key(&route.target.name.to_string()))
        };
        let found =
            all.iter().find(|it| it.value.central == central).or(all.iter().find(has_table));
        let wanted = options.name.as_deref().map(str::trim);
        let mut entry = match found {
            Some(entry) => entry.clone(),
            None => {
                let name = wanted.map_or(format!("{:016x}", token()?), String::from);
                // Of two runs that add the same ledger, the second breaks the key.
                Entry::new(&(all.len() + 1).to_string(), Ledger { name, ..Ledger::default() })
            }
        };
        let ledger = &mut entry.value;
        if wanted.is_some_and(|name| name != ledger.name) {
            return Err(Error::usage(format!("central knows this side as \"{}\"", ledger.name))
                .with_hint("sync it under that name or with that remote's token, or start a new local database")
                .in_option("name", 0));
        }
        ledger.central = central.into();
        ledger.id_range = options.id_range.unwrap_or(ledger.id_range);
        Ok(entry)
    }

    pub async fn put(&self, writer: &mut dyn Writer, ledger: &Entry<Ledger>) -> Result<()> {
        self.ledgers.put(writer, ledger).await?.then_some(()).ok_or_else(lost_lock)
    }
}

/// Drops what the database holds as a local side. What it holds as a central stays.
pub(crate) async fn forget(local: &dyn Target, catalog: &Catalog) -> Result<()> {
    let books = Books::new(local, catalog)?;
    if !books.ledgers.own.exists {
        return Ok(());
    }
    let lock = crate::sync::lock(local, &[lock_name()], TWO_WAY).await?;
    let own = books.outbox.tables().into_iter().chain([&books.ledgers.own]).filter(|it| it.exists);
    let baselines = catalog.tables.iter().filter(|table| baseline::is_one(&table.name));
    let mut outcome = Ok(());
    for table in baselines.chain(own.map(|it| &it.table)).collect::<Vec<_>>() {
        if outcome.is_ok() {
            outcome = local.alter(Alteration::Drop(table)).await.map_err(|e| e.at(&table.name));
        }
    }
    lock.release().await;
    outcome
}

/// The identities of a database's centrals.
pub(crate) async fn centrals(local: &dyn Target, catalog: &Catalog) -> Result<Vec<String>> {
    let ledgers = Books::new(local, catalog)?.ledgers.read(local).await?;
    Ok(ledgers.into_iter().map(|it| it.value.central).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Users' databases hold this. It must open in every later release.
    #[test]
    fn format_1_is_readable() {
        let read = serde_json::to_string(&TableState::default()).unwrap();
        let stored = format!(
            r#"{{"central":"c","name":"n","id_range":1,"baselines":7,"saved":2,"pending":{{}},"uploaded":{{"offset":3,"token":-4}},
            "downloaded":null,"pages":{{"t":{{"baseline":{{"schema":null,"name":"b"}},"read":{read},"bookmark":"k",
            "columns":{{"c":"int"}},"synced":["c"],"birth":"8","triggers":["g"],"filling":"f",
            "overwritten":["o"],"ids":{{"start":5,"end":6}},"is_doubted":true}}}}}}"#
        );
        let page = Page {
            baseline: "b".into(),
            columns: [("c".into(), "int".into())].into(),
            synced: vec!["c".into()],
            birth: "8".into(),
            triggers: vec!["g".into()],
            filling: Some("f".into()),
            audited: Vec::new(),
            read: TableState::default(),
            bookmark: Some("k".into()),
            overwritten: ["o".into()].into(),
            ids: Some(5..6),
            is_doubted: true,
        };
        let expected = Ledger {
            central: "c".into(),
            name: "n".into(),
            id_range: 1,
            baselines: 7,
            saved: 2,
            pending: Some(BTreeMap::new()),
            uploaded: Some(Mark { offset: 3, token: -4 }),
            downloaded: None,
            pages: [("t".into(), page)].into(),
        };
        assert_eq!(serde_json::from_str::<Ledger>(&stored).unwrap(), expected);
    }
}
