//! MariaDB, in the version that the machine's distribution has.

use std::process::Command;

use anyhow::Result;
use nix::sys::signal::Signal;

use super::{Engine, mysql, path_option};
use crate::command::Run;
use crate::packages::{Packages, Programs};
use crate::servers::native::Instance;
use crate::servers::{Login, Origin};

pub struct MariaDb;

impl Engine for MariaDb {
    fn name(&self) -> &'static str {
        "mariadb"
    }

    fn origins(&self) -> &'static [Origin] {
        &[
            Origin::Packages(Packages::Debian(&["mariadb-server-core", "mariadb-client-core"])),
            Origin::Docker,
        ]
    }

    fn url(&self, login: &Login, database: Option<&str>) -> String {
        mysql::url("mariadb", login, database)
    }

    fn initialize(&self, instance: &Instance) -> Result<()> {
        mysql::command(instance, "mariadb-install-db")?
            // The test database brings the anonymous users with it.
            .args([
                "--skip-test-db",
                "--skip-name-resolve",
                "--auth-root-authentication-method=normal",
            ])
            .capture()
            .map(drop)
    }

    fn server(&self, instance: &Instance) -> Result<Command> {
        // The installer leaves a root without a password for each of the machine's names. This
        // runs before the first connection is accepted.
        let sql = format!(
            "DELETE FROM mysql.global_priv WHERE User = 'root' AND Host <> 'localhost';\n\
             FLUSH PRIVILEGES;\n\
             ALTER USER root@localhost IDENTIFIED BY '{}';\n",
            instance.login.password
        );
        let mut server = mysql::server(instance, "mariadbd")?;
        server.arg(path_option("init-file", &instance.write("init.sql", &sql)?));
        Ok(server)
    }

    fn stop_signal(&self) -> Signal {
        Signal::SIGKILL
    }

    fn client_name(&self) -> &'static str {
        "mariadb"
    }

    fn client(
        &self,
        programs: &Programs,
        login: &Login,
        database: Option<&str>,
        sql: &str,
    ) -> Result<Command> {
        Ok(mysql::client(programs.command(self.client_name())?, login, database, sql))
    }
}
