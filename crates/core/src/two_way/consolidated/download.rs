//! Reads what a local side lacks, in one snapshot.

use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use itertools::{Itertools, izip};

use super::conflicts::Outcome;
use super::inward::Inward;
use super::offer::Offers;
use super::pieces::Filling;
use super::scripts::{Event, LAST_DOWNLOAD, since};
use super::{Consolidated, out_of_step};
use crate::cursor::{Cursor, Gauge, Observation, Overlap};
use crate::driver::{Filter, Reader, Scan};
use crate::mapping::Mapping;
use crate::plan::Route;
use crate::schema::{Isolation, Table};
use crate::spool::{Scratch, Spool};
use crate::state::{TableState, to_json};
use crate::sync::{Reading, confirm_versions, now, observe, total};
use crate::track::Tracking;
use crate::two_way::central::{Ask, Depth, Download, Parcel, Request, token};
use crate::two_way::publishing::Direction;
use crate::{Check, Error, Result};

const MICROS: i64 = 1_000_000;

pub(super) async fn read(
    central: &Consolidated,
    offers: &Offers,
    remote: &str,
    request: &Request,
) -> Result<Download> {
    let link = &central.link;
    if !request.asks.iter().map(|ask| &ask.layout.table).all_unique() {
        return Err(Error::refused("a table is asked for twice"));
    }
    let prepare = |ask| Packer::new(central, offers, ask);
    let packers: Vec<_> = request.asks.iter().map(prepare).try_collect()?;
    let routes = packers.iter().map(|it| &it.route).collect_vec();
    let seen =
        observe(&*link.source, packers.iter().map(|it| (&it.route, &it.saved)).collect()).await?;
    let began = now();
    let mut reader =
        link.source.snapshot(&routes.iter().map(|it| &it.source).collect_vec()).await?;
    let history = offers.remotes.get(&mut *reader, remote).await?.value;
    if izip!([history.uploads, history.downloads], request.after)
        .any(|(trail, mark)| mark.is_some_and(|it| !trail.has(it)))
    {
        return Err(out_of_step());
    }
    let contested = offers.log.rows(&mut *reader, remote, Outcome::Open).await?;
    // An edit of such a row would land in the one that has its key, which the side never sees.
    let mut lost = Vec::new();
    if packers.iter().any(|it| it.is_up_only) {
        lost = offers.log.rows(&mut *reader, remote, Outcome::Central).await?;
        lost.retain(|it| it.detail.is_insert && it.detail.has_row[1]);
    }
    let (scratch, mut parcels, mut pieced) = (Scratch::new(), Vec::new(), 0);
    for (packer @ Packer { route, ask, .. }, seen) in packers.iter().zip(&seen) {
        let parcel = match ask.depth {
            Depth::Piece => packer.piece(&mut *reader, seen, &mut pieced, &scratch).await,
            _ => packer.changes(&mut *reader, seen, &scratch).await,
        };
        let mut parcel = parcel.map_err(|e| e.at(&route.name))?;
        let lost = if packer.is_up_only { &lost[..] } else { &[] };
        for (rows, keys) in [(&contested[..], &mut parcel.contested), (lost, &mut parcel.gone)] {
            let own = rows.iter().filter(|it| it.table() == &route.source.name);
            own.filter_map(|it| it.key(route.mapping.source_key()))
                .try_for_each(|key| keys.push(key))?;
        }
        parcels.push(parcel);
    }
    confirm_versions(&mut *reader, &routes).await?;
    reader.close().await;

    // By this mark the side can tell that central has been set back to before this download.
    let token = token()?;
    let (writer, history) = central
        .amend(remote, |history| {
            history.downloads.push(token);
            history.downloaded_at = Some(began);
        })
        .await?;
    writer.commit().await?;
    Ok(Download { mark: crate::two_way::Mark { offset: history.downloads.offset, token }, parcels })
}

/// Answers the ask for one table.
struct Packer<'a> {
    central: &'a Consolidated,
    ask: &'a Ask,
    route: Route,
    inward: Inward,
    saved: TableState,
    is_up_only: bool,
}

impl<'a> Packer<'a> {
    fn new(central: &'a Consolidated, offers: &Offers, ask: &'a Ask) -> Result<Self> {
        let (holder, layout) = (&*central.link.source, &ask.layout);
        let offer = &offers.tables[offers.place(&layout.table)?];
        let is_up_only = offer.direction == Direction::Up;
        if is_up_only && (ask.depth != Depth::Keys || !ask.keys.is_empty()) {
            return Err(Error::refused(format!("{}: it travels only up", layout.table))
                .with_hint("sync again"));
        }
        let inward =
            Inward::new(&offer.route.source, layout, holder).map_err(|e| e.at(&layout.table))?;
        let columns = &inward.central;
        let same = Mapping::new(columns.clone(), columns.clone(), Some(layout.key), holder);
        let (mut source, mut cursor) = (offer.route.source.clone(), offer.route.cursor.clone());
        // The script's rows since the beginning of time stand for the table's.
        if let Some(script) = central.script(Some(&layout.table), Event::DownloadRows) {
            let query = script.query(&since(&central.parameters(), None))?;
            let (tick, lookback) = (Duration::from_secs(1), offer.route.rules.lookback());
            cursor = query.template.names().iter().any(|it| it == LAST_DOWNLOAD).then(|| Cursor {
                logic: Arc::new(Overlap { tick, lookback, local: false }),
                gauge: Gauge::Transaction,
                is_coarse: false,
            });
            (source.query, source.tracking) = (Some(query), Tracking::Off);
        }
        let route = offer.route.through(source, offer.route.target.clone(), same, cursor);
        // A bookmark that cannot be read costs a compare.
        let saved = ask.bookmark.as_ref().filter(|_| ask.depth != Depth::Piece);
        let saved = saved.and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
        Ok(Self { central, ask, route, inward, saved, is_up_only })
    }

    fn parcel(&self, check: Check, scratch: &Scratch) -> Parcel {
        let route = &self.route;
        let listed = if check >= Check::Compare { &route.compared } else { &route.audited };
        let [width, key] = [route.mapping.width(), route.mapping.key];
        let [rows, gone, contested, listing] =
            [width, key, key, listed.len()].map(|it| Spool::new(scratch, it));
        Parcel {
            bookmark: String::new(),
            method: if route.source.query.is_some() { "script" } else { route.method() }.into(),
            check,
            is_one_instant: route.source.isolation == Isolation::Snapshots,
            is_last: true,
            rows,
            gone,
            contested,
            listed: listed.clone(),
            is_as_held: false,
            listing,
        }
    }

    async fn changes(
        &self,
        reader: &mut dyn Reader,
        seen: &Observation,
        scratch: &Scratch,
    ) -> Result<Parcel> {
        let (Self { route, saved, inward, ask, .. }, now) = (self, now());
        let step = route.step(saved, seen).filter(|_| ask.depth != Depth::Keys);
        let check = match ask.depth {
            Depth::Keys => Check::None,
            Depth::Due => route.check(saved, step, &self.central.link.options, now),
            Depth::Full | Depth::Piece => Check::Compare,
        };
        let reading = Reading::begin(reader, route, saved, step, check, now).await?;
        let mut parcel = self.parcel(reading.check, scratch);
        parcel.bookmark = to_json(&reading.state)?;

        if let Some(filter) = reading.since(route) {
            let from = match filter {
                Filter::Since { from, .. } if route.source.query.is_some() => from,
                _ => saved.position.map_or(0, |it| it.observed) - lookback(route),
            };
            let scan = match self.scripted(Event::DownloadRows, from, seen)? {
                Some(table) => (table, Filter::All),
                None => (route.source.clone(), filter),
            };
            copy(reader, Scan { table: &scan.0, ..route.scan_source(scan.1) }, &mut parcel.rows)
                .await?;
            if let Some(table) = self.scripted(Event::DownloadDeletes, from, seen)? {
                let table = &Table { conditions: Vec::new(), ..table };
                let scan = Scan { table, columns: route.mapping.source_key(), filter: Filter::All };
                copy(reader, scan, &mut parcel.gone).await?;
            }
        }
        // A log tells the keys of other remotes' rows too. The audit finds this one's.
        if self.central.terms.is_none() || route.source.conditions.is_empty() {
            reading.deleted(route).iter().try_for_each(|keys| parcel.gone.append(keys))?;
        }
        for keys in ask.keys.batches() {
            let filter =
                Filter::Keys { columns: inward.mapping.target_key(), keys: &inward.keys(&keys?) };
            copy(reader, route.scan_source(filter), &mut parcel.rows).await?;
        }
        let columns = &route.mapping.select(&parcel.listed).source;
        // A changed row has most likely changed what is listed of it beyond its key.
        let may_be_as_held = reading.check == Check::Audit
            && route.source.query.is_none()
            && (parcel.rows.is_empty() || columns.len() == route.mapping.key);
        if let Some((_, held)) =
            ask.held.as_ref().filter(|it| may_be_as_held && it.0 == parcel.listed)
        {
            parcel.is_as_held = total(reader, &route.source, columns).await? == Some(*held);
        }
        if reading.check > Check::None && !parcel.is_as_held {
            copy(reader, Scan { columns, ..route.scan_source(Filter::All) }, &mut parcel.listing)
                .await?;
        }
        Ok(parcel)
    }

    /// The table as a script has it from some time on. That is early enough for a column in the server's
    /// own time, as well as for one in UTC.
    fn scripted(&self, event: Event, from: i64, seen: &Observation) -> Result<Option<Table>> {
        let table = &self.route.source;
        let Some(script) = self.central.script(Some(&table.name), event) else { return Ok(None) };
        let seconds = from.saturating_add(seen.utc_offset.min(0)).div_euclid(MICROS);
        let query = script.query(&since(&self.central.parameters(), Some(seconds)))?;
        Ok(Some(Table { query: Some(query), ..table.clone() }))
    }

    /// The next piece, unless the download is large enough with the rows that are `pieced` already.
    async fn piece(
        &self,
        reader: &mut dyn Reader,
        seen: &Observation,
        pieced: &mut u64,
        scratch: &Scratch,
    ) -> Result<Parcel> {
        let (route, mut parcel) = (&self.route, self.parcel(Check::Load, scratch));
        (parcel.bookmark, parcel.is_last) = (self.ask.bookmark.clone().unwrap_or_default(), false);
        if *pieced >= Filling::ROWS {
            return Ok(parcel);
        }
        let filling = match serde_json::from_str(&parcel.bookmark) {
            Ok(filling) => filling,
            Err(_) => Filling::begin(reader, route, seen).await?,
        };
        (parcel.bookmark, parcel.is_last) =
            filling.read(reader, route, &mut parcel.listing).await?;
        *pieced += parcel.listing.len();
        Ok(parcel)
    }
}

fn lookback(route: &Route) -> i64 {
    route.rules.lookback().as_micros().try_into().unwrap_or_default()
}

pub(super) async fn copy(reader: &mut dyn Reader, scan: Scan<'_>, into: &mut Spool) -> Result<()> {
    let mut rows = reader.scan(scan);
    while let Some(batch) = rows.try_next().await? {
        into.append(&batch)?;
    }
    Ok(())
}
