//! Loads the rows that follow an `INSERT BULK`.

use itertools::Itertools;

use super::Session;
use crate::backend::identifier;
use crate::catalog::{Place, Table};
use crate::error::{Error, Result};
use crate::syntax::Bulk;
use crate::translate::Footprint;

impl Session<'_> {
    /// Only staging is modelled, in which no default, identity or constraint has a part.
    pub(super) fn load(&mut self, bulk: &Bulk, rows: Vec<Vec<Option<String>>>) -> Result<u64> {
        let table = Table::find(&self.backend, &bulk.table)?;
        if table.place != Place::Temporary || !bulk.options.contains(&"KEEP_NULLS") {
            return Err(Error::not_modelled("bulk loads, but with KEEP_NULLS into a #temp table"));
        }
        let line = |row: Vec<Option<String>>| row.into_iter().map(field).join(",") + "\n";
        let names = bulk.columns.iter().map(|name| identifier(name)).join(", ");
        let copy = format!("COPY {} ({names}) FROM STDIN (FORMAT csv)", table.sql);
        let footprint = Footprint { has_effect: true, ..Footprint::default() };
        self.atomically(&footprint, |backend| {
            backend.copy(&copy, rows.into_iter().map(line).collect())
        })
    }
}

fn field(cell: Option<String>) -> String {
    cell.map(|text| format!("\"{}\"", text.replace('"', "\"\""))).unwrap_or_default()
}
