//! From a URL to a connection with the settings that the driver relies on.

use rowtide_core::keywords::keyword;
use rowtide_core::{Error, ErrorKind, Result, ServerUrl};
use rowtide_sql::Connection;
use rowtide_sql::login::{Refusal, answered, refused, unknown_parameter};
use secrecy::ExposeSecret;
use sqlx::ConnectOptions;
use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};

use crate::connection::MysqlConnection;
use crate::errors;

const PORT: u16 = 3306;
/// The most that any server takes: a pooled connection may idle for a whole run.
pub(crate) const IDLE_SECONDS: u32 = 2_147_483;

/// Keywords that only tune other clients. Text always travels as utf8mb4, and times in UTC.
const IGNORED: &str = "allowmultiqueries allowpublickeyretrieval allowuservariables allowzerodatetime \
    autoreconnect cacheprepstmts characterencoding characterset charset collation connectiontimezone \
    connecttimeout convertzerodatetime defaultcommandtimeout loc maximumpoolsize maxpoolsize \
    minimumpoolsize minpoolsize parsetime persistsecurityinfo pooling rewritebatchedstatements \
    servertimezone serverversion sockettimeout tinyint1isbit treattinyasboolean uselegacydatetimecode \
    useserverprepstmts useunicode zerodatetimebehavior";

/// Strict mode turns a bent value into an error. The server's default time zone still shows in
/// `@@global`. A reader may stall while its rows are written elsewhere.
const SETTINGS: &str = "
    SET NAMES utf8mb4, time_zone = '+00:00', autocommit = 1, foreign_key_checks = 1, unique_checks = 1,
        sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION,NO_BACKSLASH_ESCAPES,ALLOW_INVALID_DATES',
        sql_safe_updates = 0, sql_auto_is_null = 0, sql_select_limit = 18446744073709551615, sql_quote_show_create = 1,
        lock_wait_timeout = 60, innodb_lock_wait_timeout = 60, net_write_timeout = 86400;
    SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ";

/// Settings for a target, which a server may lack, or keep from this login.
const WHERE_ALLOWED: [&str; 2] = [
    // MySQL sorts an index in 1 MB by default, and builds it a quarter faster in 16.
    "/*!80027 SET innodb_ddl_buffer_size = GREATEST(@@innodb_ddl_buffer_size, 16777216) */",
    // Otherwise InnoDB refuses a table of 200 text columns, however short their values are.
    "SET innodb_strict_mode = OFF",
];

pub(crate) struct Connector {
    pub url: ServerUrl,
    options: MySqlConnectOptions,
    is_target: bool,
}

impl Connector {
    pub fn new(mut url: ServerUrl, is_target: bool) -> Result<Self> {
        let port = *url.port.get_or_insert(PORT);
        if url.host.is_empty() {
            url.host = "localhost".into();
        }
        let mut options =
            MySqlConnectOptions::new().host(&url.host).port(port).database(&url.database);
        options = options
            .pipes_as_concat(false)
            .no_engine_substitution(false)
            .timezone(None)
            .set_names(false);
        options = options.statement_cache_capacity(32).disable_statement_logging();
        if url.host.starts_with('/') {
            options = options.socket(&url.host);
        }
        if let Some(user) = &url.user {
            options = options.username(user);
        }
        let password = url.password.as_ref().map(|password| password.expose_secret().to_owned());
        if let Some(password) =
            password.or_else(|| std::env::var("MYSQL_PWD").ok()).filter(|it| !it.is_empty())
        {
            options = options.password(&password);
        }
        // The strictest of the switches counts, unless a mode is named.
        let (mut mode, mut switches) = (None, Vec::new());
        for (name, value) in &url.parameters {
            let is_on = matches!(&*keyword(value), "true" | "yes" | "1");
            let is_off = matches!(&*keyword(value), "false" | "no" | "0");
            match &*keyword(name) {
                "sslmode" => mode = Some(ssl_mode(value)?),
                "ssl" | "tls" if is_on => switches.push(MySqlSslMode::VerifyIdentity),
                "verifyservercertificate" if is_on => switches.push(MySqlSslMode::VerifyCa),
                "usessl" | "requiressl" if is_on => switches.push(MySqlSslMode::Required),
                "usessl" | "ssl" | "tls" if is_off => switches.push(MySqlSslMode::Disabled),
                "verifyservercertificate" | "requiressl" if is_off => {}
                // As in MySQL's own client, whoever names an authority gets it checked.
                "sslca" | "serversslcert" => {
                    switches.push(MySqlSslMode::VerifyCa);
                    options = options.ssl_ca_from_pem(pem(value)?);
                }
                "sslcert" => options = options.ssl_client_cert_from_pem(pem(value)?),
                "sslkey" => options = options.ssl_client_key_from_pem(pem(value)?),
                "socket" | "unixsocket" => options = options.socket(value),
                name if IGNORED.split_whitespace().any(|it| it == name) => {}
                _ => {
                    let known = "ssl-mode, ssl-ca, ssl-cert, ssl-key, socket";
                    return Err(unknown_parameter(&url, name, known));
                }
            }
        }
        let strictest = switches.into_iter().max_by_key(|it| *it as u8);
        let mode = mode.or(strictest).unwrap_or(MySqlSslMode::Preferred);
        Ok(Self { url, options: options.ssl_mode(mode), is_target })
    }

    pub async fn connect(&self) -> Result<MysqlConnection> {
        let opened = tokio::time::timeout(self.url.connect_timeout, self.options.connect()).await;
        let opened = opened.map_err(|_| refused(&self.url, Refusal::Silence, ""))?;
        let mut connection = MysqlConnection::new(opened.map_err(|cause| self.refusal(&cause))?);
        let settings = format!("{SETTINGS}; SET wait_timeout = {IDLE_SECONDS}");
        answered(&self.url, connection.run(&settings)).await?;
        for setting in WHERE_ALLOWED.iter().filter(|_| self.is_target) {
            match answered(&self.url, connection.run(setting)).await {
                Err(error) if error.kind() != ErrorKind::Failed => return Err(error),
                _ => {}
            }
        }
        Ok(connection)
    }

    fn refusal(&self, cause: &sqlx::Error) -> Error {
        let words = errors::words(cause);
        let refusal = match errors::number(cause) {
            Some(1044 | 1049) => Refusal::Database,
            Some(1040 | 1203 | 1226) => Refusal::Busy,
            Some(_) => Refusal::Login,
            None if matches!(cause, sqlx::Error::Tls(_)) || words.contains("certificate") => {
                Refusal::Tls("name the server's authority with ssl-ca=FILE")
            }
            None => Refusal::Address,
        };
        refused(&self.url, refusal, words)
    }
}

fn ssl_mode(value: &str) -> Result<MySqlSslMode> {
    Ok(match &*keyword(value) {
        "disabled" | "disable" | "none" => MySqlSslMode::Disabled,
        "preferred" | "prefer" => MySqlSslMode::Preferred,
        "required" | "require" | "trust" => MySqlSslMode::Required,
        "verifyca" => MySqlSslMode::VerifyCa,
        "verifyidentity" | "verifyfull" => MySqlSslMode::VerifyIdentity,
        _ => {
            return Err(Error::usage(format!("the URL has an unknown ssl-mode \"{value}\""))
                .with_hint("use disabled, preferred, required, verify_ca or verify_identity"));
        }
    })
}

fn pem(path: &str) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|cause| {
        Error::usage(format!("cannot use {path}: {cause}"))
            .with_hint("name a certificate or key file in PEM format")
    })
}
