//! The system procedures: `sp_executesql` and application locks.

use std::mem;

use super::Session;
use crate::backend::literal;
use crate::error::{Error, Result};
use crate::syntax::{self, Call};
use crate::tds::reply::Reply;
use crate::translate::Footprint;
use crate::types::{Charset, Type, Value};

/// Values, each with the name of its parameter or with an empty one.
type Arguments = Vec<(String, Value)>;

impl Session<'_> {
    pub(super) fn call(&mut self, call: &Call, reply: &mut Reply) -> Result<()> {
        let mut arguments = Arguments::new();
        for (name, value) in &call.arguments {
            arguments
                .push((name.clone().unwrap_or_default(), self.evaluate(|it| it.scalar(value))?));
        }
        let status = match call.procedure.as_str() {
            "sp_executesql" => self.execute_sql(arguments, reply).map(|()| Some("0".into()))?,
            "sp_getapplock" => self.get_lock(&arguments)?,
            "sp_releaseapplock" => self.release_lock(&arguments)?,
            other => return Err(Error::not_modelled(format!("the procedure {other}"))),
        };
        let Some(name) = &call.status else { return Ok(()) };
        self.store(name, Value { ty: Type::INT, text: status })
    }

    /// Runs a batch with variables, settings and temporary tables that end with it.
    pub(super) fn execute_sql(&mut self, arguments: Arguments, reply: &mut Reply) -> Result<()> {
        let (settings, depth) = (self.settings, self.transaction.depth);
        let (variables, temporary) = (self.variables.clone(), mem::take(&mut self.temporary));
        self.variables.retain(|name, _| name.starts_with("@@"));

        let outcome = self.bind_and_run(arguments, reply);

        self.settings = settings;
        self.variables.retain(|name, _| name.starts_with("@@"));
        self.variables.extend(variables.into_iter().filter(|(name, _)| !name.starts_with("@@")));
        let created = mem::replace(&mut self.temporary, temporary);
        if !created.is_empty() && !outcome.as_ref().is_err_and(Error::ends_session) {
            self.backend.run(&format!("DROP TABLE IF EXISTS {}", created.join(", ")))?;
        }
        if outcome.is_ok() && self.transaction.depth != depth {
            let message = "Transaction count after EXECUTE indicates a mismatching number of BEGIN \
                           and COMMIT statements.";
            return Err(Error::new(266, message));
        }
        outcome
    }

    fn bind_and_run(&mut self, arguments: Arguments, reply: &mut Reply) -> Result<()> {
        let mut arguments = arguments.into_iter();
        let mut text = || match arguments.next() {
            Some((_, Value { ty: Type::Text(Charset::Utf16, _), text })) => {
                Ok(text.unwrap_or_default())
            }
            Some(_) => Err(Error::new(214, "Procedure expects a parameter of type 'nvarchar'.")),
            None => Ok(String::new()),
        };
        let (sql, parameters) = (text()?, syntax::parameters(&text()?)?);
        self.trace(&sql);
        if arguments.len() != parameters.len() {
            return Err(Error::new(8178, "The query was not given one value for each parameter."));
        }
        parameters.iter().try_for_each(|(name, declared)| self.declare(name, declared))?;
        for ((name, value), (in_turn, _)) in arguments.zip(&parameters) {
            self.store(if name.is_empty() { in_turn } else { &name }, value)?;
        }
        self.run(&syntax::parse(&sql)?, reply)
    }

    fn get_lock(&mut self, arguments: &Arguments) -> Result<Option<String>> {
        let [resource, mode, owner, timeout] =
            arrange(arguments, ["@Resource", "@LockMode", "@LockOwner", "@LockTimeout"])?;
        if !mode.is_some_and(|mode| mode.eq_ignore_ascii_case("Exclusive")) {
            return Err(Error::not_modelled("application locks that are not exclusive"));
        }
        let for_session = is_session(owner);
        if !for_session && self.transaction.depth == 0 {
            return Ok(Some("-999".into()));
        }
        let usual = self.settings.lock_timeout.map_or("-1".into(), |timeout| timeout.to_string());
        let (resource, timeout) = (lock_name(resource), literal(timeout.unwrap_or(&usual)));
        let footprint = Footprint { has_effect: !for_session, ..Footprint::default() };
        let mut status = None;
        self.atomically(&footprint, |backend| {
            status = backend
                .value(&format!("SELECT sys.get_applock({resource}, {for_session}, {timeout})"))?;
            Ok(0)
        })?;
        Ok(status)
    }

    fn release_lock(&mut self, arguments: &Arguments) -> Result<Option<String>> {
        let [resource, owner] = arrange(arguments, ["@Resource", "@LockOwner"])?;
        let sql = format!("SELECT sys.release_applock({})", lock_name(resource));
        if is_session(owner) {
            self.backend.value(&sql)
        } else {
            Err(Error::not_modelled("the early release of a transaction's lock"))
        }
    }
}

fn is_session(owner: Option<&str>) -> bool {
    owner.is_some_and(|owner| owner.eq_ignore_ascii_case("Session"))
}

fn lock_name(resource: Option<&str>) -> String {
    literal(&format!("{:.255}", resource.unwrap_or_default()))
}

/// The values of the arguments in the order of the parameters.
fn arrange<'a, const N: usize>(
    arguments: &'a Arguments,
    parameters: [&str; N],
) -> Result<[Option<&'a str>; N]> {
    let mut values = [None; N];
    for (at, (name, value)) in arguments.iter().enumerate() {
        let named = parameters.iter().position(|it| it.eq_ignore_ascii_case(name));
        let place = named.or((name.is_empty() && at < N).then_some(at));
        let place = place.ok_or(Error::new(8145, format!("{name} is not a parameter.")))?;
        values[place] = value.text.as_deref();
    }
    Ok(values)
}
