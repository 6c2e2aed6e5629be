//! Measures one process: its wall time, its CPU time and its peak memory.

use std::fmt;
use std::io::{Read, Seek};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use wait4::Wait4;

use crate::command::cannot_run;
use crate::interrupt;

/// What a tool used. The servers' work shows only in the wall time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    pub wall_seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mb: f64,
}

impl Cost {
    /// That of a process which has just ended.
    pub fn of(start: Instant, ended: &wait4::ResUse) -> Self {
        Self {
            wall_seconds: start.elapsed().as_secs_f64(),
            cpu_seconds: (ended.rusage.utime + ended.rusage.stime).as_secs_f64(),
            peak_mb: ended.rusage.maxrss as f64 / 1e6,
        }
    }

    /// The cost of this and then `next`.
    pub fn then(self, next: Self) -> Self {
        Self {
            wall_seconds: self.wall_seconds + next.wall_seconds,
            cpu_seconds: self.cpu_seconds + next.cpu_seconds,
            peak_mb: self.peak_mb.max(next.peak_mb),
        }
    }

    /// The median of each figure by itself, or nothing if there were no runs.
    pub fn median(runs: &[Self]) -> Option<Self> {
        let median = |figure: fn(&Self) -> f64| {
            let mut sorted: Vec<_> = runs.iter().map(figure).collect();
            sorted.sort_by(f64::total_cmp);
            sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
        };
        (!runs.is_empty()).then(|| Self {
            wall_seconds: median(|run| run.wall_seconds),
            cpu_seconds: median(|run| run.cpu_seconds),
            peak_mb: median(|run| run.peak_mb),
        })
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{:.3} s, {:.2} s of CPU, {:.0} MB",
            self.wall_seconds, self.cpu_seconds, self.peak_mb
        )
    }
}

/// Runs a command that must succeed, and returns its cost and its standard output.
pub fn measure(command: Command) -> Result<(Cost, String)> {
    measure_if(command, &[0])
}

/// The same for a command that must end with one of these statuses.
pub fn measure_if(mut command: Command, statuses: &[i32]) -> Result<(Cost, String)> {
    // Files, because a full pipe would stall the command while nobody reads.
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);

    let start = Instant::now();
    let mut child = command.spawn().with_context(|| cannot_run(&command))?;
    let ended = loop {
        if let Some(ended) = child.try_wait4()? {
            break ended;
        }
        if interrupt::check().is_err() {
            child.kill()?;
        }
        std::thread::sleep(Duration::from_millis(1));
    };
    let cost = Cost::of(start, &ended);

    let (stdout, stderr) = (read_back(stdout)?, read_back(stderr)?);
    let program = command.get_program().display();
    let is_expected = ended.status.code().is_some_and(|code| statuses.contains(&code));
    ensure!(is_expected, "{program} failed ({})\n{stdout}{stderr}", ended.status);
    Ok((cost, stdout))
}

fn read_back(mut file: std::fs::File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost(wall_seconds: f64, cpu_seconds: f64, peak_mb: f64) -> Cost {
        Cost { wall_seconds, cpu_seconds, peak_mb }
    }

    #[test]
    fn each_figure_has_its_own_median() {
        let runs = [cost(9.0, 2.0, 10.0), cost(1.0, 3.0, 20.0), cost(2.0, 1.0, 90.0)];
        assert_eq!(Cost::median(&runs), Some(cost(2.0, 2.0, 20.0)));
        assert_eq!(Cost::median(&runs[..2]), Some(cost(5.0, 2.5, 15.0)));
        assert_eq!(Cost::median(&[]), None);
    }

    #[test]
    fn a_failed_command_has_no_cost() {
        assert!(measure(Command::new("false")).is_err());
    }
}
