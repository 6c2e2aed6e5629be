//! Where a database is. The text may hold a password, so no error repeats it.

use std::str::FromStr;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use secrecy::{ExposeSecret, SecretString};
use url::{Host, Url};

use crate::{Error, Result};

/// A database URL, a connection string of `name=value` pairs, or `env:NAME` for either in an
/// environment variable.
#[derive(Debug, Clone)]
pub struct Location {
    scheme: String,
    rest: SecretString,
}

/// The parts of a `scheme://user:password@host:port/database?name=value` URL, decoded.
#[derive(Debug, Clone)]
pub struct ServerUrl {
    /// A name, an address or the path of a socket.
    pub host: String,
    /// The port, if one is given.
    pub port: Option<u16>,
    /// The login, if one is given.
    pub user: Option<String>,
    /// The password, if one is given.
    pub password: Option<SecretString>,
    /// The database.
    pub database: String,
    /// The `connect_timeout` parameter, or five seconds.
    pub connect_timeout: Duration,
    /// The `stall_timeout` parameter, or a minute.
    pub stall_timeout: Duration,
    /// The other parameters.
    pub parameters: Vec<(String, String)>,
}

impl Default for ServerUrl {
    fn default() -> Self {
        Self {
            host: "localhost".into(),
            port: None,
            user: None,
            password: None,
            database: String::new(),
            connect_timeout: Duration::from_secs(5),
            stall_timeout: Duration::from_secs(60),
            parameters: Vec::new(),
        }
    }
}

impl FromStr for Location {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let location = Self::split(text)?;
        if location.scheme != "env" {
            return Ok(location);
        }
        let name = location.rest.expose_secret();
        let text = std::env::var(name).map_err(|_| {
            let shown =
                if name.chars().all(|c| c.is_alphanumeric() || c == '_') { name } else { "…" };
            Error::usage(format!("the environment variable {shown} is not set"))
                .with_hint("set it to the database's URL")
        })?;
        Self::split(&text)
    }
}

impl Location {
    fn split(text: &str) -> Result<Self> {
        let text = text.trim();
        let text = text.strip_prefix("jdbc:").unwrap_or(text);
        match text.split_once(':') {
            Some((scheme, rest)) if scheme.len() > 1 && scheme.chars().all(|c| c.is_ascii_alphanumeric()) => {
                Ok(Self { scheme: scheme.to_ascii_lowercase(), rest: rest.into() })
            }
            _ if text.contains('=') => Ok(Self { scheme: String::new(), rest: text.into() }),
            _ => Err(Error::usage("this is not a database URL").with_hint(
                "write sqlite:PATH for a file, or SCHEME://USER:PASSWORD@HOST:PORT/DATABASE for a server",
            )),
        }
    }

    /// The part before the first colon, in lower case. Empty for a connection string.
    pub fn scheme(&self) -> &str {
        &self.scheme
    }

    /// The part after the scheme.
    pub fn rest(&self) -> &SecretString {
        &self.rest
    }

    /// Reads the location as the URL of a server.
    pub fn server(&self) -> Result<ServerUrl> {
        let malformed = |cause: &str| {
            Error::usage(format!("the URL is malformed: {cause}")).with_hint(format!(
                "write {}://USER:PASSWORD@HOST:PORT/DATABASE, with @ / ? # % in a value as %40 %2F %3F %23 %25",
                self.scheme
            ))
        };
        let Some(body) = self.rest.expose_secret().strip_prefix("//") else {
            return Err(malformed("// must follow the scheme"));
        };
        // Parsed anyway, the tail of such a password would become a host or a database, and be shown.
        let authority = body.find(['/', '?', '#']).unwrap_or(body.len());
        if body[authority..].contains(['@', '#']) {
            return Err(malformed("it holds a character that must be percent-encoded"));
        }
        let url = Url::parse(&format!("server://{}", body.replace('\\', "%5C")))
            .map_err(|e| malformed(&e.to_string()))?;
        let decode = |text: &str| match percent_decode_str(text).decode_utf8() {
            Ok(text) => Ok(text.into_owned()),
            Err(_) => Err(malformed("a % is not followed by the code of a character")),
        };
        let mut server = ServerUrl {
            host: match url.host() {
                Some(Host::Ipv6(address)) => address.to_string(),
                Some(host) => decode(&host.to_string())?,
                None => ServerUrl::default().host,
            },
            port: url.port(),
            user: Some(decode(url.username())?).filter(|user| !user.is_empty()),
            password: url.password().map(decode).transpose()?.map(Into::into),
            database: decode(url.path().trim_matches('/'))?,
            ..ServerUrl::default()
        };
        for pair in url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) =
                pair.split_once('=').ok_or_else(|| malformed("a parameter has no value"))?;
            let value = decode(value)?;
            let seconds = || match value.parse::<u32>() {
                Ok(seconds @ 1..) => Ok(Duration::from_secs(seconds.into())),
                _ => Err(malformed(&format!("{name} takes seconds"))),
            };
            match name {
                "user" => server.user = Some(value),
                "password" => server.password = Some(value.into()),
                "database" | "Database" if server.database.is_empty() => server.database = value,
                "connect_timeout" => server.connect_timeout = seconds()?,
                "stall_timeout" => server.stall_timeout = seconds()?,
                _ => server.parameters.push((name.into(), value)),
            }
        }
        // After the wrong separator, a password would become a part of something that messages show.
        let shown = server.parameters.iter().map(|(name, value)| format!("{name}={value}"));
        let mut shown =
            shown.chain([format!("/{}", server.database)]).map(|text| text.to_lowercase());
        if shown.any(|text| ["password=", "pwd="].iter().any(|mark| text.find(mark) > Some(0))) {
            return Err(malformed(
                "? must come before the first parameter, and & between the others",
            ));
        }
        if server.database.is_empty() {
            return Err(malformed("it names no database"));
        }
        Ok(server)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn server(text: &str) -> Result<ServerUrl> {
        text.parse::<Location>()?.server()
    }

    #[test]
    fn an_encoded_password_is_decoded() {
        let url = server(" Postgres://me:a%40b%3Ac%2Fd%23e%25f@[::1]:5/my%20db?sslmode=require\n")
            .unwrap();
        assert_eq!(url.password.unwrap().expose_secret(), "a@b:c/d#e%f");
        assert_eq!((url.host.as_str(), url.port, url.database.as_str()), ("::1", Some(5), "my db"));
        assert_eq!(url.parameters, [("sslmode".into(), "require".into())]);
    }

    #[test]
    fn no_error_repeats_a_password() {
        for text in [
            "mysql://me:qq@qq:qq/qq#qq%qq@host/db",
            "mysql://me:12/qq@host/db",
            "mysql://me:qq",
            "mysql:me:qq@host/db",
            "mysql://host/db;user=me;password=qq",
            "mysql://host/db?sslmode=required;pwd=qq",
            "host=h password=qq:qq",
            "env:mysql://me:qq@host/db",
        ] {
            let error = server(text).unwrap_err();
            assert!(!format!("{error:?}").contains("qq"), "{text}: {error:?}");
        }
    }
}
