//! Built-in functions of single rows.

use itertools::Itertools;
use sqlparser::ast::{
    DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments,
};

use super::expression::unify;
use super::{Scalar, Translator};
use crate::backend::literal;
use crate::catalog::Table;
use crate::error::{Error, Result};
use crate::syntax;
use crate::types::Type::{Binary, DateTime, DateTime2, Offset, Text};
use crate::types::{Charset, Size, Type};

const BYTES: Type = Binary(Size::Max);
const INT: Type = Type::INT;
const NAME: Type = Type::NAME;

/// The functions whose types are fixed: name, parameters, result, and SQL with `$1` and so on.
const PLAIN: &[(&str, &[Type], Type, &str)] = &[
    ("db_id", &[], INT, "sys.db_id()"),
    ("db_name", &[], NAME, "SELECT name FROM sys.this_database"),
    ("min_active_rowversion", &[], Binary(Size::Fixed(8)), "SELECT sys.min_active_rowversion()"),
    ("schema_id", &[NAME], INT, "sys.schema_id($1)"),
    ("switchoffset", &[Offset(7), NAME], Offset(7), "sys.switch_offset($1, $2)"),
    ("type_name", &[INT], NAME, "sys.type_name($1)"),
];

impl Translator<'_> {
    pub(super) fn function(&mut self, function: &Function) -> Result<Scalar> {
        let name = function.name.to_string().to_lowercase();
        let (given, treatment) = match &function.args {
            _ if function.over.is_some() => return Err(Error::not_modelled("window functions")),
            _ if function.filter.is_some() => return Err(Error::syntax("FILTER")),
            FunctionArguments::None if name == "current_timestamp" => (&[][..], None),
            FunctionArguments::List(list) if list.clauses.is_empty() => {
                (list.args.as_slice(), list.duplicate_treatment)
            }
            _ => return Err(Error::syntax(function)),
        };
        let mut arguments = Vec::new();
        for argument in given {
            match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => arguments.push(expr),
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if name.starts_with("count") => {}
                _ => return Err(Error::syntax(argument)),
            }
        }
        let distinct =
            if treatment == Some(DuplicateTreatment::Distinct) { "DISTINCT " } else { "" };
        match self.aggregate(&name, distinct, &arguments, &function.within_group)? {
            Some(aggregate) => Ok(aggregate),
            None => self.call(&name, &arguments),
        }
    }

    pub(super) fn call(&mut self, name: &str, arguments: &[&Expr]) -> Result<Scalar> {
        match (name, arguments) {
            ("dateadd" | "datediff" | "datediff_big" | "datepart", [part, rest @ ..]) => {
                return calendar(name, &part.to_string().to_lowercase(), self.scalars(rest)?);
            }
            ("iif", [condition, then, otherwise]) => {
                let (ty, results) = unify(self.scalars(&[then, otherwise])?)?;
                let condition = self.condition(condition)?;
                let sql =
                    format!("CASE WHEN {condition} THEN {} ELSE {} END", results[0], results[1]);
                return Ok(Scalar::new(ty, sql));
            }
            ("nullif", [value, other]) => {
                let (equal, value) = (self.compare(value, "=", other)?, self.scalar(value)?);
                return Ok(Scalar::new(
                    value.ty,
                    format!("CASE WHEN {equal} THEN NULL ELSE {} END", value.sql),
                ));
            }
            ("serverproperty" | "databasepropertyex" | "collationproperty", [of @ .., property]) => {
                return match (property.to_string().as_str(), self.scalars(of)?.as_slice()) {
                    ("'ServerName'", []) => Ok(Scalar::new(NAME, "'stand-in'")),
                    ("'Updateability'", [_]) => Ok(Scalar::new(NAME, "'READ_WRITE'")),
                    ("'CodePage'", [of]) => Ok(Scalar::new(INT, format!("sys.code_page({})", of.sql))),
                    _ => Err(Error::not_modelled(format!("the property {property}"))),
                };
            }
            ("object_id", [path] | [path, _]) => return self.object_id(path),
            _ => {}
        }
        let values = self.scalars(arguments)?;
        let plain = PLAIN.iter().find(|it| it.0 == name && it.1.len() == values.len());
        if let Some((_, parameters, ty, sql)) = plain {
            let values: Vec<_> =
                values.into_iter().zip(*parameters).map(|(it, ty)| it.coerce(*ty)).try_collect()?;
            let mut parts = sql.split('$');
            let start = parts.next().unwrap_or_default().to_owned();
            let fill = |sql, part: &str| {
                sql + values[usize::from(part.as_bytes()[0] - b'1')].sql.as_str() + &part[1..]
            };
            return Ok(Scalar::new(*ty, parts.fold(start, fill)));
        }
        let now = Scalar::new(Offset(7), "sys.now()");
        Ok(match (name, values.as_slice()) {
            ("getdate" | "getutcdate" | "current_timestamp", []) => now.coerce(DateTime)?,
            ("sysdatetime" | "sysutcdatetime", []) => now.coerce(DateTime2(7))?,
            ("sysdatetimeoffset", []) => now,
            ("coalesce", [_, _, ..]) => {
                let (ty, values) = unify(values)?;
                Scalar::new(ty, format!("coalesce({})", values.join(", ")))
            }
            ("isnull", [value, other]) => {
                let other = other.clone().coerce(value.ty)?;
                Scalar::new(value.ty, format!("coalesce({}, {})", value.sql, other.sql))
            }
            ("concat", [_, _, ..]) if values.len() <= 254 => {
                let charsets = values.iter().filter_map(|value| match value.ty {
                    Text(charset, _) => Some(charset),
                    _ => None,
                });
                let charset = charsets.max().unwrap_or(self.charset());
                let whole = Text(charset, Size::Max);
                let is_cut = values.iter().all(|value| !matches!(value.ty, Text(_, Size::Max)));
                let texts: Vec<_> = values.into_iter().map(|it| it.coerce(whole)).try_collect()?;
                let joined = texts.iter().map(|it| format!("coalesce({}, '')", it.sql)).join(" || ");
                let cut = Text(charset, Size::Varying(charset.limit()));
                Scalar::new(whole, joined).coerce(if is_cut { cut } else { whole })?
            }
            ("lower" | "upper" | "ltrim" | "rtrim", [Scalar { sql, ty: ty @ Text(..) }]) => {
                Scalar::new(ty.varying(), format!("{name}({sql})"))
            }
            ("abs", [Scalar { sql, ty }]) if ty.is_number() => {
                Scalar::new(*ty, format!("abs({sql})"))
            }
            ("replicate", [Scalar { sql, ty: ty @ Text(charset, size) }, count]) => {
                let repeated = format!("repeat({sql}, {})", count.clone().coerce(INT)?.sql);
                let cut = if *size == Size::Max {
                    *ty
                } else {
                    Text(*charset, Size::Varying(charset.limit()))
                };
                Scalar::new(Text(*charset, Size::Max), repeated).coerce(cut)?
            }
            ("substring", [Scalar { sql, ty: ty @ (Text(..) | Binary(_)) }, from, length]) => {
                let [from, length] = [from, length].map(|it| it.clone().coerce(INT));
                Scalar::new(ty.varying(), format!("substr({sql}, {}, {})", from?.sql, length?.sql))
            }
            ("datalength", [Scalar { sql, ty: Text(charset, _) }]) => {
                let width = if *charset == Charset::Utf16 { 2 } else { 1 };
                Scalar::new(INT, format!("sys.units({sql}, '{charset:?}') * {width}"))
            }
            ("datalength", [value]) => {
                Scalar::new(INT, format!("length({})", value.clone().cast(BYTES, None)?.sql))
            }
            ("hashbytes", [algorithm, value @ Scalar { ty: Text(..) | Binary(_), .. }]) => {
                let sql = format!(
                    "sys.hashbytes({}, {})",
                    algorithm.sql,
                    value.clone().cast(BYTES, None)?.sql
                );
                Scalar::new(Binary(Size::Varying(8000)), sql)
            }
            _ => {
                let types = values.iter().map(|value| value.ty).join(", ");
                return Err(Error::not_modelled(format!("the function {name}({types})")));
            }
        })
    }

    fn scalars(&mut self, arguments: &[&Expr]) -> Result<Vec<Scalar>> {
        arguments.iter().map(|argument| self.scalar(argument)).collect()
    }

    /// The name cannot come from a row.
    fn object_id(&mut self, path: &Expr) -> Result<Scalar> {
        let name = self.scalar(path)?.sql;
        let path =
            syntax::path(&self.backend.value(&format!("SELECT {name}"))?.unwrap_or_default());
        // A temporary table is in tempdb.
        let path = path.ok().filter(|it| !it.is_temporary() || it.0.len() == 3);
        let name = path.map_or("NULL".into(), |path| literal(&Table::planned(&path).sql));
        Ok(Scalar::new(INT, format!("to_regclass({name})::oid")))
    }
}

/// The functions that take a part of a date. Months and years are not modelled.
fn calendar(name: &str, part: &str, values: Vec<Scalar>) -> Result<Scalar> {
    let ticks = |value: &Scalar| Ok::<_, Error>(value.clone().cast(Offset(7), None)?.sql);
    let unit: i64 = match (part, values.as_slice()) {
        ("tzoffset" | "tz", [value]) => {
            return Ok(Scalar::new(INT, format!("sys.minutes_east({})", ticks(value)?)));
        }
        ("nanosecond" | "ns", [value]) => {
            return Ok(Scalar::new(INT, format!("{}::int8 % 10000000 * 100", ticks(value)?)));
        }
        ("microsecond" | "mcs", _) => 10,
        ("millisecond" | "ms", _) => 10_000,
        ("second" | "ss" | "s", _) => 10_000_000,
        ("minute" | "mi", _) => 600_000_000,
        ("hour" | "hh", _) => 36_000_000_000,
        ("day" | "dd", _) => 864_000_000_000,
        _ => return Err(Error::not_modelled(format!("{name} of {part}"))),
    };
    match (name, values.as_slice()) {
        ("datediff" | "datediff_big", [from, to]) => {
            let ty = if name == "datediff" { INT } else { Type::BIGINT };
            Ok(Scalar::new(
                ty,
                format!("{}::int8 / {unit} - {}::int8 / {unit}", ticks(to)?, ticks(from)?),
            ))
        }
        ("dateadd", [count, value]) => {
            let sum =
                format!("{} + {}::int8 * {unit}", ticks(value)?, count.clone().coerce(INT)?.sql);
            let sum = Scalar::new(Offset(7), format!("sys.rounded_offset({sum}, 7)"));
            sum.coerce(if value.ty.is_temporal() { value.ty } else { DateTime })
        }
        _ => Err(Error::not_modelled(format!("{name} of {part}"))),
    }
}
