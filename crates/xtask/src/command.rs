//! Runs other programs, and turns their failures into errors that quote them.

use std::env;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::interrupt;

/// Ways to run a [`Command`] to its end.
pub trait Run {
    /// Runs it silently and returns its standard output. A failure carries all that it printed.
    fn capture(&mut self) -> Result<String>;

    /// Runs it on our terminal, and ends it if we are interrupted.
    fn attend(&mut self) -> Result<ExitStatus>;
}

impl Run for Command {
    fn capture(&mut self) -> Result<String> {
        interrupt::check()?;
        let output = self.stdin(Stdio::null()).output().with_context(|| cannot_run(self))?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        ensure!(
            output.status.success(),
            "{} failed ({})\n{stdout}{}",
            self.get_program().display(),
            output.status,
            String::from_utf8_lossy(&output.stderr).trim_end()
        );
        Ok(stdout.into_owned())
    }

    fn attend(&mut self) -> Result<ExitStatus> {
        interrupt::check()?;
        let mut child = self.spawn().with_context(|| cannot_run(self))?;
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            // Ctrl-C reaches the child by itself, but a signal sent to us alone does not.
            if interrupt::check().is_err() {
                kill(Pid::from_raw(child.id().try_into()?), Signal::SIGTERM)?;
                return Ok(child.wait()?);
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

/// The cargo that started us, at the root of the checkout.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(crate::workspace());
    // `cargo run` describes xtask in these. Build scripts such as ring's watch them, so passing
    // them on would rebuild those crates at every switch between xtask and plain cargo.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    cargo
}

/// The context for a command that did not even start.
pub fn cannot_run(command: &Command) -> String {
    format!("cannot run {}", command.get_program().display())
}
