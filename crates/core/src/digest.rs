//! A hash of integer and timestamp columns that SQL servers can compute, and that all of them agree
//! on. Its sums can be added and subtracted, row by row.
//!
//! Each value is folded modulo two primes, so that all of its 64 bits count while no product
//! overflows a signed 64-bit integer. The last step is not a polynomial: sums of powers take one set
//! of keys for another far too often.

use crate::schema::{Column, Digits, Type};
use crate::value::{Coercion, Row, Value};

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
/// Stands for NULL. It is far from any likely key, which -1 is not.
pub const NULL: i64 = -4_611_686_018_427_387_847;
/// Stands for a timestamp that is no point in time, such as a zero date.
pub const ODD: i64 = NULL + 1;

/// The digest of some rows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Bucket {
    /// The first column divided by the width, rounded toward zero. Zero for a whole table.
    pub id: i128,
    /// How many rows it has.
    pub rows: i128,
    /// The sum of their terms.
    pub sum: i128,
    /// The lowest value of the first column.
    pub low: i128,
    /// The highest value of the first column.
    pub high: i128,
}

/// Whether a digest reads the type as a whole number.
pub fn is_integer(ty: Type) -> bool {
    matches!(ty, Type::Int { .. } | Type::Decimal(Some(Digits { precision: ..=20, scale: 0 })))
}

/// The term of one row. Timestamps count as microseconds since 1970.
pub fn term(values: impl IntoIterator<Item = i128>) -> i128 {
    let (p, q) = (i128::from(P), i128::from(Q));
    let columns = values.into_iter().zip(FACTORS);
    let folded: i128 =
        columns.map(|(v, (a, b))| (v % p * i128::from(a) + v % q * i128::from(b)) % p).sum();
    i128::from(DIVIDEND) % ((folded + i128::from(SEED)) % p + i128::from(SHIFT))
}

/// The first column and the term of a row as it was scanned. `None` if it holds no such numbers.
pub fn of_row(row: Row<'_>, columns: &[Column]) -> Option<(i128, i128)> {
    let mut numbers = [0; FACTORS.len()];
    let mut scratch = String::new();
    for ((value, column), number) in row.values().zip(columns).zip(&mut numbers) {
        scratch.clear();
        *number =
            match (Coercion { from: column.ty, to: column.ty }).apply(value, &mut scratch).ok()? {
                Value::Null => NULL.into(),
                Value::Timestamp(stamp) | Value::Zoned(stamp, _) => stamp.micros(),
                other => other.as_integer()?,
            };
    }
    Some((numbers[0], term(numbers)))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use itertools::Itertools;

    use super::term;

    #[test]
    fn a_known_row_has_its_known_term() {
        assert_eq!(term([1, 0, 1_704_067_200_000_000]), 3_380_895_958);
    }

    #[test]
    fn small_sets_of_keys_have_distinct_sums() {
        let sums = (1..=30)
            .combinations(3)
            .map(|keys| keys.into_iter().map(|key| term([key])).sum::<i128>());
        assert_eq!(sums.collect::<HashSet<_>>().len(), 4060);
    }
}
