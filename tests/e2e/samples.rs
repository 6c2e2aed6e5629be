//! Whole databases, loaded, changed and synced again: Chinook, Northwind, and the README's shop.

use std::fs;
use std::path::PathBuf;

use itertools::Itertools;
use rowtide_tests::{Database, Directions, Engine, Link, Need, Suite, checkout};

pub fn register(suite: &mut Suite) {
    suite.story_needing(&[Need::Path(folder("chinook"))], "chinook", Directions::all(), chinook);
    suite.story_needing(
        &[Need::Path(folder("northwind"))],
        "northwind",
        Directions::out_of(Engine::Mssql),
        northwind,
    );
    suite.story("shop", Directions::each_target(), shop);
    suite.trial("shop_file_matches_its_script", &[], shop_file_matches_its_script);
}

fn folder(sample: &str) -> PathBuf {
    checkout().join("../shared/samples").join(sample)
}

/// Runs what a sample's script says about tables and rows. SQL Server's come in batches, which end
/// at a line `GO`.
fn install(sample: &str, database: &Database) {
    let file = format!("{:?}.sql", database.engine().family()).to_lowercase();
    let script = fs::read_to_string(folder(sample).join(file)).expect("the sample's script");
    // What comes before the first table would drop and create a database of its own.
    let lines = script[script.find("CREATE TABLE").expect("a table")..].split_inclusive('\n');
    for batch in lines.collect_vec().split(|line| line.trim().eq_ignore_ascii_case("GO")) {
        let batch = batch.concat();
        let opening = batch.trim().to_lowercase();
        let is_code = ["create view", "create procedure", "if exists"]
            .iter()
            .any(|words| opening.starts_with(words));
        if !is_code && !opening.is_empty() {
            database.execute(&batch);
        }
    }
}

/// 4 inserts, 12 updates and 19 deletes.
const CHINOOK_CHANGES: &str = r#"
    INSERT INTO "Artist" VALUES (276, 'Große Kapelle');
    INSERT INTO "Album" VALUES (348, 'First Recordings', 276);
    INSERT INTO "Track" VALUES (3504, 'Overture', 348, 1, 1, NULL, 200000, 4000000, 1.29);
    INSERT INTO "PlaylistTrack" VALUES (1, 3504);
    UPDATE "Track" SET "UnitPrice" = 1.49, "Composer" = NULL WHERE "AlbumId" = 1;
    UPDATE "Invoice" SET "InvoiceDate" = '2025-06-07 08:09:10' WHERE "InvoiceId" = 2;
    UPDATE "Employee" SET "ReportsTo" = 1 WHERE "EmployeeId" = 7;
    DELETE FROM "Employee" WHERE "EmployeeId" = 8;
    DELETE FROM "InvoiceLine" WHERE "InvoiceId" = 1;
    DELETE FROM "Invoice" WHERE "InvoiceId" = 1;
    DELETE FROM "PlaylistTrack" WHERE "PlaylistId" = 16"#;

fn chinook(link: Link) {
    install("chinook", link.source);
    assert_first_load(link, 15_607, 11);

    let in_snake_case = link.source.tables().contains(&"playlist_track".to_owned());
    link.source.execute(&if in_snake_case {
        snake_case_names(CHINOOK_CHANGES)
    } else {
        CHINOOK_CHANGES.to_owned()
    });
    assert_catches_up(link, 16, 19);
}

/// Turns each `"QuotedName"` into `quoted_name`.
fn snake_case_names(sql: &str) -> String {
    let snake_case = |name: &str| {
        let words = name.as_bytes().chunk_by(|_, next| next.is_ascii_lowercase());
        words.map(String::from_utf8_lossy).join("_").to_lowercase()
    };
    sql.split('"')
        .enumerate()
        .map(|(at, part)| if at % 2 == 1 { snake_case(part) } else { part.to_owned() })
        .collect()
}

/// 3 inserts, 14 updates and 4 deletes.
const NORTHWIND_CHANGES: &str = r#"
    INSERT INTO Customers (CustomerID, CompanyName) VALUES (N'ΩMEGA', N'Ωμέγα');
    INSERT INTO Orders (CustomerID, OrderDate, Freight)
        VALUES (N'ΩMEGA', '1998-05-07T08:09:10.997', 12.3456);
    INSERT INTO "Order Details" SELECT MAX(OrderID), 1, 18.0001, 2, 0.05 FROM Orders;
    UPDATE Products SET UnitPrice = UnitPrice + 0.0125 WHERE CategoryID = 1;
    UPDATE Categories SET Picture = 0x00ff, Description = NULL WHERE CategoryID = 2;
    UPDATE Employees SET ReportsTo = 1, Notes = N'Moved to Ålesund' WHERE EmployeeID = 9;
    DELETE FROM "Order Details" WHERE OrderID = 10248;
    DELETE FROM Orders WHERE OrderID = 10248"#;

fn northwind(link: Link) {
    install("northwind", link.source);
    assert_first_load(link, 3308, 13);

    link.source.execute(NORTHWIND_CHANGES);
    assert_catches_up(link, 17, 4);
}

/// SQLite shows a `money` as the text that it stores, and a `real` with the digits of a double.
fn shortest(cell: &str) -> String {
    match (cell.parse::<f32>(), cell.parse::<f64>()) {
        _ if !cell.contains('.') => cell.to_owned(),
        (Ok(single), Ok(double)) if f64::from(single) == double => single.to_string(),
        (_, Ok(double)) => double.to_string(),
        _ => cell.to_owned(),
    }
}

fn assert_same_rows(link: Link) {
    if (link.source.engine(), link.target.engine()) != (Engine::Mssql, Engine::Sqlite) {
        return link.target.assert_equals(link.source);
    }
    assert_eq!(link.target.tables(), link.source.tables());
    for table in link.source.tables() {
        let [source, target] = [link.source, link.target].map(|database| {
            let rows = database.rows(&format!(r#"SELECT * FROM "{table}""#));
            rows.iter().map(|row| row.split(" | ").map(shortest).join(" | ")).sorted().collect_vec()
        });
        itertools::assert_equal(target, source);
    }
}

fn shop(link: Link) {
    copy_shop_to(link.source);
    assert_first_load(link, 100, 3);
    link.target.assert_constraints(["unique products(sku)", "index orders(placed_at)"]);

    link.source.execute(
        "INSERT INTO customers VALUES (11, 'Ferry Terminal', NULL, 'DK');
         INSERT INTO orders VALUES (26, 11, '2024-04-01 09:30:00', NULL, 'First order');
         INSERT INTO order_lines VALUES (26, 1, 1, 2, 22.40);
         UPDATE products SET price = 22.40, in_stock = 0 WHERE id = 1;
         DELETE FROM orders WHERE id = 1",
    );
    assert_catches_up(link, 4, 3);
    let espresso = "1 | COF-ESP | Espresso beans, 1 kg | 22.4 | 0";
    link.target.assert_rows("SELECT * FROM products WHERE id = 1", &[espresso]);
}

fn shop_file_matches_its_script() {
    let [file, script] = [Engine::Sqlite; 2].map(Database::create);
    copy_shop_to(&file);
    script.execute(
        &fs::read_to_string(checkout().join("examples/shop.sql")).expect("the shop's script"),
    );

    file.assert_equals(&script);
    let definitions = "SELECT name, sql FROM sqlite_schema";
    assert_eq!(file.rows(definitions), script.rows(definitions));
}

fn copy_shop_to(database: &Database) {
    fs::write(database.file(), fs::read(checkout().join("examples/shop.db")).expect("the shop"))
        .expect("a copy");
}

fn assert_first_load(link: Link, rows: u64, foreign_keys: usize) {
    link.sync().assert_changed(rows, 0);
    assert_same_rows(link);

    let constraints = link.source.constraints();
    assert_eq!(
        constraints.iter().filter(|constraint| constraint.starts_with("foreign key")).count(),
        foreign_keys
    );
    link.target.assert_constraints(constraints);
}

fn assert_catches_up(link: Link, written: u64, deleted: u64) {
    link.sync().assert_changed(written, deleted);
    assert_same_rows(link);
    link.assert_settled();
}
