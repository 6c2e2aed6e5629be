//! Installs packages from PyPI into a virtual environment.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use fs_err as fs;

use crate::command::Run;
use crate::home::Home;

/// Installs a requirements file, unless an earlier run has, and returns the interpreter.
pub fn install(home: &Home, name: &str, requirements: &Path) -> Result<PathBuf> {
    let interpreter = |environment: &Path| environment.join("bin/python");
    let recipe = fs::read_to_string(requirements)?;
    let environment = home.install(&format!("{name}-python"), &recipe, |environment| {
        Command::new("python3")
            .args(["-m", "venv"])
            .arg(environment)
            .capture()
            .context("Python 3 with its venv module is needed")?;
        Command::new(interpreter(environment))
            .args(["-m", "pip", "install", "--quiet", "--requirement"])
            .arg(requirements)
            .capture()
            .map(drop)
    })?;
    Ok(interpreter(&environment))
}
