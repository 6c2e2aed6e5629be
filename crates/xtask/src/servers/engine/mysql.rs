//! MySQL 8.4, and the options that MariaDB has kept from it.

use std::process::Command;

use anyhow::Result;
use nix::sys::signal::Signal;

use super::{Engine, MAX_CONNECTIONS, path_option};
use crate::command::Run;
use crate::packages::{Packages, Programs};
use crate::servers::native::Instance;
use crate::servers::{Login, Origin};

pub struct MySql;

impl Engine for MySql {
    fn name(&self) -> &'static str {
        "mysql"
    }

    fn origins(&self) -> &'static [Origin] {
        &[
            Origin::Packages(Packages::Conda(&["mysql-server=8.4", "mysql-client=8.4"])),
            Origin::Docker,
        ]
    }

    fn url(&self, login: &Login, database: Option<&str>) -> String {
        url("mysql", login, database)
    }

    fn initialize(&self, instance: &Instance) -> Result<()> {
        let password = &instance.login.password;
        let sql = format!("ALTER USER root@localhost IDENTIFIED BY '{password}';\n");
        command(instance, "mysqld")?
            .arg("--initialize-insecure")
            .arg(path_option("init-file", &instance.write("init.sql", &sql)?))
            .capture()
            .map(drop)
    }

    fn server(&self, instance: &Instance) -> Result<Command> {
        let mut server = server(instance, "mysqld")?;
        // MySQL's own default, which conda-forge's build changes to utf8mb3.
        server.arg("--character-set-server=utf8mb4");
        // The X protocol would claim a fixed port, on every interface.
        server.arg("--mysqlx=OFF");
        Ok(server)
    }

    fn stop_signal(&self) -> Signal {
        Signal::SIGKILL
    }

    fn client_name(&self) -> &'static str {
        "mysql"
    }

    fn client(
        &self,
        programs: &Programs,
        login: &Login,
        database: Option<&str>,
        sql: &str,
    ) -> Result<Command> {
        Ok(client(programs.command(self.client_name())?, login, database, sql))
    }
}

pub(super) fn url(scheme: &str, login: &Login, database: Option<&str>) -> String {
    let path = database.map(|name| format!("/{name}")).unwrap_or_default();
    format!("{scheme}://root:{}@127.0.0.1:{}{path}", login.password, login.port)
}

/// A program that works on the instance's data, whatever the machine's own my.cnf says.
pub(super) fn command(instance: &Instance, program: &str) -> Result<Command> {
    let mut command = instance.command(program)?;
    command
        .arg("--no-defaults")
        .arg(path_option("basedir", &instance.programs.prefix))
        .arg(path_option("datadir", &instance.data()));
    Ok(command)
}

pub(super) fn server(instance: &Instance, program: &str) -> Result<Command> {
    let mut server = command(instance, program)?;
    server
        .arg("--bind-address=127.0.0.1")
        .arg(format!("--port={}", instance.login.port))
        // Relative to the data directory, because a socket's path may have only about 100 bytes.
        .arg("--socket=server.sock")
        .arg(format!("--max-connections={MAX_CONNECTIONS}"));
    if instance.skip_fsync {
        server.args([
            "--innodb-flush-log-at-trx-commit=2",
            "--innodb-doublewrite=0",
            "--skip-log-bin",
        ]);
    }
    if let Some(tls) = &instance.tls {
        server
            .arg(path_option("ssl-ca", &tls.authority))
            .arg(path_option("ssl-cert", &tls.certificate))
            .arg(path_option("ssl-key", &tls.key));
    }
    Ok(server)
}

pub(super) fn client(
    mut client: Command,
    login: &Login,
    database: Option<&str>,
    sql: &str,
) -> Command {
    client
        .args([
            "--no-defaults",
            "--host=127.0.0.1",
            "--user=root",
            "--batch",
            "--skip-column-names",
        ])
        .args(["--default-character-set=utf8mb4", "--local-infile"])
        .arg(format!("--port={}", login.port))
        .arg(format!("--execute={sql}"))
        .args(database)
        .env("MYSQL_PWD", &login.password);
    client
}
