//! The configuration file, and `rowtide init`.

use std::fs;

use rowtide_tests::{
    Database, Directions, Engine, Link, Outcome, PASSWORD, Process, Status, Suite, rowtide,
};

use crate::fixtures::{ITEMS, create_items};

pub fn register(suite: &mut Suite) {
    suite.story("v10_init_writes_a_file_without_passwords", Directions::ring(), init);
    suite.story("options_for_links_and_tables", Directions::sqlite(), links_and_tables);
    suite.story("saved_on_windows", Directions::sqlite(), saved_on_windows);
    suite.story("mistakes_name_their_line", Directions::sqlite(), mistakes_name_their_line);
}

/// Saves the file beside the source, which is `story.db` there, and runs a command with it.
fn run(link: Link, file: impl AsRef<[u8]>, command: &[&str]) -> Outcome {
    let path = link.source.file().with_file_name("rowtide.toml");
    fs::write(&path, file).expect("a file");
    let arguments = [command, &["--config", path.to_str().expect("a path")]].concat();
    Process::start(&arguments, &[("TARGET", &link.target.url())]).finish()
}

const HEAD: &str = "source = \"sqlite:story.db\"\ntarget = \"${TARGET}\"\n";

fn init(link: Link) {
    create_items(link.source, 1);
    link.source.execute(r#"CREATE TABLE "a.b ""c""" (n INTEGER); CREATE TABLE notes (id INTEGER PRIMARY KEY, updated_at {stamp})"#);
    let path = link.source.file().with_file_name("new.toml");
    let (path, source, target) =
        (path.to_str().expect("a path"), link.source.reader_url(), link.target.url());
    let init = || rowtide(&["init", &source, &target, "--config", path]);
    link.leaving_target_unchanged(init).assert_status(Status::Done);
    init().assert_error(Status::Usage, &["new.toml"]);

    let text = fs::read_to_string(path).expect("the file");
    assert!(!text.contains(&PASSWORD[..4]), "{text}");
    let is_tracked = link.source.engine() == Engine::Postgres;
    assert!(
        text.contains(if is_tracked { "# xmin" } else { "# cursor = \"updated_at\"" }),
        "{text}"
    );
    let passwords = [("ROWTIDE_SOURCE_PASSWORD", PASSWORD), ("ROWTIDE_TARGET_PASSWORD", PASSWORD)];
    Process::start(&["sync", "--config", path], &passwords).finish().assert_status(Status::Done);
    link.target.assert_equals(link.source);
}

fn links_and_tables(link: Link) {
    create_items(link.source, 3);
    link.source.execute("CREATE TABLE log (id INTEGER PRIMARY KEY, name TEXT, secret TEXT); INSERT INTO log VALUES (1, 'a', 's')");
    let second = Database::create(Engine::Sqlite);
    let file = format!(
        r#"source = "sqlite:story.db"
           jobs = 2
           [links.down]
           target = "sqlite:no/such/folder.db"
           [links.shop]
           target = "env:TARGET"
           exclude-column = ["secret"]
           [links.shop.tables.items]
           target = "goods"
           columns = ["id", "name=title"]
           where = ["id > 1", "id < 3"]
           set = {{ origin = "$${{erp}}", shop = 7 }}
           [links.shop.tables.log]
           [links.whole]
           target = '{}'"#,
        second.url()
    );

    run(link, &file, &["sync", "--link", "shop", "--table", "log", "--exclude-column", "log:name"])
        .assert_status(Status::Done);
    assert_eq!(link.target.tables(), ["log"]);
    link.target.assert_rows("SELECT * FROM log", &["1"]);
    link.target.execute("DROP TABLE log; DELETE FROM rowtide_tables");
    run(link, &file, &["sync", "--link", "shop", "--table", "log", "--table", "other"])
        .assert_error(Status::Usage, &["other"]);

    let report = run(link, &file, &["sync", "--json"]).report(Status::Failed);
    assert_eq!([&report.json["error"]["link"], &report.table("items")["link"]], ["down", "shop"]);
    link.target
        .assert_rows("SELECT id, title, origin, shop FROM goods", &["2 | item 2 | ${erp} | 7"]);
    second.assert_equals(link.source);
    run(link, &file, &["verify", "--link", "shop", "--link", "whole"]).assert_status(Status::Done);
    run(link, &file, &["sync", "--link", "shp"]).assert_error(Status::Usage, &["\"shop\""]);
}

fn saved_on_windows(link: Link) {
    create_items(link.source, 1);
    let text = format!("\u{feff}{HEAD}[tables.items]\nset = {{ name = \"größe\" }}\n")
        .replace('\n', "\r\n");
    let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.into_bytes(), utf16] {
        run(link, bytes, &["sync"]).assert_status(Status::Done);
        link.target.assert_rows(ITEMS, &["1 | größe"]);
    }
    let ansi = [HEAD.as_bytes(), b"set = { name = \"gr\xf6\xdfe\" }"].concat();
    run(link, ansi, &["sync"]).assert_error(Status::Usage, &["line 3", "UTF-8"]);
}

fn mistakes_name_their_line(link: Link) {
    create_items(link.source, 1);
    for (rest, words) in [
        ("exclude_tables = ['a']", ["line 3", "\"exclude-table\""]),
        ("\n[tables.items]\ncurser = 'a'", ["line 5", "\"cursor\""]),
        ("\n[tables.itmes]", ["line 4", "\"items\""]),
        (
            "[tables.items]\ncolumns = ['id']\nexclude-column = [\n'id',\n'nmae']",
            ["line 7", "\"name\""],
        ),
        ("[tables.items]\nwhere = 'size > 1'", ["line 4", "size"]),
        ("[tables.items]\njobs = 2", ["line 4", "whole link"]),
        ("[tables.items]\ncolumns = []", ["line 4", "empty"]),
        ("[tables.items]\nsett = { a = 'b' }", ["line 4", "\"set\""]),
        ("[table.items]", ["line 3", "[tables.NAME]"]),
        ("deletes = 'maybe'", ["line 3", "keep"]),
        ("lookback = 5", ["line 3", "unit"]),
        ("adopt = 'yes'", ["line 3", "true"]),
        ("names = '${ROWTIDE_TEST_UNSET}'", ["line 3", "ROWTIDE_TEST_UNSET"]),
        ("[links.a]\ntarget = \"mysql://me:Zq7x\\q@127.0.0.1/db\"", ["line 4", "single quotes"]),
        ("[links.a]\ntarget = \"sqlite:C:\\temp\\new.db\"", ["line 4", "single quotes"]),
    ] {
        link.leaving_target_unchanged(|| run(link, format!("{HEAD}{rest}"), &["sync"]))
            .assert_error(Status::Usage, &words);
    }
    run(link, "source = 'sqlite:story.db'", &["sync"]).assert_error(Status::Usage, &["no target"]);
    rowtide(&["sync"]).assert_error(Status::Usage, &["rowtide.toml", "SOURCE"]);
}
