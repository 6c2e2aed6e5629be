//! Transact-SQL.

use std::fmt::Display;

use itertools::Itertools;
use rowtide_core::cursor::Gauge;
use rowtide_core::driver::Purpose;
use rowtide_core::schema::{Column, Table, TableKind, TableName, Type, Upkeep};
use rowtide_core::value::{Timestamp, Value};
use rowtide_sql::{Deferral, Dialect, Quoted, Reseed, Statement};

use crate::connection::{self, STAGE};
use crate::design::literal;
use crate::engine::{Mssql, OWN_SCHEMA, UTF8};
use crate::types;

impl Dialect for Mssql {
    fn takes_name(&self, name: &str) -> bool {
        name.encode_utf16().count() <= 128
    }

    fn quote(&self, name: &str) -> Quoted {
        connection::quote(name)
    }

    fn table(&self, name: &TableName) -> Quoted {
        self.quote(&name.name).within(&self.quote(name.schema.as_deref().unwrap_or(OWN_SCHEMA)))
    }

    fn locked_rows_of(&self, table: &Table) -> String {
        format!("{} WITH (TABLOCK)", self.rows_of(table))
    }

    /// An update lock would still let a new child find its parent.
    fn row_locks(&self) -> [&'static str; 2] {
        [" WITH (XLOCK, ROWLOCK)", ""]
    }

    fn placeholder(&self, number: usize, column: &Column) -> String {
        types::inward(&format!("@P{number}"), column)
    }

    fn parameter(&self, number: usize, column: Option<&Column>) -> String {
        column.map_or(format!("@P{number}"), |column| self.placeholder(number, column))
    }

    fn read(&self, column: &Column) -> String {
        types::outward(&self.quote(&column.name).to_string(), column)
    }

    fn read_back(&self, number: usize, column: &Column) -> Option<String> {
        let is_parsed = matches!(types::Native::of(&column.native).base, "xml" | "hierarchyid");
        is_parsed.then(|| types::outward(&self.placeholder(number, column), column))
    }

    fn one_row(&self, columns: &str, from: &str, order: Option<&dyn Display>, skip: u64) -> String {
        match order {
            Some(column) => format!(
                "SELECT {columns} FROM {from} ORDER BY {column} OFFSET {skip} ROWS FETCH NEXT 1 ROWS ONLY"
            ),
            None => format!("SELECT TOP (1) {columns} FROM {from}"),
        }
    }

    fn count(&self) -> &'static str {
        "COUNT_BIG"
    }

    /// Index 0 is a heap, and 1 a clustered index.
    fn estimate_rows(&self, table: &Table) -> Option<String> {
        Some(format!(
            "SELECT SUM(p.rows) FROM sys.partitions AS p WHERE p.object_id = OBJECT_ID({}) AND p.index_id IN (0, 1)",
            literal(&self.table(&table.name).to_string())
        ))
    }

    fn has_ranges(&self, _: &Column) -> bool {
        true
    }

    /// A join to a list of values compiles much sooner than hundreds of alternatives.
    fn any_key(&self, columns: &[Column], keys: &[Vec<String>]) -> String {
        let names = (0..columns.len()).map(|at| format!("rowtide_{at}")).collect_vec();
        let same = columns
            .iter()
            .zip(&names)
            .map(|(it, name)| format!("{} = k.{name}", self.quote(&it.name)));
        format!(
            "EXISTS (SELECT 1 FROM (VALUES ({})) AS k ({}) WHERE {})",
            keys.iter().map(|key| key.join(", ")).join("), ("),
            names.join(", "),
            same.format(" AND ")
        )
    }

    fn position(&self, counter: &Column, position: i64) -> String {
        match counter.native.as_str() {
            "rowversion" => format!("0x{position:016x}"),
            _ => self.bigint(&position.to_string()),
        }
    }

    /// The bound is not cast to the column's type, which would round it.
    fn at_or_above(&self, gauge: &Gauge, from: i64, _: &mut Statement) -> String {
        match gauge {
            Gauge::Stamp(column) => {
                let from = Value::Timestamp(Timestamp::from_micros(from));
                format!("{} >= CAST('{from}' AS datetime2)", self.quote(&column.name))
            }
            Gauge::Counter(column) => {
                format!("{} >= {}", self.quote(&column.name), self.position(column, from))
            }
            Gauge::Transaction => "1 = 1".into(),
        }
    }

    fn micros(&self, column: &Column) -> String {
        let stamp = match column.ty {
            Type::Zoned(_) => {
                format!("CAST(SWITCHOFFSET({}, '+00:00') AS datetime2)", self.read(column))
            }
            _ => self.read(column),
        };
        format!("DATEDIFF_BIG(microsecond, CAST('1970-01-01' AS datetime2), {stamp})")
    }

    /// A literal above 2^31 is a decimal, and dividing by or into one keeps the fraction.
    fn quotient(&self, number: &str, column: Option<&Column>, divisor: i64) -> String {
        let divisor = self.bigint(&divisor.to_string());
        match column.map(|column| column.ty) {
            Some(Type::Decimal(_)) => format!("(({number} - {number} % {divisor}) / {divisor})"),
            _ => format!("({number} / {divisor})"),
        }
    }

    fn has_digests(&self) -> bool {
        true
    }

    /// A cast to `binary` keeps the first bytes, and one to `bigint` puts zeros before them.
    fn hash(&self, column: &Column) -> Option<String> {
        let value = self.read(column);
        let bytes = match column.ty {
            Type::Uuid => format!("LOWER(CAST({value} AS char(36)))"),
            Type::Text(length) if self.has_utf8 => {
                let most = length.limit().map(|units| units.saturating_mul(3));
                format!(
                    "CAST({value} COLLATE {UTF8} AS {})",
                    types::sized("varchar", most, types::MAX_BYTES)
                )
            }
            Type::Bytes(length) => format!(
                "CAST({value} AS {})",
                types::sized("varbinary", length.limit(), types::MAX_BYTES)
            ),
            _ => return None,
        };
        Some(format!("CAST(CAST(HASHBYTES('SHA2_256', {bytes}) AS binary(7)) AS bigint)"))
    }

    /// Text is hashed apart, so that no collation, padding or length limit comes into it.
    fn fingerprint(&self, columns: &[(String, &Column)]) -> String {
        /// So many parts stay within the arguments and the 8,000 bytes of `CONCAT`.
        const PARTS: usize = 100;
        let hash = |value: String| format!("HASHBYTES('SHA2_256', {value})");
        // A GUID spells 16 bytes alike on every implementation of the dialect.
        let hex = |value: String| {
            format!(
                "CAST(CAST(CAST({} AS binary(16)) AS uniqueidentifier) AS varchar(36))",
                hash(value)
            )
        };
        let joined = |parts: &[String]| format!("CONCAT({}, '')", parts.join(", ',', "));
        let part = |(name, column): &(String, &Column)| {
            let value = types::outward(name, column);
            match column.ty {
                _ if column.native == "rowversion" => hex(format!("CAST({value} AS varbinary(8))")),
                Type::Text(_) | Type::Bytes(_) => hex(value),
                Type::Float32 | Type::Float64 => {
                    format!("CONVERT(varchar(64), CAST({value} AS float) + 0, 3)")
                }
                ty if ty.second_digits().is_some() || ty == Type::Date => {
                    format!("CONVERT(varchar(64), {value}, 121)")
                }
                _ => format!("CAST({value} AS varchar(64))"),
            }
        };
        let mut parts = columns.iter().map(part).collect_vec();
        if parts.len() > PARTS {
            parts = parts.chunks(PARTS).map(|parts| hex(joined(parts))).collect();
        }
        hash(joined(&parts))
    }

    fn checksum(&self, fingerprint: &str) -> String {
        format!("CAST(CAST(CAST({fingerprint} AS binary(8)) AS bigint) AS decimal(38,0))")
    }

    /// A snapshot begins with the first read of a table.
    fn begin_read(&self, tables: &[&Table]) -> String {
        if !self.has_snapshots {
            return self.begin_write(Purpose::Change);
        }
        let first = tables.iter().find(|table| table.kind != TableKind::View);
        let read = first.and_then(|table| {
            // A query that names no column needs the right to read them all.
            let column = self.quote(&table.columns.first()?.name);
            let value = format!("CASE WHEN {column} IS NULL THEN 0 ELSE 1 END");
            Some(format!("; {}", self.one_row(&value, &self.rows_of(table), None, 0)))
        });
        format!(
            "SET TRANSACTION ISOLATION LEVEL SNAPSHOT; BEGIN TRANSACTION{}",
            read.unwrap_or_default()
        )
    }

    fn haste(&self) -> Option<[&'static str; 2]> {
        Some(["SET LOCK_TIMEOUT 1000", "SET LOCK_TIMEOUT 60000"])
    }

    /// A level outlasts its transaction, so each sets its own.
    fn begin_write(&self, purpose: Purpose) -> String {
        format!("SET TRANSACTION {}; BEGIN TRANSACTION", rowtide_sql::isolation_level(purpose))
    }

    fn hold(&self, table: &Table) -> Option<String> {
        let rows = format!("{} WITH (TABLOCK, HOLDLOCK)", self.rows_of(table));
        Some(self.one_row("1", &rows, None, 0))
    }

    fn rollback(&self) -> &'static str {
        "IF @@TRANCOUNT > 0 ROLLBACK; SET TRANSACTION ISOLATION LEVEL READ COMMITTED"
    }

    fn deferral(&self) -> Deferral {
        Deferral::Never
    }

    fn few_rows(&self) -> usize {
        16
    }

    fn stage(&self) -> Quoted {
        self.quote(STAGE)
    }

    fn staged_type(&self, column: &Column) -> String {
        types::carrier(column)
    }

    fn unstaged(&self, value: &str, column: &Column) -> String {
        types::inward(value, column)
    }

    fn create_stage(&self, definitions: &str) -> String {
        format!("CREATE TABLE {STAGE} ({definitions})")
    }

    fn drop_stage(&self) -> String {
        format!("DROP TABLE IF EXISTS {STAGE}")
    }

    fn update_from_stage(&self, table: &Table, set: &[(Quoted, String)], on: &str) -> String {
        let set = set.iter().map(|(to, value)| format!("{to} = {value}")).join(", ");
        format!("UPDATE t SET {set} FROM {} AS t JOIN {STAGE} AS s ON {on}", self.rows_of(table))
    }

    fn delete_staged(&self, table: &Table, held: &str, staged: &str) -> String {
        let table = self.rows_of(table);
        format!("DELETE t FROM {table} AS t WHERE {held} IN (SELECT {staged} FROM {STAGE} AS s)")
    }

    fn reseed(&self, table: &Table) -> Option<Reseed> {
        let identity = table.columns.iter().find(|column| column.upkeep == Upkeep::Identity)?;
        let (column, table) = (self.quote(&identity.name), self.rows_of(table));
        let name = literal(&table);
        Some(Reseed {
            lock: format!("SELECT TOP (1) {column} FROM {table} WITH (TABLOCKX, HOLDLOCK)"),
            get: format!("SELECT IDENT_CURRENT({name})"),
            set: Box::new(move |last| {
                format!("DBCC CHECKIDENT ({name}, RESEED, {last}) WITH NO_INFOMSGS")
            }),
        })
    }

    /// An identity moves past an inserted value by itself.
    fn advance_identities(&self, _: &Table) -> Vec<Statement> {
        Vec::new()
    }
}
