//! Unique values that move between rows (K3), which no order of plain writes can apply.

use rowtide_tests::{Database, Directions, Link, Suite};

use crate::fixtures::Layout;

pub fn register(suite: &mut Suite) {
    Layout::register(suite, "k3_values_move", k3_values_move);
    suite.story("k3_values_move_in_adoption", Directions::ring(), k3_values_move_in_adoption);
}

const ACCOUNTS: &str = "SELECT id, handle, seat FROM accounts";
const VISITS: &str = "SELECT id, account_id FROM visits";
const REMARKS: &str = "SELECT id, remark FROM accounts";

fn create_accounts(database: &Database, nullability: &str) {
    database.execute(&format!(
        "CREATE TABLE accounts (id INTEGER PRIMARY KEY, handle VARCHAR(3) {nullability} UNIQUE,
                                seat INTEGER {nullability} UNIQUE);
         CREATE TABLE visits (id INTEGER PRIMARY KEY, account_id INTEGER NOT NULL,
                              FOREIGN KEY (account_id) REFERENCES accounts (id) ON DELETE CASCADE)"
    ));
}

const THREE_ACCOUNTS: &str = "INSERT INTO accounts VALUES (1, 'a', 1), (2, 'b', 2), (3, 'c', 3);
                              INSERT INTO visits VALUES (10, 1), (20, 2), (30, 3)";

const SWAP_THE_FIRST_TWO: &str = "UPDATE accounts SET handle = 'x', seat = 99 WHERE id = 1;
                                  UPDATE accounts SET handle = 'a', seat = 1 WHERE id = 2;
                                  UPDATE accounts SET handle = 'b', seat = 2 WHERE id = 1";

/// Gives the target a column and a cascading child of its own, which a delete and re-insert would
/// lose.
fn annotate(target: &Database) {
    target.execute("ALTER TABLE accounts ADD remark VARCHAR(9)");
    target.execute(
        "UPDATE accounts SET remark = CONCAT('was ', handle);
         CREATE TABLE badges (account_id INTEGER,
                              FOREIGN KEY (account_id) REFERENCES accounts (id) ON DELETE CASCADE);
         INSERT INTO badges VALUES (1), (2)",
    );
}

fn k3_values_move(link: Link, layout: Layout) {
    layout.create(link, create_accounts);
    link.source.execute(THREE_ACCOUNTS);
    link.sync().assert_changed(6, 0);
    if layout.existing {
        annotate(link.target);
    }

    link.source.execute(SWAP_THE_FIRST_TWO);
    link.sync();
    link.target.assert_rows(ACCOUNTS, &["1 | b | 2", "2 | a | 1", "3 | c | 3"]);
    link.target.assert_rows(VISITS, &["10 | 1", "20 | 2", "30 | 3"]);

    // From an updated row to a new one with a lower key, and from a deleted row to a new one that
    // takes its child.
    link.source.execute(
        "UPDATE accounts SET handle = 'd', seat = 4 WHERE id = 2;
         INSERT INTO accounts VALUES (-1, 'a', 1), (4, 'x', 99);
         UPDATE visits SET account_id = 4 WHERE id = 30;
         DELETE FROM accounts WHERE id = 3;
         UPDATE accounts SET handle = 'c', seat = 3 WHERE id = 4",
    );
    link.sync();
    link.target.assert_rows(ACCOUNTS, &["-1 | a | 1", "1 | b | 2", "2 | d | 4", "4 | c | 3"]);
    link.target.assert_rows(VISITS, &["10 | 1", "20 | 2", "30 | 4"]);
    if layout.existing {
        link.target.assert_rows(REMARKS, &["-1 | <null>", "1 | was a", "2 | was b", "4 | <null>"]);
        link.target.assert_rows("SELECT account_id FROM badges", &["1", "2"]);
    }
    link.target.assert_constraints(["unique accounts(handle)", "unique accounts(seat)"]);
    link.assert_settled();
}

fn k3_values_move_in_adoption(link: Link) {
    for database in [link.source, link.target] {
        create_accounts(database, "NOT NULL");
        database.execute(THREE_ACCOUNTS);
    }
    annotate(link.target);
    link.source.execute(SWAP_THE_FIRST_TWO);
    link.source
        .execute("DELETE FROM accounts WHERE id = 3; INSERT INTO accounts VALUES (4, 'c', 3)");

    link.sync_with("--adopt --deletes apply");
    link.target.assert_rows(ACCOUNTS, &["1 | b | 2", "2 | a | 1", "4 | c | 3"]);
    link.target.assert_rows(VISITS, &["10 | 1", "20 | 2"]);
    link.target.assert_rows(REMARKS, &["1 | was a", "2 | was b", "4 | <null>"]);
    link.target.assert_rows("SELECT account_id FROM badges", &["1", "2"]);
}
