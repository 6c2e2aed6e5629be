//! SQL text with its bound values.

use itertools::Itertools;
use rowtide_core::schema::{Column, Type};
use rowtide_core::template::BoundSql;
use rowtide_core::value::{Batch, Value};

use crate::Dialect;

/// One statement. Users' values go in `parameters`, never in the text.
#[derive(Debug, Clone)]
pub struct Statement {
    /// The text.
    pub sql: String,
    /// The bound values, one to a row.
    pub parameters: Batch,
    /// Whether the same text will come again, so that preparing it once pays.
    pub repeats: bool,
}

impl Statement {
    /// A statement with no values yet.
    pub fn new(sql: impl Into<String>) -> Self {
        Self { sql: sql.into(), parameters: Batch::new(1), repeats: false }
    }

    /// Gives the next placeholder of the text its value.
    #[must_use]
    pub fn with(mut self, value: Value<'_>) -> Self {
        self.parameters.push(value);
        self
    }

    /// Binds a value of `column`, and returns its placeholder. Some engines go by position, so
    /// placeholders must enter the text in the order in which they were bound.
    pub fn bind(
        &mut self,
        dialect: &(impl Dialect + ?Sized),
        column: &Column,
        value: Value<'_>,
    ) -> String {
        self.parameters.push(value);
        dialect.placeholder(self.parameters.len(), column)
    }

    /// Binds texts, and returns their placeholders with commas between them.
    pub fn bind_texts<'a>(
        &mut self,
        dialect: &dyn Dialect,
        texts: impl IntoIterator<Item = &'a str>,
    ) -> String {
        let column = Column::new("", Type::TEXT);
        texts.into_iter().map(|text| self.bind(dialect, &column, Value::Text(text))).join(", ")
    }

    /// Binds the values of the user's SQL, and returns its text.
    pub(crate) fn bind_sql(&mut self, dialect: &dyn Dialect, sql: &BoundSql) -> String {
        sql.template.fill(|at| {
            self.parameters.push(sql.values[at].as_deref().map_or(Value::Null, Value::Text));
            dialect.parameter(self.parameters.len(), None)
        })
    }
}
