//! A hash of rows that SQL servers can compute, and that all of them agree on. Its sums can be added
//! and subtracted, row by row.
//!
//! Each value becomes a number, which is folded modulo two primes, so that all of its 64 bits count
//! while no product overflows a signed 64-bit integer. The last step is not a polynomial: sums of
//! powers take one set of keys for another far too often.

use sha2::{Digest, Sha256};

use crate::schema::{Column, Digits, Type};
use crate::value::{Coercion, Row, Timestamp, Value};

/// The first modulus.
pub const P: i64 = 2_147_483_647;
/// The second modulus.
pub const Q: i64 = 2_147_483_629;
/// For each column in turn, the factors of its remainders by [`P`] and by [`Q`].
pub const FACTORS: [(i64, i64); 8] = [
    (506_952_113, 387_420_499),
    (612_220_033, 433_494_437),
    (701_408_733, 268_435_459),
    (982_451_653, 373_587_883),
    (899_809_343, 472_882_027),
    (817_504_243, 553_105_243),
    (776_531_401, 334_214_459),
    (654_188_383, 295_075_147),
];
/// Added to the sum of the columns.
pub const SEED: i64 = 123_456_789;
/// A row's term is this number modulo ([`SHIFT`] plus the folded row).
pub const DIVIDEND: i64 = 9_223_372_036_854_775_783;
/// Makes the divisor positive.
pub const SHIFT: i64 = 1 << 32;
/// Stands for NULL among integers and times. It is far from any likely key, which -1 is not.
pub const NULL: i64 = -4_611_686_018_427_387_847;
/// Plus a 32-bit hash of its text, stands for a date that is no point in time, such as a zero date.
pub const ODD: i64 = NULL + 1;

/// How the values of a column become numbers. Those that are dear to compute are taken modulo [`Q`],
/// which leaves both remainders the same, so that a server computes them once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// As they are.
    Integer,
    /// Microseconds since 1970, modulo [`Q`].
    Time,
    /// The first seven bytes of the SHA-256 of their UTF-8, modulo [`Q`], and 0 for NULL. A UUID is
    /// spelled in lower case, with its hyphens.
    Text,
    /// The same of the bytes themselves.
    Bytes,
}

impl Kind {
    /// `None` for a type that no digest tells exactly.
    pub fn of(ty: Type) -> Option<Self> {
        match ty {
            Type::Text(_) | Type::Uuid => Some(Self::Text),
            Type::Bytes(_) => Some(Self::Bytes),
            Type::Date => Some(Self::Time),
            _ if is_integer(ty) => Some(Self::Integer),
            _ => ty.stamp_digits().filter(|digits| *digits <= 6).map(|_| Self::Time),
        }
    }
}

/// Which bucket a row belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Grouping {
    /// Bucket 0.
    Whole,
    /// Its first column, an integer, divided by this and rounded toward zero.
    Ranges(i64),
    /// The remainder of the [`fold`] of its first `key` columns by `count`, with the sign of that fold.
    Scattered {
        /// How many columns form the key.
        key: usize,
        /// The divisor.
        count: i64,
    },
}

/// The digest of some rows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Bucket {
    /// As the [`Grouping`] gives it.
    pub id: i128,
    /// How many rows it has.
    pub rows: i128,
    /// The sum of their terms.
    pub sum: i128,
}

/// Whether a digest reads the type as a whole number.
pub fn is_integer(ty: Type) -> bool {
    matches!(ty, Type::Int { .. } | Type::Decimal(Some(Digits { precision: ..=20, scale: 0 })))
}

/// The numbers of some columns as one.
pub fn fold(numbers: &[i128]) -> i128 {
    let (p, q) = (i128::from(P), i128::from(Q));
    let columns = numbers.iter().zip(FACTORS);
    columns.map(|(v, (a, b))| (v % p * i128::from(a) + v % q * i128::from(b)) % p).sum()
}

/// The term of the row that has these numbers.
pub fn term(numbers: &[i128]) -> i128 {
    i128::from(DIVIDEND) % ((fold(numbers) + i128::from(SEED)) % i128::from(P) + i128::from(SHIFT))
}

/// The digest of one row as it was scanned. `None` if a value is not of its column's [`Kind`].
pub fn of_row(row: Row<'_>, columns: &[Column], grouping: Grouping) -> Option<Bucket> {
    let mut numbers = [0; FACTORS.len()];
    let mut scratch = String::new();
    for ((value, column), number) in row.values().zip(columns).zip(&mut numbers) {
        scratch.clear();
        let value = Coercion { from: column.ty, to: column.ty }.apply(value, &mut scratch).ok()?;
        *number = number_of(value, Kind::of(column.ty)?)?;
    }
    let id = match grouping {
        Grouping::Whole => 0,
        Grouping::Ranges(width) => numbers[0] / i128::from(width),
        Grouping::Scattered { key, count } => fold(&numbers[..key]) % i128::from(count),
    };
    Some(Bucket { id, rows: 1, sum: term(&numbers[..columns.len()]) })
}

fn number_of(value: Value<'_>, kind: Kind) -> Option<i128> {
    let hash = |bytes: &[u8]| {
        Sha256::digest(bytes)[..7].iter().fold(0, |sum, byte| sum << 8 | i128::from(*byte))
    };
    let number = match value {
        Value::Null if matches!(kind, Kind::Text | Kind::Bytes) => 0,
        Value::Null => NULL.into(),
        Value::Timestamp(stamp) | Value::Zoned(stamp, _) => stamp.micros(),
        Value::Date(days) => Timestamp::from_days(days).micros(),
        Value::Text(text) => hash(text.as_bytes()),
        Value::Bytes(bytes) => hash(bytes),
        Value::Uuid(bytes) => {
            hash(uuid::Uuid::from_bytes(bytes).hyphenated().encode_lower(&mut [0; 36]).as_bytes())
        }
        other => other.as_integer()?,
    };
    Some(if kind == Kind::Integer { number } else { number % i128::from(Q) })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use itertools::Itertools;

    use super::term;

    #[test]
    fn a_known_row_has_its_known_term() {
        assert_eq!(term(&[1, 0, 1_704_067_200_000_000]), 3_380_895_958);
    }

    #[test]
    fn small_sets_of_keys_have_distinct_sums() {
        let sums = (1..=30)
            .combinations(3)
            .map(|keys| keys.into_iter().map(|key| term(&[key])).sum::<i128>());
        assert_eq!(sums.collect::<HashSet<_>>().len(), 4060);
    }
}
