//! One client's connection, from its login to its last request.

mod administration;
mod batch;
mod bulk;
mod procedure;
mod transaction;

use std::io;
use std::net::TcpStream;
use std::sync::Arc;

use rustls::ServerConfig;

use self::transaction::Transaction;
use crate::backend::{Backend, literal};
use crate::cluster::{Cluster, backing, cannot_open};
use crate::error::{Error, Result};
use crate::syntax::{self, Bulk};
use crate::tds::login::{self, Login};
use crate::tds::packet::{RPC, Wire};
use crate::tds::reply::Reply;
use crate::tds::request::Request;
use crate::translate::{Translator, Variables};

const ADMINISTRATOR: &str = "sa";

/// What all sessions share.
pub struct Server {
    pub cluster: Cluster,
    pub tls: Arc<ServerConfig>,
    /// That of `sa`.
    pub password: String,
    /// Where a login of the form `user@server` is sent, as Azure's gateway sends it.
    pub redirect_port: u16,
}

struct Session<'a> {
    server: &'a Server,
    socket: TcpStream,
    login: Login,
    backend: Backend,
    /// That of the current database.
    collation: String,
    settings: Settings,
    variables: Variables,
    transaction: Transaction,
    /// The temporary tables that the innermost batch has created.
    temporary: Vec<String>,
    /// The `INSERT BULK` whose rows come next.
    bulk: Option<Bulk>,
}

/// What `SET` changes, until the end of the `sp_executesql` that it is in.
#[derive(Clone, Copy, Default)]
struct Settings {
    snapshot: bool,
    /// The table for which `IDENTITY_INSERT` is on.
    open_identity: Option<u32>,
    /// In milliseconds.
    lock_timeout: Option<u64>,
    abort_on_error: bool,
}

pub fn serve(server: &Server, socket: TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut wire = Wire { socket: socket.try_clone()?, tls: None };
    let mut login = login::greet(&mut wire, &server.tls)?;
    let mut reply = Reply::new(&mut wire, false);
    if let Some((user, _server)) = login.user.split_once('@') {
        if socket.local_addr()?.port() != server.redirect_port {
            reply.welcome();
            reply.redirect("localhost", server.redirect_port);
            return reply.finish();
        }
        login.user = user.into();
    }
    let mut session = match Session::open(server, socket, login) {
        Ok(session) => session,
        Err(error) => {
            reply.error(&error);
            return reply.finish();
        }
    };
    reply.welcome();
    reply.finish()?;

    loop {
        let (kind, message) = wire.receive()?;
        let mut reply = Reply::new(&mut wire, kind == RPC);
        match Request::parse(kind, &message).and_then(|it| session.answer(it, &mut reply)) {
            Ok(()) => {}
            Err(error) if error.ends_session() => return Ok(()),
            Err(error) => session.report(&error, &mut reply),
        }
        reply.finish()?;
    }
}

impl<'a> Session<'a> {
    fn open(server: &'a Server, socket: TcpStream, login: Login) -> Result<Self> {
        let database = if login.database.is_empty() { "master" } else { &login.database };
        let (backend, collation) = enter(server, &socket, &login, database)?;
        let mut session = Self {
            server,
            socket,
            login,
            backend,
            collation,
            settings: Settings::default(),
            variables: Variables::new(),
            transaction: Transaction::default(),
            temporary: Vec::new(),
            bulk: None,
        };
        session.publish(0);
        Ok(session)
    }

    fn answer(&mut self, request: Request, reply: &mut Reply) -> Result<()> {
        let bulk = self.bulk.take();
        match request {
            Request::Batch(sql) => {
                self.trace(&sql);
                self.variables.retain(|name, _| name.starts_with("@@"));
                self.run(&syntax::parse(&sql)?, reply)
            }
            Request::ExecuteSql(arguments) => self.execute_sql(arguments, reply),
            Request::Rows(rows) => {
                let bulk = bulk.ok_or(Error::new(4022, "Bulk rows came without INSERT BULK."))?;
                let count = self.load(&bulk, rows).or_else(|error| self.abandon(error))?;
                reply.done(Some(count));
                Ok(())
            }
        }
    }

    fn report(&self, error: &Error, reply: &mut Reply) {
        self.trace(&format!("error: {error}"));
        reply.error(error);
    }

    fn trace(&self, text: &str) {
        if self.server.cluster.trace {
            eprintln!("{}: {text:.2000}", self.login.user);
        }
    }

    fn translator(&self) -> Translator<'_> {
        Translator::new(&self.backend, &self.variables, &self.collation)
    }

    fn is_administrator(&self) -> bool {
        self.login.user.eq_ignore_ascii_case(ADMINISTRATOR)
    }
}

/// Checks a login and connects it to a database, whose collation comes with the connection.
fn enter(
    server: &Server,
    socket: &TcpStream,
    login: &Login,
    database: &str,
) -> Result<(Backend, String)> {
    let backend = server.cluster.connect(database, socket)?;
    let user = login.user.to_lowercase();
    let id = if user == ADMINISTRATOR {
        (login.password == server.password).then(|| "0".into())
    } else {
        backend.value(&format!(
            "SELECT oid FROM pg_roles WHERE CASE WHEN rolname = {}
             THEN shobj_description(oid, 'pg_authid')::jsonb ->> 'password' = {} END",
            literal(&backing(&user)),
            literal(&login.password)
        ))?
    };
    let id = id.ok_or(Error::new(18456, format!("Login failed for user '{}'.", login.user)))?;
    let collation = backend.value(&format!(
        "SET application_name = {}; SET tsql.login = {};
         SELECT collation_name FROM sys.this_database
         WHERE name = 'master' OR sys.permits('CONNECT', 0)",
        literal(&format!("{id} {}", login.program)),
        literal(&user)
    ))?;
    Ok((backend, collation.ok_or_else(|| cannot_open(database))?))
}
