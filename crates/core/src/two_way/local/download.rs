//! Asks central for its changes, and holds them against the baselines.

use std::sync::Arc;

use itertools::{Itertools, izip};

use super::side::Side;
use crate::diff::{ByKey, diff};
use crate::driver::{Filter, Reader, Scan, collect};
use crate::plan::Route;
use crate::spool::{Scratch, Spool};
use crate::sync::{Changes, Total, count_for_guard, guard_deletes, summed, total};
use crate::two_way::found::{by_keys, keys_of, sift};
use crate::two_way::{Ask, Depth, Download, Parcel, Request};
use crate::value::{Batch, Hasher};
use crate::{Check, Error, Progress, Result};

/// What would make one baseline equal to central's table.
pub(super) struct Wanted {
    pub changes: Changes,
    /// The keys of the rows that have an open conflict.
    pub contested: Spool,
    /// Whether the baseline was empty.
    pub is_first: bool,
    /// The rows that have been dealt with.
    seen: ByKey<()>,
}

impl Side<'_> {
    /// Returns whether it has left no row for another round. The tables at the places that are `filled`
    /// have just had their download.
    pub async fn download(&mut self, filled: &[usize]) -> Result<bool> {
        let (scratch, depth) =
            (Scratch::new(), if self.link.options.full { Depth::Full } else { Depth::Due });
        let (mut asks, mut places, mut wanted) = (Vec::new(), Vec::new(), Vec::new());
        let mut reader = self.link.target.snapshot(&[]).await?;
        for (at, member) in self.members.iter().enumerate() {
            (self.link.progress)(&member.plan.name, Progress::Stage("downloading", None));
            let (layout, bookmark) = (self.layout(member), self.page(member).bookmark.clone());
            let [mut keys, contested] = [(); 2].map(|()| Spool::new(&scratch, layout.key));
            let route = Arc::new(member.to_baseline());
            let changes = Changes::new(&self.link, route.clone(), &scratch);
            wanted.push(Wanted { changes, contested, is_first: false, seen: ByKey::default() });
            if filled.contains(&at) {
                continue;
            }
            let (bookmark, depth) =
                if member.is_up_only { (None, Depth::Keys) } else { (bookmark, depth) };
            // Without a bookmark, every row comes anyway.
            let mut held = None;
            if bookmark.is_some() {
                held = digest(&mut *reader, &route, &self.page(member).audited).await?;
                self.books.outbox.stale(&mut *reader, &member.baseline.name, &mut keys).await?;
            }
            asks.push(Ask { layout, bookmark, depth, keys, held });
            places.push(at);
        }
        reader.close().await;

        if !asks.is_empty() || filled.is_empty() {
            let mut asked = wanted
                .iter_mut()
                .enumerate()
                .filter(|(at, _)| places.contains(at))
                .map(|(_, it)| it)
                .collect_vec();
            self.ask(asks, &places, &mut asked).await?;
        }
        self.renew_ids(&wanted).await?;
        self.apply(&wanted).await
    }

    /// Fills `wanted`, and puts the bookmarks of the tables at these places in the ledger.
    async fn ask(
        &mut self,
        asks: Vec<Ask>,
        places: &[usize],
        wanted: &mut [&mut Wanted],
    ) -> Result<()> {
        let (download, suspects) = self.fetch(asks, wanted).await?;
        let mut mark = download.mark;
        // An audit tells only the keys of the rows that the cursor has missed.
        let open = izip!(places, wanted.iter_mut(), suspects).filter(|(.., keys)| !keys.is_empty());
        let ask = |at: usize, keys| Ask {
            layout: self.layout(&self.members[at]),
            bookmark: None,
            depth: Depth::Keys,
            keys,
            held: None,
        };
        let (asks, mut open): (Vec<_>, Vec<_>) =
            open.map(|(&at, it, keys)| (ask(at, keys), &mut **it)).unzip();
        if !asks.is_empty() {
            mark = self.fetch(asks, &mut open).await?.0.mark;
        }

        for (&at, parcel, Wanted { changes, .. }) in izip!(places, download.parcels, wanted) {
            if !self.members[at].is_filtered || changes.route.rules.max_deletes.is_some() {
                guard_deletes(changes)
                    .map_err(|e| e.at(format_args!("{}, download", changes.route.name)))?;
            }
            let is_up_only = self.members[at].is_up_only;
            let page = self.page_mut(at);
            (page.bookmark, page.filling) = (Some(parcel.bookmark).filter(|_| !is_up_only), None);
            page.audited = if parcel.check == Check::Audit { parcel.listed } else { Vec::new() };
            let report = self.report(&changes.route.name);
            report.method = parcel.method;
            report.read += changes.read;
        }
        self.ledger.value.downloaded = Some(mark);
        Ok(())
    }

    /// Adds what central answers to `wanted`, and returns for each table the keys that it must be asked for.
    async fn fetch(
        &self,
        asks: Vec<Ask>,
        wanted: &mut [&mut Wanted],
    ) -> Result<(Download, Vec<Spool>)> {
        let ledger = &self.ledger.value;
        let request = Request { after: [ledger.uploaded, ledger.downloaded], asks };
        let download = request.send(self.central, &ledger.name).await?;
        let (mut reader, mut suspects) = (self.link.target.snapshot(&[]).await?, Vec::new());
        for (wanted, ask, parcel) in izip!(wanted, &request.asks, &download.parcels) {
            let found = async {
                wanted.take_rows(&mut *reader, parcel, &ask.keys).await?;
                if parcel.check == Check::None || parcel.is_as_held {
                    count_for_guard(&mut *reader, &mut wanted.changes).await?;
                }
                wanted.check(&mut *reader, parcel).await
            };
            suspects.push(
                found.await.map_err(|e| e.at(format_args!("{}, download", ask.layout.table)))?,
            );
        }
        reader.close().await;
        Ok((download, suspects))
    }
}

impl Wanted {
    /// A row that was `asked` for and has not come is gone.
    async fn take_rows(
        &mut self,
        baseline: &mut dyn Reader,
        parcel: &Parcel,
        asked: &Spool,
    ) -> Result<()> {
        let route = self.changes.route.clone();
        let to_local = route.mapping.select(&(0..route.mapping.key).collect_vec());
        for keys in parcel.contested.batches() {
            let keys = self.unseen(&to_local.project_for_lookup(&keys?));
            self.contested.append(&keys)?;
        }
        self.changes.read += parcel.rows.len();
        for rows in parcel.rows.batches() {
            self.take(baseline, &rows?).await?;
        }
        let gone = parcel.gone.batches().map_ok(|keys| to_local.project_for_lookup(&keys));
        for keys in asked.batches().chain(gone) {
            let (keys, columns) = (self.unseen(&keys?), route.mapping.target_key());
            let held =
                collect(columns.len(), baseline.scan(Scan { columns, ..by_keys(&route, &keys) }))
                    .await?;
            let mut hasher = Hasher::default();
            let sought: ByKey<()> = keys.rows().map(|key| (hasher.hash(key), ())).collect();
            self.changes
                .deletes
                .append(&sift(&held, columns.len(), |hash| sought.contains_key(&hash)))?;
        }
        Ok(())
    }

    async fn take(&mut self, baseline: &mut dyn Reader, rows: &Batch) -> Result<()> {
        let rows = self.changes.sieve.sift(rows).await.map_err(misfit)?.good;
        let rows = self.unseen(&rows);
        self.changes.sort_out(&rows, baseline).await
    }

    fn unseen(&mut self, rows: &Batch) -> Batch {
        sift(rows, self.changes.route.mapping.key, |hash| self.seen.insert(hash, ()).is_none())
    }

    /// Diffs the listing, and returns the keys of the rows that it tells too little about.
    async fn check(&mut self, baseline: &mut dyn Reader, parcel: &Parcel) -> Result<Spool> {
        let (route, scratch) = (self.changes.route.clone(), self.changes.scratch.clone());
        let (key, mut suspects) = (route.mapping.key, Spool::new(&scratch, route.mapping.key));
        if parcel.check == Check::None || parcel.is_as_held {
            return Ok(suspects);
        }
        let is_whole = parcel.listed.len() == route.mapping.width();
        if parcel.check == Check::Compare {
            self.changes.read += parcel.listing.len();
            let any = baseline.scan(Scan {
                columns: route.mapping.target_key(),
                ..route.scan_target(Filter::One)
            });
            self.is_first = collect(key, any).await?.is_empty();
        }
        if self.is_first && parcel.is_one_instant && self.seen.is_empty() {
            for rows in parcel.listing.batches() {
                self.changes.add_new(&rows?).await.map_err(misfit)?;
            }
            return Ok(suspects);
        }

        let Changes { inserts, updates, deletes, .. } = &self.changes;
        let listed = route.mapping.select(&parcel.listed);
        let held =
            baseline.scan(Scan { columns: &listed.target, ..route.scan_target(Filter::All) });
        let settled = [inserts, updates, deletes, &self.contested];
        let found =
            diff(parcel.listing.stream(), held, &listed, &settled, &scratch, &|_| {}).await?;
        self.changes.target_rows = found.target_rows;

        let (to_local, mut hasher) =
            (route.mapping.select(&(0..key).collect_vec()), Hasher::default());
        let mut differing = ByKey::default();
        for keys in found.missing.batches().chain(found.changed.batches()) {
            match is_whole {
                true => differing.extend(keys?.rows().map(|key| (hasher.hash(key), ()))),
                false => suspects.append(&to_local.project(&keys?).map_err(misfit)?)?,
            }
        }
        for rows in parcel.listing.batches().take_while(|_| !differing.is_empty()) {
            self.take(baseline, &sift(&rows?, key, |hash| differing.contains_key(&hash))).await?;
        }
        // Without a snapshot, a scan can miss a row that moves.
        for keys in found.extra.batches() {
            if parcel.is_one_instant { &mut self.changes.deletes } else { &mut suspects }
                .append(&keys_of(&keys?, key))?;
        }
        for keys in suspects.batches() {
            keys?.rows().for_each(|key| _ = self.seen.remove(&hasher.hash(key)));
        }
        Ok(suspects)
    }
}

/// The digest of some fields of a baseline, if central could come to the same.
async fn digest(
    baseline: &mut dyn Reader,
    route: &Route,
    fields: &[usize],
) -> Result<Option<(Vec<usize>, Total)>> {
    if fields.is_empty() || fields.iter().any(|&at| at >= route.mapping.width()) {
        return Ok(None);
    }
    let listed = route.mapping.select(fields);
    if summed(&listed).is_none() {
        return Ok(None);
    }
    Ok(total(baseline, &route.target, &listed.target).await?.map(|it| (fields.into(), it)))
}

pub(super) fn misfit(error: Error) -> Error {
    error.remedied("correct the row at central, or alter the local column")
}
