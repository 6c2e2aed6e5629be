//! What happens around the rows: other time zones, restores, swapped tables, and a target with
//! triggers of its own.

use rowtide_tests::{Database, Directions, Engine, Family, Link, Need, Process, Status, Suite};

pub fn register(suite: &mut Suite) {
    let zoned = |engine: Engine| matches!(engine.family(), Family::Mysql | Family::Postgres);
    suite.story("c9_time_zones", Directions::all().sources(zoned), c9_time_zones);
    suite.story("c9_summer_time_ends", Directions::each_source(), c9_summer_time_ends);
    let but_mssql = Directions::each_source().sources(|source| source != Engine::Mssql);
    for (name, options) in [("automatic", ""), ("stamp", "--cursor stamp")] {
        suite.story(
            &format!("c16_source_restored_from_a_dump::{name}"),
            Directions::each_source(),
            move |link| c16_source_restored_from_a_dump(link.with(options)),
        );
        suite.story(&format!("c19_swapped_table::{name}"), but_mssql.clone(), move |link| {
            c19_swapped_table(link.with(options))
        });
    }
    let renames = [Need::Microsoft("sp_rename")];
    let from_mssql = Directions::only(Engine::Mssql, Engine::Sqlite);
    suite.story_needing(&renames, "c19_swapped_table::automatic", from_mssql, c19_swapped_table);
    suite.story("c16_target_restored", Directions::ring(), c16_target_restored);
    suite.story(
        "target_table_replaced",
        Directions::out_of(Engine::Postgres),
        target_table_replaced,
    );
    let triggers = [Need::Microsoft("triggers")];
    for (name, options) in [("automatic", ""), ("stamp", "--cursor stamp")] {
        suite.story_needing(
            &triggers,
            &format!("c18_target_sets_the_stamp::{name}"),
            Directions::ring(),
            move |link| c18_target_sets_the_stamp(link.with(options)),
        );
    }
    let can_skip = |target| matches!(target, Engine::Postgres | Engine::Sqlite);
    suite.story(
        "trigger_skips_rows",
        Directions::each_target().targets(can_skip),
        trigger_skips_rows,
    );
}

const NOTES: &str = "SELECT id, body FROM notes";
const THEN: &str = "'2020-01-01 00:00:00'";

fn create_notes(database: &Database, name: &str, rows: &[(u32, &str)]) {
    database.execute(&format!(
        "CREATE TABLE {name} (id INTEGER PRIMARY KEY, body VARCHAR(20), stamp {{kept_stamp}})"
    ));
    for (id, body) in rows {
        database.execute(&format!(
            "INSERT INTO {name} (id, body, stamp) VALUES ({id}, '{body}', {THEN})"
        ));
    }
}

/// The writer is in Nepal, rowtide in Newfoundland, and a PostgreSQL database in a zone of its own.
fn c9_time_zones(link: Link) {
    let (instant, set_zone) = match link.source.engine().family() {
        Family::Mysql => ("TIMESTAMP NULL", "SET time_zone = '+05:45'"),
        _ => ("TIMESTAMPTZ", "SET TIME ZONE 'Asia/Kathmandu'"),
    };
    for (database, zone) in [(link.source, "Asia/Tokyo"), (link.target, "America/Lima")] {
        if database.engine() == Engine::Postgres {
            let name = database.rows("SELECT current_database()::text").remove(0);
            database.execute(&format!("ALTER DATABASE \"{name}\" SET timezone = '{zone}'"));
        }
    }
    link.source.execute(&format!(
        "CREATE TABLE events (id INTEGER PRIMARY KEY, wall {{stamp}}, instant {instant})"
    ));
    let (source, target) = (link.source.reader_url(), link.target.url());
    for id in 1..=2 {
        let noon = "'2024-06-01 12:00:00'";
        link.source
            .session()
            .execute(&format!("{set_zone}; INSERT INTO events VALUES ({id}, {noon}, {noon})"));
        let run =
            Process::start(&["sync", &source, &target, "--json"], &[("TZ", "America/St_Johns")]);
        run.finish().report(Status::Done).assert_changed(1, 0);
    }

    let quarter_past_six = if link.target.engine().family() == Family::Mysql {
        link.target.execute("SET time_zone = '+00:00'");
        "'2024-06-01 06:15:00'"
    } else {
        "'2024-06-01 06:15:00+00:00'"
    };
    link.target.assert_rows(
        &format!("SELECT id FROM events WHERE wall = '2024-06-01 12:00:00' AND instant = {quarter_past_six}"),
        &["1", "2"],
    );
    link.assert_settled();
}

fn c9_summer_time_ends(link: Link) {
    let link = link.with("--cursor stamp");
    create_notes(link.source, "notes", &[(1, "old")]);
    for (body, time) in [("summer", "02:50"), ("winter", "02:10")] {
        let stamp = format!("'2024-10-27 {time}:00'");
        link.source.execute(&format!("UPDATE notes SET body = '{body}', stamp = {stamp}"));
        link.sync().assert_changed(1, 0);
        link.target
            .assert_rows(&format!("{NOTES} WHERE stamp = {stamp}"), &[&format!("1 | {body}")]);
    }
}

fn c16_source_restored_from_a_dump(link: Link) {
    let dump = [(1, "kept"), (2, "deleted since"), (3, "updated since")];
    create_notes(link.source, "notes", &dump);
    link.source.execute(
        "DELETE FROM notes WHERE id = 2;
         UPDATE notes SET body = 'lost', stamp = {now} WHERE id = 3;
         INSERT INTO notes (id, body, stamp) VALUES (4, 'lost', {now})",
    );
    link.sync();

    link.source.execute("DROP TABLE notes");
    create_notes(link.source, "notes", &dump);
    link.source.execute("INSERT INTO notes (id, body, stamp) VALUES (5, 'new', {now})");
    assert_eq!(link.sync().total("deleted"), 1);
    link.target
        .assert_rows(NOTES, &["1 | kept", "2 | deleted since", "3 | updated since", "5 | new"]);
}

/// The rows and rowtide's state go back together, as in any backup.
fn c16_target_restored(link: Link) {
    create_notes(link.source, "notes", &[(1, "old"), (2, "goes")]);
    link.sync();
    let state = link.target.rows("SELECT state FROM rowtide_tables").remove(0);
    link.source.execute(
        "UPDATE notes SET body = 'new', stamp = {now} WHERE id = 1; DELETE FROM notes WHERE id = 2",
    );
    link.sync().assert_changed(1, 1);

    link.target
        .execute(&format!("UPDATE rowtide_tables SET state = '{}'", state.replace('\'', "''")));
    link.target.execute(&format!("UPDATE notes SET body = 'old', stamp = {THEN}"));
    let (column, value) = match link.source.engine() {
        Engine::Mssql => (", version", ", '12345678'"),
        _ => ("", ""),
    };
    let insert = format!("INSERT INTO notes (id, body{column}) VALUES (2, 'goes'{value})");
    link.target.execute(&match (link.source.engine(), link.target.engine()) {
        (Engine::Sqlite, Engine::Mssql) => format!("SET IDENTITY_INSERT notes ON; {insert}"),
        _ => insert,
    });
    link.sync().assert_changed(1, 1);
    link.target.assert_rows(NOTES, &["1 | new"]);
}

fn c19_swapped_table(link: Link) {
    let options = format!("{} --table notes", link.options);
    let link = link.with(&options);
    create_notes(link.source, "prepared", &[(1, "swapped"), (2, "in")]);
    create_notes(link.source, "notes", &[(1, "first"), (2, "second")]);
    link.source.execute("UPDATE notes SET stamp = '2021-01-01 00:00:00'");
    link.sync();

    for (from, to) in [("notes", "retired"), ("prepared", "notes")] {
        link.source.execute(&match link.source.engine() {
            Engine::Mssql => format!("EXEC sp_rename '{from}', '{to}', 'OBJECT'"),
            _ => format!("ALTER TABLE {from} RENAME TO {to}"),
        });
    }
    link.sync().assert_changed(2, 0);
    link.target.assert_rows(NOTES, &["1 | swapped", "2 | in"]);
}

/// The source's cursor has nothing to tell, and the keys are all there.
fn target_table_replaced(link: Link) {
    link.source.execute("CREATE TABLE notes (id INTEGER PRIMARY KEY, body VARCHAR(20))");
    link.source.execute("INSERT INTO notes VALUES (1, 'right')");
    link.sync();
    // MySQL tells a table's age in whole seconds.
    std::thread::sleep(std::time::Duration::from_millis(1100));
    link.target.execute("DROP TABLE notes");
    link.target.execute("CREATE TABLE notes (id INTEGER PRIMARY KEY, body VARCHAR(30))");
    link.target.execute("INSERT INTO notes VALUES (1, 'wrong')");

    link.sync().assert_changed(1, 0);
    link.target.assert_rows(NOTES, &["1 | right"]);
}

fn c18_target_sets_the_stamp(link: Link) {
    for database in [link.source, link.target] {
        database.execute(
            "CREATE TABLE notes (id INTEGER PRIMARY KEY, body VARCHAR(20), stamp {stamp})",
        );
    }
    let own = "'2030-01-01 00:00:00'";
    for event in ["INSERT", "UPDATE"] {
        let (name, on) = (format!("CREATE TRIGGER on_{event}"), format!("{event} ON notes"));
        match link.target.engine().family() {
            Family::Mysql => link.target.execute(&format!("{name} BEFORE {on} FOR EACH ROW SET NEW.stamp = {own}")),
            Family::Postgres => link.target.execute(&format!(
                "CREATE OR REPLACE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.stamp = {own}; RETURN NEW; END $$;
                 {name} BEFORE {on} FOR EACH ROW EXECUTE FUNCTION touch()"
            )),
            Family::Sqlite => link.target.execute(&format!("{name} AFTER {on} BEGIN UPDATE notes SET stamp = {own} WHERE id = NEW.id; END")),
            Family::Mssql => link.target.execute(&format!(
                "{name} ON notes AFTER {event} AS UPDATE notes SET stamp = {own} WHERE id IN (SELECT id FROM inserted)"
            )),
        }
    }
    link.source
        .execute(&format!("INSERT INTO notes VALUES (1, 'one', {THEN}), (2, 'two', {THEN})"));
    let notes = link.sync().table("notes")["notes"].to_string();
    assert!(notes.contains("the target sets stamp itself"), "{notes}");
    link.assert_settled();

    // With its stamp unmoved, only the other columns can show the audit this change.
    link.source.execute("UPDATE notes SET body = 'changed' WHERE id = 2");
    link.sync().assert_changed(1, 0);
    link.target.assert_rows(&format!("{NOTES} WHERE stamp = {own}"), &["1 | one", "2 | changed"]);
    link.assert_settled();
}

fn trigger_skips_rows(link: Link) {
    create_notes(link.source, "notes", &[(1, "one"), (2, "two")]);
    link.sync();
    link.target.execute(match link.target.engine() {
        Engine::Sqlite => "CREATE TRIGGER keep BEFORE DELETE ON notes BEGIN SELECT RAISE(IGNORE); END",
        _ => {
            "CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$;
             CREATE TRIGGER keep BEFORE DELETE ON notes FOR EACH ROW EXECUTE FUNCTION skip()"
        }
    });
    link.source.execute("DELETE FROM notes WHERE id = 2");

    link.run("sync").assert_error(Status::Failed, &["notes", "a delete", "trigger"]);
}
