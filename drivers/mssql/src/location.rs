//! Reads the ways in which people name a SQL Server database. They share one set of keywords.

use std::time::Duration;

use rowtide_core::keywords::{Quoting, keyword, pairs};
use rowtide_core::{Error, Location, Result, ServerUrl};
use secrecy::ExposeSecret;
use tiberius::EncryptionLevel;

const SERVER: [&str; 6] =
    ["server", "datasource", "address", "addr", "networkaddress", "servername"];

/// Keywords that only tune other clients.
const IGNORED: &str = "app applicationname asynchronousprocessing authenticationscheme autotranslate \
    commandtimeout connectionlifetime connectionreset connectretrycount connectretryinterval \
    currentlanguage driver enlist failoverpartner language loadbalancetimeout marsconnection \
    maxpoolsize minpoolsize multipleactiveresultsets network networklibrary packetsize \
    persistsecurityinfo poolblockingperiod pooling provider querytimeout responsebuffering selectmethod \
    sendstringparametersasunicode sendtimeasdatetime sockettimeout transparentnetworkipresolution \
    typesystemversion useprocedureforprepare workstationid wsid";

/// Where a database is, and how to log in to it.
#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub url: ServerUrl,
    pub instance: Option<String>,
    pub is_integrated: bool,
    pub encryption: EncryptionLevel,
    pub trusts_any_certificate: bool,
    pub authority: Option<String>,
    pub name_in_certificate: Option<String>,
    pub is_read_only: bool,
    pub tries_all_addresses: bool,
}

/// Whether this is a string of pairs that names a server as ADO.NET or ODBC do.
pub(crate) fn is_connection_string(location: &Location) -> bool {
    let mut keys = location.rest().expose_secret().split(';').filter_map(|it| it.split_once('='));
    location.scheme().is_empty() && keys.any(|(key, _)| SERVER.contains(&&*keyword(key)))
}

impl Settings {
    pub fn read(location: &Location) -> Result<Self> {
        let text = location.rest().expose_secret();
        let (url, pairs) = match jdbc_parts(text) {
            _ if location.scheme().is_empty() => {
                let is_odbc = text
                    .split(';')
                    .map(keyword)
                    .any(|it| it.starts_with("driver") || it.starts_with("pwd={"));
                (
                    ServerUrl::default(),
                    pairs(text, if is_odbc { Quoting::Braces } else { Quoting::Quotes })?,
                )
            }
            Some((server, rest)) => {
                let (host, port) = match server.rsplit_once(':').filter(|_| !server.ends_with(']'))
                {
                    Some((host, port)) => (host.into(), port.parse().ok()),
                    None => (server.into(), None),
                };
                (ServerUrl { host, port, ..ServerUrl::default() }, pairs(rest, Quoting::Braces)?)
            }
            None => {
                let mut url = location.server()?;
                let mut pairs = std::mem::take(&mut url.parameters);
                // Beside a `database` parameter, the path names an instance.
                if pairs.iter().any(|(key, _)| keyword(key) == "database") {
                    pairs.push(("instance".into(), url.database.clone()));
                }
                (url, pairs)
            }
        };
        let mut settings = Self {
            url,
            instance: None,
            is_integrated: false,
            encryption: EncryptionLevel::Required,
            trusts_any_certificate: false,
            authority: None,
            name_in_certificate: None,
            is_read_only: false,
            tries_all_addresses: false,
        };
        let mut follows_password = false;
        for ((key, value), nth) in pairs.into_iter().zip(1..) {
            // What follows a password may be the tail of one that holds a semicolon.
            let shown = match follows_password {
                true => format!("keyword number {nth}, after the password"),
                false => format!("the keyword \"{key}\""),
            };
            let is_password = matches!(&*keyword(&key), "password" | "pwd");
            if !is_password && ["password=", "pwd="].iter().any(|it| keyword(&value).contains(it)) {
                return Err(Error::usage("the password has become a part of another value")
                    .with_hint("put a semicolon before it"));
            }
            follows_password |= is_password;
            settings.set(&keyword(&key), value).map_err(|e| e.at(shown))?;
        }
        settings.split_address()?;
        if settings.url.database.is_empty() {
            return Err(Error::usage("the connection string names no database")
                .with_hint("add Database=NAME"));
        }
        Ok(settings)
    }

    fn set(&mut self, keyword: &str, value: String) -> Result<()> {
        let word = value.to_lowercase();
        let wrong = |choices: &str| {
            Error::usage("its value is wrong").with_hint(format!("write {choices}"))
        };
        let flag = || match word.as_str() {
            "true" | "yes" | "sspi" | "1" => Ok(true),
            "false" | "no" | "0" => Ok(false),
            _ => Err(wrong("true or false")),
        };
        let seconds = || match word.parse::<u32>().map_err(|_| wrong("the timeout in seconds"))? {
            0 => Ok::<_, Error>(Duration::from_secs(u32::MAX.into())),
            seconds => Ok(Duration::from_secs(seconds.into())),
        };
        match keyword {
            _ if SERVER.contains(&keyword) => self.url.host = value,
            "port" | "portnumber" => {
                self.url.port = Some(value.parse().map_err(|_| wrong("the port as a number"))?)
            }
            "instance" | "instancename" => self.instance = Some(value),
            "database" | "databasename" | "initialcatalog" => self.url.database = value,
            "user" | "userid" | "username" | "uid" => self.url.user = Some(value),
            "password" | "pwd" => self.url.password = Some(value.into()),
            "integratedsecurity" | "trustedconnection" => self.is_integrated = flag()?,
            "authentication"
                if matches!(&*self::keyword(&word), "sqlpassword" | "notspecified") => {}
            "authentication" => {
                return Err(Error::usage("rowtide cannot log in through Microsoft Entra")
                    .with_hint("use a SQL login, or Integrated Security on Windows"));
            }
            "encrypt" => {
                self.encryption = match word.as_str() {
                    "true" | "yes" | "mandatory" => EncryptionLevel::Required,
                    "false" | "no" | "optional" => EncryptionLevel::Off,
                    "strict" => EncryptionLevel::Strict,
                    "disable" => EncryptionLevel::NotSupported,
                    _ => return Err(wrong("true, strict, false or disable")),
                }
            }
            "trustservercertificate" => self.trusts_any_certificate = flag()?,
            "sslca" => self.authority = Some(value),
            // Azure's own strings give a wildcard, which the host's name matches anyway.
            "hostnameincertificate" => {
                self.name_in_certificate = Some(value).filter(|name| !name.starts_with('*'))
            }
            "connecttimeout" | "connectiontimeout" | "logintimeout" | "timeout" => {
                self.url.connect_timeout = seconds()?
            }
            "stalltimeout" => self.url.stall_timeout = seconds()?,
            "applicationintent" => self.is_read_only = word == "readonly",
            "multisubnetfailover" => self.tries_all_addresses = flag()?,
            "userinstance" if !flag()? => {}
            "columnencryptionsetting" if word == "disabled" => {}
            _ if IGNORED.split_whitespace().any(|ignored| ignored == keyword) => {}
            _ => {
                return Err(Error::usage("rowtide does not know it").with_hint(
                    "leave it out, or quote a value that holds a semicolon; the keywords are server, port, \
                     instance, database, user, password, IntegratedSecurity, encrypt, TrustServerCertificate, \
                     ssl-ca, HostNameInCertificate, ConnectTimeout, StallTimeout, ApplicationIntent and MultiSubnetFailover",
                ));
            }
        }
        Ok(())
    }

    /// Takes `tcp:host\instance,port` apart.
    fn split_address(&mut self) -> Result<()> {
        let address = std::mem::take(&mut self.url.host);
        let lower = address.to_ascii_lowercase();
        if ["np:", "lpc:", "admin:", "(localdb)", r"\\"].iter().any(|it| lower.starts_with(it)) {
            return Err(Error::usage("rowtide reaches SQL Server over TCP only")
                .with_hint("enable TCP/IP on the server, and write Server=HOST,PORT"));
        }
        let mut host = if lower.starts_with("tcp:") { &address[4..] } else { &address };
        let with_colon = host.split_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
        if let Some((before, port)) = host.rsplit_once(',').or(with_colon) {
            let malformed =
                |_| Error::usage("the port is not a number").with_hint("write HOST,PORT");
            (host, self.url.port) = (before, Some(port.trim().parse().map_err(malformed)?));
        }
        if let Some((before, instance)) = host.split_once('\\') {
            // Copied from a JSON file or a program, the backslash is doubled.
            (host, self.instance) = (before, Some(instance.trim_start_matches('\\').trim().into()));
        }
        self.url.host = match host.trim().trim_matches(['[', ']']) {
            "" | "." => "localhost",
            host if host.eq_ignore_ascii_case("(local)") => "localhost",
            host => host,
        }
        .into();
        // As in Microsoft's clients, a port wins over an instance, and this name means none.
        self.instance
            .take_if(|it| self.url.port.is_some() || it.eq_ignore_ascii_case("mssqlserver"));
        Ok(())
    }
}

/// The server and the pairs of `//server;key=value`, unless the semicolon is in a URL's password.
fn jdbc_parts(text: &str) -> Option<(&str, &str)> {
    let (server, pairs) = text.strip_prefix("//")?.split_once(';')?;
    let names_database = pairs.split(';').any(|pair| keyword(pair).starts_with("database"));
    let port = server.rsplit_once(':').filter(|_| !server.ends_with(']'));
    let is_address =
        !server.contains(['@', '/']) && port.is_none_or(|(_, port)| port.parse::<u16>().is_ok());
    (is_address && (names_database || !pairs.contains('@'))).then_some((server, pairs))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<String> {
        let Settings { url, instance, .. } = Settings::read(&text.parse()?)?;
        let password = url.password.as_ref().map_or("", |it| it.expose_secret());
        let (port, instance) = (url.port.unwrap_or_default(), instance.unwrap_or_default());
        let user = url.user.unwrap_or_default();
        Ok(format!("{user} {password} {} {port} {instance} {}", url.host, url.database))
    }

    #[test]
    fn every_spelling_names_the_same_database() {
        for text in [
            "mssql://me:a;b%22}@db.example:1444/erp",
            "sqlserver://me:a;b%22}@db.example,1444?database=erp",
            r#"Server=tcp:db.example,1444;Initial Catalog=erp;Persist Security Info=False;User ID=me;Password="a;b""}";"#,
            "Data Source = db.example\\ignored, 1444 ;\r\n Database=erp; UID=me; PWD='a;b\"}'",
            r#"Driver={ODBC Driver 18 for SQL Server};Server=db.example,1444;Database=erp;Uid=me;Pwd={a;b"}}}"#,
            r#"jdbc:sqlserver://db.example:1444;databaseName=erp;user=me;password={a;b"}}};loginTimeout=30;"#,
            r#"Server=db.example:1444;Database=erp;Network Library=DBMSSOCN;User Instance=False;Uid=me;Pwd={a;b"}}}"#,
            r#"jdbc:sqlserver://;serverName=db.example;port=1444;database=erp;user=me;password={a;b"}}}"#,
        ] {
            assert_eq!(read(text).unwrap(), "me a;b\"} db.example 1444  erp", "{text}");
        }
    }

    #[test]
    fn an_instance_is_found_in_each_spelling() {
        for text in [
            r"mssql://me:p@localhost\SQLEXPRESS/erp",
            "mssql://me:p@localhost/erp?instance=SQLEXPRESS",
            "sqlserver://me:p@localhost/SQLEXPRESS?database=erp",
            r"Server=.\\SQLEXPRESS;Database=erp;User Id=me;Password=p",
            r"jdbc:sqlserver://localhost\SQLEXPRESS;databaseName=erp;user=me;password=p",
        ] {
            assert_eq!(read(text).unwrap(), "me p localhost 0 SQLEXPRESS erp", "{text}");
        }
    }

    #[test]
    fn no_error_repeats_a_password() {
        for text in [
            "Server=h;Database=d;Password=qq;qq",
            "Server=h;Database=d;Password=qq;qq=qq",
            "Server=h;Database=d;Password='qq",
            "Server=h;Database=d;Password='qq'qq",
            "Server=h;Password=qq",
            "Server=h;Database=d Password=qq",
            "jdbc:sqlserver://h;database=d;password={qq",
            "mssql://me:12;qq=qq@h/d",
            "mssql://me:qq;qq",
        ] {
            let outcome = format!("{:?}", read(text).err());
            assert!(!outcome.contains("qq"), "{text}: {outcome}");
        }
    }
}
