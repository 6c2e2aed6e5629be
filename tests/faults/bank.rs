//! The tables of a bank, and what must be true of a copy of them.

use std::ops::RangeInclusive;

use rowtide_tests::{Database, Engine};

/// Gives `deposits` a cursor that the application keeps. The other tables get the engine's own.
pub const CURSOR: [&str; 2] = ["--cursor", "deposits:stamp"];

/// The accounts that are never closed. They are enough for a change of them all to be staged.
pub const ACCOUNTS: RangeInclusive<u32> = 1001..=1300;

/// How many rows `letters` has.
pub const LETTERS: usize = 64;

const OPENING_BALANCE: usize = 1000;

const TABLES: [&str; 3] = [
    "accounts (id INTEGER PRIMARY KEY, card INTEGER NOT NULL UNIQUE, balance INTEGER NOT NULL,
               changed {kept_stamp})",
    "deposits (id BIGINT PRIMARY KEY, account INTEGER NOT NULL, amount INTEGER NOT NULL,
               stamp {precise_stamp} NOT NULL, FOREIGN KEY (account) REFERENCES accounts (id))",
    "letters (id INTEGER PRIMARY KEY, account INTEGER NOT NULL, body {text} NOT NULL,
              FOREIGN KEY (account) REFERENCES accounts (id))",
];

/// Queries whose rows read the same on every engine. Most deposits of a large bank stay empty.
const CONTENTS: [&str; 4] = [
    "SELECT id, card, balance FROM accounts",
    "SELECT id, account, amount FROM deposits WHERE amount <> 0",
    "SELECT account, COUNT(*), SUM(id) FROM deposits GROUP BY account",
    "SELECT id, account, body FROM letters",
];

const CONSTRAINTS: [&str; 6] = [
    "primary key accounts(id)",
    "primary key deposits(id)",
    "primary key letters(id)",
    "unique accounts(card)",
    "foreign key deposits(account) -> accounts",
    "foreign key letters(account) -> accounts",
];

/// The ids of the deposits that are never closed, in a bank with `count` of them.
pub fn deposits(count: u32) -> RangeInclusive<u32> {
    1001..=1000 + count
}

/// A database with the bank's tables, in which all the money lies in the accounts.
pub fn found(engine: Engine, deposits: RangeInclusive<u32>) -> Database {
    let bank = Database::create(engine);
    bank.allow_snapshots(true);
    let_readers_pass(&bank);
    for table in TABLES {
        bank.execute(&format!("CREATE TABLE {table}"));
    }
    let holder = |id| ACCOUNTS.start() + id % 50;
    bank.fill("accounts (id, card, balance)", ACCOUNTS, |id| {
        format!("{id}, {id}, {OPENING_BALANCE}")
    });
    bank.fill("deposits", deposits, |id| format!("{id}, {}, 0, '2020-01-01 00:00:00'", holder(id)));
    let letters = 1..=LETTERS.try_into().expect("a small number");
    bank.fill("letters", letters, |id| format!("{id}, {}, 'x'", holder(id)));
    bank
}

/// Lets a SQLite file be read and written at once, as a server's database can.
pub fn let_readers_pass(database: &Database) {
    if database.engine() == Engine::Sqlite {
        database.assert_rows("PRAGMA journal_mode = WAL", &["wal"]);
    }
}

/// Gives every letter a body of this many bytes.
pub fn rewrite_letters(bank: &Database, length: usize) {
    bank.execute(&format!("UPDATE letters SET body = '{}'", "x".repeat(length)));
}

/// Whether a first load has got as far as the foreign keys, which follow the last row.
pub fn has_foreign_keys(target: &Database) -> bool {
    target.constraints().iter().any(|constraint| constraint.starts_with("foreign key"))
}

/// Asserts that no money was made or lost, which holds only if the tables show one instant.
#[track_caller]
pub fn assert_total(bank: &Database) {
    bank.assert_rows(
        "SELECT (SELECT SUM(balance) FROM accounts) + (SELECT SUM(amount) FROM deposits)",
        &[&(ACCOUNTS.count() * OPENING_BALANCE).to_string()],
    );
}

/// Asserts that the target has no table but the bank's and those of rowtide's state.
#[track_caller]
pub fn assert_no_stray_table(target: &Database) {
    let known = ["accounts", "deposits", "letters", "rowtide_pieces", "rowtide_tables"];
    for table in target.contents().keys() {
        assert!(known.contains(&table.as_str()), "the table {table} was left behind");
    }
}

/// Asserts that the target has the source's rows and constraints.
#[track_caller]
pub fn assert_copied(source: &Database, target: &Database) {
    assert_total(source);
    for query in CONTENTS {
        let rows = source.rows(query);
        target.assert_rows(query, &rows.iter().map(String::as_str).collect::<Vec<_>>());
    }
    target.assert_constraints(CONSTRAINTS);
}
