//! Decides what a run will do, from the two catalogs, the options and the stored state.

mod blueprint;
mod chosen;
mod columns;
mod groups;
mod guards;
mod outline;
mod probes;
mod revision;
mod route;
mod rules;
mod selection;

use std::collections::{HashMap, HashSet};

use itertools::{Itertools, izip};

use blueprint::Blueprint;
use chosen::Chosen;
pub(crate) use columns::held;
pub(crate) use groups::Group;
pub(crate) use guards::list;
pub(crate) use outline::{describe, survey};
pub(crate) use revision::Revision;
pub(crate) use route::{Route, Standing};
use rules::Rules;
pub(crate) use selection::Directory;

use crate::driver::Target;
use crate::schema::{Catalog, TableName, find_named};
use crate::state::{Records, Store, overtaken};
use crate::{BadRows, Error, Link, Result, TableReport};

/// The source's side of a plan: which tables, and what they are to be called.
pub(crate) struct Selection {
    instance: String,
    /// In order of their names.
    tables: Vec<Chosen>,
}

/// What a run will do.
pub(crate) struct Plan {
    pub groups: Vec<Group>,
    /// The tables of groups that cannot be synced, each with the reason.
    pub refused: Vec<TableReport>,
    pub store: Store,
    pub records: Records,
}

/// What a plan is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Intent {
    Write,
    /// The guards do not apply, and each table is a group of its own.
    Read,
}

impl Selection {
    pub async fn new(link: &Link) -> Result<Self> {
        let catalog = link.source.describe().await.map_err(|e| e.at("source"))?;
        let own_schema = catalog.own_schema.as_deref();
        let choices = selection::choose(catalog.tables, own_schema, &link.options)?;
        let tables = choices.iter().map(|choice| &choice.table).collect_vec();
        let mut rules = rules::resolve(&tables, own_schema, &link.options)?;
        chosen::thin_cursors(link, &tables, &mut rules);
        let remaining = choices.into_iter().zip(rules).filter(|(choice, _)| !choice.is_left_out);
        let tables = remaining.map(|(it, rules)| Chosen::new(link, it.table, it.renamed, rules));
        Ok(Self { instance: catalog.instance, tables: tables.try_collect()? })
    }

    /// The table that has this name in the source.
    fn find(&self, name: &TableName) -> Option<&Chosen> {
        let at = self.tables.binary_search_by(|chosen| chosen.source.name.cmp(name));
        at.ok().map(|at| &self.tables[at])
    }

    pub fn locks(&self) -> Vec<TableName> {
        locks(self.tables.iter().map(|chosen| &chosen.target))
    }

    /// Gives each table the spelling of the target table that it matches.
    fn match_names(&mut self, catalog: &Catalog) -> Result<()> {
        let wanted: Vec<_> = self.tables.iter().map(|chosen| chosen.target.clone()).collect();
        for chosen in
            self.tables.iter_mut().filter(|chosen| catalog.table(&chosen.target).is_none())
        {
            let similar = find_named(&catalog.tables, &chosen.target.to_string(), |table| {
                table.name.to_string()
            });
            if let Some(table) = similar.filter(|table| !wanted.contains(&table.name)) {
                chosen.target = table.name.clone();
            }
        }
        let by_target = self.tables.iter().into_group_map_by(|chosen| chosen.target.to_string());
        match by_target.into_iter().find(|(_, sources)| sources.len() > 1) {
            Some((target, sources)) => {
                let sources = sources.iter().map(|chosen| &chosen.source.name).join(" and ");
                Err(Error::refused(format!("{sources} would both be written to {target}"))
                    .with_hint(
                        "rename one with --table NAME=TARGET, or leave it out with --exclude-table",
                    ))
            }
            None => Ok(()),
        }
    }
}

impl Plan {
    /// It writes nothing. A plan that is to be carried out must be made under the lock.
    pub async fn new(link: &Link, mut selection: Selection, intent: Intent) -> Result<Self> {
        let target: &dyn Target = &*link.target;
        let catalog = target.describe().await.map_err(|e| e.at("target"))?;
        selection.match_names(&catalog)?;
        let may_skip = selection.tables.iter().any(|it| it.rules.bad_rows == BadRows::Skip);
        let store = Store::new(target, &catalog, may_skip)?;
        let names: Vec<_> = selection.tables.iter().map(|chosen| &chosen.target).collect();
        let records = store.read(target, &names).await?;

        // A run that has lost its lock may have created and filled a table since the catalog was read.
        let is_gone = |name: &&TableName| {
            let has_state = records.get(&name.to_string()).is_some_and(|it| it.state.is_some());
            has_state && catalog.table(name).is_none()
        };
        let gone = names.iter().copied().filter(is_gone).collect_vec();
        if !gone.is_empty() && intent == Intent::Write {
            let now = target.describe().await.map_err(|e| e.at("target"))?;
            if gone.iter().any(|name| now.table(name).is_some()) {
                return Err(overtaken());
            }
        }

        let mut standings = route::standings(&selection, &catalog, &records);
        if intent == Intent::Write {
            guards::distinct_tables(&selection, &catalog)?;
            guards::same_source(&selection, &standings, &link.options)?;
            guards::own_rows(link, &selection, &catalog, &records, &mut standings).await?;
        }
        let mut verdicts = probes::check(link, &selection.tables).await?;
        for ((chosen, standing), verdict) in
            selection.tables.iter_mut().zip(&standings).zip(&mut verdicts)
        {
            let record = records.get(&chosen.target.to_string());
            if let Some(state) =
                record.and_then(|it| it.state.as_ref()).filter(|_| intent == Intent::Write)
            {
                let is_new = |name: &str| {
                    catalog
                        .table(&chosen.target)
                        .is_none_or(|it| columns::home(chosen, it, name).is_none())
                };
                *verdict =
                    verdict.clone().and_then(|()| guards::still_left_out(chosen, state, is_new));
                *verdict = verdict
                    .clone()
                    .and_then(|()| guards::same_mark(chosen, standing, &link.options));
            }
            let remembered = standing.state().and_then(|state| state.deletes.clone());
            chosen.rules.deletes = chosen.rules.deletes.take().or(remembered);
        }
        let routes = routes(link, &selection, standings, verdicts, &catalog, intent);
        let (groups, refused) = groups::form(&selection, routes, &catalog, intent);
        Ok(Self { groups, refused, store, records })
    }
}

/// The names to lock. Case is folded, since the target's own spelling may not be known yet.
pub(crate) fn locks<'a>(names: impl Iterator<Item = &'a TableName>) -> Vec<TableName> {
    let fold = |TableName { schema, name }: &TableName| TableName {
        schema: schema.as_deref().map(str::to_lowercase),
        name: name.to_lowercase(),
    };
    names.map(fold).sorted().dedup().collect()
}

/// The route of each table, or why it has none.
fn routes(
    link: &Link,
    selection: &Selection,
    standings: Vec<Standing>,
    verdicts: Vec<Result<()>>,
    catalog: &Catalog,
    intent: Intent,
) -> Vec<Result<Route>> {
    let mut names = blueprint::Names::new(selection, catalog);
    let draft = |(chosen, standing, verdict): (&Chosen, &Standing, Result<()>)| {
        verdict?;
        let created = standing.state().filter(|state| state.created && intent == Intent::Write);
        if created.is_none() && !matches!(standing, Standing::Absent) {
            return Ok((None, Vec::new()));
        }
        let blueprint = Blueprint::new(link, chosen, selection, catalog, &mut names)?;
        let revisions = match catalog.table(&chosen.target).zip(created) {
            Some((table, state)) => revision::columns(chosen, &blueprint, table, state)?,
            None => blueprint.typed.first().map(|_| Revision::Create).into_iter().collect(),
        };
        Ok((Some(blueprint), revisions))
    };
    let drafts: Vec<Result<_>> =
        izip!(&selection.tables, &standings, verdicts).map(draft).collect();

    // A foreign key can be in the way of a column of another table.
    let mut altered = HashMap::<_, HashSet<_>>::new();
    for (chosen, draft) in selection.tables.iter().zip(&drafts) {
        for revision in draft.iter().flat_map(|(_, revisions)| revisions) {
            if let Revision::AlterColumn(column, _) = revision {
                altered.entry(&chosen.target).or_default().insert(column.name.clone());
            }
        }
    }
    let is_altered = |table: &TableName, columns: &[String]| {
        altered.get(table).is_some_and(|altered| columns.iter().any(|it| altered.contains(it)))
    };
    let route =
        |chosen: &Chosen, standing: Standing, (blueprint, mut revisions): (Option<_>, Vec<_>)| {
            if let (Some(blueprint), Some(state)) = (&blueprint, standing.state())
                && let Some(table) = catalog.table(&chosen.target)
            {
                revisions.splice(..0, revision::constraints(blueprint, table, state, is_altered));
            }
            let route = Route::new(link, chosen, standing, blueprint, revisions, catalog)?;
            if intent == Intent::Write { guards::writable(route, catalog) } else { Ok(route) }
        };
    izip!(&selection.tables, standings, drafts)
        .map(|(chosen, standing, draft)| {
            draft.and_then(|it| route(chosen, standing, it)).map_err(|e| e.at(&chosen.source.name))
        })
        .collect()
}
