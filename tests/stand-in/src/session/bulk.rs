//! Loads the rows that follow an `INSERT BULK`.

use itertools::Itertools;

use super::Session;
use crate::backend::identifier;
use crate::catalog::{Column, Origin};
use crate::error::{Error, Result};
use crate::syntax::Bulk;
use crate::translate::advance_identity;
use crate::types::{Charset, Size, Type};

impl Session<'_> {
    pub(super) fn load(&mut self, bulk: &Bulk, rows: Vec<Vec<Option<String>>>) -> Result<u64> {
        let mut translator = self.translator();
        let table = translator.table(&bulk.table, "INSERT")?;
        let columns: Vec<_> = bulk.columns.iter().map(|name| table.column(name)).try_collect()?;
        let checks = bulk.options.contains(&"CHECK_CONSTRAINTS");
        let gives_identity = columns.iter().any(|column| column.origin == Origin::Identity);
        if gives_identity {
            translator.table(&bulk.table, "ALTER")?;
        }
        let mut footprint = translator.footprint;
        footprint.has_effect = true;

        let keeps_nulls = bulk.options.contains(&"KEEP_NULLS");
        let mut data = String::new();
        for row in rows {
            if row.len() != columns.len() {
                return Err(Error::new(
                    4816,
                    "The bulk rows do not have the columns of INSERT BULK.",
                ));
            }
            let mut fields = row.iter().zip(&columns).map(|(cell, column)| match cell {
                Some(text) => field(text, column),
                None if column.has_default && !keeps_nulls => r"\D".into(),
                None => r"\N".into(),
            });
            data += &fields.join("\t");
            data.push('\n');
        }
        let names = columns.iter().map(|column| identifier(&column.name)).join(", ");
        self.atomically(&footprint, |backend| {
            if !checks {
                let id = table.id;
                backend.run(&format!(
                    "CALL sys.distrust({id}, NULL); SET LOCAL session_replication_role = replica"
                ))?;
            }
            let copy = format!(r"COPY {} ({names}) FROM STDIN (DEFAULT '\D')", table.sql);
            let count = backend.copy(&copy, data)?;
            let advance = if gives_identity { advance_identity(&table) } else { String::new() };
            backend.run(&format!("SET LOCAL session_replication_role = origin; {advance}"))?;
            Ok(count)
        })
    }
}

/// A value in the text format of `COPY`, padded if its type has a fixed length.
fn field(text: &str, column: &Column) -> String {
    let pad = |with: &str, length: u16, used| with.repeat(usize::from(length).saturating_sub(used));
    let padding = match column.ty {
        Type::Text(Charset::Utf8, Size::Fixed(length)) => pad(" ", length, text.len()),
        Type::Text(_, Size::Fixed(length)) => pad(" ", length, text.encode_utf16().count()),
        Type::Binary(Size::Fixed(length)) => pad("00", length, text.len() / 2 - 1),
        _ => String::new(),
    };
    text.replace('\\', r"\\").replace('\t', r"\t").replace('\n', r"\n").replace('\r', r"\r")
        + &padding
}
