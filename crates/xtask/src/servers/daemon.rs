//! A background process that a later xtask can find and stop.
//!
//! A saved process id may come to name a stranger. So the process inherits a lock on its log,
//! which the kernel releases when it ends, and the id is trusted only while that lock is held.

use std::fs::TryLockError;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use fs_err as fs;
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::command::cannot_run;

const LOG: &str = "server.log";
const PID: &str = "server.pid";
const PATIENCE: Duration = Duration::from_secs(20);

/// Starts the command, and records it in `directory`.
pub fn spawn(directory: &Path, mut command: Command) -> Result<()> {
    let log = fs::File::create(directory.join(LOG))?.into_file();
    log.lock()?;
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    // In a group of its own, it is out of Ctrl-C's reach and outlives the terminal.
    let child = command.process_group(0).spawn().with_context(|| cannot_run(&command))?;
    Ok(fs::write(directory.join(PID), child.id().to_string())?)
}

/// Whether a process that was recorded in `directory` still runs.
pub fn is_running(directory: &Path) -> Result<bool> {
    if !directory.join(PID).exists() {
        return Ok(false);
    }
    match fs::File::open(directory.join(LOG))?.file().try_lock_shared() {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

/// All that the process has printed.
pub fn log(directory: &Path) -> Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(directory.join(LOG))?).into_owned())
}

/// Sends the signal if the process still runs, and waits for it to end.
pub fn stop(directory: &Path, signal: Signal) -> Result<()> {
    if !is_running(directory)? {
        return Ok(());
    }
    let pid = Pid::from_raw(fs::read_to_string(directory.join(PID))?.parse()?);
    match kill(pid, signal) {
        Ok(()) | Err(Errno::ESRCH) => {}
        Err(error) => return Err(error).with_context(|| format!("cannot signal process {pid}")),
    }
    let deadline = Instant::now() + PATIENCE;
    while is_running(directory)? {
        if Instant::now() > deadline {
            bail!("process {pid} in {} did not end on {signal}", directory.display());
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sleeper() -> Command {
        let mut command = Command::new("sleep");
        command.arg("60");
        command
    }

    #[test]
    fn a_process_runs_until_it_is_stopped() {
        let directory = tempfile::tempdir().unwrap();
        spawn(directory.path(), sleeper()).unwrap();
        assert!(is_running(directory.path()).unwrap());
        stop(directory.path(), Signal::SIGKILL).unwrap();
        assert!(!is_running(directory.path()).unwrap());
    }

    #[test]
    fn a_process_that_took_over_the_id_is_left_alone() {
        use std::os::unix::process::ExitStatusExt;

        let directory = tempfile::tempdir().unwrap();
        let mut stranger = sleeper().spawn().unwrap();
        fs::write(directory.path().join(LOG), "").unwrap();
        fs::write(directory.path().join(PID), stranger.id().to_string()).unwrap();

        stop(directory.path(), Signal::SIGKILL).unwrap();

        kill(Pid::from_raw(stranger.id().try_into().unwrap()), Signal::SIGTERM).unwrap();
        assert_eq!(stranger.wait().unwrap().signal(), Some(Signal::SIGTERM as i32));
    }
}
