//! The first download of the tables that rowtide is building. It comes in pieces, each of which commits
//! with its bookmark, so a cut line costs no more than one. Keys are built only afterwards.

use std::sync::Arc;

use futures::{StreamExt, stream};
use itertools::Itertools;

use super::download::misfit;
use super::side::{Member, Side};
use crate::driver::{Filter, Operation, Scan, Write, Writer, collect};
use crate::spool::Spool;
use crate::sync::Sieve;
use crate::two_way::{Ask, Depth, Download, Mark, Parcel, Request, Tally};
use crate::{ErrorKind, Progress, Result};

/// The place of each table that is being filled, and its bookmark.
type Open = Vec<(usize, Option<String>)>;

/// Tables by their places.
#[derive(Default)]
pub(super) struct Filled {
    /// Those that had no rows when the run began, and so no edits.
    pub fresh: Vec<usize>,
    /// Those that need no other download.
    pub whole: Vec<usize>,
}

impl Side<'_> {
    pub async fn fill(&mut self) -> Result<Filled> {
        let (mut open, fresh) = self.unfilled().await?;
        let mut whole = open.iter().filter(|(_, it)| it.is_none()).map(|(at, _)| *at).collect_vec();
        let (central, name) = (self.central, self.ledger.value.name.clone());
        let fetch = async |request: Option<Request>| match request {
            Some(request) => request.send(central, &name).await.map(Some),
            None => Ok(None),
        };
        let mut next = fetch(self.request(&open, self.ledger.value.downloaded)).await?;
        while let Some(download) = next {
            let asked = open.iter().map(|(at, _)| *at).collect_vec();
            let answers = || asked.iter().copied().zip(&download.parcels);
            open = answers()
                .filter(|(_, it)| !it.is_last)
                .map(|(at, it)| (at, Some(it.bookmark.clone())))
                .collect();
            // Tables that foreign keys join must end up as of one instant.
            whole.retain(|&at| {
                (open.is_empty() || !self.is_joined(at))
                    && answers().all(|(other, it)| other != at || it.is_one_instant)
            });

            let request = self.request(&open, Some(download.mark));
            let (stored, fetched) = futures::join!(self.store(&asked, &download), fetch(request));
            match stored {
                // The application has written such a row meanwhile.
                Err(error) if error.kind() == ErrorKind::Constraint => {
                    asked.iter().for_each(|&at| self.page_mut(at).filling = None);
                    return Ok(Filled::default());
                }
                stored => stored?,
            }
            next = fetched?;
        }
        Ok(Filled { fresh, whole })
    }

    /// The tables to fill, and those of them that are empty.
    async fn unfilled(&self) -> Result<(Open, Vec<usize>)> {
        let (mut open, mut empty) = (Vec::new(), Vec::new());
        for (at, member) in self.members.iter().enumerate() {
            let page = self.page(member);
            if member.plan.design.is_none()
                || member.is_up_only
                || page.bookmark.is_some()
                || page.is_doubted
            {
                continue;
            }
            let (mut reader, mut has_rows) = (self.link.target.snapshot(&[]).await?, Vec::new());
            for table in [&member.baseline, &member.plan.target] {
                let scan =
                    Scan { table, columns: &member.baseline.columns[..1], filter: Filter::One };
                has_rows.push(!collect(1, reader.scan(scan)).await?.is_empty());
            }
            reader.close().await;
            if !has_rows[0] || page.filling.is_some() {
                open.push((at, page.filling.clone()));
            }
            empty.extend((has_rows == [false; 2]).then_some(at));
        }
        Ok((open, empty))
    }

    fn is_joined(&self, at: usize) -> bool {
        let table = &self.members[at].plan.source;
        let mut keys = self.members.iter().flat_map(|it| &it.plan.source.foreign_keys);
        !table.foreign_keys.is_empty() || keys.any(|key| key.parent == table.name)
    }

    fn request(&self, open: &Open, after: Option<Mark>) -> Option<Request> {
        let ask = |(at, bookmark): &(usize, Option<String>)| {
            let layout = self.layout(&self.members[*at]);
            Ask {
                keys: Spool::empty(layout.key),
                layout,
                bookmark: bookmark.clone(),
                depth: Depth::Piece,
                held: None,
            }
        };
        let asks = open.iter().map(ask).collect_vec();
        (!asks.is_empty()).then_some(Request { after: [self.ledger.value.uploaded, after], asks })
    }

    async fn store(&mut self, places: &[usize], download: &Download) -> Result<()> {
        let mut ledger = self.ledger.clone();
        ledger.value.downloaded = Some(download.mark);
        for (&at, parcel) in places.iter().zip(&download.parcels) {
            let member = &self.members[at];
            let page = ledger.value.pages.entry(member.key()).or_default();
            let bookmark = Some(parcel.bookmark.clone());
            (page.bookmark, page.filling) =
                if parcel.is_last { (bookmark, None) } else { (None, bookmark) };
            page.compare_next();
        }

        let mut writer = self.begin_with(&ledger).await?;
        for (&at, parcel) in places.iter().zip(&download.parcels) {
            let (member, rows) = (&self.members[at], &parcel.listing);
            if let Err(error) = self.load_piece(&mut *writer, member, rows).await {
                writer.close().await;
                return Err(error.at(format_args!("{}, download", member.plan.name)));
            }
        }
        self.ledger = ledger;
        self.commit(writer).await?;
        for (&at, parcel @ Parcel { listing: rows, .. }) in places.iter().zip(&download.parcels) {
            let name = self.members[at].plan.name.clone();
            (self.link.progress)(&name, Progress::Rows(rows.len()));
            let report = self.report(&name);
            report.add(Tally::default(), Tally { written: rows.len(), ..Tally::default() });
            report.read += rows.len();
            report.method.clone_from(&parcel.method);
        }
        Ok(())
    }

    async fn load_piece(
        &self,
        writer: &mut dyn Writer,
        member: &Member,
        rows: &Spool,
    ) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let sieve = Sieve::new(Arc::new(member.to_baseline()), self.link.target.clone());
        let mut held = Spool::empty(rows.width());
        let sifted = stream::try_unfold(
            (rows.batches(), sieve, &mut held),
            |(mut all, mut sieve, held)| async move {
                let Some(batch) = all.next() else { return Ok(None) };
                let batch = sieve.sift(&batch?).await.map_err(misfit)?.good;
                held.append(&batch).map(|()| Some((batch, (all, sieve, held))))
            },
        );
        writer.write(member.plan.write(Operation::Load), sifted.fuse().boxed()).await?;
        let table = &member.baseline;
        let write = Write { table, columns: &table.columns, operation: Operation::Load };
        writer.write(write, held.stream()).await.map(drop)
    }
}
