//! What is particular to each kind of server. A new kind is a file here and an entry in [`ALL`].

mod mariadb;
mod mysql;
mod postgres;

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use nix::sys::signal::Signal;

pub use self::mariadb::MariaDb;
pub use self::mysql::MySql;
pub use self::postgres::Postgres;
use super::native::Instance;
use super::{Login, Origin};
use crate::packages::Programs;

/// Every engine that the tests need.
pub const ALL: &[&dyn Engine] = &[&MySql, &MariaDb, &Postgres];

/// Tests run in parallel, and each opens several connections.
const MAX_CONNECTIONS: u32 = 300;

/// A kind of database server.
pub trait Engine: Sync {
    /// Its name in messages, in directories and in docker/compose.yaml.
    fn name(&self) -> &'static str;

    /// The environment variable from which tests take its URL.
    fn variable(&self) -> String {
        format!("ROWTIDE_TEST_{}_URL", self.name().to_uppercase())
    }

    /// Where it can be had, best first.
    fn origins(&self) -> &'static [Origin];

    /// The superuser's URL.
    fn url(&self, login: &Login, database: Option<&str>) -> String;

    /// Creates the data directory.
    fn initialize(&self, instance: &Instance) -> Result<()>;

    /// The server, in the foreground and logging to standard error. It admits no one without a
    /// password.
    fn server(&self, instance: &Instance) -> Result<Command>;

    /// The signal that ends the server soonest, as a crash would.
    fn stop_signal(&self) -> Signal;

    /// The name of its command-line client.
    fn client_name(&self) -> &'static str;

    /// A command that runs SQL as the superuser, fails at the first error, and prints the rows
    /// as bare tab-separated values.
    fn client(
        &self,
        programs: &Programs,
        login: &Login,
        database: Option<&str>,
        sql: &str,
    ) -> Result<Command>;
}

/// `--name=path`
fn path_option(name: &str, path: &Path) -> OsString {
    let mut option = OsString::from(format!("--{name}="));
    option.push(path);
    option
}
