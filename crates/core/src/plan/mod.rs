//! Decides what a run will do, from the two catalogs, the options and the stored state.

mod blueprint;
mod groups;
mod guards;
mod outline;
mod route;
mod selection;

use itertools::Itertools;

pub(crate) use groups::Group;
pub(crate) use guards::list;
pub(crate) use outline::describe;
pub(crate) use route::{Route, Standing};

use crate::driver::Target;
use crate::schema::{Catalog, Table, TableName, find_named};
use crate::state::{Records, Store, overtaken};
use crate::{Error, Link, Result, TableReport};

/// The source's side of a plan: which tables, and what they are to be called.
pub(crate) struct Selection {
    instance: String,
    tables: Vec<Chosen>,
}

struct Chosen {
    source: Table,
    /// The column named with `--cursor`.
    cursor: Option<String>,
    target: TableName,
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
        let tables = selection::tables(catalog.tables, own_schema, &link.options)?;
        let cursors = selection::cursors(&tables, own_schema, link)?;
        let chosen = |(source, cursor): (Table, _)| Chosen {
            target: link.target.name(&source.name),
            source,
            cursor,
        };
        Ok(Self {
            instance: catalog.instance,
            tables: tables.into_iter().zip(cursors).map(chosen).collect(),
        })
    }

    /// The names to lock. Case is folded, since the target's own spelling is not known yet.
    pub fn locks(&self) -> Vec<TableName> {
        let fold = |chosen: &Chosen| TableName {
            schema: chosen.target.schema.as_deref().map(str::to_lowercase),
            name: chosen.target.name.to_lowercase(),
        };
        self.tables.iter().map(fold).sorted().dedup().collect()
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
                    .with_hint("leave one out with --exclude-table"))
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
        let store = Store::new(target, &catalog)?;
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
        let mut names = blueprint::Names::new(&selection, &catalog);
        let route = |(chosen, standing): (&Chosen, _)| {
            let route = Route::new(link, chosen, standing, &selection, &catalog, &mut names);
            let route = route.and_then(|route| match intent {
                Intent::Write => guards::writable(route, &catalog),
                Intent::Read => Ok(route),
            });
            route.map_err(|e| e.at(&chosen.source.name))
        };
        let routes = selection.tables.iter().zip(standings).map(route).collect();
        let (groups, refused) = groups::form(&selection, routes, &catalog, intent);
        Ok(Self { groups, refused, store, records })
    }
}
