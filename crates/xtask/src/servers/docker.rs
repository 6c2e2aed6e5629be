//! Runs a server as a service of docker/compose.yaml, on machines that cannot install its packages.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use fs_err as fs;

use super::Login;
use super::engine::Engine;
use crate::command::Run;

/// The file that names a server's Compose project.
const PROJECT: &str = "compose-project";

/// Whether an engine answers, and has Compose.
pub fn available() -> bool {
    let succeeds = |args: &[&str]| Command::new("docker").args(args).capture().is_ok();
    succeeds(&["compose", "version"]) && succeeds(&["info"])
}

/// Starts the engine's service in a project of its own, and waits until it is healthy.
pub fn start(engine: &dyn Engine, directory: &Path, login: &Login) -> Result<()> {
    let project = format!("rowtide-{}-{}", engine.name(), login.port);
    fs::write(directory.join(PROJECT), &project)?;
    compose(&project)
        .args(["up", "--detach", "--wait", engine.name()])
        .env(format!("ROWTIDE_{}_PORT", engine.name().to_uppercase()), login.port.to_string())
        .env("ROWTIDE_PASSWORD", &login.password)
        .capture()
        .map(drop)
}

/// Whether a container that was recorded in `directory` still runs.
pub fn is_running(directory: &Path) -> Result<bool> {
    let Some(project) = project(directory)? else { return Ok(false) };
    Ok(!compose(&project).args(["ps", "--quiet"]).capture()?.trim().is_empty())
}

/// Removes the container that was recorded in `directory`, if any, with its data.
pub fn stop(directory: &Path) -> Result<()> {
    let Some(project) = project(directory)? else { return Ok(()) };
    // Not `capture`, which starts nothing once we have been interrupted.
    let output = compose(&project)
        .args(["down", "--volumes", "--timeout=0"])
        .output()
        .context("cannot run docker")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "cannot remove Compose project {project}\n{complaint}");
    Ok(())
}

fn project(directory: &Path) -> Result<Option<String>> {
    let file = directory.join(PROJECT);
    Ok(file.exists().then(|| fs::read_to_string(file)).transpose()?)
}

fn compose(project: &str) -> Command {
    let mut command = Command::new("docker");
    command.args(["compose", "--project-name", project, "--file"]);
    command.arg(crate::workspace().join("docker/compose.yaml"));
    command
}
