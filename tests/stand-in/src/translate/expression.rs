//! Expressions that have a value: literals, names, operators and casts.

use sqlparser::ast::{self, BinaryOperator, CaseWhen, CastKind, DataType, Expr, UnaryOperator};

use super::precedence::{common, decimal_result, joined};
use super::{Scalar, Translator};
use crate::backend::literal;
use crate::error::{Error, Result};
use crate::types::{Charset, NUL, Size, Type};

/// The length of a `varchar` in a cast that states none.
const UNSTATED: u16 = 30;

impl Translator<'_> {
    pub fn scalar(&mut self, expr: &Expr) -> Result<Scalar> {
        match expr {
            Expr::Value(value) => self.constant(&value.value),
            Expr::Identifier(name) if name.quote_style.is_none() && name.value.starts_with('@') => {
                self.variable(&name.value)
            }
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) => {
                self.column(expr).map(|(sql, column)| Scalar { sql, ty: column.ty })
            }
            Expr::Nested(inner) | Expr::UnaryOp { op: UnaryOperator::Plus, expr: inner } => {
                self.scalar(inner)
            }
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => match self.scalar(expr)? {
                Scalar { sql, ty } if ty.is_number() => Ok(Scalar::new(ty, format!("-{sql}"))),
                other => Err(invalid_operand(other.ty, "minus")),
            },
            Expr::BinaryOp { left, op, right } => {
                use BinaryOperator::{
                    BitwiseAnd, BitwiseOr, Divide, Minus, Modulo, Multiply, Plus,
                };
                if !matches!(op, Plus | Minus | Multiply | Divide | Modulo | BitwiseAnd | BitwiseOr)
                {
                    return Err(Error::syntax(op));
                }
                arithmetic(self.scalar(left)?, &op.to_string(), self.scalar(right)?)
            }
            Expr::Cast { kind: CastKind::Cast, expr, data_type, format: None } => {
                self.cast(expr, data_type, None)
            }
            Expr::Convert { is_try: false, expr, data_type: Some(to), styles, .. } => {
                let style = styles.first().map(|style| style.to_string().parse());
                self.cast(expr, to, style.transpose().map_err(Error::not_modelled)?)
            }
            Expr::Collate { expr, collation } => {
                let (value, (name, sql)) =
                    (self.scalar(expr)?, self.collation(&collation.to_string()));
                let Type::Text(charset, size) = value.ty else {
                    return Err(Error::new(447, format!("{} is invalid for COLLATE.", value.ty)));
                };
                let charset = if charset == Charset::Utf16 { charset } else { Charset::of(&name) };
                let value = value.coerce(Type::Text(charset, size))?;
                Ok(Scalar::new(value.ty, format!("{} {sql}", value.sql)))
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            Expr::Subquery(query) => {
                self.single_column(query).map(|(sql, ty)| Scalar::new(ty, sql))
            }
            Expr::Function(function) => self.function(function),
            Expr::Cast { kind: CastKind::TryCast, .. }
            | Expr::Convert { .. }
            | Expr::AtTimeZone { .. }
            | Expr::CompoundFieldAccess { .. }
            | Expr::Substring { .. }
            | Expr::Ceil { .. }
            | Expr::Floor { .. }
            | Expr::Trim { .. } => Err(Error::not_modelled(expr)),
            _ => Err(Error::syntax(expr)),
        }
    }

    fn cast(&mut self, expr: &Expr, to: &DataType, style: Option<u8>) -> Result<Scalar> {
        let value = self.scalar(expr)?;
        // Text keeps its collation through a cast, and with it its code page.
        let charset = match (value.ty, expr) {
            (_, Expr::Collate { collation, .. }) => {
                Charset::of(&self.collation(&collation.to_string()).0)
            }
            (Type::Text(charset @ (Charset::Windows1252 | Charset::Utf8), _), _) => charset,
            _ => self.charset(),
        };
        value.cast(Type::parse(&to.to_string(), UNSTATED, charset)?, style)
    }

    pub fn variable(&self, name: &str) -> Result<Scalar> {
        match (self.variables.get(&name.to_lowercase()), name.to_uppercase().as_str()) {
            (Some(value), _) => Ok(Scalar::of(value)),
            (_, "@@SPID") => Ok(Scalar::new(Type::INT, "pg_backend_pid()")),
            (_, "@@DBTS") => Ok(Scalar::new(Type::Binary(Size::Varying(8)), "sys.dbts()")),
            _ if name.starts_with("@@") => Err(Error::not_modelled(name)),
            _ => Err(Error::new(137, format!("Must declare the scalar variable \"{name}\"."))),
        }
    }

    fn constant(&self, value: &ast::Value) -> Result<Scalar> {
        let text = |text: &str, charset: Charset| {
            let length =
                if charset == Charset::Utf8 { text.len() } else { text.encode_utf16().count() };
            Scalar::new(Type::Text(charset, Size::of(length, charset.limit())), literal(text))
        };
        Ok(match value {
            ast::Value::Null => Scalar::new(Type::Null, "NULL"),
            ast::Value::Number(digits, _) => Scalar::new(number_type(digits)?, literal(digits)),
            ast::Value::NationalStringLiteral(it) => text(it, Charset::Utf16),
            ast::Value::SingleQuotedString(it)
                if it.is_ascii() || self.charset() == Charset::Utf8 =>
            {
                text(it, self.charset())
            }
            ast::Value::SingleQuotedString(it) => {
                let narrow = |letter: char| match letter.to_string() {
                    kept if kept == NUL || !encoding_rs::WINDOWS_1252.encode(&kept).2 => kept,
                    _ => "?".repeat(letter.len_utf16()),
                };
                text(&it.chars().map(narrow).collect::<String>(), Charset::Windows1252)
            }
            ast::Value::HexStringLiteral(digits) => Scalar::new(
                Type::Binary(Size::of(digits.len().div_ceil(2), 8000)),
                format!("'\\x{}{digits}'", "0".repeat(digits.len() % 2)),
            ),
            other => return Err(Error::syntax(other)),
        })
    }

    fn case(
        &mut self,
        operand: Option<&Expr>,
        branches: &[CaseWhen],
        otherwise: Option<&Expr>,
    ) -> Result<Scalar> {
        let results = branches.iter().map(|branch| &branch.result).chain(otherwise);
        let (ty, results) = unify(results.map(|it| self.scalar(it)).collect::<Result<_>>()?)?;
        let mut sql = String::from("CASE");
        for (branch, result) in branches.iter().zip(&results) {
            let condition = match operand {
                Some(operand) => self.compare(operand, "=", &branch.condition)?,
                None => self.condition(&branch.condition)?,
            };
            sql += &format!(" WHEN {condition} THEN {result}");
        }
        let otherwise = results.get(branches.len()).map_or("NULL", String::as_str);
        Ok(Scalar::new(ty, format!("{sql} ELSE {otherwise} END")))
    }
}

/// Brings values to one type.
pub(super) fn unify(values: Vec<Scalar>) -> Result<(Type, Vec<String>)> {
    let ty = values.iter().map(|value| value.ty).fold(Type::Null, common);
    Ok((ty, values.into_iter().map(|it| Ok(it.coerce(ty)?.sql)).collect::<Result<_>>()?))
}

pub(super) fn invalid_operand(ty: Type, operator: &str) -> Error {
    Error::new(8117, format!("Operand data type {} is invalid for {operator} operator.", ty.name()))
}

/// A whole number too large for an `int` is a decimal, not a `bigint`.
fn number_type(digits: &str) -> Result<Type> {
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let precision = whole.trim_start_matches('0').len() + fraction.len();
    match (u8::try_from(precision), u8::try_from(fraction.len())) {
        _ if digits.contains(['e', 'E']) => Ok(Type::Float(8)),
        _ if digits.parse::<i32>().is_ok() => Ok(Type::INT),
        (Ok(precision @ ..=38), Ok(scale)) => Ok(Type::Decimal(precision.max(1), scale)),
        _ => Err(Error::new(1007, format!("The number '{digits}' is out of the range."))),
    }
}

pub(super) fn arithmetic(a: Scalar, operator: &str, b: Scalar) -> Result<Scalar> {
    let ty = common(a.ty, b.ty);
    match (ty, operator) {
        (Type::Text(..) | Type::Binary(_) | Type::RowVersion, "+") if !ty.is_legacy() => {
            let ty = joined(a.ty, b.ty);
            let unbounded = match ty {
                Type::Text(charset, _) => Type::Text(charset, Size::Max),
                _ => Type::Binary(Size::Max),
            };
            let [a, b] = [a.coerce(unbounded)?.sql, b.coerce(unbounded)?.sql];
            // Unless one side is a (max), the result is silently cut at 8,000 bytes.
            let is_cut = ty.measures().0 == 8000;
            Scalar::new(if is_cut { unbounded } else { ty }, format!("{a} || {b}")).coerce(ty)
        }
        (Type::Decimal(..), "+" | "-" | "*" | "/" | "%") => {
            let exact = |it: Scalar| if it.ty.is_exact() { Ok(it) } else { it.coerce(ty) };
            let (a, b) = (exact(a)?, exact(b)?);
            let ty = decimal_result(a.ty, operator, b.ty);
            let (_, precision, scale) = ty.measures();
            let sql = match operator {
                "/" => format!("div({}::numeric * 1e{scale}, {}) * 1e-{scale}", a.sql, b.sql),
                _ => format!("{}::numeric {operator} {}", a.sql, b.sql),
            };
            Ok(Scalar::new(ty, format!("({sql})::numeric({precision}, {scale})")))
        }
        (Type::Int(_), _)
        | (Type::Bit, "&" | "|")
        | (Type::Money(_) | Type::Float(_), "+" | "-" | "*" | "/") => {
            Ok(Scalar::new(ty, format!("{} {operator} {}", a.coerce(ty)?.sql, b.coerce(ty)?.sql)))
        }
        _ => Err(invalid_operand(ty, operator)),
    }
}
