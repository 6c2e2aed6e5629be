//! PostgreSQL 18, or as a last resort the version that the machine's distribution has.

use std::process::Command;

use anyhow::Result;
use nix::sys::signal::Signal;

use super::{Engine, MAX_CONNECTIONS, path_option};
use crate::command::Run;
use crate::packages::{Packages, Programs};
use crate::servers::native::Instance;
use crate::servers::{Login, Origin};

const DEFAULT_DATABASE: &str = "postgres";

pub struct Postgres;

impl Engine for Postgres {
    fn name(&self) -> &'static str {
        "postgres"
    }

    fn origins(&self) -> &'static [Origin] {
        &[
            Origin::Packages(Packages::Conda(&["postgresql=18"])),
            Origin::Docker,
            // Patterns, because `postgresql` is empty and would fetch nothing that the system has.
            Origin::Packages(Packages::Debian(&[
                "?name(^postgresql-[0-9]+$)",
                "?name(^postgresql-client-[0-9]+$)",
            ])),
        ]
    }

    fn url(&self, login: &Login, database: Option<&str>) -> String {
        let database = database.unwrap_or(DEFAULT_DATABASE);
        format!("postgres://postgres:{}@127.0.0.1:{}/{database}", login.password, login.port)
    }

    fn initialize(&self, instance: &Instance) -> Result<()> {
        instance
            .command("initdb")?
            .arg(path_option("pgdata", &instance.data()))
            .arg(path_option("pwfile", &instance.write("password", &instance.login.password)?))
            .args(["--username=postgres", "--auth=scram-sha-256"])
            .args(["--encoding=UTF8", "--locale=C.UTF-8"])
            .args(instance.skip_fsync.then_some("--no-sync"))
            .capture()
            .map(drop)
    }

    fn server(&self, instance: &Instance) -> Result<Command> {
        let mut server = instance.command("postgres")?;
        server
            .arg("-D")
            .arg(instance.data())
            .args(["--listen_addresses=127.0.0.1", "--unix_socket_directories="])
            .arg(format!("--port={}", instance.login.port))
            .arg(format!("--max_connections={MAX_CONNECTIONS}"))
            // Tests need prepared transactions, which hold a cursor back unseen.
            .arg("--max_prepared_transactions=10");
        if instance.skip_fsync {
            server.args(["--fsync=off", "--full_page_writes=off"]);
        }
        if let Some(tls) = &instance.tls {
            server
                .arg("--ssl=on")
                .arg(path_option("ssl_cert_file", &tls.certificate))
                .arg(path_option("ssl_key_file", &tls.key));
        }
        Ok(server)
    }

    fn stop_signal(&self) -> Signal {
        // Unlike SIGKILL, this ends the backends too and frees the shared memory.
        Signal::SIGQUIT
    }

    fn client_name(&self) -> &'static str {
        "psql"
    }

    fn client(
        &self,
        programs: &Programs,
        login: &Login,
        database: Option<&str>,
        sql: &str,
    ) -> Result<Command> {
        let mut client = programs.command(self.client_name())?;
        client
            .args(["--no-psqlrc", "--no-password", "--host=127.0.0.1", "--username=postgres"])
            .arg("--set=ON_ERROR_STOP=1")
            .args(["--quiet", "--tuples-only", "--no-align", "--field-separator=\t"])
            .arg(format!("--port={}", login.port))
            .arg(format!("--dbname={}", database.unwrap_or(DEFAULT_DATABASE)))
            .arg(format!("--command={sql}"))
            .env("PGPASSWORD", &login.password);
        Ok(client)
    }
}
