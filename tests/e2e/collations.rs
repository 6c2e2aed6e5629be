//! Texts that one database takes for equal, and the other does not.

use rowtide_tests::{Directions, Engine, Family, Link, Status, Suite};

pub fn register(suite: &mut Suite) {
    let folds = |engine: Engine| matches!(engine.family(), Family::Mysql | Family::Mssql);
    let from_folding =
        || Directions::all().sources(|it| matches!(it, Engine::Mysql | Engine::Mssql));
    suite.story("child_in_another_case_arrives_later", from_folding(), child_in_another_case);
    suite.story(
        "parent_changes_its_case",
        Directions::out_of(Engine::Mysql),
        parent_changes_its_case,
    );
    suite.story(
        "k2_existing_table_equates_keys",
        Directions::each_target().targets(folds),
        k2_existing_table,
    );
}

const KEY: &str = "foreign key towns(land) -> lands";

fn load_lands(link: Link) {
    link.source.execute(
        "CREATE TABLE lands (code VARCHAR(2) PRIMARY KEY);
         CREATE TABLE towns (id INTEGER PRIMARY KEY, land VARCHAR(2), FOREIGN KEY (land) REFERENCES lands (code) ON UPDATE CASCADE);
         INSERT INTO lands VALUES ('US'); INSERT INTO towns VALUES (1, 'US')",
    );
    link.sync();
    link.target.assert_constraints([KEY]);
}

fn child_in_another_case(link: Link) {
    load_lands(link);
    link.source.execute("INSERT INTO towns VALUES (2, 'us')");

    let notes = link.sync().table("towns")["notes"].to_string();
    link.target.assert_equals(link.source);
    assert!(
        link.target.constraints().contains(KEY) != notes.contains("not carried over"),
        "{notes}"
    );
    link.assert_settled();
}

fn parent_changes_its_case(link: Link) {
    load_lands(link);
    link.source.execute("UPDATE lands SET code = 'us'; UPDATE towns SET land = 'us'");

    link.sync();
    link.target.assert_equals(link.source);
    link.target.assert_constraints([KEY]);
}

fn k2_existing_table(link: Link) {
    for database in [link.source, link.target] {
        database.execute("CREATE TABLE codes (code VARCHAR(5) NOT NULL PRIMARY KEY)");
    }
    link.source.execute("INSERT INTO codes VALUES ('k'), ('other'), ('K')");
    let assert_refused =
        || link.run("sync").assert_error(Status::Failed, &["code = \"k\"", "code = \"K\""]);
    assert_refused();

    link.sync_with(r#"--where "codes:code <> 'K'""#);
    assert_refused();
    assert_refused();
    link.target.assert_rows("SELECT code FROM codes", &["k", "other"]);
}
