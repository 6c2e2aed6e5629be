//! Shows what a sync would do.

use rowtide::{SyncPlan, TablePlan};

use crate::Status;
use crate::summary::check_name;
use crate::terminal::{self, count, say};

pub fn show(plan: &SyncPlan, is_json: bool) -> Status {
    if is_json {
        terminal::json(plan);
    } else {
        plan.tables.iter().filter(|table| table.outline.error.is_none()).for_each(show_table);
        say(&format!("{} planned; nothing was written", count(plan.tables.len(), "table")));
    }
    let mut errors = plan.tables.iter().filter_map(|table| table.outline.error.as_ref()).peekable();
    let status = if errors.peek().is_some() { Status::Failed } else { Status::Done };
    terminal::errors(errors);
    status
}

fn show_table(table: &TablePlan) {
    let outline = &table.outline;
    let field = |name: &str, value: &str| say(&format!("  {name:<10} {value}"));
    say(&if table.target == outline.name {
        outline.name.clone()
    } else {
        format!("{} -> {}", outline.name, table.target)
    });
    field("method", &format!("{}: {}", outline.method, table.cost));
    field("check", check_name(outline.check));
    field("guarantee", &outline.guarantee);
    field(
        "key",
        &if table.key.is_empty() {
            "none: rows are counted by their values".into()
        } else {
            table.key.join(", ")
        },
    );
    let width =
        table.columns.iter().map(|column| column.name.chars().count()).max().unwrap_or_default();
    for (at, column) in table.columns.iter().enumerate() {
        field(
            if at == 0 { "columns" } else { "" },
            &format!("{:<width$}  {} -> {}", column.name, column.source, column.target),
        );
    }
    outline.notes.iter().for_each(|note| field("note", note));
    let statements: String = table.ddl.iter().map(|statement| format!("{statement};\n")).collect();
    statements
        .lines()
        .enumerate()
        .for_each(|(at, line)| field(if at == 0 { "ddl" } else { "" }, line));
    say("");
}
