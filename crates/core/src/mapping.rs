//! Which source column feeds which target column, and the projection of rows from one to the other.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;

use crate::companion::{self, Companion};
use crate::driver::Source;
use crate::lossy::Refused;
use crate::schema::Column;
use crate::value::{Batch, Fit, Misfit, Row, Value};
use crate::{Error, Loss, Result};

/// Columns of two tables, side by side, with the key first.
#[derive(Clone)]
pub(crate) struct Mapping {
    pub source: Vec<Column>,
    pub target: Vec<Column>,
    /// How many columns identify a row: all of them, if the table has no key.
    pub key: usize,
    /// Whether no two rows share a key.
    pub is_keyed: bool,
    /// What may happen to a value that its column refuses, unless it is a part of a key.
    pub losses: BTreeSet<Loss>,
    feeds: Vec<Feed>,
    /// The target column that tells whose a row is.
    site: Option<String>,
}

/// How a target column gets its value.
#[derive(Clone)]
enum Feed {
    Fit(Arc<dyn Fit>),
    /// One value, as the column holds it. The source column beside it only keeps the two sides of
    /// one width.
    Constant(Arc<Batch>),
}

impl Mapping {
    /// `key` is `None` for a table that has none. `holder` is the database of the target columns.
    pub fn new(
        source: Vec<Column>,
        target: Vec<Column>,
        key: Option<usize>,
        holder: &dyn Source,
    ) -> Self {
        let feeds = (0..source.len())
            .map(|at| Feed::Fit(companion::fit(&source, &target, at, holder).into()))
            .collect();
        let (is_keyed, key) = (key.is_some(), key.unwrap_or(source.len()));
        Self { source, target, key, is_keyed, losses: BTreeSet::new(), feeds, site: None }
    }

    /// Adds a target column that always gets `value`, which it can hold.
    pub fn add_constant(&mut self, column: Column, value: Batch) {
        self.source.push(self.source[0].clone());
        self.target.push(column);
        self.feeds.push(Feed::Constant(value.into()));
        self.key += usize::from(!self.is_keyed);
    }

    /// Ends the key with the target's site column, so that no write can reach another site's row. It
    /// comes last since pieces and digests go by the first. `value` is for a source that lacks it.
    pub fn add_site(&mut self, column: Column, value: Option<Batch>) {
        self.site = Some(column.name.clone());
        let at = match value {
            Some(value) => {
                self.add_constant(column, value);
                Some(self.width() - 1)
            }
            None => self.position(&column.name),
        };
        let Some(at) = at else { return };
        let key = (0..self.key).filter(|&other| other != at).chain([at]).collect_vec();
        self.key = key.len();
        *self = self.select(&key.into_iter().chain(0..self.width()).unique().collect_vec());
    }

    /// Whether the column at `at` is the site's, which never changes in a row.
    pub fn is_site(&self, at: usize) -> bool {
        self.site.as_ref() == Some(&self.target[at].name)
    }

    /// The value that the column at `at` always gets, if it does.
    pub fn constant(&self, at: usize) -> Option<Value<'_>> {
        match &self.feeds[at] {
            Feed::Constant(value) => value.values().next(),
            Feed::Fit(_) => None,
        }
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

    /// Where the target columns of these names stand, if all of them do.
    pub fn positions(&self, names: &[String]) -> Option<Vec<usize>> {
        names.iter().map(|name| self.position(name)).collect()
    }

    /// What reports call a column: by its name in the source, unless only the target has it.
    pub fn label(&self, at: usize) -> &str {
        let is_companion = Companion::at(&self.source, &self.target, at).is_some();
        match is_companion || self.constant(at).is_some() {
            true => &self.target[at].name,
            false => &self.source[at].name,
        }
    }

    /// Some of the columns. They must begin with the key.
    pub fn select(&self, columns: &[usize]) -> Self {
        fn pick<T: Clone>(all: &[T], columns: &[usize]) -> Vec<T> {
            columns.iter().map(|&at| all[at].clone()).collect()
        }
        Self {
            source: pick(&self.source, columns),
            target: pick(&self.target, columns),
            feeds: pick(&self.feeds, columns),
            losses: self.losses.clone(),
            site: self.site.clone(),
            ..*self
        }
    }

    /// The rows as the target will hold them. A value that it cannot hold is an error.
    pub fn project(&self, rows: &Batch) -> Result<Batch> {
        if let Some(all) = self.project_by_columns(rows) {
            return Ok(all);
        }
        let mut out = rows.sized_alike();
        let mut scratch = String::new();
        for row in rows.rows() {
            for (at, value) in row.values().enumerate() {
                self.fit(at, value, &mut scratch, &mut out)
                    .map_err(|why| self.misfit(row, at, why))?;
            }
        }
        Ok(out)
    }

    /// The same, but a value that the target cannot hold stays as it is, and so equals none there.
    pub fn project_for_diff(&self, rows: &Batch) -> Batch {
        if let Some(all) = self.project_by_columns(rows) {
            return all;
        }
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
        if let Some(all) = self.project_by_columns(rows) {
            return all;
        }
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
        // Beside a constant, the source repeats its first column.
        let origins = (0..self.key).map(|at| self.constant(at).map_or(at, |_| 0)).collect_vec();
        let origins = origins.into_iter().map(|at| target[at].clone()).collect();
        let back = Self::new(origins, source.to_vec(), Some(self.key), holder);
        back.project_for_lookup(&companion::rejoin(source, target, keys))
    }

    /// The quick way, for rows in which each value fits as it is.
    fn project_by_columns(&self, rows: &Batch) -> Option<Batch> {
        let mut out = rows.sized_alike();
        for (at, feed) in self.feeds[..rows.width()].iter().enumerate() {
            match feed {
                Feed::Fit(fit) => {
                    fit.fit_column(rows, at, self.target[at].nullable, &mut out).then_some(())?
                }
                Feed::Constant(value) => out.extend(value.values().cycle().take(rows.len())),
            }
        }
        Some(out.by_rows())
    }

    #[inline]
    fn fit(
        &self,
        at: usize,
        value: Value<'_>,
        scratch: &mut String,
        out: &mut Batch,
    ) -> Result<(), Misfit> {
        match &self.feeds[at] {
            Feed::Fit(fit) if !value.is_null() => {
                scratch.clear();
                return fit.fit(value, scratch, out).or_else(|why| {
                    let mut losses = self.losses.iter();
                    losses
                        .any(|loss| self.mend(at, value, why, *loss, out))
                        .then_some(())
                        .ok_or(why)
                });
            }
            Feed::Fit(_) if !self.target[at].nullable => return Err("is not allowed"),
            Feed::Fit(_) => out.push(value),
            Feed::Constant(constant) => out.extend(constant.values()),
        }
        Ok(())
    }

    #[cold]
    fn mend(&self, at: usize, value: Value<'_>, why: Misfit, loss: Loss, out: &mut Batch) -> bool {
        let Feed::Fit(fit) = &self.feeds[at] else { return false };
        let (from, to) = (&self.source[at], &self.target[at]);
        (!self.is_keyed || at >= self.key)
            && Refused { value, why, from, to, fit: &**fit }.mend(loss, out)
    }

    fn misfit(&self, row: Row<'_>, at: usize, why: Misfit) -> Error {
        let (from, to) = (&self.source[at], &self.target[at]);
        let lacking = Companion::needed(from.ty, to.ty).map(|it| it.name(&to.name));
        let lacking = lacking.filter(|name| self.position(name).is_none()).join(" and ");
        let remedy = match lacking.as_str() {
            "" => "correct the row in the source, or alter the target's column".into(),
            _ => format!(
                "give the target's column six digits after the second, and add {lacking} as SMALLINT for the rest"
            ),
        };
        let mends = |loss: &Loss| self.mend(at, row.get(at), why, *loss, &mut Batch::new(1));
        let option =
            match [Loss::RoundTimes, Loss::ZeroDates, Loss::NulBytes].into_iter().find(mends) {
                Some(loss) => format!("--lossy {loss} permits the loss"),
                None => "--bad-rows skip sets such rows aside".into(),
            };
        self.refusal(row, at, &format!("{why} in the target's {} column", to.native))
            .with_hint(format!("{remedy}. {option}"))
    }

    /// The error for a value of a row. `why` ends the sentence "… holds X, which …".
    pub fn refusal(&self, row: Row<'_>, at: usize, why: &str) -> Error {
        let (name, value) = (&self.source[at].name, row.get(at).brief());
        let row = self.identify(row);
        Error::refused(format!("row ({row}): column \"{name}\" holds {value}, which {why}"))
    }

    /// The key of a row, or its first few columns, as in `id = 7`.
    pub fn identify(&self, row: Row<'_>) -> String {
        const NAMED: usize = 4;
        let key = self.source_key().iter().zip(row.values());
        let key = key.unique_by(|(column, _)| &column.name).take(NAMED);
        key.map(|(column, value)| format!("{} = {}", column.name, value.brief())).join(", ")
    }
}
