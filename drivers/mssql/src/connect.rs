//! From settings to a connection with the options that the driver relies on.

use std::time::Duration;

use futures::TryFutureExt;
use rowtide_core::{Error, Result};
use rowtide_sql::login::{Refusal, answered, refused};
use secrecy::ExposeSecret;
use socket2::{SockRef, TcpKeepalive};
use tiberius::error::Error as Cause;
use tiberius::{AuthMethod, Config, EncryptionLevel, SqlBrowser};
use tokio::net::TcpStream;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};

use crate::errors;
use crate::location::Settings;

pub(crate) type Client = tiberius::Client<Compat<TcpStream>>;

const PORT: u16 = 1433;
const BROWSER_PORT: u16 = 1434;
/// Just below the most that the protocol allows under TLS.
const PACKET_BYTES: u32 = 15_872;

/// The first seven are what filtered indexes demand, and make a cut or overflowing value an error.
/// An error ends the batch and the transaction. In a deadlock, the application wins.
const OPTIONS: &str = "
    SET ANSI_NULLS ON; SET ANSI_PADDING ON; SET ANSI_WARNINGS ON; SET ARITHABORT ON;
    SET CONCAT_NULL_YIELDS_NULL ON; SET QUOTED_IDENTIFIER ON; SET NUMERIC_ROUNDABORT OFF;
    SET XACT_ABORT ON; SET IMPLICIT_TRANSACTIONS OFF; SET TEXTSIZE 2147483647;
    SET LOCK_TIMEOUT 60000; SET DEADLOCK_PRIORITY LOW";

#[derive(Clone)]
pub(crate) struct Connector {
    pub settings: Settings,
    /// Everything but the address, which a redirect replaces.
    config: Config,
}

impl Connector {
    pub fn new(mut settings: Settings) -> Result<Self> {
        settings.url.port.get_or_insert(if settings.instance.is_some() {
            BROWSER_PORT
        } else {
            PORT
        });
        let mut config = Config::new();
        config.database(&settings.url.database);
        config.application_name("rowtide");
        config.packet_size(PACKET_BYTES);
        config.authentication(authentication(&settings)?);
        config.encryption(settings.encryption);
        config.readonly(settings.is_read_only);
        config.multi_subnet_failover(settings.tries_all_addresses);
        config.handshake_timeout(None);
        config.command_timeout(None);
        settings.name_in_certificate.iter().for_each(|name| config.hostname_in_certificate(name));
        match (&settings.authority, settings.encryption) {
            (Some(path), _) => {
                config.trust_cert_ca_bundle(std::fs::read(path).map_err(|cause| {
                    Error::usage(format!("cannot read {path}: {cause}"))
                        .with_hint("check the path in ssl-ca")
                })?)
            }
            (None, EncryptionLevel::Strict) => {}
            // As in Microsoft's clients, turning encryption off turns the check off too.
            (None, EncryptionLevel::Off | EncryptionLevel::NotSupported) => config.trust_cert(),
            (None, _) if settings.trusts_any_certificate => config.trust_cert(),
            (None, _) => {}
        }
        Ok(Self { settings, config })
    }

    /// A connector whose connections put U+FFFD for half a surrogate pair, instead of failing.
    pub fn lossy(&self) -> Self {
        let mut lossy = self.clone();
        lossy.config.lossy_utf16_decoding(true);
        lossy
    }

    pub async fn connect(&self) -> Result<Client> {
        let Settings { url, instance, .. } = &self.settings;
        let opening = async {
            match self.open(&url.host, url.port.unwrap_or(PORT), instance.as_deref()).await {
                // Azure's gateway and a listener's read-only routing each redirect once.
                Err(Cause::Routing { host, port }) => {
                    self.open(host.split('\\').next().unwrap_or_default(), port, None).await
                }
                opened => opened,
            }
        };
        let opened = tokio::time::timeout(url.connect_timeout, opening).await;
        let opened = opened.map_err(|_| refused(url, Refusal::Silence, ""))?;
        let mut client = opened.map_err(|cause| self.refusal(&cause))?;
        let setting = async { client.simple_query(OPTIONS).await?.into_results().await };
        answered(url, setting.map_err(errors::error)).await?;
        Ok(client)
    }

    async fn open(&self, host: &str, port: u16, instance: Option<&str>) -> Result<Client, Cause> {
        let mut config = self.config.clone();
        config.port(port);
        let mut address = config.clone();
        address.host(if host.contains(':') { format!("[{host}]") } else { host.into() });
        instance.into_iter().for_each(|name| address.instance_name(name));
        let socket = TcpStream::connect_named(&address).await?;
        let probes = TcpKeepalive::new().with_time(Duration::from_secs(30));
        SockRef::from(&socket).set_tcp_keepalive(&probes.with_interval(Duration::from_secs(10)))?;
        config.host(host);
        config.port(socket.peer_addr()?.port());
        Client::connect(config, socket.compat_write()).await
    }

    fn refusal(&self, cause: &Cause) -> Error {
        const TRUST: &str = "name its authority with ssl-ca=FILE; \
                             or accept any, such as a self-signed one, with TrustServerCertificate=true";
        let words = errors::words(cause);
        let refusal = |refusal| refused(&self.settings.url, refusal, &words);
        match cause.code() {
            Some(4060 | 916) => refusal(Refusal::Database),
            Some(17809 | 18401 | 40501 | 40613 | 10928) => refusal(Refusal::Busy),
            Some(40615) => refusal(Refusal::Address).with_hint("let this address through the server's firewall"),
            Some(_) => refusal(Refusal::Login),
            None if words.contains("certificate") => refusal(Refusal::Tls(TRUST)),
            None if words.contains("encryption level") => refusal(Refusal::Address)
                .with_hint("give the server a certificate, or add encrypt=disable to send everything in the clear"),
            None if matches!(cause, Cause::Tls(_)) || words.to_lowercase().contains("handshake") => refusal(Refusal::Address)
                .with_hint("check that the server has TLS 1.2 or later, with ECDHE and AES-GCM; encrypt=disable sends everything in the clear"),
            None if self.settings.instance.is_some() => refusal(Refusal::Address)
                .with_hint("check the instance's name and that SQL Server Browser runs, or give the instance's port"),
            None => refusal(Refusal::Address),
        }
    }
}

fn authentication(settings: &Settings) -> Result<AuthMethod> {
    let url = &settings.url;
    let password = url.password.as_ref().map(|password| password.expose_secret().to_owned());
    let password = password.or_else(|| std::env::var("SQLCMDPASSWORD").ok()).unwrap_or_default();
    match &url.user {
        #[cfg(windows)]
        _ if settings.is_integrated => Ok(AuthMethod::Integrated),
        #[cfg(windows)]
        Some(user) if user.contains('\\') => Ok(AuthMethod::windows(user, password)),
        Some(user) if !settings.is_integrated => Ok(AuthMethod::sql_server(user, password)),
        _ => Err(Error::usage(match settings.is_integrated {
            true => "integrated security works only on Windows",
            false => "no user is given",
        })
        .with_hint("give the user and the password of a SQL login")),
    }
}
