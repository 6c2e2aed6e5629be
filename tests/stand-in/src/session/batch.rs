//! Runs the statements of a batch.

use sqlparser::ast::{Expr, Query};

use super::{Session, enter};
use crate::catalog::{Origin, Table};
use crate::error::{Error, Result};
use crate::syntax::definition::Definition;
use crate::syntax::words::Path;
use crate::syntax::{Setting, Statement};
use crate::tds::reply::Reply;
use crate::translate::{Scalar, Translator};
use crate::types::{Charset, Type, Value};

impl Session<'_> {
    /// Reports the errors that end only their statement, and returns one that ends the batch.
    pub(super) fn run(&mut self, statements: &[Statement], reply: &mut Reply) -> Result<()> {
        for statement in statements {
            match self.statement(statement, reply) {
                Ok(()) => {}
                Err(error)
                    if error.ends_session()
                        || error.ends_batch()
                        || self.settings.abort_on_error =>
                {
                    return self.abandon(error);
                }
                Err(error) => {
                    self.publish(0);
                    self.report(&error, reply);
                }
            }
        }
        Ok(())
    }

    /// Sets the variables that tell of the last statement.
    pub(super) fn publish(&mut self, rows: u64) {
        for (name, number) in [("@@rowcount", rows), ("@@trancount", self.transaction.depth.into())]
        {
            let value = Value { ty: Type::INT, text: Some(number.to_string()) };
            self.variables.insert(name.into(), value);
        }
    }

    fn statement(&mut self, statement: &Statement, reply: &mut Reply) -> Result<()> {
        let open_identity = self.settings.open_identity;
        let mut count = None;
        match statement {
            Statement::Block(statements) => return self.run(statements, reply),
            Statement::If(condition, then, otherwise) => {
                let holds = self.evaluate(|it| it.truth(condition))?.text.is_some();
                let chosen = if holds { Some(then) } else { otherwise.as_ref() };
                self.publish(0);
                return chosen.map_or(Ok(()), |it| self.statement(it, reply));
            }
            Statement::Execute(call) => return self.call(call, reply),
            Statement::Declare(name, declared) => return self.declare(name, declared),
            Statement::Assign(name, value) => {
                self.assign(name, value)?;
                self.publish(1);
                return Ok(());
            }
            Statement::Unmodelled(error) => return Err(error.clone()),
            Statement::Query(query) => count = Some(self.query(query, reply)?),
            Statement::Insert(insert) => {
                count = Some(self.change(|it| it.insert(insert, open_identity))?)
            }
            Statement::Update(update) => count = Some(self.change(|it| it.update(update))?),
            Statement::Delete(delete) => count = Some(self.change(|it| it.delete(delete))?),
            Statement::InsertBulk(bulk) => self.bulk = Some(bulk.clone()),
            Statement::Define(definition) => {
                self.change(|it| it.define(definition))?;
                if let Definition::Table(path, _) = definition
                    && path.is_temporary()
                {
                    self.temporary.push(Table::planned(path).sql);
                }
            }
            Statement::Administer(administration) => self.administer(administration)?,
            Statement::Set(setting) => self.set(setting)?,
            Statement::Use(_) if self.transaction.depth > 0 => {
                return Err(Error::not_modelled("USE in a transaction"));
            }
            Statement::Use(database) => {
                (self.backend, self.collation) =
                    enter(self.server, &self.socket, &self.login, database)?;
            }
            Statement::Begin => self.transaction.depth += 1,
            Statement::Commit => self.commit()?,
            Statement::Rollback => self.roll_back()?,
        }
        self.publish(count.unwrap_or(0));
        reply.done(count);
        Ok(())
    }

    fn query(&mut self, query: &Query, reply: &mut Reply) -> Result<u64> {
        let mut translator = self.translator();
        let relation = translator.query(query)?;
        let (footprint, columns) = (translator.footprint, &relation.columns);
        self.atomically(&footprint, |backend| {
            reply.columns(columns);
            backend.stream(&relation.sql, |row| {
                reply.row(columns.iter().enumerate().map(|(at, column)| (column, row.get(at))))
            })
        })
    }

    fn change(&mut self, translate: impl FnOnce(&mut Translator) -> Result<String>) -> Result<u64> {
        let mut translator = self.translator();
        let sql = translate(&mut translator)?;
        let mut footprint = translator.footprint;
        footprint.has_effect = true;
        self.atomically(&footprint, |backend| backend.run(&sql))
    }

    pub(super) fn evaluate(
        &mut self,
        translate: impl FnOnce(&mut Translator) -> Result<Scalar>,
    ) -> Result<Value> {
        let mut translator = self.translator();
        let Scalar { sql, ty } = translate(&mut translator)?;
        let (footprint, mut text) = (translator.footprint, None);
        self.atomically(&footprint, |backend| {
            text = backend.value(&format!("SELECT {sql}"))?;
            Ok(0)
        })?;
        Ok(Value { ty, text })
    }

    pub(super) fn declare(&mut self, name: &str, declared: &str) -> Result<()> {
        let ty = Type::parse(declared, 1, Charset::of(&self.collation))?;
        match self.variables.insert(name.to_lowercase(), Value { ty, text: None }) {
            Some(_) => {
                Err(Error::new(134, format!("The variable '{name}' has already been declared.")))
            }
            None => Ok(()),
        }
    }

    fn assign(&mut self, name: &str, value: &Expr) -> Result<()> {
        let value = self.evaluate(|it| it.scalar(value))?;
        self.store(name, value)
    }

    /// Puts a value in a declared variable, in the variable's type.
    pub(super) fn store(&mut self, name: &str, mut value: Value) -> Result<()> {
        let ty = self.translator().variable(name)?.ty;
        if value.text.is_some() && !value.ty.always_fits(ty) {
            value = self.evaluate(|_| Scalar::of(&value).coerce(ty))?;
        }
        self.variables.insert(name.to_lowercase(), Value { ty, text: value.text });
        Ok(())
    }

    fn set(&mut self, setting: &Setting) -> Result<()> {
        match *setting {
            Setting::Snapshot(is_on) => self.settings.snapshot = is_on,
            Setting::IdentityInsert(ref path, is_on) => self.open_identity(path, is_on)?,
            Setting::LockTimeout(timeout) => self.settings.lock_timeout = timeout.try_into().ok(),
            Setting::AbortOnError(is_on) => self.settings.abort_on_error = is_on,
            Setting::Inert => {}
        }
        Ok(())
    }

    fn open_identity(&mut self, path: &Path, is_on: bool) -> Result<()> {
        let mut translator = self.translator();
        let table = translator.table(path, "ALTER")?;
        let footprint = translator.footprint;
        self.atomically(&footprint, |_| Ok(0))?;
        if table.columns.iter().all(|column| column.origin != Origin::Identity) {
            return Err(Error::new(
                8106,
                format!("Table '{path}' does not have the identity property."),
            ));
        }
        match self.settings.open_identity {
            Some(other) if other != table.id && is_on => {
                return Err(Error::new(8107, "IDENTITY_INSERT is already ON for another table."));
            }
            Some(other) if other != table.id => {}
            _ => self.settings.open_identity = is_on.then_some(table.id),
        }
        Ok(())
    }
}
