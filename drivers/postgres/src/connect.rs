//! From a URL to a connection with the settings that the driver relies on.

use std::time::Duration;

use rowtide_core::{Error, Result, ServerUrl};
use rowtide_sql::Connection;
use rowtide_sql::login::{Refusal, answered, refused};
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::connection::PostgresConnection;
use crate::{errors, settings};

/// A value has the same text on every server.
/// A read may take long, as a dump does, but no wait for a lock is endless. Row security would hide
/// rows without a word, so it raises an error instead, unless someone has chosen otherwise.
const SETTINGS: &str = "
    SET standard_conforming_strings = on; SET extra_float_digits = 3; SET DateStyle = ISO;
    SET IntervalStyle = postgres; SET bytea_output = hex; SET xmloption = content; SET array_nulls = on;
    SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0; SET lock_timeout = '60s';
    SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;
    SET client_min_messages = error; SET synchronize_seqscans = off;
    SELECT set_config(name, CASE name WHEN 'idle_session_timeout' THEN '0' ELSE 'off' END, false) FROM pg_settings
    WHERE name IN ('jit', 'idle_session_timeout') OR name = 'row_security' AND source = 'default'";

pub(crate) struct Connector {
    pub url: ServerUrl,
    config: Config,
    tls: MakeRustlsConnect,
    /// Whether a server whose TLS cannot be used is tried without.
    prefers_tls: bool,
}

impl Connector {
    pub fn new(mut url: ServerUrl) -> Result<Self> {
        let (mut config, tls) = settings::read(&mut url)?;
        let (mode, tls) = tls.build()?;
        config.ssl_mode(mode).keepalives_idle(Duration::from_secs(30));
        config.keepalives_interval(Duration::from_secs(10)).keepalives_retries(3);
        Ok(Self { url, config, tls, prefers_tls: mode == SslMode::Prefer })
    }

    pub async fn connect(&self) -> Result<PostgresConnection> {
        let opening = async {
            match self.config.connect(self.tls.clone()).await {
                Err(cause) if self.prefers_tls && is_tls(&cause) => {
                    self.config.clone().ssl_mode(SslMode::Disable).connect(self.tls.clone()).await
                }
                opened => opened,
            }
        };
        let opened = tokio::time::timeout(self.url.connect_timeout, opening).await;
        let opened = opened.map_err(|_| refused(&self.url, Refusal::Silence, ""))?;
        let (client, socket) = opened.map_err(|cause| self.refusal(&cause))?;
        let mut connection = PostgresConnection::new(client, tokio::spawn(socket).abort_handle());
        answered(&self.url, connection.run(SETTINGS)).await?;
        Ok(connection)
    }

    fn refusal(&self, cause: &tokio_postgres::Error) -> Error {
        let refusal = match cause.code() {
            Some(&SqlState::INVALID_CATALOG_NAME) => Refusal::Database,
            Some(&SqlState::CANNOT_CONNECT_NOW | &SqlState::TOO_MANY_CONNECTIONS) => Refusal::Busy,
            Some(_) => Refusal::Login,
            None if is_tls(cause) => {
                Refusal::Tls("name the server's authority with sslrootcert=FILE")
            }
            None if errors::words(cause).contains("password") => Refusal::Login,
            None => Refusal::Address,
        };
        refused(&self.url, refusal, errors::words(cause))
    }
}

fn is_tls(cause: &tokio_postgres::Error) -> bool {
    cause.code().is_none() && cause.to_string().contains("TLS")
}
