//! Where a database is. The text may hold a password, so no error repeats it.

pub mod keywords;

use std::str::FromStr;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use secrecy::{ExposeSecret, SecretString};
use url::{Host, Url};

use self::keywords::{Quoting, keyword};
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
    /// A name, an address or the path of a socket. Empty if none is given.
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
    /// Those of their names that may be the tail of a password which lacks its quotes.
    pub doubtful: Vec<String>,
}

impl Default for ServerUrl {
    fn default() -> Self {
        Self {
            host: String::new(),
            port: None,
            user: None,
            password: None,
            database: String::new(),
            connect_timeout: Duration::from_secs(5),
            stall_timeout: Duration::from_secs(60),
            parameters: Vec::new(),
            doubtful: Vec::new(),
        }
    }
}

impl ServerUrl {
    fn set(&mut self, name: &str, value: String) -> Result<(), String> {
        let seconds = || match value.parse::<u32>() {
            Ok(0) => Ok(Duration::from_secs(u32::MAX.into())),
            Ok(seconds) => Ok(Duration::from_secs(seconds.into())),
            Err(_) => Err(format!("{name} takes seconds")),
        };
        match name {
            "host" => self.host = value,
            "port" => self.port = Some(value.parse().map_err(|_| "the port is not a number")?),
            "user" => self.user = Some(value),
            "password" => self.password = Some(value.into()),
            "database" | "Database" if self.database.is_empty() => self.database = value,
            "connect_timeout" => self.connect_timeout = seconds()?,
            "stall_timeout" => self.stall_timeout = seconds()?,
            _ => self.parameters.push((name.into(), value)),
        }
        Ok(())
    }

    /// After the wrong separator, a password would become a part of something that messages show.
    fn hides_its_password(&self) -> bool {
        let parameters = self.parameters.iter().map(|(name, value)| format!("{name}={value}"));
        let parts = [&self.host, &self.database].into_iter().chain(&self.user);
        let mut shown = parameters.chain(parts.map(|part| format!("/{part}")));
        !shown.any(|text| {
            ["password=", "pwd="].iter().any(|it| text.to_lowercase().find(it) > Some(0))
        })
    }

    fn from_keywords(text: &str) -> Result<Self> {
        let malformed = |cause: &str| {
            Error::usage(format!("the connection string is malformed: {cause}")).with_hint(
                "write host=HOST port=PORT dbname=DATABASE user=USER password='PASSWORD'",
            )
        };
        let mut server = Self::default();
        for (key, value) in keywords::pairs(text, Quoting::of(text))? {
            let name = match &*keyword(&key) {
                "host" | "server" | "datasource" => "host",
                "port" => "port",
                "user" | "username" | "userid" | "uid" => "user",
                "password" | "pwd" => "password",
                "database" | "dbname" | "initialcatalog" => "database",
                "connecttimeout" | "connectiontimeout" | "timeout" => "connect_timeout",
                "stalltimeout" => "stall_timeout",
                _ => &key,
            };
            server.doubtful.extend(server.password.as_ref().map(|_| key.clone()));
            server.set(name, value).map_err(|cause| malformed(&cause))?;
        }
        if let Some((host, port)) = server.host.clone().split_once(':')
            && let Ok(port) = port.parse()
        {
            (server.host, server.port) = (host.into(), Some(port));
        }
        match server {
            _ if !server.hides_its_password() => Err(malformed("its separators are mixed")),
            _ if server.database.is_empty() => Err(malformed("it names no database")),
            _ => Ok(server),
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
        // Quotes come along from a `.env` file, or from `set` on Windows.
        let text = text.trim();
        let within = |quote| text.strip_prefix(quote).and_then(|rest| rest.strip_suffix(quote));
        let text = within('"').or(within('\'')).unwrap_or(text);
        let text = text.strip_prefix("jdbc:").unwrap_or(text);
        let is_in_scheme = |c: char| c.is_ascii_alphanumeric() || c == '+';
        match text.split_once(':') {
            Some((scheme, rest)) if scheme.len() > 1 && scheme.chars().all(is_in_scheme) => {
                // SQLAlchemy adds the name of its client, as in `mysql+pymysql`.
                let scheme = scheme.split('+').next().unwrap_or_default().to_ascii_lowercase();
                Ok(Self { scheme, rest: rest.into() })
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

    /// Whether it is a connection string with no scheme that has one of these keywords.
    pub fn has_keyword(&self, wanted: &[&str]) -> bool {
        let text = self.rest.expose_secret();
        let first = text.split('=').next().map(keyword);
        let pairs = keywords::pairs(text, Quoting::of(text)).unwrap_or_default();
        let mut keys = pairs.iter().map(|(key, _)| keyword(key)).chain(first);
        self.scheme.is_empty() && keys.any(|key| wanted.contains(&&*key))
    }

    /// Reads the location as the URL of a server, or as keywords in the manner of libpq, PDO or ADO.NET.
    pub fn server(&self) -> Result<ServerUrl> {
        let malformed = |cause: &str| {
            Error::usage(format!("the URL is malformed: {cause}")).with_hint(format!(
                "write {}://USER:PASSWORD@HOST:PORT/DATABASE, with @ / ? # % in a value as %40 %2F %3F %23 %25",
                self.scheme
            ))
        };
        let text = self.rest.expose_secret();
        let Some(body) = text.strip_prefix("//") else {
            let is_word =
                |key: &str| key.chars().all(|c| c.is_ascii_alphabetic() || " _-".contains(c));
            return match text.split_once('=') {
                Some((key, _)) if is_word(key) => ServerUrl::from_keywords(text),
                _ => Err(malformed("// must follow the scheme")),
            };
        };
        // Parsed anyway, the tail of such a password would become a host or a database, and be shown.
        let authority = body.find(['/', '?', '#']).unwrap_or(body.len());
        if body[authority..].contains(['@', '#']) {
            return Err(malformed("it holds a character that must be percent-encoded"));
        }
        // `user@/database` leaves the host to a parameter.
        let lacks_host = body[..authority].ends_with('@');
        let (before, after) = body.split_at(authority);
        let body = format!("{before}{}{after}", if lacks_host { "none" } else { "" });
        let url = Url::parse(&format!("server://{}", body.replace('\\', "%5C")))
            .map_err(|e| malformed(&e.to_string()))?;
        let decode = |text: &str| match percent_decode_str(text).decode_utf8() {
            Ok(text) => Ok(text.into_owned()),
            Err(_) => Err(malformed("a % is not followed by the code of a character")),
        };
        let mut server = ServerUrl {
            host: match url.host().filter(|_| !lacks_host) {
                Some(Host::Ipv6(address)) => address.to_string(),
                Some(host) => decode(&host.to_string())?,
                None => String::new(),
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
            server.set(name, decode(value)?).map_err(|cause| malformed(&cause))?;
        }
        if !server.hides_its_password() {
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
    fn every_spelling_names_the_same_database() {
        for text in [
            "postgresql+psycopg2://me:a%20b;'@db.example:5/shop",
            "\"postgres://me:a%20b;'@/shop?host=db.example&port=5\"",
            "jdbc:postgresql://db.example:5/shop?user=me&password=a%20b;'",
            r"host=db.example port = 5 dbname=shop user=me password='a b;\''",
            r#"Host=db.example:5;Database=shop;Username=me;Password="a b;'""#,
            "mysql:Server=db.example; Port=5; Database=shop; Uid=me; Pwd='a b;''';",
        ] {
            let url = server(text).unwrap();
            let (user, password) = (url.user.unwrap(), url.password.unwrap());
            let parts = (&*user, password.expose_secret(), &*url.host, url.port, &*url.database);
            assert_eq!(parts, ("me", "a b;'", "db.example", Some(5), "shop"), "{text}");
        }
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
            "host=h dbname=d password=qq qq",
            "Host=h;Database=d Password=qq",
            "env:mysql://me:qq@host/db",
        ] {
            let error = server(text).unwrap_err();
            assert!(!format!("{error:?}").contains("qq"), "{text}: {error:?}");
        }
    }
}
