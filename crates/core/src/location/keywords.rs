//! Connection strings of `keyword=value` pairs.

use crate::{Error, Result};

/// How a string separates its pairs, and protects a value that holds the separator.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quoting {
    /// As ADO.NET does: semicolons, and either kind of quote, doubled within.
    Quotes,
    /// As ODBC and JDBC do: semicolons, and braces, the closing one doubled within.
    Braces,
    /// As libpq does: spaces, and single quotes, with a backslash before one within.
    Spaces,
}

impl Quoting {
    /// Spaces, unless a semicolon ends the first pair.
    pub fn of(text: &str) -> Self {
        let rest = text.split_once('=').unwrap_or_default().1.trim_start();
        let rest =
            rest.strip_prefix('\'').and_then(|it| it.split_once('\'')).map_or(rest, |it| it.1);
        let between = rest.split('=').next().unwrap_or_default();
        if between.contains(';') { Self::Quotes } else { Self::Spaces }
    }

    fn separates(self, c: char) -> bool {
        if self == Self::Spaces { c.is_whitespace() } else { c == ';' }
    }

    fn malformed(self, cause: &str) -> Error {
        Error::usage(format!("the connection string is malformed: {cause}")).with_hint(match self {
            Self::Quotes => {
                "write KEY=VALUE;KEY=VALUE, and put a value that holds a semicolon in \"quotes\""
            }
            Self::Braces => {
                "write KEY=VALUE;KEY=VALUE, and put a value that holds a semicolon in {braces}"
            }
            Self::Spaces => {
                "write KEY=VALUE KEY=VALUE, and put a value that holds a space in 'quotes'"
            }
        })
    }
}

/// A keyword without what its spellings differ in: `User ID` and `user_id` are both `userid`.
pub fn keyword(key: &str) -> String {
    key.trim().to_lowercase().replace([' ', '_', '-', '+'], "")
}

/// The keywords as they are written, each with its value.
pub fn pairs(mut text: &str, quoting: Quoting) -> Result<Vec<(String, String)>> {
    let mut pairs = Vec::new();
    loop {
        text = text.trim_start_matches(|c: char| quoting.separates(c) || c.is_whitespace());
        if text.is_empty() {
            return Ok(pairs);
        }
        let pair = text.split_once('=').map(|(key, rest)| (key.trim(), rest));
        let pair = pair.filter(|(key, _)| !key.contains(|c| quoting.separates(c)));
        let (key, rest) = pair.ok_or_else(|| quoting.malformed("a keyword has no value"))?;
        let (value, after) = value(rest.trim_start(), quoting)?;
        pairs.push((key.into(), value));
        text = after;
    }
}

/// The value at the start of the text, and what follows it.
fn value(text: &str, quoting: Quoting) -> Result<(String, &str)> {
    let close = match (text.chars().next(), quoting) {
        (Some('{'), Quoting::Braces) => Some('}'),
        (quote @ Some('"'), Quoting::Quotes)
        | (quote @ Some('\''), Quoting::Quotes | Quoting::Spaces) => quote,
        _ => None,
    };
    let (mut value, mut rest) = (String::new(), text[usize::from(close.is_some())..].chars());
    loop {
        match (rest.next(), close) {
            (None, Some(_)) => return Err(quoting.malformed("a value is not closed")),
            (Some('\\'), _) if quoting == Quoting::Spaces => value.extend(rest.next()),
            (Some(c), None) if !quoting.separates(c) => value.push(c),
            (_, None) => return Ok((value.trim_end().into(), rest.as_str())),
            (Some(c), Some(close)) if c != close => value.push(c),
            (_, Some(close)) if quoting != Quoting::Spaces && rest.as_str().starts_with(close) => {
                value.extend(rest.next());
            }
            _ => break,
        }
    }
    let next = rest.as_str().chars().find(|&c| quoting.separates(c) || !c.is_whitespace());
    match next.is_none_or(|c| quoting.separates(c)) {
        true => Ok((value, rest.as_str())),
        false => Err(quoting.malformed("something follows a closed value")),
    }
}
