//! Audits and compares: diffs that find what a cursor cannot see, and turn it into changes.

use futures::TryStreamExt;

use super::changes::{Changes, Sides, Tell};
use super::digests;
use crate::diff::{ByKey, Diff, diff};
use crate::driver::{Filter, Reader, Scan};
use crate::mapping::Mapping;
use crate::schema::Isolation;
use crate::spool::Spool;
use crate::value::{Batch, Hasher};
use crate::{Deletes, Error, Link, Result};

/// Diffs keys and stamps. `changes` already holds what the cursor found.
pub(super) async fn audit(
    link: &Link,
    sides: &mut Sides,
    changes: &mut Changes,
    tell: Tell<'_>,
) -> Result<()> {
    let mapping = changes.route.mapping.select(&changes.route.audited);
    let found = match digests::search(sides, changes, &mapping).await? {
        Some(found) => found,
        None => diff_where(sides, changes, &mapping, [Filter::All; 2], &|_| {}).await?,
    };
    changes.read += settle(link, sides, changes, found, tell).await?;
    Ok(())
}

/// Diffs whole rows.
pub(super) async fn compare(
    link: &Link,
    sides: &mut Sides,
    changes: &mut Changes,
    tell: Tell<'_>,
) -> Result<()> {
    let route = changes.route.clone();
    let mapping = route.mapping.select(&route.compared);
    let mut found = diff_where(sides, changes, &mapping, [Filter::All; 2], tell).await?;
    // A row that the scan may have missed has no key to be looked up by, so writers must hold still.
    if route.source.isolation == Isolation::Transactions
        && !route.mapping.is_keyed
        && !found.extra.is_empty()
    {
        let filters = [Filter::Locked, Filter::All];
        found = diff_where(sides, changes, &mapping, filters, &|_| {}).await?;
    }
    changes.read += found.source_rows;
    settle(link, sides, changes, found, &|_| {}).await.map(drop)
}

/// Takes the keys that a log has recorded as deleted, where the target holds them.
pub(super) async fn take_deleted(
    link: &Link,
    sides: &mut Sides,
    changes: &mut Changes,
    keys: &Batch,
) -> Result<()> {
    let route = changes.route.clone();
    if route.deletes == Deletes::Keep {
        return Ok(());
    }
    let forth = route.mapping.select(&(0..route.mapping.key).collect::<Vec<_>>());
    let (keys, mut hasher) = (forth.project_for_lookup(keys), Hasher::default());
    let mut live = changes.live_keys(&keys, &mut *sides.target).await?;
    let mut held = Spool::new(&changes.scratch, forth.key);
    keys.rows()
        .filter(|key| live.remove(&hasher.hash(*key)).is_some())
        .try_for_each(|key| held.push(key.values()))?;
    // Two spellings of a key in the source may be one key in the target.
    let gone = still_absent(link, &mut *sides.source, changes, &held).await?;
    changes.give_up(gone);
    Ok(())
}

async fn diff_where(
    sides: &mut Sides,
    changes: &Changes,
    mapping: &Mapping,
    [in_source, in_target]: [Filter<'_>; 2],
    tell: Tell<'_>,
) -> Result<Diff> {
    let route = &changes.route;
    let source = sides.source.scan(Scan {
        table: &route.source,
        columns: &mapping.source,
        filter: in_source,
    });
    let target =
        sides.target.scan(Scan { table: &route.live, columns: &mapping.target, filter: in_target });
    diff(source, target, mapping, &changes.settled(), &changes.scratch, tell).await
}

/// Adds the differences to the changes, and returns how many rows it fetched for that.
async fn settle(
    link: &Link,
    sides: &mut Sides,
    changes: &mut Changes,
    found: Diff,
    tell: Tell<'_>,
) -> Result<u64> {
    let route = changes.route.clone();
    let mut fetched = 0;
    for keys in found.missing.batches().chain(found.changed.batches()) {
        if route.mapping.is_keyed {
            fetched += changes
                .fetch(
                    sides,
                    Filter::Keys { columns: route.mapping.source_key(), keys: &keys? },
                    tell,
                )
                .await?;
        } else {
            changes.add_new(&keys?).await?;
        }
    }
    changes.target_rows = found.target_rows;

    let has_snapshot = route.source.isolation == Isolation::Snapshots;
    if has_snapshot && route.mapping.is_keyed && fetched < found.missing.len() + found.changed.len()
    {
        return Err(Error::refused("the source has a row that its own key does not find")
            .with_hint("check the key's columns for NULL or invalid values, and the key's index for damage"));
    }
    let new_rows = changes.inserts.len() + changes.revived + changes.absent.len();
    if has_snapshot && found.source_rows + found.extra.len() != found.target_rows + new_rows {
        return Err(Error::refused(
            "two keys of the source are one key in the target, so a row would be lost",
        )
        .with_hint("give the target's key columns types that keep such values apart"));
    }
    if route.deletes != Deletes::Keep {
        changes.twins = found.twins;
        let gone = match has_snapshot || !route.mapping.is_keyed {
            true => found.extra,
            false => still_absent(link, &mut *sides.source, changes, &found.extra).await?,
        };
        changes.give_up(gone);
    }
    Ok(fetched)
}

/// Without a snapshot, a scan can miss a row that moves, so each key is looked up before it goes.
async fn still_absent(
    link: &Link,
    source: &mut dyn Reader,
    changes: &Changes,
    extra: &Spool,
) -> Result<Spool> {
    let route = &changes.route;
    let forth = route.mapping.select(&(0..route.mapping.key).collect::<Vec<_>>());

    let mut hasher = Hasher::default();
    let mut absent = Spool::new(&changes.scratch, forth.key);
    for keys in extra.batches() {
        let keys = keys?;
        let filter = Filter::Keys {
            columns: &forth.source,
            keys: &forth.keys_in_source(&keys, &*link.source),
        };
        let mut rows = source.scan(Scan { table: &route.source, columns: &forth.source, filter });
        let mut present = ByKey::default();
        while let Some(batch) = rows.try_next().await? {
            present.extend(forth.project_for_diff(&batch).rows().map(|row| (hasher.hash(row), ())));
        }
        let mut gone = keys.rows().filter(|key| !present.contains_key(&hasher.hash(*key)));
        gone.try_for_each(|key| absent.push(key.values()))?;
    }
    Ok(absent)
}
