//! The writes that one table needs. Each fetched row is held against the target's own, so a row
//! that is already right is never written.

use std::sync::Arc;

use async_trait::async_trait;
use futures::TryStreamExt;
use itertools::Itertools;

use super::sieve::{Sieve, Sifted};
use crate::diff::ByKey;
use crate::driver::{Filter, Operation, Reader, Scan, Writer, collect};
use crate::plan::Route;
use crate::spool::{Scratch, Spool};
use crate::state::Rejects;
use crate::value::{Batch, Hasher, Row, Value};
use crate::{Deletes, Link, Result};

/// Hears how many more rows have been read.
pub(crate) type Tell<'a> = &'a (dyn Fn(u64) + Sync);

/// A snapshot of each database.
pub(crate) struct Sides {
    pub source: Box<dyn Reader>,
    pub target: Box<dyn Reader>,
}

impl Sides {
    pub async fn open(link: &Link, routes: &[&Route]) -> Result<Self> {
        let (sources, targets): (Vec<_>, Vec<_>) =
            routes.iter().map(|route| (&route.source, &route.target)).unzip();
        // While a source keeps the run waiting, an open read could keep others from writing the target.
        let source = link.source.snapshot(&sources).await.map_err(|e| e.at("source"))?;
        let target = link.target.snapshot(&targets).await.map_err(|e| e.at("target"))?;
        Ok(Self { source, target })
    }

    pub async fn close(self) {
        futures::join!(self.source.close(), self.target.close());
    }
}

/// All rows are in the target's terms.
pub(crate) struct Changes {
    pub route: Arc<Route>,
    pub scratch: Scratch,
    pub inserts: Spool,
    pub updates: Spool,
    /// The keys of rows to delete.
    pub deletes: Spool,
    /// The keys of rows to mark as deleted.
    pub marks: Spool,
    /// In a table without a key, the copies of deleted rows that must stay.
    pub twins: Spool,
    /// The audited columns of the rows that `updates` replace, unless those are marked.
    pub replaced: Spool,
    /// The keys of updated rows that give up a unique value.
    pub releasing: Spool,
    pub sieve: Sieve,
    /// The keys of the rows that the sieve has set aside.
    pub skipped: Spool,
    /// Those of the rows that the target does not hold in an earlier version.
    pub absent: Spool,
    /// How many of the updates take a row's mark away.
    pub revived: u64,
    /// For each column, whether some update changes it.
    pub altered: Vec<bool>,
    /// Whole rows fetched from the source.
    pub read: u64,
    /// The rows of the target before the pass, if a check has counted them.
    pub target_rows: u64,
    /// What writes these changes, unless the driver does in bulk.
    pub scribe: Option<Arc<dyn Scribe>>,
    is_in_unique_index: Vec<bool>,
}

/// Writes a table's changes in a way of its own. It takes them only in the plain order.
#[async_trait]
pub(crate) trait Scribe: Send + Sync {
    /// Writes the inserts, the updates or the deletes.
    async fn write(
        &self,
        writer: &mut dyn Writer,
        changes: &Changes,
        what: Operation,
    ) -> Result<()>;
}

impl Changes {
    pub fn new(link: &Link, route: Arc<Route>, scratch: &Scratch) -> Self {
        let spool = |width| Spool::new(scratch, width);
        let (width, key) = (route.mapping.width(), route.mapping.key);
        let unique = route
            .target
            .indexes
            .iter()
            .filter(|index| index.unique)
            .flat_map(|index| &index.columns);
        let unique: Vec<_> = unique.chain(&route.target.primary_key).collect();
        Self {
            scratch: scratch.clone(),
            inserts: spool(width),
            updates: spool(width),
            deletes: spool(key),
            marks: spool(key),
            twins: spool(key),
            sieve: Sieve::new(route.clone(), link.target.clone()),
            skipped: spool(key),
            absent: spool(width),
            revived: 0,
            replaced: spool(route.audited.len()),
            releasing: spool(key),
            altered: vec![false; width],
            read: 0,
            target_rows: 0,
            scribe: None,
            is_in_unique_index: route
                .mapping
                .target
                .iter()
                .map(|column| unique.contains(&&column.name))
                .collect(),
            route,
        }
    }

    pub fn is_empty(&self) -> bool {
        [&self.inserts, &self.updates, &self.deletes, &self.marks].iter().all(|it| it.is_empty())
    }

    /// The rows that a check need not report, each beginning with its key.
    pub fn settled(&self) -> [&Spool; 3] {
        [&self.inserts, &self.updates, &self.skipped]
    }

    /// Has the rows of these keys deleted, or marked as deleted.
    pub fn give_up(&mut self, keys: Spool) {
        *if self.route.deletes == Deletes::Apply { &mut self.deletes } else { &mut self.marks } =
            keys;
    }

    /// Fetches rows of the source, keeps those that the target does not hold as they are, and returns
    /// how many it fetched.
    pub async fn fetch(
        &mut self,
        sides: &mut Sides,
        filter: Filter<'_>,
        tell: Tell<'_>,
    ) -> Result<u64> {
        let route = self.route.clone();
        let mut rows = sides.source.scan(route.scan_source(filter));
        let mut fetched = 0;
        while let Some(batch) = rows.try_next().await? {
            fetched += batch.len() as u64;
            tell(batch.len() as u64);
            let Sifted { good, bad, alien } = self.sieve.sift(&batch).await?;
            self.sort_out(&good, &mut *sides.target).await?;
            let held = self.live_keys(&bad, &mut *sides.target).await?;
            self.note_skipped(&bad, &held)?;
            self.note_skipped(&alien, &ByKey::default())?;
        }
        Ok(fetched)
    }

    /// Fetches the rows that earlier runs have skipped, unless they have been fetched already.
    pub async fn retry(
        &mut self,
        link: &Link,
        sides: &mut Sides,
        rejects: &Rejects,
    ) -> Result<u64> {
        let (route, mut hasher) = (self.route.clone(), Hasher::default());
        let (mapping, mut open) = (&route.mapping, rejects.clone());
        let seen = [&self.inserts, &self.updates, &self.skipped].map(Spool::batches);
        for rows in seen.into_iter().flatten().take_while(|_| !rejects.is_empty()) {
            rows?.rows().for_each(|row| drop(open.remove(&hasher.hash(row.first(mapping.key)))));
        }
        let mut keys = Batch::new(mapping.key);
        for reject in open.values() {
            keys.decode(&reject.encoded).ok_or_else(crate::spool::damaged)?;
        }
        let keys = &mapping.keys_in_source(&keys, &*link.source);
        self.fetch(sides, Filter::Keys { columns: mapping.source_key(), keys }, &|_| {}).await
    }

    /// Takes rows of the source that the target is known to lack.
    pub async fn add_new(&mut self, rows: &Batch) -> Result<()> {
        let Sifted { good, bad, alien } = self.sieve.sift(rows).await?;
        [bad, alien].iter().try_for_each(|rows| self.note_skipped(rows, &ByKey::default()))?;
        self.inserts.append(&good)
    }

    /// The hashes of those keys of the rows that the target holds without a mark.
    pub async fn live_keys(&self, rows: &Batch, target: &mut dyn Reader) -> Result<ByKey<()>> {
        let columns = self.route.mapping.target_key();
        let keys = &rows.select(&(0..columns.len()).collect_vec());
        let scan =
            Scan { table: &self.route.live, columns, filter: Filter::Keys { columns, keys } };
        let mut hasher = Hasher::default();
        let held =
            if keys.is_empty() { keys } else { &collect(columns.len(), target.scan(scan)).await? };
        Ok(held.rows().map(|key| (hasher.hash(key), ())).collect())
    }

    fn note_skipped(&mut self, rows: &Batch, held: &ByKey<()>) -> Result<()> {
        let mut hasher = Hasher::default();
        rows.rows().try_for_each(|row| {
            let key = row.first(self.route.mapping.key);
            if !held.contains_key(&hasher.hash(key)) {
                self.absent.push(row.values())?;
            }
            self.skipped.push(key.values())
        })
    }

    /// Fetches every row of the source, for a target that is empty.
    pub async fn fetch_all_as_new(
        &mut self,
        source: &mut dyn Reader,
        tell: Tell<'_>,
    ) -> Result<()> {
        let route = self.route.clone();
        let mut rows = source.scan(route.scan_source(Filter::All));
        while let Some(batch) = rows.try_next().await? {
            self.read += batch.len() as u64;
            tell(batch.len() as u64);
            self.add_new(&batch).await?;
        }
        Ok(())
    }

    /// Keeps those of the rows, given in the target's terms, that it does not hold as they are.
    pub async fn sort_out(&mut self, rows: &Batch, target: &mut dyn Reader) -> Result<()> {
        let route = self.route.clone();
        let key = route.mapping.key;
        let mut hasher = Hasher::default();
        let mut unmatched: ByKey<usize> =
            rows.rows().map(|row| hasher.hash(row.first(key))).zip(0..).collect();
        let keys = Batch::of(key, rows.rows().flat_map(|row| row.first(key).values()));
        let mut held = target.scan(
            route.scan_target(Filter::Keys { columns: route.mapping.target_key(), keys: &keys }),
        );
        while let Some(batch) = held.try_next().await? {
            // A row that only the target's collation takes for the same key is not the same row.
            for old in batch.rows() {
                if let Some(at) = unmatched.remove(&hasher.hash(old.first(key))) {
                    self.update_if_different(rows.row(at), old)?;
                }
            }
        }
        unmatched
            .into_values()
            .sorted_unstable()
            .try_for_each(|at| self.inserts.push(rows.row(at).values()))
    }

    pub fn update_if_different(&mut self, new: Row<'_>, old: Row<'_>) -> Result<()> {
        let (mut differs, mut releases) = (false, false);
        for &at in self.route.compared.iter().filter(|&&at| !new.get(at).same_as(&old.get(at))) {
            self.altered[at] = true;
            differs = true;
            releases |= self.is_in_unique_index[at];
        }
        if releases {
            self.releasing.push(new.first(self.route.mapping.key).values())?;
        }
        if !differs {
            return Ok(());
        }
        self.updates.push(new.values())?;
        let last = old.get(self.route.mapping.width() - 1);
        if matches!(self.route.deletes, Deletes::Mark(_)) && is_set(last, &self.route) {
            self.revived += 1;
            return Ok(());
        }
        self.replaced.push(self.route.audited.iter().map(|&at| old.get(at)))
    }
}

/// Whether a value of the mark fails [`crate::schema::Condition::Unset`].
fn is_set(mark: Value<'_>, route: &Route) -> bool {
    let is_flag = route.mapping.target.last().is_some_and(|column| column.ty.is_flag());
    !(mark.is_null() || is_flag && mark.as_integer() == Some(0))
}
