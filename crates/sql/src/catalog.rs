//! Reads the words that SQL catalogs have in common.

use rowtide_core::schema::{Action, Digits, Initial, Type};
use rowtide_core::value::{Batch, Decimal, Row};

/// The types of a catalog query that selects `N` columns of text.
pub const fn texts<const N: usize>() -> [Type; N] {
    [Type::TEXT; N]
}

/// The rows of such a query. NULL reads as empty.
pub fn rows<const N: usize>(batch: &Batch) -> impl Iterator<Item = [&str; N]> {
    batch.rows().map(fields)
}

/// The first `N` cells of a row as text. NULL reads as empty.
pub fn fields<const N: usize>(row: Row<'_>) -> [&str; N] {
    std::array::from_fn(|at| row.text(at).unwrap_or_default())
}

/// Splits `decimal(10, 2) unsigned` into its words, in lower case, and its numbers.
pub fn split_type(native: &str) -> (String, Vec<u32>) {
    let (before, rest) = native.split_once('(').unwrap_or((native, ")"));
    let (inside, after) = rest.split_once(')').unwrap_or((rest, ""));
    let words: Vec<_> = before.split_whitespace().chain(after.split_whitespace()).collect();
    let numbers = inside.split(',').map(|number| number.trim().parse()).collect::<Result<_, _>>();
    (words.join(" ").to_lowercase(), numbers.unwrap_or_default())
}

/// The decimal type with these numbers in its declaration.
pub fn decimal(numbers: &[u32]) -> Type {
    let digits = || {
        let (precision, scale) = (*numbers.first()?, numbers.get(1).copied().unwrap_or_default());
        Some(Digits {
            precision: precision.max(scale).try_into().ok()?,
            scale: scale.try_into().ok()?,
        })
    };
    Type::Decimal(digits())
}

/// The digits after the second that a declaration asks for, or else `default`.
pub fn second_digits(numbers: &[u32], default: u8) -> u8 {
    numbers.first().and_then(|digits| (*digits).min(9).try_into().ok()).unwrap_or(default)
}

/// A referential action, as `information_schema` words it.
pub fn action(words: &str) -> Action {
    match words {
        "CASCADE" => Action::Cascade,
        "SET NULL" => Action::SetNull,
        "SET DEFAULT" => Action::SetDefault,
        _ => Action::Refuse,
    }
}

/// A default, given as a SQL expression. `None` if it is NULL.
pub fn initial(expression: &str) -> Option<Initial> {
    let mut text = expression.trim();
    while let Some(inner) = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
        text = inner.trim();
    }
    let quoted = text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
    if let Some(inner) = quoted.filter(|inner| !inner.replace("''", "").contains('\'')) {
        return Some(Initial::Literal(inner.replace("''", "'")));
    }
    Some(match split_type(text).0.as_str() {
        "" | "null" => return None,
        "current_timestamp" | "localtimestamp" | "now" => Initial::Now,
        word @ ("true" | "false") => Initial::Literal(word.into()),
        _ if Decimal::parse(text).is_some() => Initial::Literal(text.into()),
        _ => Initial::Expression,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_constants_and_the_time_are_simple_defaults() {
        let literal = |text: &str| Some(Initial::Literal(text.into()));
        assert_eq!(initial("('it''s')"), literal("it's"));
        assert_eq!(initial("((-1.5))"), literal("-1.5"));
        assert_eq!(initial("CURRENT_TIMESTAMP(3)"), Some(Initial::Now));
        assert_eq!(initial("NULL"), None);
        for expression in ["'a' || 'b'", "(1) + (2)", "now() + interval '1 day'", "now() - (1)"] {
            assert_eq!(initial(expression), Some(Initial::Expression), "{expression}");
        }
    }
}
