//! Tables that refer to themselves or to each other (K4), so that no table can simply go first.

use rowtide_tests::{Database, Engine, Link, Suite};

use crate::fixtures::Layout;

pub fn register(suite: &mut Suite) {
    Layout::register(suite, "k4_self_reference", k4_self_reference);
    Layout::register(suite, "k4_mutual_references", k4_mutual_references);
}

fn create_nodes(database: &Database, nullability: &str) {
    // Where the root is its own parent, a cascade shows any surviving row that is deleted along the
    // way. SQL Server lets no cascade return to its own table.
    let cascades = nullability != "NULL" && database.engine() != Engine::Mssql;
    let action = if cascades { "CASCADE" } else { "NO ACTION" };
    database.execute(&format!(
        "CREATE TABLE nodes (id INTEGER PRIMARY KEY, parent INTEGER {nullability},
                             FOREIGN KEY (parent) REFERENCES nodes (id) ON DELETE {action})"
    ));
}

fn k4_self_reference(link: Link, layout: Layout) {
    let nodes = "SELECT id, parent FROM nodes";
    let (no_parent, root) =
        if layout.nullability == "NULL" { ("NULL", "2 | <null>") } else { ("2", "2 | 2") };
    layout.create(link, create_nodes);
    link.source.execute(&format!("INSERT INTO nodes VALUES (2, {no_parent}), (1, 2)"));
    link.sync();
    link.target.assert_rows(nodes, &["1 | 2", root]);

    // Each new row has a lower key than its parent, and an old row moves under the last of them.
    link.source.execute(
        "INSERT INTO nodes VALUES (5, 2), (4, 5), (3, 4); UPDATE nodes SET parent = 3 WHERE id = 1",
    );
    link.sync();
    link.target.assert_rows(nodes, &["1 | 3", root, "3 | 4", "4 | 5", "5 | 2"]);

    link.source.execute(
        "INSERT INTO nodes VALUES (6, 2), (7, 6); UPDATE nodes SET parent = 7 WHERE id = 1",
    );
    link.sync();
    // Two chains go, one rising and one falling, and their descendant survives.
    link.source.execute("UPDATE nodes SET parent = 2 WHERE id = 1");
    for id in [3, 4, 5, 7, 6] {
        link.source.execute(&format!("DELETE FROM nodes WHERE id = {id}"));
    }
    link.sync();
    link.target.assert_rows(nodes, &["1 | 2", root]);
    link.target.assert_violates("foreign key", "UPDATE nodes SET parent = 99 WHERE id = 1");
}

fn create_teams(database: &Database, nullability: &str) {
    let teams = "CREATE TABLE teams (id INTEGER PRIMARY KEY, captain_id INTEGER";
    let captain = "FOREIGN KEY (captain_id) REFERENCES players (id)";
    let players = format!(
        "CREATE TABLE players (id INTEGER PRIMARY KEY, team_id INTEGER {nullability},
                               FOREIGN KEY (team_id) REFERENCES teams (id))"
    );
    // SQLite cannot add a foreign key later, and the others cannot name a table before it exists.
    database.execute(&match database.engine() {
        Engine::Sqlite => format!("{teams}, {captain}); {players}"),
        _ => format!("{teams}); {players}; ALTER TABLE teams ADD {captain}"),
    });
}

fn k4_mutual_references(link: Link, layout: Layout) {
    let found_team = |team: u32, captain: u32| {
        link.source.execute(&format!(
            "INSERT INTO teams VALUES ({team}, NULL);
             INSERT INTO players VALUES ({captain}, {team});
             UPDATE teams SET captain_id = {captain} WHERE id = {team}"
        ));
    };
    let assert_syncs_to = |teams: &[&str], players: &[&str]| {
        link.sync();
        link.target.assert_rows("SELECT id, captain_id FROM teams", teams);
        link.target.assert_rows("SELECT id, team_id FROM players", players);
    };
    layout.create(link, create_teams);
    found_team(1, 10);
    link.source.execute("INSERT INTO players VALUES (11, 1)");
    assert_syncs_to(&["1 | 10"], &["10 | 1", "11 | 1"]);

    found_team(2, 20);
    assert_syncs_to(&["1 | 10", "2 | 20"], &["10 | 1", "11 | 1", "20 | 2"]);

    link.source.execute(
        "UPDATE players SET team_id = 2 WHERE id = 11;
         UPDATE teams SET captain_id = NULL WHERE id = 1;
         DELETE FROM players WHERE id = 10; DELETE FROM teams WHERE id = 1",
    );
    assert_syncs_to(&["2 | 20"], &["11 | 2", "20 | 2"]);
    link.target.assert_violates("foreign key", "UPDATE teams SET captain_id = 99");
    link.target.assert_violates("foreign key", "UPDATE players SET team_id = 99");
}
