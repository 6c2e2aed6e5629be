//! The writes that one table needs. Each fetched row is held against the target's own, so a row
//! that is already right is never written.

use std::sync::Arc;

use futures::TryStreamExt;
use itertools::Itertools;

use crate::diff::ByKey;
use crate::driver::{Filter, Reader};
use crate::plan::Route;
use crate::spool::{Scratch, Spool};
use crate::value::{Batch, Hasher, Row};
use crate::{Link, Result};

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
        let (source, target) =
            futures::join!(link.source.snapshot(&sources), link.target.snapshot(&targets));
        Ok(Self {
            source: source.map_err(|e| e.at("source"))?,
            target: target.map_err(|e| e.at("target"))?,
        })
    }

    pub async fn close(self) {
        futures::join!(self.source.close(), self.target.close());
    }
}

/// All rows are in the target's terms.
pub(super) struct Changes {
    pub route: Arc<Route>,
    pub scratch: Scratch,
    pub inserts: Spool,
    pub updates: Spool,
    /// The keys of rows to delete.
    pub deletes: Spool,
    /// In a table without a key, the copies of deleted rows that must stay.
    pub twins: Spool,
    /// The audited columns of the rows that `updates` replace.
    pub replaced: Spool,
    /// The keys of updated rows that give up a unique value.
    pub releasing: Spool,
    /// For each column, whether some update changes it.
    pub altered: Vec<bool>,
    /// Whole rows fetched from the source.
    pub read: u64,
    /// The rows of the target before the pass, if a check has counted them.
    pub target_rows: u64,
    is_in_unique_index: Vec<bool>,
}

impl Changes {
    pub fn new(route: Arc<Route>, scratch: &Scratch) -> Self {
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
            twins: spool(key),
            replaced: spool(route.audited.len()),
            releasing: spool(key),
            altered: vec![false; width],
            read: 0,
            target_rows: 0,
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
        self.inserts.is_empty() && self.updates.is_empty() && self.deletes.is_empty()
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
            self.sort_out(&route.mapping.project(&batch)?, &mut *sides.target).await?;
        }
        Ok(fetched)
    }

    /// Fetches every row of the source, for a target that is empty.
    pub async fn fetch_all_as_new(
        &mut self,
        source: &mut dyn Reader,
        tell: Tell<'_>,
    ) -> Result<()> {
        let mut rows = source.scan(self.route.scan_source(Filter::All));
        while let Some(batch) = rows.try_next().await? {
            self.read += batch.len() as u64;
            tell(batch.len() as u64);
            self.inserts.append(&self.route.mapping.project(&batch)?)?;
        }
        Ok(())
    }

    async fn sort_out(&mut self, rows: &Batch, target: &mut dyn Reader) -> Result<()> {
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

    fn update_if_different(&mut self, new: Row<'_>, old: Row<'_>) -> Result<()> {
        let (mut differs, mut releases) = (false, false);
        for &at in self.route.compared.iter().filter(|&&at| !new.get(at).same_as(&old.get(at))) {
            self.altered[at] = true;
            differs = true;
            releases |= self.is_in_unique_index[at];
        }
        if releases {
            self.releasing.push(new.first(self.route.mapping.key).values())?;
        }
        if differs {
            self.updates.push(new.values())?;
            self.replaced.push(self.route.audited.iter().map(|&at| old.get(at)))?;
        }
        Ok(())
    }
}
