//! Times first loads.

use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use tempfile::TempDir;

use super::database::{Database, Fingerprint};
use super::measure::Cost;
use super::peer::Peers;
use super::trial::{Results, Trial};
use super::workload::{Rival, Work};

impl Trial<'_> {
    pub fn first_loads(&self) -> Result<Results> {
        let rows = self.source.fingerprint()?;
        let results = self.race(|_| Ok(()), |rival, ()| self.first_load(rival, &rows))?;
        for ((_, rival), (.., costs)) in self.rivals().zip(&results.against) {
            if self.source.shape.tables == 1 {
                self.bench.loads.borrow_mut().insert((self.engine(), rival), costs.clone());
            }
        }
        Ok(results)
    }

    /// What a rival takes to load the table, from an earlier workload if there was one.
    pub fn reloads(&self, rival: (&Peers, Rival)) -> Result<Vec<Cost>> {
        if let Some(costs) = self.bench.loads.borrow().get(&(self.engine(), rival.1)) {
            return Ok(costs.clone());
        }
        let rows = self.source.fingerprint()?;
        let load = |_| Ok(self.announce(rival.1.name(), self.first_load(Some(rival), &rows)?));
        (0..self.bench.runs).map(load).collect()
    }

    fn engine(&self) -> &'static str {
        self.workload.target.engine().name()
    }

    fn first_load(&self, rival: Option<(&Peers, Rival)>, rows: &Fingerprint) -> Result<Cost> {
        let (source, target) = (&self.source, &self.target);
        target.create()?;
        let cost = match rival {
            None => self.bench.rowtide.sync(source, target, &[])?.0,
            Some((_, Rival::Server)) => {
                let files = Files::of(&self.kept()?)?;
                match self.workload.work {
                    Work::LoadWithFiles => files.load(target)?,
                    _ => target.importing(|| files.load(target))?,
                }
            }
            Some((peers, rival)) => peers.load(rival, &source.url(), target)?,
        };
        target.check(rows)?;
        target.remove().map(|()| cost)
    }
}

/// The rows of a database, in the form that its server loads fastest.
struct Files {
    _folder: TempDir,
    /// For each core, its tables and their files. A lone table is shared among them.
    lanes: Vec<Vec<(String, String)>>,
}

impl Files {
    fn of(database: &Database) -> Result<Self> {
        let (shape, folder) = (database.shape, TempDir::new()?);
        let cores = std::thread::available_parallelism()?.get();
        let parts = if shape.tables == 1 { cores } else { 1 };
        let size = (shape.rows as usize).div_ceil(parts);
        let columns =
            shape.columns.iter().map(|it| database.dialect.as_declared(&it.name, it.kind));
        let (columns, number) = (super::database::list(columns), shape.number());
        let mut lanes = vec![Vec::new(); cores];
        let tables = shape.table_names();
        let all = tables.iter().flat_map(|table| (0..parts).map(move |part| (table, part)));
        for (nth, (table, part)) in all.enumerate() {
            let (low, high) = (part * size, (part + 1) * size);
            let query = format!(
                "SELECT {columns} FROM {table} WHERE {number} > {low} AND {number} <= {high} ORDER BY {number}"
            );
            let file = folder.path().join(nth.to_string());
            export(database, &query, &file)?;
            lanes[nth % cores].push((table.clone(), file.to_string_lossy().into()));
        }
        Ok(Self { _folder: folder, lanes })
    }

    /// Only the wall time counts, since the work is the server's.
    fn load(&self, target: &Database) -> Result<Cost> {
        let adds_key = target.dialect.adds_key_after_load();
        let create = |table: &str| target.create_table(table, !adds_key);
        let finish = |table: &str| {
            let key = target.primary_key().filter(|_| adds_key);
            let key = key.map(|key| format!("ALTER TABLE {table} ADD {key};"));
            key.unwrap_or_default() + &target.create_index(table)
        };
        let is_lone = target.shape.tables == 1;
        let script = |lane: &Vec<(String, String)>| -> String {
            let steps = |(table, file): &(String, String)| match target.dialect.import(table, file)
            {
                import if is_lone => import,
                import => format!("{}\n{import}\n{}\n", create(table), finish(table)),
            };
            lane.iter().map(steps).collect()
        };
        let scripts: Vec<_> = self.lanes.iter().map(script).collect();

        let began = Instant::now();
        is_lone.then(|| target.for_each_table(create)).transpose()?;
        target.side_by_side(&scripts)?;
        is_lone.then(|| target.for_each_table(finish)).transpose()?;
        Ok(Cost { wall_seconds: began.elapsed().as_secs_f64(), ..Cost::default() })
    }
}

/// The rows pass through in parts, since the peak memory of this process would count for its children.
fn export(database: &Database, query: &str, path: &Path) -> Result<()> {
    let mut client =
        database.statement(&database.dialect.export(query))?.stdout(Stdio::piped()).spawn()?;
    let mut output = BufReader::new(client.stdout.take().context("no pipe")?);
    let (mut file, mut line) = (BufWriter::new(fs::File::create(path)?), Vec::new());
    while output.read_until(b'\n', &mut line)? > 0 {
        file.write_all(&database.dialect.exported(std::mem::take(&mut line)))?;
    }
    ensure!(client.wait()?.success(), "cannot export the rows");
    // Its pages must not be written while the load is timed.
    Ok(file.into_inner()?.sync_all()?)
}
