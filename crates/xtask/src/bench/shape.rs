//! The tables that the benchmark syncs: an ordinary one, and others that each differ from it in one way.

pub const NAME: &str = "orders";
/// The ordinary primary key, which counts from 1.
pub const KEY: &str = "id";
/// The time of a row's last change.
pub const STAMP: &str = "updated_at";
/// A column that can be raised by one to change a row.
pub const COUNTER: &str = "quantity";
/// Counts from 1 where the key does not.
const NUMBER: &str = "n";

/// Far enough back that no generated stamp falls within a cursor's overlap.
pub const EPOCH: &str = "2020-01-01 00:00:00";

/// A type that every dialect has.
#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    /// Spelled alike everywhere, and printed alike too.
    Standard(&'static str),
    Double,
    Boolean,
    Date,
    /// In microseconds, with no zone.
    DateTime,
    /// An instant in microseconds, which the server maintains if it can.
    Stamp,
    Uuid,
    /// Text of any length.
    Document,
}

#[derive(Clone)]
pub struct Column {
    pub name: String,
    pub kind: Type,
    pub nullable: bool,
    /// The value of row `n`, in SQL that every dialect reads. For a date or a time, it is the
    /// number of microseconds since [`EPOCH`], and for a UUID its 32 digits.
    pub value: String,
}

/// Some tables that are all alike.
#[derive(Clone)]
pub struct Shape {
    /// It begins the names of databases.
    pub name: &'static str,
    pub tables: u32,
    /// In each table.
    pub rows: u32,
    pub columns: Vec<Column>,
    pub key: &'static [&'static str],
    /// Whether the stamp has an index.
    pub has_index: bool,
    /// Whether a change deletes half of the rows, and not just a hundred.
    pub loses_half: bool,
}

impl Shape {
    /// One table with twelve columns of ordinary types, about 170 bytes a row.
    #[rustfmt::skip]
    pub fn ordinary(rows: u32) -> Self {
        let columns = vec![
            required(KEY, Type::Standard("BIGINT"), "n"),
            required("customer_id", Type::Standard("INTEGER"), "n * 7919 % 250000"),
            required(COUNTER, Type::Standard("SMALLINT"), "n * 31 % 500"),
            required("price", Type::Standard("DECIMAL(12,2)"), "n * 104729 % 10000000 * 0.01"),
            required("weight", Type::Double, "SQRT(n * 613 % 1000000)"),
            required("status", Type::Standard("VARCHAR(16)"),
                "CASE n % 4 WHEN 0 THEN 'new' WHEN 1 THEN 'paid' WHEN 2 THEN 'shipped' ELSE 'delivered' END"),
            required("email", Type::Standard("VARCHAR(64)"), "CONCAT('customer', n * 7919 % 250000, '@example.com')"),
            optional("note", Type::Standard("TEXT"),
                "CASE WHEN n % 10 <> 0 THEN CONCAT('Grüße, ', MD5(CONCAT('a', n)), ' ', MD5(CONCAT('b', n)), \
                 ' ', SUBSTR(MD5(CONCAT('c', n)), 1, CASE n % 3 WHEN 0 THEN 8 WHEN 1 THEN 20 ELSE 32 END)) END"),
            required("ordered_on", Type::Date, "n % 1500 * 86400000000"),
            optional("shipped_at", Type::DateTime, "CASE WHEN n % 4 > 1 THEN n * 982451653 % 126230400000000 END"),
            required("paid", Type::Boolean, "n % 4 <> 0"),
            required(STAMP, Type::Stamp, "n * 1000003 % 126230400000000"),
        ];
        Self { name: "ordinary", tables: 1, rows, columns, key: &[KEY], has_index: true, loses_half: false }
    }

    /// Their size is fixed.
    pub fn many_tables(_rows: u32) -> Self {
        Self { name: "200_tables", tables: 200, ..Self::ordinary(500) }
    }

    pub fn text_key(rows: u32) -> Self {
        let code = "CONCAT('Größe-', MD5(CONCAT('k', n)))";
        Self::ordinary(rows).keyed("text_key", Type::Standard("VARCHAR(64)"), code)
    }

    pub fn uuid_key(rows: u32) -> Self {
        Self::ordinary(rows).keyed("uuid_key", Type::Uuid, "MD5(CONCAT('k', n))")
    }

    /// Those of the survey. Most have a fifth of the `rows`.
    pub fn all(rows: u32) -> Vec<Self> {
        let usual = Self::ordinary(rows / 5);
        let named = |name| Self { name, ..usual.clone() };
        let with = |mut shape: Self, more: Vec<Column>| {
            shape.columns.extend(more);
            shape
        };
        let extra = |nth: usize| match nth % 2 {
            0 => required(&format!("c{nth}"), Type::Standard("INTEGER"), &format!("n * {nth}")),
            _ => optional(&format!("c{nth}"), Type::Standard("VARCHAR(12)"), "CONCAT('v', n)"),
        };
        let megabyte = required("body", Type::Document, "REPEAT(MD5(CONCAT('d', n)), 32768)");
        let region = required("region", Type::Standard("SMALLINT"), "n % 3");
        let clusters = "CASE WHEN n % 2 = 0 THEN n ELSE 4000000000000000000 + n * n END";
        let mut unstamped = named("no_cursor");
        for column in unstamped.columns.iter_mut().filter(|it| it.kind == Type::Stamp) {
            column.kind = Type::DateTime;
        }
        vec![
            named("plain"),
            Self { name: "uuid", ..Self::uuid_key(usual.rows) },
            Self { name: "text", ..Self::text_key(usual.rows) },
            with(Self { key: &["region", KEY], ..named("composite") }, vec![region]),
            usual.clone().keyed("sparse", Type::Standard("BIGINT"), clusters),
            with(Self { rows: rows / 50, ..named("200_columns") }, (12..200).map(extra).collect()),
            with(Self { rows: (rows / 5000).max(200), ..named("1_mb_values") }, vec![megabyte]),
            Self { has_index: false, ..named("no_index") },
            Self { key: &[], ..named("no_key") },
            unstamped,
            Self { loses_half: true, ..named("half_deleted") },
            Self { tables: rows / 500, rows: 200, ..named("many_tables") },
        ]
    }

    pub fn table_names(&self) -> Vec<String> {
        (0..self.tables)
            .map(|nth| if nth == 0 { NAME.into() } else { format!("{NAME}{nth}") })
            .collect()
    }

    /// The column that counts the rows from 1.
    pub fn number(&self) -> &'static str {
        if self.columns.iter().any(|column| column.name == NUMBER) { NUMBER } else { KEY }
    }

    fn keyed(mut self, name: &'static str, kind: Type, value: &str) -> Self {
        self.columns[0] = required(KEY, kind, value);
        self.columns.push(required(NUMBER, Type::Standard("BIGINT"), "n"));
        Self { name, ..self }
    }
}

fn required(name: &str, kind: Type, value: &str) -> Column {
    Column { name: name.into(), kind, nullable: false, value: value.into() }
}

fn optional(name: &str, kind: Type, value: &str) -> Column {
    Column { nullable: true, ..required(name, kind, value) }
}
