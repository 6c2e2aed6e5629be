//! A stand-in for SQL Server: it speaks TDS on loopback, and runs T-SQL on a PostgreSQL server.

mod backend;
mod catalog;
mod cluster;
mod error;
mod session;
mod syntax;
mod tds;
mod translate;
mod types;

use std::io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
use std::net::{Ipv4Addr, TcpListener};
use std::thread;

use anyhow::{Context, Result};
use clap::Parser;

use crate::cluster::Cluster;
use crate::session::Server;

/// Syntax trees are walked by recursion, and a long chain of ORs is a deep tree.
const STACK: usize = 256 << 20;

/// Serves the part of SQL Server that rowtide and its tests use.
#[derive(Parser)]
struct Options {
    /// The port on 127.0.0.1
    #[arg(long)]
    port: u16,
    /// The URL of a PostgreSQL superuser
    #[arg(long, env = "ROWTIDE_TEST_POSTGRES_URL", hide_env_values = true)]
    postgres: String,
    /// The password of the login `sa`
    #[arg(long, env = "MSSQL_SA_PASSWORD", hide_env_values = true)]
    password: String,
    /// A certificate and its key, as PEM text [default: a self-signed one]
    #[arg(long, env = "ROWTIDE_STAND_IN_IDENTITY", hide_env_values = true)]
    identity: Option<String>,
    /// Print each request, and what PostgreSQL is sent for it
    #[arg(long)]
    trace: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let tls = tds::tls::configure(options.identity)?;
    let cluster = Cluster::prepare(&options.postgres, options.trace)
        .context("cannot prepare the PostgreSQL server")?;
    let front = TcpListener::bind((Ipv4Addr::LOCALHOST, options.port))
        .with_context(|| format!("cannot listen on port {}", options.port))?;
    let back = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let redirect_port = back.local_addr()?.port();
    let server = Server { cluster, tls, password: options.password, redirect_port };

    thread::scope(|scope| {
        scope.spawn(|| accept(&back, &server));
        accept(&front, &server);
    });
    Ok(())
}

fn accept(listener: &TcpListener, server: &Server) {
    thread::scope(|scope| {
        for socket in listener.incoming().flatten() {
            let serve = move || match session::serve(server, socket) {
                Err(error)
                    if !matches!(error.kind(), UnexpectedEof | ConnectionReset | BrokenPipe) =>
                {
                    eprintln!("a connection ended: {error}");
                }
                _ => {}
            };
            if let Err(error) = thread::Builder::new().stack_size(STACK).spawn_scoped(scope, serve)
            {
                eprintln!("cannot serve a connection: {error}");
            }
        }
    });
}
