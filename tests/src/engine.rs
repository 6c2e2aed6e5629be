//! The engines under test. All that differs between them is behind [`Dialect`], one module per
//! family.

mod mssql;
mod mysql;
mod postgres;
mod sqlite;

use std::sync::LazyLock;

use anyhow::Result;
use tokio::runtime::{Builder, Runtime};
use url::Url;

/// A database product that rowtide syncs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Sqlite,
    Mssql,
    Mysql,
    Postgres,
    Mariadb,
}

/// Engines that share a client library and a dialect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Sqlite,
    Mssql,
    Mysql,
    Postgres,
}

/// How a URL asks for TLS, as query parameters.
pub struct Tls {
    pub off: &'static str,
    pub unverified: &'static str,
    pub verified: &'static str,
    /// The name of the parameter that takes the file of a certificate authority.
    pub authority: &'static str,
    /// What the error for a certificate of an unknown authority must mention.
    pub refusal: &'static [&'static str],
}

impl Engine {
    /// Every engine. Neighbours are of different families, which makes a ring of them worth
    /// running.
    pub const ALL: [Self; 5] =
        [Self::Sqlite, Self::Mssql, Self::Mysql, Self::Postgres, Self::Mariadb];

    /// The name in the names of trials.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn family(self) -> Family {
        match self {
            Self::Sqlite => Family::Sqlite,
            Self::Mssql => Family::Mssql,
            Self::Mysql | Self::Mariadb => Family::Mysql,
            Self::Postgres => Family::Postgres,
        }
    }

    pub fn is_server(self) -> bool {
        self != Self::Sqlite
    }

    /// The TLS parameters of a server.
    pub fn tls(self) -> &'static Tls {
        &self.server().tls
    }

    /// The variable that holds the URL of a superuser, unless the engine needs no server.
    pub(crate) fn variable(self) -> Option<String> {
        self.is_server().then(|| format!("ROWTIDE_TEST_{}_URL", self.name().to_uppercase()))
    }

    pub(crate) fn superuser_url(self) -> Url {
        let variable = self.variable().expect("only a server has a superuser");
        let url = std::env::var(&variable).unwrap_or_else(|_| panic!("{variable} is not set"));
        url.parse().unwrap_or_else(|error| panic!("{variable} is not a URL: {error}"))
    }

    pub(crate) fn dialect(self) -> &'static Dialect {
        match self.family() {
            Family::Sqlite => &sqlite::DIALECT,
            Family::Mssql => &mssql::DIALECT,
            Family::Mysql => &mysql::DIALECT,
            Family::Postgres => &postgres::DIALECT,
        }
    }

    pub(crate) fn server(self) -> &'static Server {
        self.dialect().server.as_ref().unwrap_or_else(|| panic!("{self:?} is not a server"))
    }
}

/// What a family needs so that one text of standard SQL serves every engine.
pub(crate) struct Dialect {
    pub connect: fn(url: &str) -> Result<Box<dyn Client>>,
    /// The spelling of each `{word}` that a story may use; `tests/README.md` says what they mean.
    pub words: &'static [(&'static str, &'static str)],
    /// Lists the tables' names.
    pub tables: &'static str,
    /// Lists each column of each key, index and foreign key: the kind, the table, something that
    /// tells the table's constraints apart, the parent table, the column's position and its name.
    pub constraints: &'static str,
    pub server: Option<Server>,
}

/// What only servers have. In the SQL, `{db}` is a database, which has the logins `{db}_owner` and
/// `{db}_reader`.
pub(crate) struct Server {
    /// Whether databases must be created and dropped one at a time.
    pub takes_turns: bool,
    /// Creates the database and its logins, both with `{password}`.
    pub create: &'static [&'static str],
    /// Completes the reader's grants, in a story's session.
    pub grant_select: &'static [&'static str],
    /// Lists the ids of the connections that must end before `drop` can succeed.
    pub occupants: Option<&'static str>,
    pub drop: &'static [&'static str],
    /// The URL of a story's sessions, given that of the owner.
    pub session_url: fn(superuser: Url, owner: Url) -> Url,
    /// Lets the reader see the open transactions of other logins.
    pub show_transactions: &'static str,
    /// Lets the reader see columns' defaults, where SELECT does not, in a story's session.
    pub show_defaults: Option<&'static str>,
    /// Present where snapshots are an option of each database.
    pub snapshots: Option<Switch>,
    /// Keeps everyone else from reading `{table}` until the session ends.
    pub lock_table: &'static str,
    /// Lists the ids of rowtide's connections.
    pub connections: &'static str,
    /// Narrows `connections` to those that wait for a lock.
    pub blocked: &'static str,
    /// Narrows `connections` to those that may hold rowtide's lock on the target.
    pub holds_lock: &'static str,
    /// Ends the connection `{id}`.
    pub disconnect: &'static str,
    pub tls: Tls,
}

/// An option of a database, read and set in a story's session.
pub(crate) struct Switch {
    /// Gives 1 or 0.
    pub state: &'static str,
    pub on: &'static str,
    pub off: &'static str,
}

/// The cells of a row as text, with `None` for NULL.
pub(crate) type Cells = Vec<Option<String>>;

/// One connection through an engine's own client library.
pub(crate) trait Client: Send {
    /// Runs any number of statements.
    fn execute(&mut self, sql: &str) -> Result<()>;

    /// Runs one query. Equal values have equal text on every engine, as far as the types allow.
    fn query(&mut self, sql: &str) -> Result<Vec<Cells>>;
}

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .expect("a runtime for the clients")
});

fn bytes_text(bytes: &[u8]) -> String {
    bytes.iter().fold(r"\x".to_owned(), |text, byte| text + &format!("{byte:02x}"))
}

/// The shortest text that identifies a double.
fn float_text(value: f64) -> String {
    format!("{value:?}").trim_end_matches(".0").to_owned()
}

/// A decimal or a time without the zeros that end its fraction.
fn trim_fraction(text: &str) -> String {
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }
        .to_owned()
}
