//! Compares whole rows, and names each key and column that differs.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;

use crate::diff::{ByKey, diff};
use crate::driver::{Filter, Scan};
use crate::plan::{Intent, Plan, Route, Selection, Standing};
use crate::schema::Access;
use crate::spool::{Scratch, Spool};
use crate::sync::{Sides, confirm_versions, stopped};
use crate::value::{Batch, Hasher, Row, Value};
use crate::{
    ColumnDifference, Deletes, Difference, DifferenceKind, Link, Progress, Result, TableVerdict,
    VerifyReport,
};

pub(crate) async fn run(
    link: &Link,
    mut found: impl FnMut(Difference) + Send,
) -> Result<VerifyReport> {
    let plan = Plan::new(link, Selection::new(link).await?, Intent::Read).await?;
    let jobs = Arc::new(Semaphore::new(link.options.jobs.get()));
    let (sender, mut differences) = mpsc::channel(256);
    let mut tasks = JoinSet::new();
    for mut route in plan.groups.into_iter().flat_map(|group| group.routes) {
        let coverage = coverage(&route);
        route.mapping = route.mapping.select(&route.compared);
        let (jobs, table) =
            (jobs.clone(), Verification { link: link.clone(), route, found: sender.clone() });
        tasks.spawn(async move {
            let _job = jobs.acquire().await;
            let (uncovered, target_only) = coverage;
            TableVerdict { uncovered, target_only, ..table.verdict().await }
        });
    }
    drop(sender);
    while let Some(difference) = differences.recv().await {
        found(difference);
    }
    let refused = plan.refused.into_iter().map(|it| TableVerdict {
        name: it.name,
        error: it.error,
        ..Default::default()
    });
    let mut tables: Vec<_> = refused.collect();
    while let Some(verdict) = tasks.join_next().await {
        tables.push(verdict.map_err(stopped)?);
    }
    tables.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(VerifyReport { tables })
}

/// The columns that are not compared: those of the source, and those that only the target has.
fn coverage(route: &Route) -> (Vec<String>, Vec<String>) {
    let mapping = &route.mapping;
    let is_compared = |name: &&String| route.compared.iter().any(|&at| mapping.label(at) == *name);
    let travelling = route.source.columns.iter().map(|column| &column.name);
    let uncovered = route.left_out.iter().chain(travelling.filter(|name| !is_compared(name)));
    let own = route.target.columns.iter().map(|column| &column.name);
    let hidden =
        (route.source.access == Access::Shown).then(|| "(any that the login cannot see)".into());
    (
        uncovered.cloned().chain(hidden).collect(),
        own.filter(|it| mapping.position(it).is_none()).cloned().collect(),
    )
}

struct Verification {
    link: Link,
    route: Route,
    found: mpsc::Sender<Difference>,
}

impl Verification {
    async fn verdict(&self) -> TableVerdict {
        let name = &self.route.name;
        (self.link.progress)(name, Progress::Stage("comparing", None));
        let verdict = match self.route.standing {
            Standing::Absent => self.count().await,
            _ => self.compare().await,
        };
        (self.link.progress)(name, Progress::Finished);
        let verdict = verdict
            .unwrap_or_else(|e| TableVerdict { error: Some(e.at(name)), ..Default::default() });
        TableVerdict { name: name.clone(), ..verdict }
    }

    /// For a table that the target lacks. Its rows are counted, not listed.
    async fn count(&self) -> Result<TableVerdict> {
        let (table, columns) = (&self.route.source, &self.route.mapping.source[..1]);
        let mut reader = self.link.source.snapshot(&[table]).await?;
        let lengths = reader
            .scan(Scan { table, columns, filter: Filter::All })
            .map(|batch| batch.map(|it| it.len()));
        let rows = lengths.try_fold(0, async |rows, more| Ok(rows + more as u64)).await?;
        reader.close().await;
        Ok(TableVerdict { source_rows: rows, missing: rows, ..Default::default() })
    }

    async fn compare(&self) -> Result<TableVerdict> {
        let route = &self.route;
        let mut sides = Sides::open(&self.link, &[route]).await?;
        let source = sides.source.scan(route.scan_source(Filter::All));
        let target =
            sides.target.scan(Scan { table: &route.live, ..route.scan_target(Filter::All) });
        let tell = |rows| (self.link.progress)(&route.name, Progress::Rows(rows));
        let found = diff(source, target, &route.mapping, &[], &Scratch::new(), &tell).await?;
        confirm_versions(&mut *sides.source, &[route]).await?;

        let lists_extra = route.deletes != Deletes::Keep;
        self.list(DifferenceKind::Missing, &found.missing).await?;
        if lists_extra {
            self.list(DifferenceKind::Extra, &found.extra).await?;
        }
        for keys in found.changed.batches() {
            let keys = keys?;
            let filter = Filter::Keys { columns: route.mapping.source_key(), keys: &keys };
            let mut rows = sides.source.scan(route.scan_source(filter));
            while let Some(batch) = rows.try_next().await? {
                self.list_columns(&route.mapping.project_for_diff(&batch), &mut *sides.target)
                    .await?;
            }
        }
        sides.close().await;
        Ok(TableVerdict {
            source_rows: found.source_rows,
            target_rows: Some(found.target_rows),
            missing: found.missing.len(),
            extra: if lists_extra { found.extra.len() } else { 0 },
            changed: found.changed.len(),
            ..Default::default()
        })
    }

    async fn list(&self, kind: DifferenceKind, keys: &Spool) -> Result<()> {
        for batch in keys.batches() {
            for key in batch?.rows() {
                self.report(kind, key, Vec::new()).await;
            }
        }
        Ok(())
    }

    async fn list_columns(
        &self,
        wanted: &Batch,
        target: &mut dyn crate::driver::Reader,
    ) -> Result<()> {
        let mapping = &self.route.mapping;
        let mut hasher = Hasher::default();
        let by_key: ByKey<Row<'_>> =
            wanted.rows().map(|row| (hasher.hash(row.first(mapping.key)), row)).collect();
        let keys = wanted.select(&(0..mapping.key).collect_vec());
        let mut rows = target.scan(
            self.route.scan_target(Filter::Keys { columns: mapping.target_key(), keys: &keys }),
        );
        while let Some(batch) = rows.try_next().await? {
            for held in batch.rows() {
                let Some(wanted) = by_key.get(&hasher.hash(held.first(mapping.key))) else {
                    continue;
                };
                let cells = itertools::izip!(0.., wanted.values(), held.values());
                let columns = cells.filter(|(_, wanted, held)| !wanted.same_as(held)).map(
                    |(at, wanted, held)| ColumnDifference {
                        name: mapping.label(at).into(),
                        source: text(wanted),
                        target: text(held),
                    },
                );
                self.report(DifferenceKind::Changed, held, columns.collect()).await;
            }
        }
        Ok(())
    }

    async fn report(&self, kind: DifferenceKind, row: Row<'_>, columns: Vec<ColumnDifference>) {
        let mapping = &self.route.mapping;
        let key =
            (0..mapping.key).map(|at| (mapping.label(at).into(), text(row.get(at)))).collect();
        // The receiver goes only when the whole run is dropped.
        let _ = self
            .found
            .send(Difference { table: self.route.name.clone(), kind, key, columns })
            .await;
    }
}

fn text(value: Value<'_>) -> Option<String> {
    (!value.is_null()).then(|| value.to_string())
}
