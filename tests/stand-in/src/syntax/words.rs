//! Reads words and names from sqlparser's tokens, by T-SQL's rules.

use std::fmt;

use itertools::Itertools;
use sqlparser::ast::{Ident, ObjectName};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::error::{Error, Result};

/// The words that are names only in quotes.
const RESERVED: &str = "add all alter and any as asc authorization backup begin between break \
    browse bulk by cascade case check checkpoint close clustered coalesce collate column commit \
    compute constraint contains continue convert create cross current current_date current_time \
    current_user cursor database dbcc deallocate declare default delete deny desc distinct \
    distributed double drop else end errlvl escape except exec execute exists exit external fetch \
    file fillfactor for foreign freetext from full function goto grant group having holdlock \
    identity if in index inner insert intersect into is join key kill left like lineno merge \
    national nocheck nonclustered not null nullif of off offsets on open option or order outer \
    over percent pivot plan primary print proc procedure public raiserror read reconfigure \
    references replication restore restrict return revert revoke right rollback rowcount \
    rowguidcol rule save schema select session_user set setuser shutdown some statistics \
    system_user table tablesample textsize then to top tran transaction trigger truncate union \
    unique unpivot update use user values varying view waitfor when where while with";

/// The name of an object, with as much of its database and schema as was given.
#[derive(Debug, Clone)]
pub struct Path(pub Vec<String>);

impl Path {
    pub fn of(name: &ObjectName) -> Result<Self> {
        let parts = name.0.iter().map(|part| part.as_ident().ok_or_else(|| Error::syntax(part)));
        parts.map(|part| checked(part?).map(str::to_owned)).collect::<Result<_>>().map(Self)
    }

    pub fn name(&self) -> &str {
        self.0.last().map_or("", String::as_str)
    }

    pub fn schema(&self) -> &str {
        self.0.iter().rev().nth(1).filter(|schema| !schema.is_empty()).map_or("dbo", String::as_str)
    }

    pub fn is_temporary(&self) -> bool {
        self.name().starts_with('#')
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}

/// The text of a name that SQL Server would accept. sqlparser accepts more.
pub fn checked(name: &Ident) -> Result<&str> {
    let text = name.value.as_str();
    match name.quote_style {
        None if RESERVED.split(' ').any(|word| word.eq_ignore_ascii_case(text)) => {
            Err(Error::new(156, format!("Incorrect syntax near the keyword '{text}'.")))
        }
        Some('\'') => Err(Error::syntax(name)),
        _ if text.encode_utf16().count() > 128 => {
            Err(Error::new(103, format!("The identifier '{text}' is too long. Maximum is 128.")))
        }
        _ => Ok(text),
    }
}

/// Words are given in upper case, with a space between them. A mark such as `(` is a word too.
pub trait Words: Sized {
    fn sees(&self, words: &str) -> bool;

    /// Steps over the words if they come next.
    fn eat(&mut self, words: &str) -> bool;

    fn unexpected(&self) -> Error;

    fn name(&mut self) -> Result<String>;

    fn path(&mut self) -> Result<Path>;

    /// A type as it is written.
    fn declared(&mut self) -> Result<String>;

    fn need(&mut self, words: &str) -> Result<()> {
        if self.eat(words) { Ok(()) } else { Err(self.unexpected()) }
    }

    fn one_of(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        choices.iter().copied().find(|words| self.eat(words))
    }

    fn need_one_of(&mut self, choices: &[&'static str]) -> Result<&'static str> {
        self.one_of(choices).ok_or_else(|| self.unexpected())
    }

    fn switch(&mut self) -> Result<bool> {
        Ok(self.need_one_of(&["ON", "OFF"])? == "ON")
    }

    /// What `item` reads, if these words come first.
    fn after<T, E: Into<Error>>(
        &mut self,
        words: &str,
        item: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<Option<T>> {
        self.eat(words).then(|| item(self).map_err(Into::into)).transpose()
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// A list in parentheses.
    fn group<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.need("(")?;
        let items = self.list(item)?;
        self.need(")").map(|()| items)
    }
}

impl Words for Parser<'_> {
    fn sees(&self, words: &str) -> bool {
        words.split(' ').enumerate().all(|(at, word)| match &self.peek_nth_token_ref(at).token {
            Token::Word(it) => it.quote_style.is_none() && it.value.eq_ignore_ascii_case(word),
            mark => mark.to_string() == word,
        })
    }

    fn eat(&mut self, words: &str) -> bool {
        let sees = self.sees(words);
        words.split(' ').filter(|_| sees).for_each(|_| self.advance_token());
        sees
    }

    fn unexpected(&self) -> Error {
        Error::syntax(self.peek_token_ref())
    }

    fn name(&mut self) -> Result<String> {
        checked(&self.parse_identifier()?).map(str::to_owned)
    }

    fn path(&mut self) -> Result<Path> {
        Path::of(&self.parse_object_name(false)?)
    }

    fn declared(&mut self) -> Result<String> {
        let name = match self.one_of(&["DOUBLE PRECISION", "CHARACTER VARYING"]) {
            Some(words) => words.to_owned(),
            None => self.path()?.to_string(),
        };
        if !self.sees("(") {
            return Ok(name);
        }
        Ok(format!("{name}({})", self.group(|it| Ok(it.next_token()))?.iter().join(",")))
    }
}
