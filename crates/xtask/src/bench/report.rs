//! The tables of results, in Markdown, with each goal met or missed.

use std::fmt;

use comfy_table::{CellAlignment, Table, presets};

use super::chart::Bar;
use super::measure::Cost;
use super::survey::STEPS;
use super::trial::Results;
use super::workload::{Goal, MEMORY_GOAL_MB, SERVER_MEMORY_GOAL_MB, Workload};

pub struct Report {
    table: Table,
    survey: Table,
    /// One for each goal that a peer sets.
    pub bars: Vec<Bar>,
    rows: u32,
    runs: u32,
}

impl Report {
    pub fn new(rows: u32, runs: u32) -> Self {
        let header =
            ["Workload", "Tool", "Wall s", "CPU s", "Peak MB", "rowtide", "Goal", "Result"];
        let survey = [&["Workload", "Shape", "Rows"][..], &STEPS, &["Peak MB"]].concat();
        Self { table: table(&header, 3), survey: table(&survey, 6), bars: Vec::new(), rows, runs }
    }

    /// Adds a line for each tool that ran. rowtide's has the goal for memory, and a peer's the
    /// goal for time.
    pub fn add(&mut self, workload: &Workload, results: Results) {
        if let Some(ours) = Cost::median(&results.rowtide) {
            let memory = Verdict::under(ours.peak_mb, MEMORY_GOAL_MB, "MB");
            self.add_line(workload, "rowtide", ours, Some(results.limit.unwrap_or(memory)));
            for (label, goal, runs) in &results.against {
                let Some(theirs) = Cost::median(runs) else { continue };
                let verdict = Verdict::on_time(*goal, ours.wall_seconds, theirs.wall_seconds);
                self.add_line(workload, label, theirs, Some(verdict));
                if let Goal::TimesAsFast(goal) = *goal {
                    let (label, speed) = (
                        format!("{}, {label}", workload.name),
                        theirs.wall_seconds / ours.wall_seconds,
                    );
                    self.bars.push(Bar { label, speed, goal });
                }
            }
        }
        if let Some((label, cost)) = &results.server {
            let verdict = Verdict::under(cost.peak_mb, SERVER_MEMORY_GOAL_MB, "MB");
            self.add_line(workload, label, *cost, Some(verdict));
        }
        let mut first = None::<f64>;
        for (label, runs) in &results.variants {
            let Some(cost) = Cost::median(runs) else { continue };
            let times = first.map(|it| format!(", {:.2}x the time", cost.wall_seconds / it));
            first.get_or_insert(cost.wall_seconds);
            self.add_line(workload, &format!("{label}{}", times.unwrap_or_default()), cost, None);
        }
        for it in &results.survey {
            let peak = it.costs.iter().map(|cost| cost.peak_mb).fold(0.0, f64::max);
            let seconds = it.costs.map(|cost| format!("{:.2}", cost.wall_seconds));
            let names = [workload.name.into(), it.shape.into(), it.rows.to_string()];
            self.survey.add_row([&names[..], &seconds, &[format!("{peak:.0}")]].concat());
        }
    }

    fn add_line(&mut self, workload: &Workload, tool: &str, cost: Cost, verdict: Option<Verdict>) {
        let mut cells = vec![
            workload.name.to_owned(),
            tool.to_owned(),
            format!("{:.3}", cost.wall_seconds),
            format!("{:.2}", cost.cpu_seconds),
            format!("{:.0}", cost.peak_mb),
        ];
        if let Some(Verdict { found, goal }) = verdict {
            cells.push(found);
            cells.extend(
                goal.into_iter()
                    .flat_map(|(goal, met)| [goal, if met { "met" } else { "MISSED" }.into()]),
            );
        }
        self.table.add_row(cells);
    }
}

/// So many columns after the second hold figures.
fn table(header: &[&str], figures: usize) -> Table {
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN).set_header(header);
    for column in table.column_iter_mut().skip(2).take(figures) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        writeln!(f, "Rows: {}. Runs per median: {}. Cores: {cores}.", self.rows, self.runs)?;
        writeln!(f, "CPU time and memory are the tool's own, without the servers'.")?;
        let mut tables = [&self.table, &self.survey].into_iter().filter(|it| !it.is_empty());
        tables.try_for_each(|table| writeln!(f, "\n{table}"))
    }
}

/// How rowtide did.
pub struct Verdict {
    found: String,
    /// With whether it was met.
    goal: Option<(String, bool)>,
}

impl Verdict {
    pub fn under(found: f64, most: f64, unit: &str) -> Self {
        let digits = if most < 10.0 { 2 } else { 0 };
        Self {
            found: format!("{found:.digits$} {unit}"),
            goal: Some((format!("under {most} {unit}"), found < most)),
        }
    }

    fn on_time(goal: Goal, ours: f64, theirs: f64) -> Self {
        let longer = format!("{:.2}x the time", ours / theirs);
        match goal {
            Goal::TimesAsFast(least) => Self {
                found: format!("{:.2}x as fast", theirs / ours),
                goal: Some((format!("at least {least}x"), theirs / ours >= least)),
            },
            Goal::TimesAsLong(most) => Self {
                found: longer,
                goal: Some((format!("at most {most}x"), ours / theirs <= most)),
            },
            Goal::None => Self { found: longer, goal: None },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_goal_is_met_up_to_its_bound_and_no_further() {
        let is_met = |goal, ours, theirs| Verdict::on_time(goal, ours, theirs).goal.unwrap().1;
        assert!(is_met(Goal::TimesAsFast(3.0), 10.0, 30.0));
        assert!(!is_met(Goal::TimesAsFast(3.0), 10.1, 30.0));
        assert!(is_met(Goal::TimesAsLong(1.5), 3.0, 2.0));
        assert!(!is_met(Goal::TimesAsLong(1.5), 3.1, 2.0));
    }
}
