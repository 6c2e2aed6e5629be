//! The set of servers that runs from `cargo xtask servers start` until `stop`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use fs_err as fs;
use fs_err::os::unix::fs::OpenOptionsExt;

use super::engine::{self, Engine, Postgres};
use super::{Server, Settings, stand_in};
use crate::home::Home;

const NAME: &str = "standing";

/// Starts the servers that do not run yet, and prints shell commands that name them all.
pub fn start(home: &Home) -> Result<()> {
    let _lock = home.lock(NAME)?;
    let set = home.directory(NAME)?;
    let clients = home.directory("clients")?;

    let mut missing = Vec::new();
    for &engine in engine::ALL {
        if !(url_file(&set, engine).exists() && super::is_running(&set.join(engine.name()))?) {
            super::remove(&set, engine)?;
            missing.push(engine);
        }
    }
    match super::start(home, &set, &missing, Settings::default()) {
        Ok(servers) => servers.iter().try_for_each(|server| record(server, &set, &clients))?,
        Err(error) => {
            missing.iter().try_for_each(|engine| super::remove(&set, *engine))?;
            return Err(error);
        }
    }

    for &engine in engine::ALL {
        println!("export {}={}", engine.variable(), fs::read_to_string(url_file(&set, engine))?);
    }
    // The stand-in's URL in the environment is that of an earlier `start`.
    if !super::is_named(stand_in::VARIABLE) || super::is_named(stand_in::FLAG) {
        let is_orphaned = missing.iter().any(|engine| engine.name() == Postgres.name());
        stand_in::print_exports(&keep_stand_in(&set, is_orphaned)?);
    }
    println!("export PATH={}:\"$PATH\"", quote(clients.as_os_str())?);
    Ok(())
}

/// Stops the servers and deletes their data.
pub fn stop(home: &Home) -> Result<()> {
    let _lock = home.lock(NAME)?;
    super::remove_set(&home.directory(NAME)?)
}

/// The URL of the stand-in, which is started unless it runs and still has its PostgreSQL.
fn keep_stand_in(set: &Path, is_orphaned: bool) -> Result<String> {
    let directory = set.join(stand_in::NAME);
    let file = directory.join("url");
    if is_orphaned || !(file.exists() && super::is_running(&directory)?) {
        stand_in::remove(set)?;
        let postgres = fs::read_to_string(url_file(set, &Postgres))?;
        write(&file, 0o600, &stand_in::start(set, &postgres, None)?)?;
    }
    Ok(fs::read_to_string(file)?)
}

fn url_file(set: &Path, engine: &dyn Engine) -> PathBuf {
    set.join(engine.name()).join("url")
}

/// Keeps the server's URL for a later `start`, and puts its client in `clients`.
fn record(server: &Server, set: &Path, clients: &Path) -> Result<()> {
    if let Some(programs) = &server.programs {
        // The installation's own directory would also shadow programs such as openssl on PATH.
        let name = server.engine.client_name();
        write(&clients.join(name), 0o755, &launcher(&programs.command(name)?)?)?;
    }
    write(&url_file(set, server.engine), 0o600, &server.url())
}

/// A shell script that runs the command with the libraries that it needs.
fn launcher(command: &Command) -> Result<String> {
    let mut script = String::from("#!/bin/sh\n");
    if let Some((_, Some(path))) = command.get_envs().find(|(name, _)| *name == "LD_LIBRARY_PATH") {
        script += &format!("export LD_LIBRARY_PATH={}\n", quote(path)?);
    }
    Ok(script + &format!("exec {} \"$@\"\n", quote(command.get_program())?))
}

fn quote(path: &std::ffi::OsStr) -> Result<String> {
    let text = path.to_str().with_context(|| format!("{} is not UTF-8", path.display()))?;
    Ok(shlex::try_quote(text)?.into_owned())
}

fn write(path: &Path, mode: u32, text: &str) -> Result<()> {
    let mut file =
        fs::OpenOptions::new().write(true).create(true).truncate(true).mode(mode).open(path)?;
    Ok(file.write_all(text.as_bytes())?)
}
