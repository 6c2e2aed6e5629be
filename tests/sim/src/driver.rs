//! The in-memory databases as a source and a target of the engine.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rowtide_core::cursor::{ChangeCursor, Cursor, Gauge, Observation, Overlap, RowVersion, Xmin};
use rowtide_core::driver::{
    self, Alteration, Design, Lock, Purpose, Reader, Source, Target, Writer,
};
use rowtide_core::schema::{Catalog, Column, Table, TableName, Type, Upkeep};
use rowtide_core::track::Tracker;
use rowtide_core::value::{Batch, Coercion, Fit};
use rowtide_core::{Error, Result};

use crate::scenario::{Flaw, MARK, Method, Side};
use crate::session::Session;
use crate::sites::Site;
use crate::tables::{Stored, Tables, broken};
use crate::two_way::is_at;
use crate::world::{Process, World};

#[derive(Clone)]
pub struct Server {
    pub process: Arc<Process>,
    pub side: Side,
    /// The one schema that it sees, in a history of two-way sync. Otherwise empty.
    pub home: Site,
}

impl Server {
    pub fn world(&self) -> &Arc<World> {
        &self.process.world
    }

    pub fn has(&self, flaw: Flaw) -> bool {
        self.world().scenario.flaw == Some(flaw)
    }

    pub fn committed(&self) -> Tables {
        self.world().state().database(self.side).committed.clone()
    }
}

#[async_trait]
impl Source for Server {
    async fn describe(&self) -> Result<Catalog> {
        self.process.call("describe").await?;
        let mut tables: Vec<_> =
            self.committed().0.iter().map(|it| Table::clone(&it.table)).collect();
        tables.retain(|table| self.home.is_empty() || is_at(table, self.home));
        Ok(Catalog { instance: format!("{:?} {}", self.side, self.home), own_schema: None, tables })
    }

    fn cursor(&self, table: &Table, _: Option<&Column>, lookback: Duration) -> Option<Cursor> {
        let scenario = &self.world().scenario;
        let method = scenario.methods
            [scenario.tables.iter().position(|it| it.name.name == table.name.name)?];
        let mark = table
            .column(MARK)
            .filter(|it| self.home.is_empty() || it.upkeep == Upkeep::Stamp)
            .cloned();
        let overlap = |tick| Arc::new(Overlap { tick, lookback, local: false });
        let (logic, gauge): (Arc<dyn ChangeCursor>, _) = match method {
            Method::RowVersion => (Arc::new(RowVersion), Gauge::Counter(mark?)),
            Method::Xmin => (Arc::new(Xmin), Gauge::Transaction),
            Method::FineStamp => (overlap(Duration::from_micros(1)), Gauge::Stamp(mark?)),
            Method::CoarseStamp => (overlap(Duration::from_secs(1)), Gauge::Stamp(mark?)),
            Method::Compare => return None,
        };
        let is_coarse = method == Method::CoarseStamp && !self.has(Flaw::TrustsCoarseStamps);
        Some(Cursor { logic, gauge, is_coarse })
    }

    fn tracker(&self) -> Option<&dyn Tracker> {
        None
    }

    fn fit(&self, column: &Column, from: Type) -> Box<dyn Fit> {
        Box::new(Coercion { from, to: column.ty })
    }

    async fn observe(&self) -> Result<Observation> {
        self.process.call("observe").await?;
        let mut state = self.world().state();
        let now = state.now();
        let mut seen = state.database(self.side).observe(now);
        if let Some(counter) =
            seen.counter.as_mut().filter(|_| self.has(Flaw::IgnoresOpenTransactions))
        {
            counter.oldest_open = counter.next;
        }
        Ok(seen)
    }

    async fn snapshot(&self, _: &[&Table]) -> Result<Box<dyn Reader>> {
        self.process
            .call(if self.side == Side::Source { "snapshot" } else { "target snapshot" })
            .await?;
        Ok(Box::new(Session::reader(self)))
    }
}

#[async_trait]
impl Target for Server {
    fn max_writers(&self) -> usize {
        self.world().scenario.settings.max_writers
    }

    fn name(&self, wanted: &TableName) -> TableName {
        TableName {
            schema: (!self.home.is_empty()).then(|| self.home.into()),
            name: wanted.name.clone(),
        }
    }

    fn column_name(&self, wanted: &str) -> String {
        wanted.into()
    }

    async fn rehearse(&self, _: &[Column], _: &Batch, _: usize) -> Result<Vec<driver::Flaw>> {
        Ok(Vec::new())
    }

    fn design(&self, wanted: &Table) -> Result<Design> {
        let key_after_load = self.world().scenario.settings.key_after_load;
        let table = Table { name: self.name(&wanted.name), ..wanted.clone() };
        Ok(Design { table, key_after_load, indexes_before_load: false, notes: Vec::new() })
    }

    fn script(&self, _: Alteration<'_>) -> Vec<String> {
        Vec::new()
    }

    async fn alter(&self, alteration: Alteration<'_>) -> Result<()> {
        let only = |table: &Table| Table { name: table.name.clone(), ..Table::default() };
        let (what, addition) = match alteration {
            Alteration::Create(table) => {
                let mut table =
                    Table { indexes: Vec::new(), foreign_keys: Vec::new(), ..table.clone() };
                if !self.home.is_empty() {
                    table.identity = table.name.to_string();
                    table.isolation = self.world().scenario.tables[0].isolation;
                }
                ("create", table)
            }
            Alteration::Drop(table) => {
                let (world, name) = (self.world().clone(), table.name.clone());
                let effect = move || {
                    let target = &mut world.state().target;
                    let at = target.committed.find(&name)?;
                    target.committed.0[at] = Stored::dropped(target.next());
                    Ok(())
                };
                return self.process.send("drop", effect).await;
            }
            Alteration::AddKey(table) => {
                ("add key", Table { primary_key: table.primary_key.clone(), ..only(table) })
            }
            Alteration::AddIndex(..) if self.has(Flaw::SkipsIndexes) => return Ok(()),
            Alteration::AddIndex(table, index) => {
                ("add index", Table { indexes: vec![index.clone()], ..only(table) })
            }
            Alteration::AddForeignKey(table, key) => {
                ("add foreign key", Table { foreign_keys: vec![key.clone()], ..only(table) })
            }
            Alteration::FinishLoad(table) => ("finish load", only(table)),
            _ => panic!("no source of the simulation changes its schema, yet: {alteration:?}"),
        };
        let world = self.world().clone();
        let effect = move || {
            let committed = &mut world.state().target.committed;
            *committed = altered(committed.clone(), addition)?;
            Ok(())
        };
        self.process.send(what, effect).await
    }

    async fn lock(&self, _: &[TableName], site: &str) -> Result<Option<Box<dyn Lock>>> {
        self.process.call("lock").await?;
        let (mut state, site) =
            (self.world().state(), if self.home.is_empty() { site } else { self.home });
        if state.locks.contains_key(site) {
            return Ok(None);
        }
        let number = state.target.next();
        state.locks.insert(site.into(), number);
        Ok(Some(Box::new(Held { process: self.process.clone(), number })))
    }

    async fn begin(&self, _: Purpose) -> Result<Box<dyn Writer>> {
        self.process.call("begin").await?;
        Ok(Box::new(Session::writer(self)))
    }
}

/// Creates `addition` if it has columns. Otherwise its keys are added to the table of its name.
fn altered(mut tables: Tables, addition: Table) -> Result<Tables> {
    let name = addition.name.clone();
    let exists = || Err(Error::failed(format!("{name} or its key already exists")));
    if !addition.columns.is_empty() {
        if tables.get(&name).is_some() {
            return exists();
        }
        tables.0.push(Stored::new(addition));
        return Ok(tables);
    }
    if let Some(orphan) =
        addition.foreign_keys.iter().flat_map(|key| tables.orphans(&name, key)).next()
    {
        return Err(broken(orphan));
    }
    let at = tables.find(&name)?;
    let stored = Arc::make_mut(&mut tables.0[at]);
    let table = Arc::make_mut(&mut stored.table);
    if !addition.primary_key.is_empty() && !table.primary_key.is_empty()
        || addition.indexes.iter().any(|index| table.indexes.contains(index))
        || addition.foreign_keys.iter().any(|key| table.foreign_keys.contains(key))
    {
        return exists();
    }
    table.primary_key.extend(addition.primary_key);
    table.indexes.extend(addition.indexes);
    table.foreign_keys.extend(addition.foreign_keys);
    stored.rows.keys().try_for_each(|id| stored.admits(*id))?;
    Ok(tables)
}

struct Held {
    process: Arc<Process>,
    number: i64,
}

#[async_trait]
impl Lock for Held {
    async fn release(self: Box<Self>) {
        // A lock whose connection fails is released all the same.
        let _ = self.process.call("release").await;
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.process.world.state().locks.retain(|_, held| *held != self.number);
    }
}
