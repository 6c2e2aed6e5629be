//! Unpacks Debian packages, and the dependencies that the system lacks, without needing root.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use fs_err as fs;

use super::Programs;
use crate::command::Run;
use crate::home::Home;

/// Whether this machine has Debian's package tools.
pub fn available() -> bool {
    ["apt-get", "dpkg-deb"].into_iter().all(|tool| which::which(tool).is_ok())
}

/// Unpacks the packages into a directory of their own. None of their scripts is run.
pub fn install(home: &Home, name: &str, packages: &[&str]) -> Result<Programs> {
    let root = home.install(&format!("{name}-debian"), &packages.join(" "), |root| {
        let state = tempfile::tempdir_in(home.directory("downloads")?)?;
        for archive in download(state.path(), packages)? {
            Command::new("dpkg-deb").arg("--extract").arg(archive).arg(root).capture()?;
        }
        Ok(())
    })?;

    let prefix = root.join("usr");
    // Debian keeps each major version of PostgreSQL off PATH, in a directory of its own.
    let versioned = entries(&prefix.join("lib/postgresql")).map(|version| version.join("bin"));
    let path = env::join_paths(versioned.chain([prefix.join("sbin"), prefix.join("bin")]))?;
    let libraries = entries(&prefix.join("lib")).chain(entries(&root.join("lib"))).filter(|path| {
        path.file_name().is_some_and(|name| name.to_string_lossy().contains("-linux-"))
    });
    Ok(Programs { path, libraries: Some(env::join_paths(libraries)?), prefix })
}

/// Downloads with package lists of our own, since the system's may be stale and only root can
/// refresh them.
fn download(state: &Path, packages: &[&str]) -> Result<Vec<PathBuf>> {
    let (lists, archives) = (state.join("lists"), state.join("archives"));
    fs::create_dir_all(lists.join("partial"))?;
    fs::create_dir_all(archives.join("partial"))?;
    let apt_get = || {
        let mut command = Command::new("apt-get");
        command
            .args(["--quiet", "--yes", "--option=Debug::NoLocking=true"])
            .arg(format!("--option=Dir::Cache={}", state.display()))
            .arg(format!("--option=Dir::Cache::archives={}", archives.display()))
            .arg(format!("--option=Dir::State::lists={}", lists.display()));
        command
    };

    apt_get().arg("update").capture()?;
    apt_get()
        .args(["install", "--download-only", "--reinstall", "--no-install-recommends"])
        .args(packages)
        .capture()?;
    Ok(entries(&archives).filter(|file| file.extension().is_some_and(|e| e == "deb")).collect())
}

/// What a directory holds, or nothing if the packages have no such directory.
fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}
