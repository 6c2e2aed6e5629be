//! The meaning of a JSON document, apart from the spacing, key order and spelling of numbers that
//! engines rewrite. Numbers are handled as digits, so none is rounded.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde_json::value::RawValue;

use super::Decimal;

/// Parts nested deeper than this are compared as written.
const DEPTH: usize = 100;

pub(super) fn is_valid(text: &str) -> bool {
    serde_json::from_str::<&RawValue>(text).is_ok()
}

/// Text that is equal for two documents exactly if they mean the same.
pub(super) fn canonical(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    write(text.trim(), DEPTH, &mut out);
    out
}

fn write(text: &str, depth: usize, out: &mut String) {
    let first = text.bytes().next().filter(|_| depth > 0);
    if first == Some(b'{')
        && let Ok(members) = serde_json::from_str::<BTreeMap<String, &RawValue>>(text)
    {
        out.push('{');
        for (name, value) in members {
            let _ = write!(out, "{name:?}:");
            write(value.get(), depth - 1, out);
        }
        out.push('}');
    } else if first == Some(b'[')
        && let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(text)
    {
        out.push('[');
        items.into_iter().for_each(|item| write(item.get(), depth - 1, out));
        out.push(']');
    } else if first == Some(b'"')
        && let Ok(string) = serde_json::from_str::<String>(text)
    {
        let _ = write!(out, "{string:?}");
    } else if let Some((digits, power)) = number(text) {
        let _ = write!(out, "{digits}e{power}");
    } else {
        out.push_str(text);
    }
    out.push(',');
}

fn number(text: &str) -> Option<(String, i64)> {
    let (mantissa, power) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let decimal = Decimal::parse(mantissa)?;
    let all = format!("{}{}", decimal.whole, decimal.fraction);
    let digits = all.trim_matches('0');
    if digits.is_empty() {
        return Some(("0".into(), 0));
    }
    let dropped = i64::try_from(all.len() - all.trim_end_matches('0').len()).ok()?;
    let power = i64::from(power.parse::<i32>().ok()?) + dropped
        - i64::try_from(decimal.fraction.len()).ok()?;
    Some((format!("{}{digits}", if decimal.negative { "-" } else { "" }), power))
}

#[cfg(test)]
mod tests {
    use super::canonical;

    #[test]
    fn spelling_does_not_count() {
        assert_eq!(
            canonical(r#" {"b": [1.50, 1e2, -0.0], "a": "\u00e9"}"#),
            canonical(r#"{"a":"é","b":[1.5,100,0]}"#)
        );
    }

    #[test]
    fn meaning_does() {
        let documents = [
            "[1,2]",
            "[2,1]",
            "[12]",
            "[[1],2]",
            r#"["1",2]"#,
            "9007199254740993",
            "9007199254740992",
        ];
        let distinct: std::collections::HashSet<_> = documents.map(canonical).into();
        assert_eq!(distinct.len(), documents.len());
    }
}
