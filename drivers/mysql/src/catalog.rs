//! Reads `information_schema`, as far as a login with nothing but SELECT can see it.

use std::collections::HashMap;

use itertools::Itertools;
use rowtide_core::Result;
use rowtide_core::schema::{
    Access, Action, Catalog, Column, ForeignKey, Index, Initial, Isolation, Table, TableKind,
    Upkeep,
};
use rowtide_core::value::{Batch, Row};
use rowtide_sql::catalog::{action, fields, initial, rows, texts};
use rowtide_sql::{Connection, Dialect, Pool, Statement, fetch_all};

use crate::engine::{ENGINE, Mysql};
use crate::types;

/// `CREATE_TIME` shows a table that was altered or swapped in.
const TABLES: &str = "
    SELECT TABLE_NAME, CAST(CREATE_TIME AS CHAR), TABLE_TYPE, ENGINE FROM information_schema.TABLES
    WHERE TABLE_SCHEMA = DATABASE() AND TABLE_TYPE <> 'SEQUENCE'";

const COLUMNS: &str = "
    SELECT TABLE_NAME, COLUMN_NAME, COLUMN_TYPE, COLLATION_NAME, IS_NULLABLE, EXTRA, COLUMN_DEFAULT
    FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = DATABASE() ORDER BY ORDINAL_POSITION";

/// An index on the beginning of a column is no index on values of any length.
const INDEXES: &str = "
    SELECT TABLE_NAME, INDEX_NAME, CAST(NON_UNIQUE AS CHAR), IF(NON_UNIQUE AND SUB_PART, 'PREFIX', INDEX_TYPE), COLUMN_NAME
    FROM information_schema.STATISTICS WHERE TABLE_SCHEMA = DATABASE() ORDER BY SEQ_IN_INDEX";

const FOREIGN_KEYS: &str = "
    SELECT TABLE_NAME, CONSTRAINT_NAME, COLUMN_NAME, REFERENCED_TABLE_NAME, REFERENCED_COLUMN_NAME,
           IF(REFERENCED_TABLE_SCHEMA = DATABASE(), '', REFERENCED_TABLE_SCHEMA)
    FROM information_schema.KEY_COLUMN_USAGE
    WHERE TABLE_SCHEMA = DATABASE() AND REFERENCED_TABLE_NAME IS NOT NULL ORDER BY ORDINAL_POSITION";

const ACTIONS: &str = "
    SELECT TABLE_NAME, CONSTRAINT_NAME, DELETE_RULE, UPDATE_RULE
    FROM information_schema.REFERENTIAL_CONSTRAINTS WHERE CONSTRAINT_SCHEMA = DATABASE()";

const EXTRAS: &str = "
    SELECT TABLE_NAME, CONCAT('check ', CONSTRAINT_NAME) FROM information_schema.TABLE_CONSTRAINTS
    WHERE TABLE_SCHEMA = DATABASE() AND CONSTRAINT_TYPE = 'CHECK'
    UNION ALL SELECT EVENT_OBJECT_TABLE, CONCAT('trigger ', TRIGGER_NAME) FROM information_schema.TRIGGERS
    WHERE EVENT_OBJECT_SCHEMA = DATABASE()";

const PARTLY_GRANTED: &str = "SELECT DISTINCT TABLE_NAME FROM information_schema.COLUMN_PRIVILEGES WHERE TABLE_SCHEMA = DATABASE()";

pub(crate) async fn describe(engine: &Mysql, pool: &Pool<Mysql>) -> Result<Catalog> {
    // The versions come first, so that a change during the other queries shows in them later.
    let queries = [
        (TABLES, &texts::<4>()[..]),
        (COLUMNS, &texts::<7>()),
        (INDEXES, &texts::<5>()),
        (PARTLY_GRANTED, &texts::<1>()),
        (FOREIGN_KEYS, &texts::<6>()),
        (EXTRAS, &texts::<2>()),
    ];
    let mut connection = pool.take().await?;
    let [listed, columns, indexes, partly_granted, foreign_keys, extras] =
        fetch_all(&mut connection, queries).await?;
    pool.give(connection);

    let mut tables = HashMap::new();
    for [name, version, kind, storage] in rows(&listed) {
        let table = Table {
            name: name.into(),
            engine: ENGINE,
            identity: format!("mysql:{}/{}/{name}", engine.identity, engine.database),
            version: version.into(),
            birth: version.into(),
            kind: if kind == "VIEW" { TableKind::View } else { TableKind::Table },
            isolation: if matches!(storage, "InnoDB" | "ROCKSDB" | "") {
                Isolation::Snapshots
            } else {
                Isolation::None
            },
            ..Table::default()
        };
        tables.insert(name, table);
    }

    for row in columns.rows() {
        if let Some(table) = tables.get_mut(fields::<1>(row)[0]) {
            table.columns.push(column(engine, row));
        }
    }

    for ((table, name), parts) in
        rows::<5>(&indexes).into_group_map_by(|it| (it[0], it[1])).into_iter().sorted()
    {
        let Some(table) = tables.get_mut(table) else { continue };
        let columns = parts
            .iter()
            .map(|part| part[4].to_owned())
            .filter(|name| !name.is_empty())
            .collect_vec();
        let non_unique = parts[0][2];
        let plain = parts.iter().all(|part| matches!(part[3], "BTREE" | "HASH"))
            && columns.iter().filter_map(|it| table.column(it)).count() == parts.len();
        let is_folded = |column: &Column| types::collation(&column.native).ends_with("_ci");
        if non_unique == "0" && columns.iter().filter_map(|name| table.column(name)).any(is_folded)
        {
            table.extras.push(format!("the case-insensitivity of ({})", columns.join(", ")));
        }
        match name {
            "PRIMARY" if plain => table.primary_key = columns,
            _ => table.indexes.push(Index {
                name: name.into(),
                columns,
                unique: non_unique == "0",
                plain,
                nulls_clash: false,
            }),
        }
    }

    for [name] in rows(&partly_granted) {
        if let Some(table) = tables.get_mut(name) {
            note_hidden_columns(engine, pool, table).await?;
        }
    }
    add_foreign_keys(engine, pool, &foreign_keys, &mut tables).await?;
    for [table, extra] in rows(&extras) {
        tables.get_mut(table).into_iter().for_each(|table| table.extras.push(extra.into()));
    }
    Ok(Catalog {
        instance: engine.instance.clone(),
        own_schema: None,
        tables: tables.into_values().collect(),
    })
}

fn column(engine: &Mysql, row: Row<'_>) -> Column {
    let [_, name, declared, collation, nullable, extra] = fields(row);
    let extra = extra.to_lowercase();
    // The type is spelled as either server takes it back, and labels without escapes.
    let declared = declared
        .split(r"\\")
        .map(|part| part.replace(r"\n", "\n").replace(r"\r", "\r").replace(r"\0", "\0"));
    let declared = match declared.format(r"\").to_string() {
        short if short == "geomcollection" => "geometrycollection".into(),
        declared => declared,
    };
    let native =
        if collation.is_empty() { declared } else { format!("{declared} COLLATE {collation}") };
    let upkeep = match () {
        () if extra.contains("auto_increment") => Upkeep::Identity,
        () if extra.contains("virtual")
            || extra.contains("stored")
            || extra.contains("persistent") =>
        {
            Upkeep::Generated
        }
        () if extra.contains("on update") => Upkeep::Stamp,
        () => Upkeep::None,
    };
    // MariaDB gives each default as SQL. MySQL does so only for expressions.
    let default = row.text(6).and_then(|text| {
        match text.strip_prefix("b'").and_then(|it| it.strip_suffix('\'')) {
            Some(bits) if types::base(&native) == "bit" => {
                u64::from_str_radix(bits, 2).ok().map(|it| Initial::Literal(it.to_string()))
            }
            _ if engine.is_mariadb && text.contains('\\') => Some(Initial::Expression),
            _ if engine.is_mariadb
                || extra.contains("default_generated")
                || text.starts_with("CURRENT_TIMESTAMP") =>
            {
                initial(text)
            }
            _ => Some(Initial::Literal(text.into())),
        }
    });
    Column {
        name: name.into(),
        ty: types::logical(&native),
        native,
        nullable: nullable == "YES",
        default,
        upkeep,
        is_hidden: extra.contains("invisible"),
    }
}

/// A login that may select only some columns is not shown the rest, nor always the foreign keys, whose
/// actions move no stamp. So the table's stamp is not trusted.
async fn note_hidden_columns(engine: &Mysql, pool: &Pool<Mysql>, table: &mut Table) -> Result<()> {
    let all = Statement::new(format!("SELECT * FROM {} LIMIT 0", engine.table(&table.name)));
    match pool.fetch(all, &texts::<1>()).await {
        Err(error) if !error.is_transient() => {
            table.access = Access::Shown;
            let stamps = table.columns.iter_mut().filter(|column| column.upkeep == Upkeep::Stamp);
            stamps.for_each(|column| column.upkeep = Upkeep::None);
            Ok(())
        }
        outcome => outcome.map(drop),
    }
}

async fn add_foreign_keys(
    engine: &Mysql,
    pool: &Pool<Mysql>,
    keys: &Batch,
    tables: &mut HashMap<&str, Table>,
) -> Result<()> {
    if keys.is_empty() {
        return Ok(());
    }
    let actions = pool.fetch(Statement::new(ACTIONS), &texts::<4>()).await?;
    let actions: HashMap<_, _> = rows(&actions)
        .map(|[table, name, delete, update]| ((table, name), [delete, update]))
        .collect();
    for ((child, name), parts) in
        rows::<6>(keys).into_group_map_by(|it| (it[0], it[1])).into_iter().sorted()
    {
        let Some(table) = tables.get_mut(child) else { continue };
        let [on_delete, on_update] = match actions.get(&(child, name)) {
            Some(rules) => rules.map(action),
            None => hidden_actions(engine, pool, table, name).await?,
        };
        let [_, _, _, parent, _, schema] = parts[0];
        table.foreign_keys.push(ForeignKey {
            name: name.into(),
            columns: parts.iter().map(|part| part[2].into()).collect(),
            parent: rowtide_core::schema::TableName {
                schema: (!schema.is_empty()).then(|| schema.into()),
                name: parent.into(),
            },
            parent_columns: parts.iter().map(|part| part[4].into()).collect(),
            on_delete,
            on_update,
        });
    }
    Ok(())
}

/// MariaDB shows a reader the actions of a foreign key only in the table's definition.
async fn hidden_actions(
    engine: &Mysql,
    pool: &Pool<Mysql>,
    table: &Table,
    key: &str,
) -> Result<[Action; 2]> {
    let show = Statement::new(format!("SHOW CREATE TABLE {}", engine.table(&table.name)));
    let shown = pool.fetch(show, &texts::<2>()).await?;
    let start = format!("CONSTRAINT {} FOREIGN KEY", engine.quote(key));
    let line = rows(&shown)
        .flat_map(|[_, sql]| sql.lines())
        .find(|line| line.trim_start().starts_with(&start));
    let rules = line.and_then(|line| line.rsplit_once(')')).unwrap_or_default().1;
    Ok(["ON DELETE ", "ON UPDATE "].map(|event| {
        let rule = rules.split_once(event).unwrap_or_default().1;
        action(rule.split(" ON ").next().unwrap_or_default().trim_end_matches(','))
    }))
}

pub(crate) async fn versions(
    engine: &Mysql,
    connection: &mut dyn Connection,
    tables: &[&Table],
) -> Result<Vec<String>> {
    let mut statement = Statement { repeats: true, ..Statement::new("") };
    let names = statement.bind_texts(engine, tables.iter().map(|it| &*it.name.name));
    statement.sql = format!("{TABLES} AND TABLE_NAME IN ({names})");
    let found = connection.fetch(statement, &texts::<4>()).await?;
    let found: HashMap<_, _> = rows(&found).map(|[name, version]| (name, version)).collect();
    Ok(tables
        .iter()
        .map(|it| found.get(&*it.name.name).copied().unwrap_or_default().into())
        .collect())
}
