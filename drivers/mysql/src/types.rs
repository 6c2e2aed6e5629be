//! MySQL's and MariaDB's types, and what each refuses. [`crate::design`] goes the other way.

use rowtide_core::schema::{Column, Length, Type};
use rowtide_core::value::{Batch, Coercion, Fit, Misfit, Timestamp, Value};
use rowtide_sql::catalog::{decimal, second_digits, split_type};

use crate::wire;

/// The first word of a type, such as `varchar`.
pub(crate) fn base(native: &str) -> &str {
    native.split(['(', ' ']).next().unwrap_or_default()
}

/// The collation that ends a text column's type, or nothing.
pub(crate) fn collation(native: &str) -> &str {
    native.rsplit_once(" COLLATE ").map_or("", |(_, collation)| collation)
}

/// The character set of a text column's type, or nothing.
pub(crate) fn character_set(native: &str) -> &str {
    collation(native).split('_').next().unwrap_or_default()
}

/// The most bytes that a character takes in a text column's type.
pub(crate) fn bytes_per_character(native: &str) -> u32 {
    match character_set(native) {
        "utf8mb4" | "utf16" | "utf16le" | "utf32" | "gb18030" => 4,
        "utf8" | "utf8mb3" | "ujis" | "eucjpms" => 3,
        "ucs2" | "big5" | "cp932" | "euckr" | "gb2312" | "gbk" | "sjis" => 2,
        _ => 1,
    }
}

/// Whether every value of the type converts to Unicode. In `latin1`, each byte has a character.
pub(crate) fn has_only_unicode(native: &str) -> bool {
    let collation = collation(native);
    collation.is_empty() || ["utf", "ucs2", "latin1"].iter().any(|set| collation.starts_with(set))
}

/// What a type means, given as `information_schema` spells it.
pub(crate) fn logical(native: &str) -> Type {
    let (words, numbers) = split_type(native);
    let int = |bits| Type::Int { bits, signed: !words.contains("unsigned") };
    let length = numbers.first().copied().unwrap_or(1);
    let digits = second_digits(&numbers, 0);
    let characters = |text: &String| u32::try_from(text.chars().count()).unwrap_or(u32::MAX);
    match base(native) {
        // `tinyint(1)` too, since it can hold 4.
        "tinyint" => int(8),
        "smallint" => int(16),
        "mediumint" => int(24),
        "int" => int(32),
        "bigint" => int(64),
        "year" => Type::Int { bits: 12, signed: false },
        "bit" if length == 1 => Type::Bool,
        "bit" => Type::Int { bits: length.try_into().unwrap_or(64), signed: false },
        "float" => Type::Float32,
        "double" => Type::Float64,
        "decimal" => decimal(&numbers),
        "char" | "varchar" => Type::Text(Length::Max(length)),
        "tinytext" | "text" | "mediumtext" | "longtext" => Type::TEXT,
        "enum" => {
            Type::Text(Length::Max(labels(native).iter().map(characters).max().unwrap_or_default()))
        }
        "set" => Type::Text(Length::Max(characters(&labels(native).join(",")))),
        "binary" => Type::Bytes(Length::Fixed(length)),
        "varbinary" => Type::Bytes(Length::Max(length)),
        "tinyblob" | "blob" | "mediumblob" | "longblob" => Type::Bytes(Length::Unbounded),
        // As they are stored: the SRID in four bytes, then well-known binary.
        "geometry" | "point" | "linestring" | "polygon" | "multipoint" | "multilinestring"
        | "multipolygon" | "geometrycollection" | "vector" => Type::Bytes(Length::Unbounded),
        "inet4" => Type::Text(Length::Max(15)),
        "inet6" => Type::Text(Length::Max(45)),
        "date" => Type::Date,
        "time" => Type::Elapsed(digits),
        "datetime" => Type::DateTime(digits),
        "timestamp" => Type::Instant(digits),
        "uuid" => Type::Uuid,
        "json" => Type::Json,
        _ => Type::Other,
    }
}

/// The labels of `enum('a','it''s')`.
fn labels(native: &str) -> Vec<String> {
    let inside =
        native.split_once("('").and_then(|(_, rest)| rest.rsplit_once("')")).unwrap_or_default().0;
    let mut labels = vec![String::new()];
    let mut characters = inside.chars();
    while let Some(character) = characters.next() {
        if character == '\'' && characters.next() == Some(',') {
            characters.next();
            labels.push(String::new());
        } else {
            labels.last_mut().into_iter().for_each(|label| label.push(character));
        }
    }
    labels
}

/// Whether the labels that the catalog shows may not be the real ones: it has `?` for any character
/// above U+FFFF.
pub(crate) fn has_doubtful_labels(native: &str) -> bool {
    native.contains('?')
}

/// What strict mode would let through bent, or refuse without naming the row.
pub(crate) struct Limits {
    coercion: Coercion,
    rule: Rule,
    /// For character sets that are easy to check here. The server checks the others.
    has_character: Option<fn(char) -> bool>,
}

enum Rule {
    None,
    /// `CHAR` forgets trailing spaces.
    Unpadded,
    MaxBytes(usize),
    Enum(Vec<String>),
    Set(Vec<String>),
    /// `FLOAT(m,d)` rounds to `d` places: this power of ten.
    Places(f64),
    Year,
}

impl Limits {
    pub fn new(column: &Column, from: Type) -> Self {
        let native = &column.native;
        let character_set = character_set(native);
        let rule = match base(native) {
            "char" => Rule::Unpadded,
            // In other character sets the bytes are not those of UTF-8, and the server counts them.
            _ if column.ty == Type::TEXT && !character_set.starts_with("utf8") => Rule::None,
            "tinytext" | "tinyblob" => Rule::MaxBytes(0xff),
            "text" | "blob" => Rule::MaxBytes(0xffff),
            "mediumtext" | "mediumblob" => Rule::MaxBytes(0xff_ffff),
            _ if has_doubtful_labels(native) => Rule::None,
            "enum" => Rule::Enum(labels(native)),
            "set" => Rule::Set(labels(native)),
            "float" | "double" => split_type(native)
                .1
                .get(1)
                .map_or(Rule::None, |d| Rule::Places(10_f64.powf((*d).into()))),
            "year" => Rule::Year,
            _ => Rule::None,
        };
        let has_character: Option<fn(char) -> bool> = match character_set {
            "latin1" => Some(|c| {
                matches!(c, '\0'..='\x7f' | '\u{a0}'..='ÿ')
                    || "€\u{81}‚ƒ„…†‡ˆ‰Š‹Œ\u{8d}Ž\u{8f}\u{90}‘’“”•–—˜™š›œ\u{9d}žŸ".contains(c)
            }),
            "utf8" | "utf8mb3" | "ucs2" => Some(|c| c <= '\u{ffff}'),
            _ => None,
        };
        Self { coercion: Coercion { from, to: column.ty }, rule, has_character }
    }

    #[inline(always)]
    fn check(&self, value: Value<'_>) -> Result<(), Misfit> {
        const MAX_TIME: i64 = (838 * 3600 + 59 * 60 + 59) * 1_000_000_000;
        const RANGE: Misfit = "is out of range";
        let (holds, otherwise) = match (value, &self.rule) {
            (Value::Text(text), _)
                if self.has_character.is_some_and(|has| !text.chars().all(has)) =>
            {
                (false, "has a character that does not exist")
            }
            (Value::Text(text), Rule::Unpadded) => {
                (!text.ends_with(' '), "would lose its trailing spaces")
            }
            (Value::Text(text), Rule::MaxBytes(most)) => (text.len() <= *most, "is too long"),
            (Value::Bytes(bytes), Rule::MaxBytes(most)) => (bytes.len() <= *most, "is too long"),
            (Value::Text(text), Rule::Enum(labels)) => {
                (labels.iter().any(|label| label == text), "is not a label")
            }
            (Value::Text(text), Rule::Set(labels)) => {
                let mut labels = labels.iter();
                let is_ordered = text.is_empty()
                    || text.split(',').all(|member| labels.any(|label| label == member));
                (is_ordered, "is not a list of labels in their order")
            }
            (Value::Float(number), _) if !number.is_finite() => (false, "cannot be stored"),
            (Value::Float(number), Rule::Places(unit)) => {
                let rounded = (number * unit).round() / unit;
                #[expect(clippy::cast_possible_truncation, reason = "as the column does")]
                let is_same = rounded == number
                    || (self.coercion.to == Type::Float32 && f64::from(rounded as f32) == number);
                (is_same, "would be rounded")
            }
            (Value::Int(year), Rule::Year) => (matches!(year, 0 | 1901..=2155), RANGE),
            (Value::Time(nanos), _) => (
                nanos.unsigned_abs() / 1_000_000_000 <= MAX_TIME.unsigned_abs() / 1_000_000_000,
                RANGE,
            ),
            (Value::Date(days), _) => (Timestamp::from_days(days).has_four_digit_year(), RANGE),
            (Value::Timestamp(stamp), _) if matches!(self.coercion.to, Type::Instant(_)) => {
                ((1..1 << 32).contains(&stamp.seconds), RANGE)
            }
            (Value::Timestamp(stamp), _) => (stamp.has_four_digit_year(), RANGE),
            _ => return Ok(()),
        };
        if holds { Ok(()) } else { Err(otherwise) }
    }
}

impl Fit for Limits {
    #[inline(always)]
    fn fit(&self, value: Value<'_>, scratch: &mut String, out: &mut Batch) -> Result<(), Misfit> {
        let Coercion { from, to } = self.coercion;
        let value = match value {
            Value::Text(text)
                if matches!((from, &self.rule), (Type::Text(Length::Fixed(_)), Rule::Unpadded)) =>
            {
                Value::Text(text.trim_end_matches(' '))
            }
            Value::Text(text)
                if (to == Type::Date || to.stamp_digits().is_some()) && is_odd_date(text, to) =>
            {
                out.push(value);
                return Ok(());
            }
            _ => value,
        };
        let value = self.coercion.apply(value, scratch)?;
        self.check(value).map(|()| out.push(value))
    }
}

/// Whether this is a day that does not exist, such as `0000-00-00`, just as the column spells it.
fn is_odd_date(text: &str, ty: Type) -> bool {
    let unit = 10_u32.pow(9 - u32::from(ty.stamp_digits().unwrap_or_default()));
    wire::civil(text.as_bytes()).is_some_and(|it| {
        let is_plausible =
            it.month <= 12 && it.day <= 31 && it.hour < 24 && it.minute < 60 && it.second < 60;
        is_plausible
            && it.nanos % unit == 0
            && Timestamp::from_civil(it).is_none()
            && wire::spell(it, ty != Type::Date, &mut String::new()) == text
    })
}

#[cfg(test)]
mod tests {
    use super::labels;

    #[test]
    fn labels_keep_their_quotes_and_commas() {
        assert_eq!(
            labels(r"enum('a,b','it''s','','x\y','''') COLLATE c"),
            ["a,b", "it's", "", r"x\y", "'"]
        );
    }
}
