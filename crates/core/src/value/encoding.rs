//! Values as bytes, for spooling and hashing.
//!
//! The boundaries of an unfinished load are stored in this form, so a tag never changes meaning.

use xxhash_rust::xxh3::xxh3_128;

use super::{Batch, Row, Timestamp, Value, json};

impl Value<'_> {
    #[inline(always)]
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        #[inline]
        fn put(out: &mut Vec<u8>, tag: u8, bytes: &[u8]) {
            out.push(tag);
            out.extend_from_slice(bytes);
        }
        #[inline]
        fn sized(out: &mut Vec<u8>, tag: u8, bytes: &[u8]) {
            match u8::try_from(bytes.len()) {
                Ok(length) if length < u8::MAX => put(out, tag, &[length]),
                _ => {
                    out.push(tag);
                    put(out, u8::MAX, &(bytes.len() as u64).to_le_bytes());
                }
            }
            out.extend_from_slice(bytes);
        }
        match *self {
            Self::Null => out.push(0),
            Self::Bool(flag) => put(out, 1, &[flag.into()]),
            Self::Int(number) => put(out, 2, &number.to_le_bytes()),
            Self::UInt(number) => put(out, 3, &number.to_le_bytes()),
            Self::Float(number) => put(out, 4, &number.to_le_bytes()),
            Self::Decimal(text) => sized(out, 5, text.as_bytes()),
            Self::Text(text) => sized(out, 6, text.as_bytes()),
            Self::Json(text) => sized(out, 7, text.as_bytes()),
            Self::Bytes(bytes) => sized(out, 8, bytes),
            Self::Date(days) => put(out, 9, &days.to_le_bytes()),
            Self::Time(nanos) => put(out, 10, &nanos.to_le_bytes()),
            Self::Timestamp(stamp) => {
                put(out, 11, &stamp.seconds.to_le_bytes());
                out.extend_from_slice(&stamp.nanos.to_le_bytes());
            }
            Self::Uuid(bytes) => put(out, 12, &bytes),
            Self::Zoned(stamp, offset) => {
                put(out, 13, &stamp.seconds.to_le_bytes());
                out.extend_from_slice(&stamp.nanos.to_le_bytes());
                out.extend_from_slice(&offset.to_le_bytes());
            }
        }
    }
}

/// Splits `N` bytes off the front of the input.
#[inline]
pub fn take<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    input.split_off(..N)?.try_into().ok()
}

#[inline(always)]
fn decode<'a>(input: &mut &'a [u8]) -> Option<Value<'a>> {
    fn sized<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
        let length = match take(input)? {
            [u8::MAX] => u64::from_le_bytes(take(input)?).try_into().ok()?,
            [length] => usize::from(length),
        };
        input.split_off(..length)
    }
    fn timestamp(input: &mut &[u8]) -> Option<Timestamp> {
        let seconds = i64::from_le_bytes(take(input)?);
        Some(Timestamp { seconds, nanos: u32::from_le_bytes(take(input)?) })
    }
    Some(match take(input)? {
        [0] => Value::Null,
        [1] => Value::Bool(take(input)? != [0]),
        [2] => Value::Int(i64::from_le_bytes(take(input)?)),
        [3] => Value::UInt(u64::from_le_bytes(take(input)?)),
        [4] => Value::Float(f64::from_le_bytes(take(input)?)),
        [5] => Value::Decimal(str::from_utf8(sized(input)?).ok()?),
        [6] => Value::Text(str::from_utf8(sized(input)?).ok()?),
        [7] => Value::Json(str::from_utf8(sized(input)?).ok()?),
        [8] => Value::Bytes(sized(input)?),
        [9] => Value::Date(i32::from_le_bytes(take(input)?)),
        [10] => Value::Time(i64::from_le_bytes(take(input)?)),
        [11] => Value::Timestamp(timestamp(input)?),
        [12] => Value::Uuid(take(input)?),
        [13] => Value::Zoned(timestamp(input)?, i16::from_le_bytes(take(input)?)),
        _ => return None,
    })
}

impl Row<'_> {
    pub(crate) fn encode(self, out: &mut Vec<u8>) {
        self.values().for_each(|value| value.encode(out));
    }
}

impl Batch {
    /// Appends encoded cells. `None` if the bytes are damaged.
    pub(crate) fn decode(&mut self, mut input: &[u8]) -> Option<()> {
        while !input.is_empty() {
            self.push(decode(&mut input)?);
        }
        Some(())
    }
}

/// How many cells the bytes hold, if they come from elsewhere and each is one that a driver could give.
pub(crate) fn count_sound(mut input: &[u8]) -> Option<usize> {
    /// Some five million years, which is more than any engine holds.
    const MOST_SECONDS: u64 = 1 << 47;
    let is_time =
        |it: Timestamp| it.seconds.unsigned_abs() < MOST_SECONDS && it.nanos < 1_000_000_000;
    let mut count = 0;
    while !input.is_empty() {
        let is_sound = match decode(&mut input)? {
            Value::UInt(number) => i64::try_from(number).is_err(),
            Value::Decimal(text) => super::Decimal::parse(text).is_some(),
            Value::Json(text) => json::is_valid(text),
            Value::Time(nanos) => nanos > i64::MIN,
            Value::Timestamp(stamp) => is_time(stamp),
            Value::Zoned(stamp, offset) => is_time(stamp) && offset.unsigned_abs() < 24 * 60,
            _ => true,
        };
        count += is_sound.then_some(1)?;
    }
    Some(count)
}

/// Hashes rows so that two hash alike exactly if their cells are [`Value::same_as`] each other.
#[derive(Default)]
pub(crate) struct Hasher(Vec<u8>);

impl Hasher {
    pub fn hash(&mut self, row: Row<'_>) -> u128 {
        self.0.clear();
        for value in row.values() {
            match value {
                Value::Float(number) if number.is_nan() => {
                    Value::Float(f64::NAN).encode(&mut self.0)
                }
                // Adding zero turns -0 into 0.
                Value::Float(number) => Value::Float(number + 0.0).encode(&mut self.0),
                Value::Json(text) => Value::Json(&json::canonical(text)).encode(&mut self.0),
                other => other.encode(&mut self.0),
            }
        }
        xxh3_128(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_value_comes_back() {
        let long = "ж".repeat(200);
        let values = [
            Value::Null,
            Value::Bool(true),
            Value::Int(i64::MIN),
            Value::UInt(u64::MAX),
            Value::Float(0.1),
            Value::Decimal("-1.50"),
            Value::Text(&long),
            Value::Json("{}"),
            Value::Bytes(&[0; 255]),
            Value::Date(-1),
            Value::Time(-1),
            Value::Timestamp(Timestamp { seconds: -1, nanos: 100 }),
            Value::Uuid([7; 16]),
            Value::Zoned(Timestamp { seconds: 1, nanos: 100 }, -570),
        ];
        let mut bytes = Vec::new();
        Batch::of(values.len(), values).row(0).encode(&mut bytes);
        let mut back = Batch::new(values.len());
        back.decode(&bytes).unwrap();
        assert_eq!(back.values().collect::<Vec<_>>(), values);
        assert_eq!(back.decode(&bytes[..bytes.len() - 1]), None);
    }
}
