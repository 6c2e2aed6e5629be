//! Conditions, which T-SQL keeps apart from values.

use sqlparser::ast::{BinaryOperator, Expr, InTarget, UnaryOperator};

use super::precedence::common;
use super::{Scalar, Translator};
use crate::error::{Error, Result};
use crate::types::Type;

impl Translator<'_> {
    pub fn condition(&mut self, expr: &Expr) -> Result<String> {
        use BinaryOperator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
        let not = |negated: &bool| if *negated { "NOT " } else { "" };
        Ok(match expr {
            Expr::Nested(inner) => format!("({})", self.condition(inner)?),
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => {
                format!("NOT {}", self.condition(expr)?)
            }
            Expr::BinaryOp { left, op: op @ (And | Or), right } => {
                format!("{} {op} {}", self.condition(left)?, self.condition(right)?)
            }
            Expr::BinaryOp { left, op: op @ (Eq | NotEq | Lt | LtEq | Gt | GtEq), right } => {
                self.compare(left, &op.to_string(), right)?
            }
            Expr::IsNull(value) => format!("{} IS NULL", self.scalar(value)?.sql),
            Expr::IsNotNull(value) => format!("{} IS NOT NULL", self.scalar(value)?.sql),
            Expr::Exists { subquery, negated } => {
                format!("{}EXISTS ({})", not(negated), self.subquery(subquery)?.sql)
            }
            Expr::In { expr, target: InTarget::List(list), negated, .. } if !list.is_empty() => {
                let values = [&**expr].into_iter().chain(list).map(|value| self.scalar(value));
                let values = comparable(values.collect::<Result<_>>()?)?;
                format!("{} {}IN ({})", values[0], not(negated), values[1..].join(", "))
            }
            Expr::In { expr, target: InTarget::Subquery(query), negated, .. } => {
                let (value, (query, ty)) = (self.scalar(expr)?, self.single_column(query)?);
                let pair = comparable(vec![value, Scalar { sql: "listed.it".into(), ty }])?;
                let listed = format!("SELECT {} FROM ({query}) AS listed (it)", pair[1]);
                format!("{} {}IN ({listed})", pair[0], not(negated))
            }
            Expr::Between { .. } | Expr::Like { .. } | Expr::AnyOp { .. } | Expr::AllOp { .. } => {
                return Err(Error::not_modelled(expr));
            }
            _ => return Err(Error::new(4145, format!("A condition is expected, near '{expr}'."))),
        })
    }

    /// A value that is NULL unless the condition holds.
    pub fn truth(&mut self, condition: &Expr) -> Result<Scalar> {
        Ok(Scalar::new(Type::Bit, format!("CASE WHEN {} THEN 1 END", self.condition(condition)?)))
    }

    pub(super) fn compare(&mut self, left: &Expr, operator: &str, right: &Expr) -> Result<String> {
        let pair = comparable(vec![self.scalar(left)?, self.scalar(right)?])?;
        Ok(format!("{} {operator} {}", pair[0], pair[1]))
    }
}

pub(super) fn check_comparable(ty: Type) -> Result<()> {
    if ty.is_comparable() {
        return Ok(());
    }
    Err(Error::new(402, format!("The data type {ty} cannot be compared or sorted.")))
}

/// Converts only the values that PostgreSQL cannot compare as they are held, so that it can still
/// use its indexes.
fn comparable(values: Vec<Scalar>) -> Result<Vec<String>> {
    let ty = values.iter().map(|value| value.ty).fold(Type::Null, common);
    let is_ticks =
        |ty| matches!(ty, Type::Date | Type::SmallDateTime | Type::DateTime | Type::DateTime2(_));
    let convert = |value: Scalar| {
        check_comparable(value.ty)?;
        let is_alike = match (value.ty, ty) {
            (Type::Text(..), Type::Text(..)) | (Type::Binary(_), Type::Binary(_)) => true,
            (own, ty) => own.is_exact() && ty.is_exact() || is_ticks(own) && is_ticks(ty),
        };
        Ok(if is_alike { value.sql } else { value.coerce(ty)?.sql })
    };
    values.into_iter().map(convert).collect()
}
