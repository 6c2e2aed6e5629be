//! Crashes a server and starts it again, for the tests of faults. They run in another process, so
//! the server's commands are kept in its directory.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use fs_err as fs;
use fs_err::os::unix::fs::OpenOptionsExt;
use serde::{Deserialize, Serialize};

use super::account::Account;
use super::engine::{self, Engine};
use super::{daemon, native};

const FILE: &str = "commands.json";

#[derive(Serialize, Deserialize)]
struct Saved {
    program: OsString,
    arguments: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
    directory: Option<PathBuf>,
}

/// Keeps the command that runs the server, and one that succeeds once it is up.
pub(super) fn record(directory: &Path, commands: [&Command; 2]) -> Result<()> {
    let saved = commands.map(|command| Saved {
        program: command.get_program().into(),
        arguments: command.get_args().map(OsStr::to_owned).collect(),
        variables: (command.get_envs())
            .filter_map(|(name, value)| Some((name.into(), value?.into())))
            .collect(),
        directory: command.get_current_dir().map(Path::to_owned),
    });
    let mut options = fs::OpenOptions::new();
    let mut file = options.write(true).create_new(true).mode(0o600).open(directory.join(FILE))?;
    Ok(file.write_all(&serde_json::to_vec(&saved)?)?)
}

/// The variable that tells the tests how to restart the engine's server in `set`, with its value.
pub fn variable(set: &Path, engine: &dyn Engine) -> Result<(String, String)> {
    let (xtask, directory) = (std::env::current_exe()?, set.join(engine.name()));
    let words = [xtask.to_str(), Some("servers"), Some("restart"), directory.to_str()];
    let words: Option<Vec<_>> = words.into_iter().collect();
    let command = shlex::try_join(words.context("a path is not UTF-8")?)?;
    Ok((format!("ROWTIDE_TEST_{}_RESTART", engine.name().to_uppercase()), command))
}

/// Returns when the server in `directory` accepts logins again.
pub fn run(directory: &Path) -> Result<()> {
    let engine = engine::ALL.iter().find(|engine| directory.ends_with(engine.name()));
    let engine = engine.context("this is not the directory of a server")?;
    let saved: [Saved; 2] = serde_json::from_slice(&fs::read(directory.join(FILE))?)?;
    let [mut server, probe] = saved.map(|saved| {
        let mut command = Command::new(saved.program);
        command.args(saved.arguments).envs(saved.variables);
        saved.directory.into_iter().for_each(|directory| _ = command.current_dir(directory));
        command
    });
    Account::for_servers()?.assume(&mut server);
    daemon::stop(directory, engine.stop_signal())?;
    // Until its parent has reaped it, MySQL takes the dead server for one that holds the socket.
    let _ = fs::remove_file(directory.join("private/data/server.sock.lock"));
    native::launch(directory, server, probe)
}
