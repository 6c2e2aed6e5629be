//! Which type two operands are brought to, and which type their result has.

use crate::types::{Size, Type};

fn rank(ty: Type) -> u8 {
    match ty {
        Type::Null => 0,
        Type::Binary(_) => 1,
        Type::Text(..) => 2,
        Type::Guid => 3,
        Type::RowVersion => 4,
        Type::Bit => 5,
        Type::Int(width) => 10 + width,
        Type::Money(width) => 20 + width,
        Type::Decimal(..) => 30,
        Type::Float(width) => 30 + width,
        Type::Time(_) => 40,
        Type::Date => 41,
        Type::SmallDateTime => 42,
        Type::DateTime => 43,
        Type::DateTime2(_) => 44,
        Type::Offset(_) => 45,
        Type::Xml => 46,
        Type::Variant => 47,
        Type::Clr(_) => 48,
    }
}

/// The type that can take the values of both.
pub fn common(a: Type, b: Type) -> Type {
    let wider = |a: Size, b: Size, limit| match (a.length(), b.length()) {
        _ if a == b && a.length() <= Some(limit) => a,
        (Some(a), Some(b)) => Size::Varying(a.max(b).min(limit)),
        _ => a.max(b),
    };
    let (low, high) = if rank(a) < rank(b) { (a, b) } else { (b, a) };
    match (low, high) {
        (Type::Text(a, m), Type::Text(b, n)) => Type::Text(a.max(b), wider(m, n, a.max(b).limit())),
        (Type::Binary(m), Type::Binary(n)) => Type::Binary(wider(m, n, 8000)),
        (Type::Time(m), Type::Time(n)) => Type::Time(m.max(n)),
        (Type::DateTime2(m), Type::DateTime2(n)) => Type::DateTime2(m.max(n)),
        (Type::DateTime2(m) | Type::Offset(m), Type::Offset(n)) => Type::Offset(m.max(n)),
        (_, Type::Decimal(p, s)) if low.is_exact() => {
            let (_, q, t) = low.measures();
            let whole = (p - s).max(q - t);
            Type::Decimal((whole + s.max(t)).min(38), s.max(t).min(38 - whole))
        }
        _ => high,
    }
}

/// The type of `a operator b`, where one is a decimal and the other is exact.
pub fn decimal_result(a: Type, operator: &str, b: Type) -> Type {
    let ((_, p, s), (_, q, t)) = (a.measures(), b.measures());
    let (whole, scale) = match operator {
        "*" => (p - s + q - t + 1, s + t),
        "/" => (p - s + t, (s + q + 1).max(6)),
        "%" => ((p - s).min(q - t), s.max(t)),
        _ => ((p - s).max(q - t) + 1, s.max(t)),
    };
    let scale = match operator {
        _ if whole + scale <= 38 => scale,
        "*" | "/" => scale.min(38_u8.saturating_sub(whole).max(6)),
        _ => scale.min(39 - whole),
    };
    Type::Decimal((whole + scale).clamp(1, 38), scale)
}

/// The type of two strings, or of two binary values, joined.
pub fn joined(a: Type, b: Type) -> Type {
    let length = |ty| match ty {
        Type::Text(_, size) | Type::Binary(size) => size.length(),
        _ => Some(ty.measures().0.try_into().unwrap_or(0)),
    };
    let size = |limit: u16| match length(a).zip(length(b)) {
        Some((m, n)) => Size::Varying((m + n).min(limit)),
        None => Size::Max,
    };
    match common(a, b) {
        Type::Text(charset, _) => Type::Text(charset, size(charset.limit())),
        _ => Type::Binary(size(8000)),
    }
}
