//! Finds the `rowtide` binary, which belongs to another package and so is not built by `cargo
//! test`.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// The root of the workspace.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the workspace holds this package")
}

/// The binary named by `ROWTIDE_TEST_BINARY`, or else one that cargo has just brought up to date.
pub(crate) fn binary() -> &'static Path {
    static BINARY: LazyLock<Result<PathBuf>> =
        LazyLock::new(|| match env::var_os("ROWTIDE_TEST_BINARY") {
            Some(path) => Ok(checkout().join(path)),
            None => build(),
        });
    BINARY.as_ref().unwrap_or_else(|error| panic!("no rowtide binary: {error:#}"))
}

fn build() -> Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    // The whole workspace with a test target has the features of `cargo test`, so its dependencies
    // are reused.
    cargo.args(["build", "--quiet", "--workspace", "--bin=rowtide", "--test=e2e"]);
    cargo
        .arg("--message-format=json-render-diagnostics")
        .args((!cfg!(debug_assertions)).then_some("--release"));
    // Cargo describes this package in the environment, and build scripts that watch those variables
    // would run again.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            cargo.env_remove(name);
        }
    }
    let output = cargo
        .current_dir(checkout())
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run cargo")?;
    ensure!(output.status.success(), "the build failed");
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .map_while(Result::ok)
        .filter(|message| message["target"]["name"] == "rowtide")
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .context("cargo named no executable")
}
