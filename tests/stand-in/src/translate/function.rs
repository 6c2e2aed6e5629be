//! Built-in functions of single rows.

use itertools::Itertools;
use sqlparser::ast::{Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::expression::unify;
use super::{Scalar, Translator};
use crate::backend::literal;
use crate::catalog::Table;
use crate::error::{Error, Result};
use crate::syntax;
use crate::types::Type::{Binary, DateTime, DateTime2, Offset, Text};
use crate::types::{Size, Type};

const INT: Type = Type::INT;
const NAME: Type = Type::NAME;

/// The functions whose types are fixed: name, parameters, result, and SQL with `$1` and so on.
const PLAIN: &[(&str, &[Type], Type, &str)] = &[
    ("current_transaction_id", &[], Type::BIGINT, "txid_current()"),
    ("datalength", &[Binary(Size::Max)], Type::BIGINT, "length($1)"),
    ("db_id", &[], INT, "sys.db_id()"),
    ("db_name", &[], NAME, "SELECT name FROM sys.this_database"),
    ("has_perms_by_name", &[NAME, NAME, NAME], INT, "sys.has_permission($3)::int"),
    ("min_active_rowversion", &[], Binary(Size::Fixed(8)), "SELECT sys.min_active_rowversion()"),
    ("schema_id", &[NAME], INT, "sys.schema_id($1)"),
    ("switchoffset", &[Offset(7), NAME], Offset(7), "sys.switch_offset($1, $2)"),
    ("type_name", &[INT], NAME, "sys.type_name($1)"),
];

impl Translator<'_> {
    pub(super) fn function(&mut self, function: &Function) -> Result<Scalar> {
        let name = function.name.to_string().to_lowercase();
        let given = match &function.args {
            FunctionArguments::None if name == "current_timestamp" => &[],
            FunctionArguments::List(list)
                if list.clauses.is_empty()
                    && list.duplicate_treatment.is_none()
                    && function.over.is_none()
                    && function.filter.is_none() =>
            {
                list.args.as_slice()
            }
            _ => return Err(Error::not_modelled(function)),
        };
        let mut arguments = Vec::new();
        for argument in given {
            match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => arguments.push(expr),
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if name == "count" => {}
                _ => return Err(Error::syntax(argument)),
            }
        }
        match self.aggregate(&name, &arguments)? {
            Some(aggregate) => Ok(aggregate),
            None => self.call(&name, &arguments),
        }
    }

    fn call(&mut self, name: &str, arguments: &[&Expr]) -> Result<Scalar> {
        match (name, arguments) {
            ("datediff_big", [part, from, to]) if part.to_string() == "microsecond" => {
                let [from, to] =
                    [self.scalar(from)?, self.scalar(to)?].map(|it| it.cast(Offset(7), None));
                let sql = format!("{}::int8 / 10 - {}::int8 / 10", to?.sql, from?.sql);
                return Ok(Scalar::new(Type::BIGINT, sql));
            }
            (
                "serverproperty" | "databasepropertyex" | "collationproperty",
                [of @ .., property],
            ) => {
                return match (property.to_string().as_str(), self.scalars(of)?.as_slice()) {
                    ("'ServerName'", []) => Ok(Scalar::new(NAME, "'stand-in'")),
                    ("'Updateability'", [_]) => Ok(Scalar::new(NAME, "'READ_WRITE'")),
                    ("'CodePage'", [of]) => {
                        Ok(Scalar::new(INT, format!("sys.code_page({})", of.sql)))
                    }
                    _ => Err(Error::not_modelled(format!("the property {property}"))),
                };
            }
            ("ident_current", [path]) => {
                let sql = format!("sys.last_identity({})", self.object_id(path)?.sql);
                return Ok(Scalar::new(Type::Decimal(38, 0), sql));
            }
            ("object_id", [path]) => return self.object_id(path),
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
            ("lower", [value @ Scalar { ty: Text(..), .. }]) => {
                Scalar::new(value.ty, format!("lower({})", value.sql))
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
                let joined =
                    texts.iter().map(|it| format!("coalesce({}, '')", it.sql)).join(" || ");
                let cut = Text(charset, Size::Varying(charset.limit()));
                Scalar::new(whole, joined).coerce(if is_cut { cut } else { whole })?
            }
            (
                "hashbytes",
                [_, value @ Scalar { ty: Text(..) | Binary(_) | Type::RowVersion, .. }],
            ) if arguments[0].to_string() == "'SHA2_256'" => {
                let bytes = value.clone().cast(Binary(Size::Max), None)?;
                Scalar::new(Binary(Size::Varying(8000)), format!("sha256({})", bytes.sql))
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

    /// The name cannot come from a row. A temporary table is in another database, and is not found.
    fn object_id(&mut self, path: &Expr) -> Result<Scalar> {
        let name = self.scalar(path)?.sql;
        let path =
            syntax::path(&self.backend.value(&format!("SELECT {name}"))?.unwrap_or_default());
        let path = path.ok().filter(|it| !it.is_temporary());
        let name = path.map_or("NULL".into(), |path| literal(&Table::planned(&path).sql));
        Ok(Scalar::new(INT, format!("to_regclass({name})::oid")))
    }
}
