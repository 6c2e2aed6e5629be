//! The source's digests, less those of the target as it will be after the changes found so far.

use std::collections::BTreeMap;

use futures::TryStreamExt;
use itertools::Itertools;

use super::changes::{Changes, Sides};
use crate::Result;
use crate::digest::{self, Bucket, Grouping};
use crate::driver::{Filter, Reader, Scan};
use crate::mapping::Mapping;
use crate::schema::Table;
use crate::value::Batch;

pub(super) const SOURCE: usize = 0;
pub(super) const TARGET: usize = 1;

pub(super) struct Balance {
    /// The columns that are summed, and their places among the audited ones.
    pub summed: Mapping,
    places: Vec<usize>,
    pub grouping: Grouping,
    /// Rows and sums, by the bucket's id.
    buckets: BTreeMap<i128, (i128, i128)>,
    /// For each side, its rows, and whether its driver has declined.
    pub rows: [u64; 2],
    pub has_declined: [bool; 2],
    /// False once a row has held a value that cannot be summed.
    pub is_sound: bool,
}

impl Balance {
    /// That of the changes alone.
    pub fn new(changes: &Changes, places: &[usize], grouping: Grouping) -> Result<Self> {
        let route = &changes.route;
        let in_row = places.iter().map(|&at| route.audited[at]).collect_vec();
        let mut balance = Self {
            summed: route.mapping.select(&in_row),
            places: places.into(),
            grouping,
            buckets: BTreeMap::new(),
            rows: [0; 2],
            has_declined: [false; 2],
            is_sound: true,
        };
        for batch in changes.inserts.batches().chain(changes.updates.batches()) {
            balance.add_rows(&batch?.select(&in_row), TARGET, -1);
        }
        for batch in changes.replaced.batches() {
            balance.add_rows(&batch?.select(places), TARGET, 1);
        }
        Ok(balance)
    }

    /// That of both tables and the changes. `None` if digests cannot tell.
    pub async fn take(
        sides: &mut Sides,
        changes: &Changes,
        places: &[usize],
        grouping: Grouping,
    ) -> Result<Option<Self>> {
        let (route, mut balance) = (&changes.route, Self::new(changes, places, grouping)?);
        let (source, target) = futures::try_join!(
            sides.source.digest(&route.source, &balance.summed.source, grouping),
            sides.target.digest(&route.live, &balance.summed.target, grouping),
        )?;
        if source.is_none() && target.is_none() {
            return Ok(None);
        }
        balance.add_side(SOURCE, source, &mut *sides.source, &route.source).await?;
        balance.add_side(TARGET, target, &mut *sides.target, &route.live).await?;
        Ok(balance.is_sound.then_some(balance))
    }

    /// Where a driver has declined, its rows are summed here, which still spares the other side.
    async fn add_side(
        &mut self,
        side: usize,
        digest: Option<Vec<Bucket>>,
        reader: &mut dyn Reader,
        table: &Table,
    ) -> Result<()> {
        self.has_declined[side] = digest.is_none();
        for bucket in digest.into_iter().flatten() {
            self.rows[side] += u64::try_from(bucket.rows).unwrap_or_default();
            self.add(bucket, [1, -1][side]);
        }
        if self.has_declined[side] {
            let columns = &[&self.summed.source, &self.summed.target][side].clone();
            let mut rows = reader.scan(Scan { table, columns, filter: Filter::All });
            while let Some(batch) = rows.try_next().await? {
                self.rows[side] += batch.len() as u64;
                self.add_rows(&batch, side, [1, -1][side]);
            }
        }
        Ok(())
    }

    /// Counts in rows of one side that have the audited columns.
    pub fn add_audited(&mut self, rows: &Batch, side: usize) {
        self.add_rows(&rows.select(&self.places), side, [1, -1][side]);
    }

    /// Those of such rows that lie in the buckets, whose ids rise.
    pub fn within(&self, rows: &Batch, side: usize, ids: &[i128]) -> Batch {
        let summed = rows.select(&self.places);
        let is_within =
            |row| self.of_row(row, side).is_none_or(|it| ids.binary_search(&it.id).is_ok());
        let within = rows.rows().zip(summed.rows()).filter(|(_, summed)| is_within(*summed));
        Batch::of(rows.width(), within.flat_map(|(row, _)| row.values()))
    }

    fn of_row(&self, row: crate::value::Row<'_>, side: usize) -> Option<Bucket> {
        digest::of_row(row, [&self.summed.source, &self.summed.target][side], self.grouping)
    }

    fn add_rows(&mut self, rows: &Batch, side: usize, sign: i128) {
        for row in rows.rows() {
            match self.of_row(row, side) {
                Some(bucket) => self.add(bucket, sign),
                None => self.is_sound = false,
            }
        }
    }

    fn add(&mut self, more: Bucket, sign: i128) {
        let (rows, sum) = self.buckets.entry(more.id).or_default();
        (*rows, *sum) = (*rows + sign * more.rows, *sum + sign * more.sum);
    }

    /// The ids of the buckets that differ, rising.
    pub fn uneven(&self) -> Vec<i128> {
        self.buckets.iter().filter(|(_, it)| **it != (0, 0)).map(|(id, _)| *id).collect()
    }

    /// The rows and the sum of the buckets that `count`.
    pub fn total(&self, counts: impl Fn(i128) -> bool) -> (i128, i128) {
        let counted = self.buckets.iter().filter(|(id, _)| counts(**id));
        counted.fold((0, 0), |total, (_, (rows, sum))| (total.0 + rows, total.1 + sum))
    }
}
