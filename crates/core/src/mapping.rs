//! Which source column feeds which target column, and the projection of rows from one to the other.

use std::sync::Arc;

use itertools::Itertools;

use crate::companion::{self, Companion};
use crate::driver::Source;
use crate::schema::Column;
use crate::value::{Batch, Fit, Misfit, Row, Value};
use crate::{Error, Result};

/// Columns of two tables, side by side, with the key first.
#[derive(Clone)]
pub(crate) struct Mapping {
    pub source: Vec<Column>,
    pub target: Vec<Column>,
    /// How many columns identify a row: all of them, if the table has no key.
    pub key: usize,
    /// Whether no two rows share a key.
    pub is_keyed: bool,
    fits: Vec<Arc<dyn Fit>>,
}

impl Mapping {
    /// `key` is `None` for a table that has none. `holder` is the database of the target columns.
    pub fn new(
        source: Vec<Column>,
        target: Vec<Column>,
        key: Option<usize>,
        holder: &dyn Source,
    ) -> Self {
        let fits = (0..source.len())
            .map(|at| companion::fit(&source, &target, at, holder).into())
            .collect();
        Self { key: key.unwrap_or(source.len()), is_keyed: key.is_some(), source, target, fits }
    }

    pub fn width(&self) -> usize {
        self.source.len()
    }

    pub fn source_key(&self) -> &[Column] {
        &self.source[..self.key]
    }

    pub fn target_key(&self) -> &[Column] {
        &self.target[..self.key]
    }

    /// Where the target column of this name stands.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.target.iter().position(|column| column.name == name)
    }

    /// What reports call a column: by its name in the source, unless it is a companion.
    pub fn label(&self, at: usize) -> &str {
        match Companion::at(&self.source, &self.target, at) {
            Some(_) => &self.target[at].name,
            None => &self.source[at].name,
        }
    }

    /// Some of the columns. They must begin with the key.
    pub fn select(&self, columns: &[usize]) -> Self {
        fn pick<T: Clone>(all: &[T], columns: &[usize]) -> Vec<T> {
            columns.iter().map(|&at| all[at].clone()).collect()
        }
        let (source, target, fits) =
            (pick(&self.source, columns), pick(&self.target, columns), pick(&self.fits, columns));
        Self { source, target, fits, ..*self }
    }

    /// The rows as the target will hold them. A value that it cannot hold is an error.
    pub fn project(&self, rows: &Batch) -> Result<Batch> {
        let mut out = rows.sized_alike();
        let mut scratch = String::new();
        for row in rows.rows() {
            for (at, value) in row.values().enumerate() {
                self.fit(at, value, &mut scratch, &mut out)
                    .map_err(|why| self.refusal(row, at, why))?;
            }
        }
        Ok(out)
    }

    /// The same, but a value that the target cannot hold stays as it is, and so equals none there.
    pub fn project_for_diff(&self, rows: &Batch) -> Batch {
        let mut out = rows.sized_alike();
        let mut scratch = String::new();
        for row in rows.rows() {
            for (at, value) in row.values().enumerate() {
                if self.fit(at, value, &mut scratch, &mut out).is_err() {
                    out.push(value);
                }
            }
        }
        out
    }

    /// The rows that the target can hold, as it would hold them. No other can be found there.
    pub fn project_for_lookup(&self, rows: &Batch) -> Batch {
        let mut out = rows.sized_alike();
        for row in rows.rows() {
            if let Ok(one) = self.project(&Batch::of(rows.width(), row.values())) {
                out.extend(one.values());
            }
        }
        out
    }

    /// The way back: keys of the target as `holder`, the source, would hold them.
    pub fn keys_in_source(&self, keys: &Batch, holder: &dyn Source) -> Batch {
        let (source, target) = (self.source_key(), self.target_key());
        let back = Self::new(target.to_vec(), source.to_vec(), Some(self.key), holder);
        back.project_for_lookup(&companion::rejoin(source, target, keys))
    }

    #[inline]
    fn fit(
        &self,
        at: usize,
        value: Value<'_>,
        scratch: &mut String,
        out: &mut Batch,
    ) -> Result<(), Misfit> {
        if !value.is_null() {
            scratch.clear();
            return self.fits[at].fit(value, scratch, out);
        }
        if !self.target[at].nullable {
            return Err("is not allowed");
        }
        out.push(value);
        Ok(())
    }

    fn refusal(&self, row: Row<'_>, at: usize, why: Misfit) -> Error {
        const NAMED: usize = 4;
        let key = self.source_key().iter().zip(row.values());
        let key = key.unique_by(|(column, _)| &column.name).take(NAMED);
        let key =
            key.map(|(column, value)| format!("{} = {}", column.name, value.brief())).join(", ");
        let (from, to) = (&self.source[at], &self.target[at]);
        let lacking = Companion::needed(from.ty, to.ty).map(|it| it.name(&to.name));
        let lacking = lacking.filter(|name| self.position(name).is_none()).join(" and ");
        let hint = match lacking.as_str() {
            "" => "correct the row in the source, or alter the target's column so that it can hold the value".into(),
            _ => format!("give the target's column six digits after the second, and add {lacking} as SMALLINT for the rest"),
        };
        Error::refused(format!(
            "row ({key}): column \"{}\" holds {}, which {why} in the target's {} column",
            from.name,
            row.get(at).brief(),
            to.native,
        ))
        .with_hint(hint)
    }
}
