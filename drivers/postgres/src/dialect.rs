//! PostgreSQL's SQL.

use itertools::Itertools;
use rowtide_core::cursor::Gauge;
use rowtide_core::digest::ODD;
use rowtide_core::driver::Purpose;
use rowtide_core::schema::{Access, Column, Index, Table, TableKind, TableName, Type, Upkeep};
use rowtide_core::value::{Timestamp, Value};
use rowtide_sql::{Deferral, Dialect, Quoted, Statement, ddl};

use crate::engine::Postgres;
use crate::types;

impl Dialect for Postgres {
    fn takes_name(&self, name: &str) -> bool {
        name.len() <= 63
    }

    fn tells_case_apart(&self) -> bool {
        true
    }

    fn table(&self, name: &TableName) -> Quoted {
        self.quote(&name.name).within(&self.quote(name.schema.as_ref().unwrap_or(&self.schema)))
    }

    /// A table that inherits from another is synced as a table of its own.
    fn rows_of(&self, table: &Table) -> String {
        format!(
            "{}{}",
            if table.kind == TableKind::Table { "ONLY " } else { "" },
            self.table(&table.name)
        )
    }

    fn placeholder(&self, number: usize, column: &Column) -> String {
        types::inward(&format!("${number}"), column)
    }

    fn parameter(&self, number: usize, column: Option<&Column>) -> String {
        match column {
            Some(column) => format!("({}::{})", self.placeholder(number, column), column.native),
            None => format!("${number}"),
        }
    }

    /// A cast would keep the column's name, and `ORDER BY` would then sort the carrier.
    fn read(&self, column: &Column) -> String {
        let name = self.quote(&column.name).to_string();
        types::outward(&name, column).map_or(name, |carried| format!("{carried} AS rowtide_value"))
    }

    fn read_back(&self, number: usize, column: &Column) -> Option<String> {
        types::outward(&self.placeholder(number, column), column)
    }

    fn has_ranges(&self, _: &Column) -> bool {
        true
    }

    fn any_key(&self, columns: &[Column], keys: &[Vec<String>]) -> String {
        let typed = |key: &Vec<String>| {
            key.iter()
                .zip(columns)
                .map(|(it, column)| format!("{it}::{}", column.native))
                .join(", ")
        };
        let names = columns.iter().map(|column| self.quote(&column.name)).join(", ");
        format!("({names}) IN (VALUES ({}))", keys.iter().map(typed).join("), ("))
    }

    fn at_or_above(&self, gauge: &Gauge, from: i64, _: &mut Statement) -> String {
        match gauge {
            // A column without a zone takes no notice of the offset.
            Gauge::Stamp(column) => {
                let from = Value::Timestamp(Timestamp::from_micros(from));
                format!("{} >= '{from}+00'", self.quote(&column.name))
            }
            Gauge::Counter(column) => format!("{} >= {from}", self.quote(&column.name)),
            // A row has the low 32 bits of an id that lies below the snapshot's end.
            Gauge::Transaction => format!(
                "((xmin::text::int8 - {from}) & 4294967295) < (SELECT txid_snapshot_xmax(txid_current_snapshot()) - {from})"
            ),
        }
    }

    /// A double is exact to the microsecond for a century around now, and much faster than `numeric`.
    fn micros(&self, column: &Column) -> String {
        let name = self.quote(&column.name);
        format!(
            "CASE WHEN {name} BETWEEN '1910-01-01' AND '2037-01-01' THEN (date_part('epoch', {name}) * 1000000)::int8 \
             WHEN NOT isfinite({name}) OR {name} > '290000-01-01' THEN {ODD} + hashtext({name}::text) \
             ELSE (extract(epoch FROM {name}) * 1000000)::int8 END"
        )
    }

    fn number(&self, column: &Column) -> String {
        let name = self.quote(&column.name).to_string();
        types::outward(&name, column).unwrap_or(name)
    }

    fn quotient(&self, number: &str, column: Option<&Column>, divisor: i64) -> String {
        match column.map(|column| column.ty) {
            Some(Type::Decimal(_)) => format!("div({number}, {divisor})"),
            _ => format!("({number} / {divisor})"),
        }
    }

    fn has_digests(&self) -> bool {
        true
    }

    /// What the server would send has the client's encoding, and keeps its padding.
    fn hash(&self, column: &Column) -> Option<String> {
        let (name, base) =
            (self.quote(&column.name).to_string(), types::Native::of(&column.native).base);
        let bytes = match (types::outward(&name, column), column.ty) {
            (Some(text), _) => format!("textsend({text})"),
            (_, Type::Bytes(_)) => name,
            _ if base == "bpchar" || base.starts_with("character(") => {
                format!("bpcharsend({name})")
            }
            _ => format!("textsend({name}::text)"),
        };
        Some(format!("('x' || encode(substr(sha256({bytes}), 1, 7), 'hex'))::bit(56)::int8"))
    }

    /// As text, equal values could differ: 0 and -0, or 1.0 and 1.00 in a document.
    fn fingerprint(&self, columns: &[(String, &Column)]) -> String {
        let part = |(name, column): &(String, &Column)| match column.ty {
            Type::Float32 | Type::Float64 => format!("{name} + 0"),
            Type::Json => format!("jsonb_hash_extended({name}, 0)"),
            _ => name.clone(),
        };
        format!("ROW({})::text", columns.iter().map(part).join(", "))
    }

    fn checksum(&self, fingerprint: &str) -> String {
        format!("hashtextextended({fingerprint}, 0)")
    }

    /// `TRUNCATE` and a rewriting `ALTER` ignore snapshots, so the tables are locked against them
    /// before the first query takes the snapshot. That needs the right to read the whole table. Without
    /// it, the table's version shows them.
    fn begin_read(&self, tables: &[&Table]) -> String {
        let tables = tables
            .iter()
            .filter(|table| table.kind != TableKind::View && table.access == Access::Whole)
            .map(|it| self.rows_of(it))
            .join(", ");
        let lock = if tables.is_empty() {
            tables
        } else {
            format!("LOCK TABLE {tables} IN ACCESS SHARE MODE; ")
        };
        format!("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {lock}SELECT 1")
    }

    fn haste(&self) -> Option<[&'static str; 2]> {
        Some(["SET lock_timeout = '1s'", "SET lock_timeout = '60s'"])
    }

    fn begin_write(&self, purpose: Purpose) -> String {
        format!("BEGIN {}", rowtide_sql::isolation_level(purpose))
    }

    fn deferral(&self) -> Deferral {
        Deferral::UntilCommit("SET CONSTRAINTS ALL DEFERRED")
    }

    fn few_rows(&self) -> usize {
        16
    }

    fn stage(&self) -> Quoted {
        self.quote("rowtide_stage").within(&self.quote("pg_temp"))
    }

    /// The planner takes every page for uncached, and would hash a whole table to update a tenth of it.
    /// Forbidding that outright would be ruinous where no index serves.
    fn create_stage(&self, definitions: &str) -> String {
        format!(
            "CREATE TEMPORARY TABLE {} ({definitions}); SET LOCAL seq_page_cost = 20",
            self.stage()
        )
    }

    fn drop_stage(&self) -> String {
        format!("DROP TABLE IF EXISTS {}; SET LOCAL seq_page_cost TO DEFAULT", self.stage())
    }

    fn staged_type(&self, column: &Column) -> String {
        types::carrier(column).unwrap_or_else(|| types::Native::of(&column.native).base.into())
    }

    fn unstaged(&self, value: &str, column: &Column) -> String {
        types::inward(value, column)
    }

    /// `COPY` casts nothing.
    fn insert_from_stage(&self, table: &Table, columns: &[Column]) -> Option<String> {
        columns.iter().find_map(types::carrier)?;
        let names = columns.iter().map(|column| self.quote(&column.name)).join(", ");
        Some(format!("INSERT INTO {} ({names}) OVERRIDING SYSTEM VALUE", self.table(&table.name)))
    }

    /// A sequence is never set back. One that has not been used shows no value, so it is asked for one.
    fn advance_identities(&self, table: &Table) -> Vec<Statement> {
        let advance = |column: &Column| {
            let highest = format!(
                "SELECT max({})::numeric AS top FROM {}",
                self.quote(&column.name),
                self.rows_of(table)
            );
            Statement::new(format!(
                "SELECT setval(seqrelid, least(top, seqmax)::int8) FROM pg_sequence, ({highest}) t \
                 WHERE CASE WHEN seqrelid = pg_get_serial_sequence($1, $2)::regclass AND seqincrement > 0 \
                 THEN top >= coalesce(pg_sequence_last_value(seqrelid) + 1, nextval(seqrelid)) END"
            ))
            .with(Value::Text(&self.table(&table.name).to_string()))
            .with(Value::Text(&column.name))
        };
        table
            .columns
            .iter()
            .filter(|column| column.upkeep == Upkeep::Identity)
            .map(advance)
            .collect()
    }
}

impl ddl::Style for Postgres {
    fn alter_column(&self, from: &Column, to: &Column) -> String {
        let retype = (from.native != to.native).then(|| format!("TYPE {}", to.native));
        let steps = retype.into_iter().chain(to.nullable.then(|| "DROP NOT NULL".into()));
        steps.map(|step| format!("ALTER {} {step}", self.quote(&to.name))).join(", ")
    }

    fn drop_index(&self, table: &Table, index: &Index) -> String {
        let name = TableName { name: index.name.clone(), ..table.name.clone() };
        format!("DROP INDEX {}", self.table(&name))
    }

    fn column_options(&self, column: &Column) -> Option<String> {
        match (column.upkeep, column.ty) {
            (Upkeep::Identity, Type::Int { .. }) => Some("GENERATED BY DEFAULT AS IDENTITY".into()),
            (Upkeep::Identity, _) => None,
            _ => ddl::default_value(column, "CURRENT_TIMESTAMP")
                .map(|value| format!("DEFAULT {value}")),
        }
    }
}
