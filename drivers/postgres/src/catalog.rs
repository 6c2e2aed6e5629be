//! Reads PostgreSQL's catalog, in a handful of queries whatever the number of tables.

use std::collections::HashMap;

use itertools::Itertools;
use rowtide_core::Result;
use rowtide_core::schema::{
    Access, Action, Catalog, Column, ForeignKey, Index, Initial, Table, TableKind, TableName,
    Upkeep,
};
use rowtide_sql::catalog::{initial, rows, texts};
use rowtide_sql::{Connection, Engine, Pool, Statement, fetch_all};

use crate::engine::{ENGINE, Postgres};
use crate::types;

/// The relations of users, as `c` in `n`. A partition is read through its parent.
const RELATIONS: &str = "
    pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    AND c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'";

/// All that can change rows and leave their `xmin` alone: a table or partition swapped in, a column
/// added anew, a changed virtual column, and a restore, which restarts the server. A type that is not
/// built in may rest on any enum or composite type, so a change to any of those counts.
const VERSION: &str = "
    concat_ws('/', c.oid, extract(epoch FROM pg_postmaster_start_time()),
        CASE WHEN NOT has_table_privilege(c.oid, 'SELECT') THEN concat(pg_relation_filenode(c.oid),
            (SELECT sum(pg_relation_filenode(relid)::int8) FROM pg_partition_tree(c.oid))) END,
        CASE c.relkind WHEN 'p' THEN (SELECT string_agg(relid::oid::text, ',' ORDER BY relid) FROM pg_partition_tree(c.oid)) END,
        (SELECT string_agg(concat_ws(':', a.attnum, a.atttypid, a.atttypmod,
                    CASE WHEN a.attgenerated <> '' THEN (SELECT d.oid FROM pg_attrdef d WHERE (d.adrelid, d.adnum) = (c.oid, a.attnum)) END,
                    CASE WHEN a.atttypid >= 16384 THEN md5(concat(
                        (SELECT string_agg(enumlabel, ',' ORDER BY oid) FROM pg_enum),
                        (SELECT string_agg(concat_ws(':', f.attrelid, f.attnum, f.atttypid), ',' ORDER BY f.attrelid, f.attnum)
                         FROM pg_class r JOIN pg_attribute f ON f.attrelid = r.oid AND r.relkind = 'c'))) END), ',' ORDER BY a.attnum)
         FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped))";

const SERVER: &str = "
    SELECT concat(system_identifier, '/', current_database()), extract(epoch FROM pg_postmaster_start_time())::text
    FROM pg_control_system()";

/// Each type that is not built in: its oid, its name, and what it rests on.
pub(crate) const OWN_TYPES: &str = "
    WITH RECURSIVE t (oid, base, typmod) AS (
        SELECT oid, oid, -1 FROM pg_type WHERE typnamespace <> 'pg_catalog'::regnamespace
        UNION ALL SELECT t.oid, typbasetype, typtypmod FROM t JOIN pg_type d ON d.oid = base AND typtype = 'd')
    SELECT t.oid::text, format_type(t.oid, NULL),
           CASE WHEN typnamespace = 'pg_catalog'::regnamespace THEN format_type(base, typmod)
                WHEN typname = 'citext' THEN 'text' WHEN typtype = 'e' THEN 'enum' ELSE 'user-defined' END
    FROM t JOIN pg_type b ON b.oid = base AND typtype <> 'd'";

/// Partitions and the tables of extensions count as views: they are synced only when named.
fn tables_query() -> String {
    format!(
        "SELECT c.oid::text, n.nspname::text, c.relname::text,
            CASE WHEN c.relispartition OR c.oid IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e')
                   OR c.relkind = 'p' AND EXISTS (SELECT FROM pg_partition_tree(c.oid) p JOIN pg_foreign_table ON ftrelid = p.relid)
            THEN 'v' ELSE c.relkind::text END, {VERSION}
         FROM {RELATIONS}"
    )
}

fn columns_query() -> String {
    format!(
        "SELECT c.oid::text, a.attnum::text, a.attname::text, a.atttypid::text, format_type(a.atttypid, a.atttypmod),
            a.attnotnull::text, pg_get_expr(d.adbin, d.adrelid),
            CASE WHEN a.attgenerated <> '' THEN 'generated'
                 WHEN a.attidentity <> '' OR pg_get_expr(d.adbin, d.adrelid) LIKE 'nextval(%' THEN 'identity' END
         FROM {RELATIONS} JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
         LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (c.oid, a.attnum) ORDER BY c.oid, a.attnum"
    )
}

/// `to_jsonb` reads a column that older servers lack.
fn indexes_query() -> String {
    format!(
        "SELECT c.oid::text, x.relname::text, i.indisprimary::text, (i.indisunique OR i.indisexclusion)::text,
            (i.indexprs IS NULL AND i.indpred IS NULL AND NOT i.indisexclusion AND x.relam = 403)::text,
            to_jsonb(i) ->> 'indnullsnotdistinct',
            concat_ws(' ', array_to_string(i.indkey[0:i.indnkeyatts - 1], ' '),
                CASE WHEN i.indexprs IS NOT NULL THEN (SELECT string_agg(refobjsubid::text, ' ') FROM pg_depend
                    WHERE (classid, objid, refobjid) = ('pg_class'::regclass, x.oid, c.oid)) END)
         FROM {RELATIONS} JOIN pg_index i ON i.indrelid = c.oid AND i.indisvalid JOIN pg_class x ON x.oid = i.indexrelid
         ORDER BY x.oid"
    )
}

const FOREIGN_KEYS: &str = "
    SELECT conrelid::text, conname::text, array_to_string(conkey, ' '), confrelid::text, array_to_string(confkey, ' '),
           confdeltype::text, confupdtype::text
    FROM pg_constraint WHERE contype = 'f' AND conparentid = 0 ORDER BY oid";

/// For each table that the login may read only in part, the other columns.
const WITHHELD: &str = "
    SELECT c.oid::text, a.attname::text FROM pg_class c LEFT JOIN pg_attribute a ON a.attrelid = c.oid
    AND a.attnum > 0 AND NOT a.attisdropped AND NOT has_column_privilege(c.oid, a.attnum, 'SELECT')
    WHERE c.oid IN (SELECT attrelid FROM pg_attribute WHERE attacl IS NOT NULL)
    AND NOT has_table_privilege(c.oid, 'SELECT') AND has_any_column_privilege(c.oid, 'SELECT')";

const EXTRAS: &str = "
    SELECT conrelid::text, 'check ' || conname FROM pg_constraint WHERE contype = 'c'
    UNION ALL SELECT tgrelid::text, 'trigger ' || tgname FROM pg_trigger WHERE NOT tgisinternal";

pub(crate) async fn describe(engine: &Postgres, pool: &Pool<Postgres>) -> Result<Catalog> {
    let mut connection = pool.take().await?;
    connection.run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
    let [tables, columns, indexes] = [tables_query(), columns_query(), indexes_query()];
    let queries = [
        (SERVER, &texts::<2>()[..]),
        (&tables, &texts::<5>()),
        (OWN_TYPES, &texts::<3>()),
        (&columns, &texts::<8>()),
        (&indexes, &texts::<7>()),
        (FOREIGN_KEYS, &texts::<7>()),
        (EXTRAS, &texts::<2>()),
        (WITHHELD, &texts::<2>()),
    ];
    let [server, listed, own_types, columns, indexes, foreign_keys, extras, withheld] =
        fetch_all(&mut connection, queries).await?;
    connection.run("COMMIT").await?;
    pool.give(connection);

    let [database, instance] = rows(&server).next().unwrap_or_default();
    let mut tables = HashMap::new();
    for [oid, schema, name, kind, version] in rows(&listed) {
        let table = Table {
            name: engine.name(&TableName { schema: Some(String::from(schema)), name: name.into() }),
            engine: ENGINE,
            identity: format!("postgres:{database}/{schema}/{name}"),
            version: version.into(),
            birth: oid.into(),
            kind: match kind {
                "r" => TableKind::Table,
                "p" => TableKind::Partitioned,
                _ => TableKind::View,
            },
            ..Table::default()
        };
        tables.insert(oid, table);
    }

    let bases: HashMap<_, _> = rows(&own_types).map(|[oid, _, base]| (oid, base)).collect();
    let mut names = HashMap::new();
    for [oid, number, name, type_oid, native, not_null, default, upkeep] in rows(&columns) {
        let Some(table) = tables.get_mut(oid) else { continue };
        let native =
            bases.get(type_oid).map_or(native.into(), |base| format!("{native} /* {base} */"));
        let upkeep = match upkeep {
            "generated" => Upkeep::Generated,
            "identity" => Upkeep::Identity,
            _ => Upkeep::None,
        };
        names.insert((oid, number), name);
        table.columns.push(Column {
            name: name.into(),
            ty: types::logical(&native),
            native,
            nullable: not_null == "false",
            default: default_of(default).filter(|_| upkeep == Upkeep::None),
            upkeep,
            is_hidden: false,
        });
    }
    let named = |oid, numbers: &str| -> Vec<String> {
        numbers
            .split(' ')
            .filter_map(|number| Some((*names.get(&(oid, number))?).to_owned()))
            .unique()
            .collect()
    };

    for [oid, name, primary, unique, plain, nulls_clash, numbers] in rows(&indexes) {
        let Some(table) = tables.get_mut(oid) else { continue };
        let [primary, unique, plain, nulls_clash] =
            [primary, unique, plain, nulls_clash].map(|flag| flag == "true");
        match primary {
            true => table.primary_key = named(oid, numbers),
            false => table.indexes.push(Index {
                name: name.into(),
                columns: named(oid, numbers),
                unique,
                plain,
                nulls_clash,
            }),
        }
    }
    for [oid, name, numbers, parent_oid, parent_numbers, on_delete, on_update] in
        rows(&foreign_keys)
    {
        let parent = tables.get(parent_oid).map(|parent| parent.name.clone());
        let Some((table, parent)) = tables.get_mut(oid).zip(parent) else { continue };
        table.foreign_keys.push(ForeignKey {
            name: name.into(),
            columns: named(oid, numbers),
            parent,
            parent_columns: named(parent_oid, parent_numbers),
            on_delete: action(on_delete),
            on_update: action(on_update),
        });
    }
    for (oid, names) in rows(&withheld).map(|[oid, name]| (oid, name)).into_group_map() {
        let denied = names.into_iter().filter(|name| !name.is_empty()).map(String::from).collect();
        tables.entry(oid).and_modify(|table| table.access = Access::Except(denied));
    }
    for [oid, extra] in rows(&extras) {
        tables.entry(oid).and_modify(|table| table.extras.push(extra.into()));
    }
    Ok(Catalog {
        instance: instance.into(),
        own_schema: Some(engine.schema.clone()),
        tables: tables.into_values().collect(),
    })
}

pub(crate) async fn versions(
    engine: &Postgres,
    connection: &mut dyn Connection,
    tables: &[&Table],
) -> Result<Vec<String>> {
    let mut statement = Statement { repeats: true, ..Statement::new("") };
    let names = tables
        .iter()
        .map(|it| [&**it.name.schema.as_ref().unwrap_or(&engine.schema), &it.name.name]);
    let listed = names.clone().map(|name| statement.bind_texts(engine, name)).join("), (");
    statement.sql = format!(
        "SELECT n.nspname::text, c.relname::text, {VERSION} FROM {RELATIONS} WHERE (n.nspname, c.relname) IN (({listed}))"
    );
    let found = connection.fetch(statement, &texts::<3>()).await?;
    let found: HashMap<_, _> =
        rows(&found).map(|[schema, name, version]| ([schema, name], version)).collect();
    Ok(names.map(|name| found.get(&name).copied().unwrap_or_default().into()).collect())
}

/// The catalog adds a cast to most constants, as in `'new'::character varying`.
fn default_of(expression: &str) -> Option<Initial> {
    let is_type =
        |name: &str| !name.contains('\'') && name.matches('(').count() == name.matches(')').count();
    initial(
        expression
            .rsplit_once("::")
            .filter(|(_, name)| is_type(name))
            .map_or(expression, |(value, _)| value),
    )
}

fn action(code: &str) -> Action {
    match code {
        "c" => Action::Cascade,
        "n" => Action::SetNull,
        "d" => Action::SetDefault,
        _ => Action::Refuse,
    }
}
