//! Reads a location's parameters, and fills its gaps from where libpq would.

use std::env;
use std::path::{Path, PathBuf};

use rowtide_core::keywords::keyword;
use rowtide_core::{Result, ServerUrl};
use rowtide_sql::login::unknown_parameter;
use secrecy::ExposeSecret;
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, TargetSessionAttrs};

use crate::tls;

const KNOWN: &str = "host, port, sslmode, sslrootcert, sslcert, sslkey, channel_binding, \
    target_session_attrs, currentSchema, options, application_name";

/// Keywords that only tune other clients.
const IGNORED: &str = "clientencoding commandtimeout connectionlimit connecttimeout includeerrordetail \
    keepalive keepalives keepalivescount keepalivesidle keepalivesinterval logintimeout maxpoolsize \
    maximumpoolsize minpoolsize minimumpoolsize persistsecurityinfo pooling preparethreshold \
    rewritebatchedinserts sockettimeout stringtype tcpkeepalive trustservercertificate";

pub(crate) fn read(url: &mut ServerUrl) -> Result<(Config, tls::Settings)> {
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let [mode, roots, certificate, key] =
        ["PGSSLMODE", "PGSSLROOTCERT", "PGSSLCERT", "PGSSLKEY"].map(variable);
    let mut tls = tls::Settings { mode, roots, certificate, key };
    let (mut config, mut options, mut usual_mode) = (Config::new(), Vec::new(), None);
    config.application_name("rowtide");
    for (name, value) in &url.parameters {
        match (&*keyword(name), &*keyword(value)) {
            ("sslmode", _) => tls.mode = Some(value.clone()),
            ("sslrootcert" | "rootcertificate", _) => tls.roots = Some(value.clone()),
            ("sslcert" | "sslcertificate", _) => tls.certificate = Some(value.clone()),
            ("sslkey", _) => tls.key = Some(value.clone()),
            ("ssl", "true" | "1") => usual_mode = Some("verify-full".into()),
            ("applicationname", _) => drop(config.application_name(value)),
            ("options", _) => options.push(value.clone()),
            ("currentschema" | "searchpath" | "schema", _) => {
                options.push(format!(
                    "-csearch_path={}",
                    value.replace('\\', r"\\").replace(' ', r"\ ")
                ));
            }
            ("channelbinding", "disable") => drop(config.channel_binding(ChannelBinding::Disable)),
            ("channelbinding", "require") => drop(config.channel_binding(ChannelBinding::Require)),
            ("targetsessionattrs", "readwrite") => {
                config.target_session_attrs(TargetSessionAttrs::ReadWrite);
            }
            ("channelbinding" | "gssencmode", "prefer" | "disable")
            | ("targetsessionattrs", "any")
            | ("ssl", "false" | "0") => {}
            (name, _) if IGNORED.split_whitespace().any(|it| it == name) => {}
            _ => return Err(unknown_parameter(url, name, KNOWN)),
        }
    }
    tls.mode = tls.mode.or(usual_mode);
    if !options.is_empty() {
        config.options(options.join(" "));
    }

    let port = url.port.or_else(|| variable("PGPORT")?.parse().ok()).unwrap_or(5432);
    url.port = Some(port);
    if url.host.is_empty() {
        let has_socket =
            |folder: &&str| Path::new(folder).join(format!(".s.PGSQL.{port}")).exists();
        let local = ["/var/run/postgresql", "/tmp"].into_iter().find(has_socket);
        url.host = variable("PGHOST").unwrap_or(local.unwrap_or("localhost").into());
    }
    if url.host.starts_with('/') {
        tls.mode = Some("disable".into());
    }
    config.host(&url.host).port(port).dbname(&url.database);
    url.user = url.user.take().or_else(|| variable("PGUSER"));
    url.user.as_ref().map(|user| config.user(user));
    let password = url.password.as_ref().map(|password| password.expose_secret().to_owned());
    password
        .or_else(|| variable("PGPASSWORD"))
        .or_else(|| filed_password(url))
        .map(|it| config.password(it));
    Ok((config, tls))
}

/// The password file has lines of `host:port:database:user:password`, where `*` matches anything.
fn filed_password(url: &ServerUrl) -> Option<String> {
    let usual = || match env::var_os("APPDATA") {
        Some(folder) => Some(PathBuf::from(folder).join("postgresql/pgpass.conf")),
        None => Some(env::home_dir()?.join(".pgpass")),
    };
    let path = env::var_os("PGPASSFILE").map(PathBuf::from).or_else(usual)?;
    let host = if url.host.starts_with('/') { "localhost" } else { &url.host };
    let user = url.user.clone().or_else(|| env::var("USER").ok()).unwrap_or_default();
    let wanted = [host, &url.port?.to_string(), &url.database, &user];
    std::fs::read_to_string(path).ok()?.lines().find_map(|line| {
        let (mut fields, mut characters) = (vec![String::new()], line.chars());
        while let Some(c) = characters.next() {
            match c {
                ':' => fields.push(String::new()),
                '\\' => fields.last_mut()?.extend(characters.next()),
                _ => fields.last_mut()?.push(c),
            }
        }
        let matches =
            fields.iter().zip(wanted).all(|(field, wanted)| field == "*" || field == wanted);
        fields.into_iter().nth(4).filter(|_| matches)
    })
}
