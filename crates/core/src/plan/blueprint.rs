//! What a created table should have, whatever the engine, and what it will lack.

use std::collections::HashMap;

use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64;

use super::{Chosen, Selection};
use crate::driver::Design;
use crate::schema::{
    Catalog, Column, ForeignKey, Index, Initial, Table, TableKind, Upkeep, find_named,
};
use crate::{Deletes, Link, Result, companion};

pub(super) fn design(
    link: &Link,
    chosen: &Chosen,
    deletes: Deletes,
    selection: &Selection,
    catalog: &Catalog,
    names: &mut Names,
) -> Result<Design> {
    let source = &chosen.source;
    let mut lacks = source.extras.clone();
    let mut table = Table {
        name: chosen.target.clone(),
        engine: source.engine,
        kind: TableKind::Table,
        columns: source.columns.iter().map(|column| plain_column(column, &mut lacks)).collect(),
        primary_key: source.keys().next().unwrap_or_default().to_vec(),
        ..Table::default()
    };

    for index in source.indexes.iter().sorted_by_key(|index| !index.unique) {
        if !index.plain {
            lacks.push(format!("index {}", index.name));
        } else if index.columns != table.primary_key
            && !table.indexes.iter().any(|it| it.columns == index.columns)
        {
            let is_referred_to =
                selection.tables.iter().flat_map(|other| &other.source.foreign_keys).any(|key| {
                    key.parent == source.name
                        && key.parent_columns.iter().sorted().eq(index.columns.iter().sorted())
                });
            // A kept row goes on holding a value that the source is free to use again.
            let unique = index.unique && (deletes == Deletes::Apply || is_referred_to);
            if unique != index.unique {
                lacks.push(format!(
                    "the uniqueness of ({}), since deleted rows are kept",
                    index.columns.join(", ")
                ));
            }
            let name =
                names.free(chosen, &index.name, &index.columns, if unique { "key" } else { "idx" });
            table.indexes.push(Index { name, unique, ..index.clone() });
        }
    }

    for key in &source.foreign_keys {
        match foreign_key(key, selection, catalog) {
            Ok((carried, parents)) => {
                widen_to_parent(&mut table, key, &parents);
                let name = names.free(chosen, &key.name, &key.columns, "fkey");
                table.foreign_keys.push(ForeignKey { name, ..carried });
            }
            Err(why) => lacks.push(format!("the foreign key to {}, which {why}", key.parent)),
        }
    }

    let mut design = link.target.design(&table)?;
    let companions = companion::add(&mut table, &design.table);
    if !companions.is_empty() {
        design = link.target.design(&table)?;
        design.notes.extend(companions);
    }
    if !lacks.is_empty() {
        design.notes.push(format!("not carried over: {}", lacks.join("; ")));
    }
    Ok(design)
}

/// The copy holds what the source wrote, so it must compute nothing by itself.
fn plain_column(column: &Column, lacks: &mut Vec<String>) -> Column {
    let mut column = column.clone();
    let name = &column.name;
    match column.upkeep {
        Upkeep::Stamp => lacks.push(format!("the automatic update of {name}")),
        Upkeep::Generated => {
            lacks.push(format!("the generation of {name}, whose values are copied"))
        }
        Upkeep::None if column.default == Some(Initial::Expression) => {
            lacks.push(format!("the default of {name}"))
        }
        Upkeep::None | Upkeep::Identity => {}
    }
    if column.upkeep != Upkeep::Identity {
        column.upkeep = Upkeep::None;
    }
    column.default.take_if(|default| *default == Initial::Expression);
    column
}

/// The key as the target spells its parent, and the parent's columns in the source. Otherwise, what is
/// wrong with the parent.
fn foreign_key(
    key: &ForeignKey,
    selection: &Selection,
    catalog: &Catalog,
) -> Result<(ForeignKey, Vec<Column>), &'static str> {
    let parent = selection.tables.iter().find(|chosen| chosen.source.name == key.parent);
    let parent = parent.ok_or("is not synced")?;
    let unique = parent.source.indexes.iter().filter(|index| index.unique && index.plain);
    let mut keys = unique.map(|index| &index.columns).chain([&parent.source.primary_key]);
    let is_key =
        keys.any(|it| !it.is_empty() && it.iter().sorted().eq(key.parent_columns.iter().sorted()));
    let parents = parent.source.columns_named(&key.parent_columns).filter(|_| is_key);
    let parents = parents.ok_or("has no key on the columns referred to")?;
    let spelled = catalog.table(&parent.target).unwrap_or(&parent.source);
    let spell = |name: &String| {
        Some(find_named(&spelled.columns, name, |column| column.name.clone())?.name.clone())
    };
    let parent_columns = key.parent_columns.iter().map(spell).collect::<Option<_>>();
    let parent_columns = parent_columns.ok_or("lacks a column referred to")?;
    let carried = ForeignKey { parent: parent.target.clone(), parent_columns, ..key.clone() };
    Ok((carried, parents))
}

/// Some engines want a reference to have the very type of its parent.
fn widen_to_parent(table: &mut Table, key: &ForeignKey, parents: &[Column]) {
    for (name, parent) in key.columns.iter().zip(parents) {
        if let Some(column) = table.columns.iter_mut().find(|column| column.name == *name)
            && let (Some(narrow), Some(wide)) = (column.ty.range(), parent.ty.range())
            && narrow != wide
            && wide.0 <= narrow.0
            && narrow.1 <= wide.1
        {
            (column.ty, column.native) = (parent.ty, parent.native.clone());
        }
    }
}

/// Hands out names for indexes and constraints. Some engines keep those of a whole schema, and its
/// tables, in one namespace.
pub(super) struct Names {
    /// How often each name, in lower case, is in use in the target or wanted by the source.
    uses: HashMap<String, usize>,
}

impl Names {
    const MAX_BYTES: usize = 63;

    pub fn new(selection: &Selection, catalog: &Catalog) -> Self {
        let sources = selection.tables.iter().map(|chosen| &chosen.source);
        let names = sources.chain(&catalog.tables).flat_map(|table| {
            let keys = table.foreign_keys.iter().map(|key| &key.name);
            table
                .indexes
                .iter()
                .map(|index| &index.name)
                .chain(keys)
                .chain([&table.name.name])
                .unique()
        });
        Self { uses: names.map(|name| name.to_lowercase()).counts() }
    }

    /// The source's own name if nothing else has it, or else one made from the table and columns.
    fn free(&mut self, chosen: &Chosen, own: &str, columns: &[String], suffix: &str) -> String {
        let is_tables = own.eq_ignore_ascii_case(&chosen.source.name.name);
        if (1..=Self::MAX_BYTES).contains(&own.len())
            && !is_tables
            && let Some(uses @ 1) = self.uses.get_mut(&own.to_lowercase())
        {
            *uses += 1;
            return own.into();
        }
        let stem = format!("{}_{}_{suffix}", chosen.target.name, columns.join("_"));
        let mut name = stem.clone();
        while name.len() > Self::MAX_BYTES || self.uses.contains_key(&name.to_lowercase()) {
            let kept = &stem[..stem.floor_char_boundary(Self::MAX_BYTES - 9)];
            name = format!("{kept}_{:08x}", xxh3_64(name.as_bytes()) >> 32);
        }
        self.uses.insert(name.to_lowercase(), 2);
        name
    }
}
