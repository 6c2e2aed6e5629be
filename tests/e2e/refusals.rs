//! Types and values that cannot arrive exactly, and so are refused by name.

use rowtide_tests::{Directions, Engine, Family, Link, Status, Suite};

pub fn register(suite: &mut Suite) {
    let between = |source: Family, target: Family| {
        Directions::all()
            .sources(|engine| engine.family() == source)
            .targets(|engine| engine.family() == target)
    };
    suite.story("unknown_type", between(Family::Mssql, Family::Sqlite), unknown_type);
    for (name, source, target, misfit) in [
        (
            "zero_date",
            Family::Mysql,
            Family::Postgres,
            Misfit::of("DATE", "2024-01-02", "'0000-00-00'"),
        ),
        (
            "zero_month",
            Family::Mysql,
            Family::Postgres,
            Misfit::of("DATE", "2024-01-02", "'2024-00-10'"),
        ),
        (
            "nul_in_text",
            Family::Sqlite,
            Family::Postgres,
            Misfit::of("TEXT", "ab", "'a' || char(0) || 'b'"),
        ),
        ("nan", Family::Postgres, Family::Mysql, Misfit::of("{double}", "1.5", "'NaN'")),
        ("nan", Family::Postgres, Family::Sqlite, Misfit::of("{double}", "1.5", "'NaN'")),
        (
            "infinite_date",
            Family::Postgres,
            Family::Mysql,
            Misfit::of("DATE", "2024-01-02", "'infinity'"),
        ),
        ("nan", Family::Postgres, Family::Mssql, Misfit::of("{double}", "1.5", "'NaN'")),
        (
            "zero_date",
            Family::Mysql,
            Family::Mssql,
            Misfit::of("DATE", "2024-01-02", "'0000-00-00'"),
        ),
        (
            "year_10000",
            Family::Postgres,
            Family::Mssql,
            Misfit::of("DATE", "2024-01-02", "'10000-01-01'"),
        ),
    ] {
        suite.story(&format!("v5_{name}"), between(source, target), move |link| {
            misfit.is_refused(link)
        });
    }
    for (name, target, declared, good, bad) in [
        ("not_an_array", Engine::Postgres, "int[]", "{1,2}", "'{1,x}'"),
        ("rounded_in_an_array", Engine::Postgres, "numeric(2,1)[]", "{1.5}", "'{1.55}'"),
        ("cut_bits", Engine::Postgres, "bit(3)", "101", "'1'"),
        ("respelled_range", Engine::Postgres, "int4range", "[1,3)", "'[1,2]'"),
        ("not_json", Engine::Postgres, "json", "[1]", "'[1'"),
        (
            "rounded_json",
            Engine::Mysql,
            "JSON",
            "[0.30000000000000004]",
            "'[1.00000000000000000001]'",
        ),
        ("not_an_address", Engine::Mariadb, "INET6", "::1", "'localhost'"),
        ("outside_cp1251", Engine::Mysql, "TEXT CHARSET cp1251", "ж?", "'é'"),
        ("outside_ascii", Engine::Mariadb, "CHAR(1) CHARSET ascii", "e", "'é'"),
    ] {
        suite.story(&format!("v4_{name}"), Directions::only(Engine::Sqlite, target), move |link| {
            link.target.execute(&create_parcels(declared));
            Misfit::of("TEXT", good, bad).is_refused(link);
        });
    }
    for (engine, declared, values) in [
        (Engine::Mysql, "DATE", "'0000-00-00'), (2, '2024-00-10'"),
        (Engine::Mysql, "TEXT", "CHAR(97, 0, 98)"),
        (Engine::Postgres, "numeric", "'NaN'), (2, '-Infinity'"),
        (Engine::Postgres, "timestamp", "'infinity'), (2, '-infinity'"),
    ] {
        let holders = Directions::out_of(engine).targets(|it| it == engine || !it.is_server());
        suite.story(&format!("v5_kept_in_{declared}"), holders, move |link| {
            let create = create_parcels(declared);
            link.source.execute(&format!("{create}; INSERT INTO parcels VALUES (1, {values})"));
            link.sync();
            link.target.assert_equals(link.source);
            link.assert_settled();
        });
    }
    suite.story("v4_too_long", Directions::each_target().targets(Engine::is_server), v4_too_long);
    suite.story(
        "v4_outside_the_character_set",
        between(Family::Sqlite, Family::Mysql),
        v4_outside_the_character_set,
    );
    suite.story(
        "v4_outside_the_code_page",
        between(Family::Sqlite, Family::Mssql),
        v4_outside_the_code_page,
    );
    suite.story(
        "v4_emoji_count_double",
        between(Family::Sqlite, Family::Mssql),
        v4_emoji_count_double,
    );
    suite.story(
        "v4_between_two_ticks",
        between(Family::Postgres, Family::Mssql),
        v4_between_two_ticks,
    );
    suite.story(
        "v8_text_in_an_integer_column",
        Directions::each_target(),
        v8_text_in_an_integer_column,
    );
    suite.story(
        "one_failure_spares_other_groups",
        between(Family::Sqlite, Family::Postgres),
        spares_other_groups,
    );
}

const PARCELS: &str = "SELECT id, payload FROM parcels";

/// The table, the key and the column that a refusal names.
const WHERE_IT_IS: [&str; 3] = ["parcels", "4711", "payload"];

fn create_parcels(declared: &str) -> String {
    format!("CREATE TABLE parcels (id INTEGER PRIMARY KEY, payload {declared})")
}

fn unknown_type(link: Link) {
    link.source.execute(&create_parcels("sql_variant"));

    link.run("sync").assert_error(Status::Failed, &["parcels", "payload", "sql_variant"]);
    assert_eq!(link.target.tables(), [""; 0]);
}

/// A column's type, a value of it that the target can hold, and the SQL of one that it cannot.
#[derive(Clone, Copy)]
struct Misfit {
    declared: &'static str,
    good: &'static str,
    bad: &'static str,
}

impl Misfit {
    fn of(declared: &'static str, good: &'static str, bad: &'static str) -> Self {
        Self { declared, good, bad }
    }

    /// By first load, and once that is mended, by update.
    fn is_refused(self, link: Link) {
        let Self { declared, good, bad } = self;
        let only_row = format!("4711 | {good}");
        link.source.execute(&format!(
            "{}; INSERT INTO parcels VALUES (4711, {bad})",
            create_parcels(declared)
        ));
        link.run("sync").assert_error(Status::Failed, &WHERE_IT_IS);

        link.source.execute(&format!("UPDATE parcels SET payload = '{good}'"));
        link.sync();
        link.target.assert_rows(PARCELS, &[&only_row]);

        link.source.execute(&format!(
            "UPDATE parcels SET payload = {bad}; INSERT INTO parcels VALUES (1, '{good}')"
        ));
        for _every_run in 0..2 {
            link.run("sync").assert_error(Status::Failed, &WHERE_IT_IS);
            link.target.assert_rows(PARCELS, &[&only_row]);
        }
    }
}

fn v4_too_long(link: Link) {
    link.target.execute(&create_parcels("{varchar}(10)"));
    Misfit::of("TEXT", "ten größen", "'eleven long'").is_refused(link);
}

fn v4_outside_the_character_set(link: Link) {
    link.target.execute(&create_parcels("VARCHAR(10) CHARACTER SET utf8mb3"));
    Misfit::of("TEXT", "Ωж", "'\u{1F600}'").is_refused(link);
}

/// Left to itself, SQL Server would store a look-alike or a question mark.
fn v4_outside_the_code_page(link: Link) {
    link.target.execute(&create_parcels("VARCHAR(10) COLLATE SQL_Latin1_General_CP1_CI_AS"));
    Misfit::of("TEXT", "größe €", "'Ωж'").is_refused(link);
}

/// The length of an `nvarchar` is in UTF-16 units.
fn v4_emoji_count_double(link: Link) {
    link.target.execute(&create_parcels("NVARCHAR(3)"));
    Misfit::of("TEXT", "a\u{1F600}", "'\u{1F600}\u{1F600}'").is_refused(link);
}

/// A `datetime` counts in 300ths of a second.
fn v4_between_two_ticks(link: Link) {
    link.target.execute(&create_parcels("DATETIME"));
    Misfit::of("timestamp(3)", "2024-01-02 03:04:05.007", "'2024-01-02 03:04:05.005'")
        .is_refused(link);
}

fn v8_text_in_an_integer_column(link: Link) {
    link.source.execute(&format!(
        "{}; INSERT INTO parcels VALUES (1, 5), (4711, 'many')",
        create_parcels("INTEGER")
    ));

    let outcome = link.run("sync");
    if outcome.has_status(Status::Done) {
        link.target.assert_rows(PARCELS, &["1 | 5", "4711 | many"]);
    } else {
        outcome.assert_error(Status::Failed, &WHERE_IT_IS);
    }
}

fn spares_other_groups(link: Link) {
    link.source.execute(&create_parcels("TEXT"));
    link.source.execute(
        "CREATE TABLE scans (id INTEGER PRIMARY KEY, parcel_id INTEGER REFERENCES parcels (id));
         CREATE TABLE vans (id INTEGER PRIMARY KEY); INSERT INTO parcels VALUES (1, 'fine')",
    );
    link.sync();
    link.source.execute(
        "INSERT INTO parcels VALUES (4711, char(0)); INSERT INTO scans VALUES (10, 1);
         INSERT INTO vans VALUES (7)",
    );

    let report = link.run("sync --json").report(Status::Failed);
    let error = &report.table("parcels")["error"];
    assert!(error["message"].as_str().is_some_and(|message| message.contains("4711")), "{error}");
    assert!(error["hint"].is_string(), "{error}");
    assert_eq!(report.table("vans").get("error"), None);
    link.target.assert_rows(PARCELS, &["1 | fine"]);
    link.target.assert_rows("SELECT id FROM scans", &[]);
    link.target.assert_rows("SELECT id FROM vans", &["7"]);
}
