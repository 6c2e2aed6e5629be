//! Aggregate functions.

use sqlparser::ast::{Expr, OrderByExpr};

use super::condition::check_comparable;
use super::expression::invalid_operand;
use super::{Scalar, Translator};
use crate::error::Result;
use crate::types::{Charset, Size, Type};

impl Translator<'_> {
    /// `None` if it is no aggregate. `COUNT(*)` has no arguments.
    pub(super) fn aggregate(
        &mut self,
        name: &str,
        distinct: &str,
        arguments: &[&Expr],
        order: &[OrderByExpr],
    ) -> Result<Option<Scalar>> {
        Ok(Some(match (name, arguments) {
            ("count" | "count_big", [] | [_]) => {
                let counted = arguments.first().map(|it| self.scalar(it)).transpose()?;
                let counted = counted.map_or("*".into(), |it| it.sql);
                let ty = if name == "count" { Type::INT } else { Type::BIGINT };
                Scalar::new(ty, format!("count({distinct}{counted})"))
            }
            ("min" | "max", [value]) => match self.scalar(value)? {
                Scalar { ty: Type::Bit, .. } => return Err(invalid_operand(Type::Bit, name)),
                Scalar { sql, ty } => {
                    check_comparable(ty).map(|()| Scalar::new(ty, format!("{name}({sql})")))?
                }
            },
            ("sum", [value]) => {
                let value = self.scalar(value)?;
                let ty = match value.ty {
                    Type::Int(width) => Type::Int(width.max(4)),
                    Type::Decimal(_, scale) => Type::Decimal(38, scale),
                    Type::Money(_) => Type::Money(8),
                    Type::Float(_) => Type::Float(8),
                    other => return Err(invalid_operand(other, name)),
                };
                Scalar::new(ty, format!("sum({distinct}{})", value.sql))
            }
            ("string_agg", [value, separator]) => {
                let ty = Type::Text(Charset::Utf16, Size::Max);
                let value = self.scalar(value)?.coerce(ty)?.sql;
                let (separator, order) = (self.scalar(separator)?.sql, self.order(order, &[])?);
                Scalar::new(ty, format!("string_agg({value}, {separator}{order})"))
            }
            _ => return Ok(None),
        }))
    }
}
