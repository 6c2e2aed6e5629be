//! Shows what `verify` finds, as it finds it, so that no number of differences fills the memory.

use std::io::Write;

use indicatif::HumanCount;
use itertools::Itertools;
use rowtide::{Difference, DifferenceKind, TableVerdict, VerifyReport};

use crate::Status;
use crate::terminal::{self, count, say, to_json};

pub struct Listing {
    is_json: bool,
    listed: u64,
}

impl Listing {
    pub fn new(is_json: bool) -> Self {
        Self { is_json, listed: 0 }
    }

    pub fn add(&mut self, difference: &Difference) {
        self.listed += 1;
        if self.is_json {
            let before = if self.listed == 1 { r#"{"differences":["# } else { "," };
            let _ = write!(std::io::stdout(), "{before}{}", to_json(difference));
            return;
        }
        let key = difference
            .key
            .iter()
            .map(|(name, value)| format!("{name} = {}", brief(value, false)))
            .join(", ");
        let row = format!("{}, row ({key})", difference.table);
        match difference.kind {
            DifferenceKind::Missing => say(&format!("{row}: missing from the target")),
            DifferenceKind::Extra => say(&format!("{row}: extra in the target")),
            DifferenceKind::Changed => difference.columns.iter().for_each(|column| {
                let (source, target) = (brief(&column.source, true), brief(&column.target, true));
                say(&format!(
                    "{row}: column \"{}\" is {source} in the source, {target} in the target",
                    column.name
                ));
            }),
        }
    }

    pub fn finish(self, report: &VerifyReport) -> Status {
        let unequal = report.tables.iter().filter(|table| !table.is_equal()).count();
        if self.is_json {
            let before = if self.listed == 0 { r#"{"differences":["# } else { "" };
            let _ =
                writeln!(std::io::stdout(), r#"{before}],"tables":{}}}"#, to_json(&report.tables));
        } else {
            if self.listed > 0 {
                say("");
            }
            let header = ["table", "source", "target", "missing", "extra", "changed", "result"];
            terminal::table(header, 1..6, report.tables.iter().map(row).collect());
            say(&format!(
                "{} of {} equal",
                report.tables.len() - unequal,
                count(report.tables.len(), "table")
            ));
        }
        terminal::errors(report.tables.iter().filter_map(|table| table.error.as_ref()));
        match unequal {
            _ if report.tables.iter().any(|table| table.error.is_some()) => Status::Failed,
            0 => Status::Done,
            _ => Status::Differences,
        }
    }
}

fn row(table: &TableVerdict) -> [String; 7] {
    let numbers = [
        table.source_rows,
        table.target_rows.unwrap_or_default(),
        table.missing,
        table.extra,
        table.changed,
    ];
    let [source, target, missing, extra, changed] =
        numbers.map(|number| HumanCount(number).to_string());
    let result = match table.target_rows {
        _ if table.error.is_some() => "FAILED",
        _ if table.is_equal() => "equal",
        None => "no such table in the target",
        Some(_) => "differs",
    };
    [table.name.clone(), source, target, missing, extra, changed, result.into()]
}

/// `--json` has long values whole.
fn brief(value: &Option<String>, is_quoted: bool) -> String {
    const SHOWN: usize = 120;
    let Some(text) = value else { return "NULL".into() };
    let (shown, cut) =
        (&text[..text.floor_char_boundary(SHOWN)], if text.len() > SHOWN { "…" } else { "" });
    if is_quoted || text.trim() != text || text.is_empty() {
        format!("\"{shown}{cut}\"")
    } else {
        format!("{shown}{cut}")
    }
}
