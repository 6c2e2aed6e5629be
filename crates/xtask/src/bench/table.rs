//! The benchmark's table: twelve columns of ordinary types, about 170 bytes a row.

pub const NAME: &str = "orders";
/// The primary key, which counts from 1.
pub const KEY: &str = "id";
/// The indexed time of a row's last change.
pub const STAMP: &str = "updated_at";
/// A column that can be raised by one to change a row.
pub const COUNTER: &str = "quantity";

/// A type that every dialect has.
#[derive(Clone, Copy)]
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
}

pub struct Column {
    pub name: &'static str,
    pub kind: Type,
    pub nullable: bool,
    /// The value of row `n`, in SQL that every dialect reads. For a date or a time, it is the
    /// number of microseconds since [`EPOCH`].
    pub value: &'static str,
}

/// Far enough back that no generated stamp falls within a cursor's overlap.
pub const EPOCH: &str = "2020-01-01 00:00:00";

#[rustfmt::skip]
pub const COLUMNS: &[Column] = &[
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

const fn required(name: &'static str, kind: Type, value: &'static str) -> Column {
    Column { name, kind, nullable: false, value }
}

const fn optional(name: &'static str, kind: Type, value: &'static str) -> Column {
    Column { name, kind, nullable: true, value }
}
