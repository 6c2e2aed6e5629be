//! Writes the changes of a group in one transaction, in an order that its constraints accept.
//!
//! The plain order is tried first: upserts with parents first, deletes with children first. Only the
//! target knows which values it takes for equal, so a contest shows as a broken constraint. The
//! transaction is then done again with care, which costs extra writes.

use futures::TryStreamExt;
use itertools::Itertools;

use super::changes::Changes;
use super::{Run, Start, Team, parking};
use crate::diff::ByKey;
use crate::driver::{Filter, Operation, Rows, Scan, Write, Writer, collect};
use crate::mapping::Mapping;
use crate::schema::{Action, ForeignKey, Upkeep};
use crate::state::TableState;
use crate::value::{Batch, Hasher, Value};
use crate::{Error, ErrorKind, Progress, Result};

pub(super) enum Outcome {
    Done,
    /// Moving a value may have cascaded to children that the source left alone. Their saved states
    /// ask for a compare.
    Cascaded,
}

pub(super) async fn apply(
    run: &Run,
    team: &mut Team,
    found: Vec<(Changes, TableState)>,
) -> Result<Outcome> {
    let (tables, states): (Vec<_>, Vec<_>) = found.into_iter().unzip();
    let mut states: Vec<_> = states.into_iter().enumerate().collect();
    let order = Order::new(run, &tables);
    for changes in tables.iter().filter(|changes| !changes.is_empty()) {
        run.tell(&changes.route, Progress::Stage("writing", None));
    }

    let mut outcome = Outcome::Done;
    match transaction(run, team, &order, &states, false).await {
        Err(error) if error.kind() == ErrorKind::Constraint => {
            tracing::debug!("writing again with care: {error}");
            for at in order.followers() {
                states[at].1.epoch.clear();
                outcome = Outcome::Cascaded;
            }
            transaction(run, team, &order, &states, true).await.map_err(with_remedy)?;
        }
        plain => plain?,
    }
    for (member, changes) in team.members.iter_mut().zip(&tables) {
        member.start = Start::Pass;
        member.report.read += changes.read;
        member.report.written += changes.inserts.len() + changes.updates.len();
        member.report.deleted += changes.deletes.len();
    }
    Ok(outcome)
}

async fn transaction(
    run: &Run,
    team: &mut Team,
    order: &Order<'_>,
    states: &[(usize, TableState)],
    with_care: bool,
) -> Result<()> {
    let mut writer = run.link.target.begin(team.purpose()).await?;
    let written = async {
        order.delete(&mut *writer, true).await?;
        if with_care {
            let is_written =
                |name| order.tables.iter().any(|it| it.route.target.name == name && !it.is_empty());
            let at_risk = team
                .references
                .iter()
                .filter(|(child, key)| is_written(child.clone()) || is_written(key.parent.clone()));
            writer.defer_foreign_keys(&at_risk.cloned().collect_vec()).await?;
            order.upsert_with_care(&mut *writer).await?;
        } else {
            order.upsert(&mut *writer).await?;
        }
        order.delete(&mut *writer, false).await
    };
    match written.await {
        Ok(()) => team.commit(run, writer, states).await,
        Err(error) => {
            writer.close().await;
            Err(error)
        }
    }
}

fn with_remedy(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Constraint if error.hint().is_none() => error
            .with_hint("the source's rows break a constraint of the target: correct the rows, or drop the constraint"),
        _ => error,
    }
}

/// A foreign key between two tables of the group, which are given by their places in it.
struct Reference<'a> {
    child: usize,
    parent: usize,
    key: &'a ForeignKey,
}

struct Order<'a> {
    run: &'a Run,
    /// Parents first.
    tables: &'a [Changes],
    references: Vec<Reference<'a>>,
    /// For each table, whether its deletes can go before all upserts, and so free their values.
    deletes_first: Vec<bool>,
}

impl<'a> Order<'a> {
    fn new(run: &'a Run, tables: &'a [Changes]) -> Self {
        let mut references = Vec::new();
        for (child, changes) in tables.iter().enumerate() {
            for key in &changes.route.target.foreign_keys {
                let parent = tables.iter().position(|other| other.route.target.name == key.parent);
                references.extend(parent.map(|parent| Reference { child, parent, key }));
            }
        }
        let mut order = Self { run, tables, references, deletes_first: vec![false; tables.len()] };
        for at in (0..tables.len()).rev() {
            // That holds if every row which refers to a deleted one is itself gone by then.
            order.deletes_first[at] =
                order.references.iter().filter(|it| it.parent == at).all(|it| {
                    it.child > at
                        && order.refers_to_key(it)
                        && !alters(&tables[it.child], &it.key.columns)
                        && (order.deletes_first[it.child] || tables[it.child].deletes.is_empty())
                });
        }
        order
    }

    fn refers_to_key(&self, reference: &Reference<'_>) -> bool {
        let key = self.tables[reference.parent].route.mapping.target_key();
        key.iter().map(|column| &column.name).eq(&reference.key.parent_columns)
    }

    /// The tables that would follow a parked or changed value of their parent.
    fn followers(&self) -> impl Iterator<Item = usize> {
        let follows = |it: &&Reference<'_>| {
            it.key.on_update != Action::Refuse
                && !self.refers_to_key(it)
                && !self.tables[it.parent].is_empty()
        };
        self.references.iter().filter(follows).map(|it| it.child)
    }

    async fn upsert(&self, writer: &mut dyn Writer) -> Result<()> {
        for (at, changes) in self.tables.iter().enumerate() {
            // Updates free unique values for inserts, but in a tree they may refer to new rows.
            let is_tree = self.references.iter().any(|it| (it.child, it.parent) == (at, at));
            if is_tree {
                insert(writer, changes, changes.inserts.stream()).await?;
            }
            update(writer, changes, |column| changes.altered[column]).await?;
            if !is_tree {
                insert(writer, changes, changes.inserts.stream()).await?;
            }
        }
        Ok(())
    }

    /// Frees contested unique values, and holds references within a cycle at NULL while their
    /// parents come and go.
    async fn upsert_with_care(&self, writer: &mut dyn Writer) -> Result<()> {
        for (changes, deletes_first) in self.tables.iter().zip(&self.deletes_first) {
            parking::park(&*self.run.link.target, writer, changes, !deletes_first).await?;
        }
        let cyclic: Vec<_> = (0..self.tables.len()).map(|at| self.cyclic_columns(at)).collect();
        for (changes, cyclic) in self.tables.iter().zip(&cyclic) {
            let detached = changes.inserts.stream_as(|batch| {
                let cells = batch.rows().flat_map(|row| row.values().enumerate());
                Batch::of(
                    batch.width(),
                    cells.map(|(at, value)| if cyclic.contains(&at) { Value::Null } else { value }),
                )
            });
            insert(writer, changes, detached).await?;
        }
        for changes in self.tables {
            // Any column may have been parked, but for an identity, which some engines cannot set.
            let target = &changes.route.mapping.target;
            update(writer, changes, |at| {
                changes.altered[at] || target[at].upkeep != Upkeep::Identity
            })
            .await?;
        }
        for (changes, cyclic) in
            self.tables.iter().zip(&cyclic).filter(|(_, cyclic)| !cyclic.is_empty())
        {
            let columns = update_columns(changes, |at| cyclic.contains(&at));
            let attached = changes.inserts.stream_as(|batch| {
                let referring =
                    batch.rows().filter(|row| cyclic.iter().any(|&at| !row.get(at).is_null()));
                Batch::of(batch.width(), referring.flat_map(|row| row.values())).select(&columns)
            });
            set(writer, changes, &columns, attached).await?;
        }
        for (at, changes) in
            self.tables.iter().enumerate().filter(|(at, _)| !cyclic[*at].is_empty())
        {
            if !self.deletes_first[at] {
                let columns =
                    (0..changes.route.mapping.key).chain(cyclic[at].iter().copied()).collect_vec();
                let detached = changes.deletes.stream_as(|keys| {
                    let rows = keys
                        .rows()
                        .flat_map(|key| key.values().pad_using(columns.len(), |_| Value::Null));
                    Batch::of(columns.len(), rows)
                });
                set(writer, changes, &columns, detached).await?;
            }
        }
        Ok(())
    }

    /// The nullable columns by which a table refers to itself or to a later table.
    fn cyclic_columns(&self, table: usize) -> Vec<usize> {
        let mapping = &self.tables[table].route.mapping;
        let forward = self.references.iter().filter(|it| it.child == table && it.parent >= table);
        let columns =
            forward.flat_map(|it| &it.key.columns).filter_map(|name| mapping.position(name));
        columns.filter(|&at| at >= mapping.key && mapping.target[at].nullable).unique().collect()
    }

    /// Runs the deletes that go first, or else the others.
    async fn delete(&self, writer: &mut dyn Writer, first: bool) -> Result<()> {
        for (at, changes) in self.tables.iter().enumerate().rev() {
            if self.deletes_first[at] != first || changes.deletes.is_empty() {
                continue;
            }
            for reference in self
                .references
                .iter()
                .filter(|it| it.parent == at && it.key.on_delete != Action::Refuse)
            {
                self.spare_survivors(writer, reference).await?;
            }
            let route = &changes.route;
            let operation =
                if route.mapping.is_keyed { Operation::Delete } else { Operation::DeleteCopies };
            let write =
                Write { table: &route.target, columns: route.mapping.target_key(), operation };
            writer.write(write, changes.deletes.stream()).await.map_err(|e| e.at(&route.name))?;
            if !changes.twins.is_empty() {
                let write = Write { operation: Operation::Insert, ..write };
                writer.write(write, changes.twins.stream()).await.map_err(|e| e.at(&route.name))?;
            }
        }
        Ok(())
    }

    /// Fails if deleting the parents would cascade to a child that the source still holds, as it can
    /// where the source does not enforce the key.
    async fn spare_survivors(
        &self,
        writer: &mut dyn Writer,
        reference: &Reference<'_>,
    ) -> Result<()> {
        let (parents, children) = (&self.tables[reference.parent], &self.tables[reference.child]);
        let (parent, child, key) = (&parents.route, &children.route, reference.key);
        let columns = parent
            .target
            .columns_named(&key.parent_columns)
            .zip(child.target.columns_named(&key.columns));
        let is_mapped = key.columns.iter().all(|name| child.mapping.position(name).is_some());
        let Some((referred, referring)) = columns.filter(|_| is_mapped) else { return Ok(()) };
        let link = Mapping::new(referred, referring, None, &*self.run.link.target);

        let mut hasher = Hasher::default();
        let mut doomed: Option<ByKey<()>> = None;
        for keys in parents.deletes.batches() {
            let mut values = keys?;
            if !self.refers_to_key(reference) {
                let filter = Filter::Keys { columns: parent.mapping.target_key(), keys: &values };
                let rows =
                    writer.scan(Scan { table: &parent.target, columns: &link.source, filter });
                values = collect(link.width(), rows).await?;
            }
            let filter =
                Filter::Keys { columns: &link.target, keys: &link.project_for_lookup(&values) };
            let mut rows = writer.scan(Scan {
                table: &child.target,
                columns: child.mapping.target_key(),
                filter,
            });
            while let Some(batch) = rows.try_next().await? {
                // Only in a cycle are doomed children still here, so their keys are seldom needed.
                if doomed.is_none() {
                    let doomed = doomed.insert(ByKey::default());
                    for keys in children.deletes.batches() {
                        doomed.extend(keys?.rows().map(|key| (hasher.hash(key), ())));
                    }
                }
                let is_doomed = |row: &_| {
                    doomed.as_ref().is_some_and(|doomed| doomed.contains_key(&hasher.hash(*row)))
                };
                if let Some(survivor) = batch.rows().skip_while(is_doomed).take(1).last() {
                    let key = survivor.values().map(|value| value.brief()).join(", ");
                    let message = format!(
                        "{}: row ({key}) refers to a row that is gone from {}",
                        child.name, parent.name
                    );
                    return Err(Error::new(ErrorKind::Constraint, message));
                }
            }
        }
        Ok(())
    }
}

fn alters(changes: &Changes, columns: &[String]) -> bool {
    columns
        .iter()
        .filter_map(|name| changes.route.mapping.position(name))
        .any(|at| changes.altered[at])
}

async fn insert(writer: &mut dyn Writer, changes: &Changes, rows: Rows<'_>) -> Result<()> {
    let route = &changes.route;
    let write = Write {
        table: &route.target,
        columns: &route.mapping.target,
        operation: Operation::Insert,
    };
    writer.write(write, rows).await.map(drop).map_err(|e| e.at(&route.name))
}

async fn update(
    writer: &mut dyn Writer,
    changes: &Changes,
    is_set: impl Fn(usize) -> bool,
) -> Result<()> {
    let columns = update_columns(changes, is_set);
    let rows = changes.updates.stream_as(|batch| batch.select(&columns));
    if set(writer, changes, &columns, rows).await? < changes.updates.len() {
        return Err(Error::transient(format!(
            "{}: an update found fewer rows than the target held",
            changes.route.name
        ))
        .with_hint("check for other writers, or for a trigger that skips rows"));
    }
    Ok(())
}

/// The key, the wanted columns, and any that the target would stamp by itself if they were left out.
fn update_columns(changes: &Changes, is_wanted: impl Fn(usize) -> bool) -> Vec<usize> {
    let mapping = &changes.route.mapping;
    let is_set = |at: &usize| {
        *at < mapping.key || is_wanted(*at) || mapping.target[*at].upkeep == Upkeep::Stamp
    };
    (0..mapping.width()).filter(is_set).collect()
}

/// Sets some mapped columns, which begin with the key, and returns how many rows it found.
pub(super) async fn set(
    writer: &mut dyn Writer,
    changes: &Changes,
    columns: &[usize],
    rows: Rows<'_>,
) -> Result<u64> {
    let route = &changes.route;
    let columns = route.mapping.select(columns).target;
    let write = Write {
        table: &route.target,
        columns: &columns,
        operation: Operation::Update { key: route.mapping.key },
    };
    writer.write(write, rows).await.map_err(|e| e.at(&route.name))
}
