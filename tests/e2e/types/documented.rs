//! The tables of `docs/types.md` say what rowtide does.

use std::fs;

use itertools::Itertools;
use rowtide_tests::{Engine, Family, Link, checkout};

use super::extremes::define_own_types;

/// The heading of an engine's table, and of its column in the others.
fn heading(engine: Engine) -> &'static str {
    match engine.family() {
        Family::Sqlite => "SQLite",
        Family::Mssql => "SQL Server",
        Family::Mysql => "MySQL",
        Family::Postgres => "PostgreSQL",
    }
}

/// Each type that the source's table lists, with the type that it gives for the target.
fn listed(source: Engine, target: Engine) -> Vec<(String, String)> {
    let page = fs::read_to_string(checkout().join("docs/types.md")).expect("the page on types");
    let table =
        page.lines().skip_while(|line| !line.starts_with(&format!("| From {}", heading(source))));
    let rows =
        table.take_while(|line| line.starts_with('|')).map(|line| line.split('|').collect_vec());
    let rows = rows.collect_vec();
    let column = rows[0].iter().position(|cell| cell.trim() == heading(target)).expect("a column");
    let types = |cell: &str| cell.split('`').skip(1).step_by(2).map(String::from).collect_vec();
    let absent = if source == Engine::Mariadb { "(not MariaDB" } else { "(MariaDB" };
    let rows = rows[2..].iter().filter(|row| !row[1].contains(absent));
    rows.flat_map(|row| types(row[1]).into_iter().cartesian_product(types(row[column]))).collect()
}

pub fn created_types_are_as_documented(link: Link) {
    let listed = listed(link.source.engine(), link.target.engine());
    assert!(listed.len() > 10, "{listed:?}");
    define_own_types(link.source);
    let columns = listed.iter().enumerate().map(|(at, (declared, _))| format!("c{at} {declared}"));
    link.source.execute(&format!("CREATE TABLE listed ({})", columns.format(", ")));

    let plan = link.sync_with("--dry-run");
    let planned = plan.table("listed")["columns"].as_array().expect("columns");
    let created = |at: usize| {
        let column = planned.iter().find(|it| it["name"] == format!("c{at}"));
        column.and_then(|it| it["target"].as_str()?.split(" COLLATE").next()).expect("a type")
    };
    let wrong = listed.iter().enumerate().filter(|(at, (_, told))| created(*at) != told);
    let wrong = wrong.map(|(at, (from, told))| format!("{from}: {}, not {told}", created(at)));
    assert_eq!(wrong.collect_vec(), [""; 0]);
}
