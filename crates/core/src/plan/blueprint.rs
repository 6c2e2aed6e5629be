//! What a created table should have, whatever the engine, and what it will lack.

use std::collections::HashMap;

use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64;

use super::{Chosen, Selection};
use crate::driver::Design;
use crate::schema::{
    Action, Catalog, Column, ForeignKey, Index, Initial, Table, TableKind, Type, Upkeep, find_named,
};
use crate::state::Shape;
use crate::{Deletes, Link, Loss, Result, companion, lossy};

/// A table as rowtide would create it now.
pub(super) struct Blueprint {
    pub design: Design,
    /// The columns as the source and the options ask for them, before the target has chosen types.
    pub wanted: Vec<Column>,
    /// The columns whose types `--type` gives. Only the catalog can tell what those mean.
    pub typed: Vec<String>,
}

impl Blueprint {
    pub fn new(
        link: &Link,
        chosen: &Chosen,
        selection: &Selection,
        catalog: &Catalog,
        names: &mut Names,
    ) -> Result<Self> {
        let deletes = &chosen.rules.deletes.clone().unwrap_or_default();
        let (source, rules) = (&chosen.source, &chosen.rules);
        let mut lacks = source.extras.clone();
        let primary_key =
            chosen.keys().next().and_then(|key| chosen.renamed(key)).unwrap_or_default();
        let column = |(column, name): (&Column, &String)| {
            let may_be_lost = rules.losses.contains(&Loss::ZeroDates) && lossy::is_dated(column.ty);
            let nullable = column.nullable || may_be_lost && !primary_key.contains(name);
            plain_column(Column { name: name.clone(), nullable, ..column.clone() }, &mut lacks)
        };
        let mut table = Table {
            name: chosen.target.clone(),
            engine: source.engine,
            kind: TableKind::Table,
            columns: source.columns.iter().zip(&chosen.names).map(column).collect(),
            primary_key,
            ..Table::default()
        };
        add_indexes(&mut table, chosen, deletes, selection, names, &mut lacks);
        let keeps_rows = *deletes != Deletes::Apply;
        for key in &source.foreign_keys {
            let parent = selection.find(&key.parent);
            let mut key = in_order_of(key, parent);
            // A run on the parent alone must not take kept rows with it.
            key.on_delete = if keeps_rows { Action::Refuse } else { key.on_delete };
            let key = &key;
            let Some(columns) = chosen.renamed(&key.columns) else { continue };
            let built = catalog.table(&chosen.target).into_iter().flat_map(|it| &it.foreign_keys);
            match (parent, built.clone().find(|it| is_same_set(&it.columns, &columns))) {
                // A run on fewer tables takes nothing away.
                (None, Some(built)) => table.foreign_keys.push(built.clone()),
                (parent, _) => {
                    match foreign_key(key, keeps_rows && key.parent != source.name, parent, catalog)
                    {
                        Ok((carried, parents)) => {
                            widen_to_parent(&mut table, &columns, &parents);
                            let name = names.free(chosen, &key.name, &columns, "fkey");
                            table.foreign_keys.push(ForeignKey { name, columns, ..carried });
                        }
                        Err(why) => {
                            lacks.push(format!("the foreign key to {}, which {why}", key.parent))
                        }
                    }
                }
            }
        }

        // By their names in the target.
        let retyped = rules.types.iter().map(|(name, ty)| {
            (chosen.renamed(std::slice::from_ref(name)).map_or(name.clone(), |it| it.concat()), ty)
        });
        let retyped: HashMap<_, _> = retyped.collect();
        let mut wanted = table.columns.clone();
        for column in table.columns.iter_mut().filter(|it| retyped.contains_key(&it.name)) {
            let held = catalog.table(&chosen.target).and_then(|it| it.column(&column.name));
            column.ty = held.map_or(column.ty, |held| held.ty);
        }
        let mut design = link.target.design(&table)?;
        let companions = companion::add(&mut table, &design.table, |it| !retyped.contains_key(it));
        if !companions.is_empty() {
            design = link.target.design(&table)?;
            design.notes.extend(companions);
        }
        let own =
            Table { name: table.name, columns: own_columns(chosen, deletes), ..Table::default() };
        design.table.columns.extend(link.target.design(&own)?.table.columns);
        wanted.extend(own.columns);

        let mut typed = Vec::new();
        for column in &mut design.table.columns {
            let Some(&native) = retyped.get(&column.name) else { continue };
            design.notes.retain(|note| !note.starts_with(&format!("{} ", column.name)));
            lacks.extend(column.default.take().map(|_| format!("the default of {}", column.name)));
            column.native.clone_from(native);
            typed.push(column.name.clone());
        }
        if !lacks.is_empty() {
            design.notes.push(format!("not carried over: {}", lacks.join("; ")));
        }
        design.key_after_load &= !chosen.has_unproven_key;
        Ok(Self { design, wanted, typed })
    }

    pub fn shape(&self) -> Shape {
        let Table { indexes, foreign_keys, .. } = &self.design.table;
        let typed = self.design.table.columns.iter().filter(|it| self.typed.contains(&it.name));
        let constraints = indexes.iter().map(Shape::of_index);
        Shape {
            columns: self
                .wanted
                .iter()
                .map(Shape::of_column)
                .chain(typed.map(Shape::of_type))
                .collect(),
            constraints: constraints
                .chain(foreign_keys.iter().map(Shape::of_foreign_key))
                .collect(),
        }
    }
}

/// The columns that the options add: constants, and the mark.
fn own_columns(chosen: &Chosen, deletes: &Deletes) -> Vec<Column> {
    let constants = chosen.rules.constants.keys().map(|name| Column::new(name, Type::TEXT));
    let mark = match deletes {
        Deletes::Mark(name) if !chosen.names.iter().any(|it| it.eq_ignore_ascii_case(name)) => {
            Some(Column { nullable: true, ..Column::new(name, Type::Instant(0)) })
        }
        _ => None,
    };
    constants.chain(mark).collect()
}

fn add_indexes(
    table: &mut Table,
    chosen: &Chosen,
    deletes: &Deletes,
    selection: &Selection,
    names: &mut Names,
    lacks: &mut Vec<String>,
) {
    for index in chosen.source.indexes.iter().sorted_by_key(|index| !index.unique) {
        let Some(columns) = chosen.renamed(&index.columns) else { continue };
        if !index.plain {
            lacks.push(format!("index {}", index.name));
            continue;
        }
        if columns == table.primary_key || table.indexes.iter().any(|it| it.columns == columns) {
            continue;
        }
        let is_referred_to = || {
            selection.tables.iter().flat_map(|other| &other.source.foreign_keys).any(|key| {
                key.parent == chosen.source.name && is_same_set(&key.parent_columns, &index.columns)
            })
        };
        // A kept row goes on holding a value that the source is free to use again.
        let unique = index.unique && (*deletes == Deletes::Apply || is_referred_to());
        if unique != index.unique {
            let columns = columns.join(", ");
            lacks.push(format!("the uniqueness of ({columns}), since deleted rows are kept"));
        }
        let name = names.free(chosen, &index.name, &columns, if unique { "key" } else { "idx" });
        table.indexes.push(Index { name, unique, columns, ..index.clone() });
    }
}

pub(super) fn is_same_set(a: &[String], b: &[String]) -> bool {
    a.iter().sorted().eq(b.iter().sorted())
}

/// The copy holds what the source wrote, so it must compute nothing by itself.
fn plain_column(mut column: Column, lacks: &mut Vec<String>) -> Column {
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

/// Some engines want the columns of a foreign key in the order of its parent's key.
fn in_order_of(key: &ForeignKey, parent: Option<&Chosen>) -> ForeignKey {
    let mut keys = parent.into_iter().flat_map(|parent| parent.source.keys());
    let order = keys.find(|it| is_same_set(it, &key.parent_columns)).unwrap_or_default();
    let pairs = key.columns.iter().cloned().zip(key.parent_columns.iter().cloned());
    let (columns, parent_columns) =
        pairs.sorted_by_key(|(_, to)| order.iter().position(|it| it == to)).unzip();
    if order.is_empty() {
        key.clone()
    } else {
        ForeignKey { columns, parent_columns, ..key.clone() }
    }
}

/// The key as the target spells its parent, and the parent's columns in the source. Otherwise, what is
/// wrong with the parent.
fn foreign_key(
    key: &ForeignKey,
    keeps_rows: bool,
    parent: Option<&Chosen>,
    catalog: &Catalog,
) -> Result<(ForeignKey, Vec<Column>), &'static str> {
    let parent = parent.ok_or("is not synced")?;
    if !parent.source.conditions.is_empty() {
        return Err("has only some of its rows");
    }
    if keeps_rows && parent.rules.deletes.as_ref().is_none_or(|it| *it == Deletes::Apply) {
        return Err("loses rows that this table keeps referring to");
    }
    let unique = parent.source.indexes.iter().filter(|index| index.unique && index.plain);
    let mut keys = unique.map(|index| &index.columns).chain([&parent.source.primary_key]);
    let is_key = keys.any(|it| !it.is_empty() && is_same_set(it, &key.parent_columns));
    let parents = parent.source.columns_named(&key.parent_columns).filter(|_| is_key);
    let parents = parents.zip(parent.renamed(&key.parent_columns));
    let (parents, renamed) = parents.ok_or("has no key on the columns referred to")?;
    let existing = catalog.table(&parent.target).map_or(&[][..], |table| &table.columns);
    let spell = |name: &String| {
        find_named(existing, name, |it| it.name.clone()).map_or(name, |it| &it.name).clone()
    };
    let parent_columns = renamed.iter().map(spell).collect();
    let carried = ForeignKey { parent: parent.target.clone(), parent_columns, ..key.clone() };
    Ok((carried, parents))
}

/// Some engines want a reference to have the very type of its parent.
fn widen_to_parent(table: &mut Table, columns: &[String], parents: &[Column]) {
    for (name, parent) in columns.iter().zip(parents) {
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
        let targets = selection.tables.iter().map(|chosen| &chosen.target.name);
        Self { uses: names.chain(targets).map(|name| name.to_lowercase()).counts() }
    }

    /// The source's own name if nothing else has it, or else one made from the table and columns.
    fn free(&mut self, chosen: &Chosen, own: &str, columns: &[String], suffix: &str) -> String {
        let is_tables = own.eq_ignore_ascii_case(&chosen.source.name.name);
        let spelled = chosen.rules.spelling.apply(own);
        let [own, folded] = [own, &spelled].map(str::to_lowercase);
        if (1..=Self::MAX_BYTES).contains(&spelled.len())
            && !is_tables
            && self.uses.get(&own) == Some(&1)
            && (folded == own || !self.uses.contains_key(&folded))
        {
            self.uses.insert(folded, 2);
            return spelled;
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
