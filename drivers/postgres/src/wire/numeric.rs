//! `numeric`: a header, then digits in base 10,000, the first of which has the header's weight.

use bytes::{BufMut, BytesMut};
use rowtide_core::value::{Decimal, Value, take};

const NEGATIVE: u16 = 0x4000;
const SPECIALS: [(u16, &str); 3] = [(0xC000, "NaN"), (0xD000, "Infinity"), (0xF000, "-Infinity")];

pub(super) fn decode<'a>(mut bytes: &[u8], out: &'a mut String) -> Option<Value<'a>> {
    let [_count, weight, sign, scale] = [(); 4].map(|()| take(&mut bytes).map(u16::from_be_bytes));
    let (weight, sign, scale) = (i32::from(weight?.cast_signed()), sign?, usize::from(scale?));
    if let Some((_, special)) = SPECIALS.iter().find(|special| special.0 == sign) {
        return Some(Value::Text(special));
    }
    // The four decimal digits that stand at a power of 10,000.
    let group = |power: i32| {
        let stored =
            usize::try_from(weight - power).ok().and_then(|at| bytes.as_chunks().0.get(at));
        let group = stored.map_or(0, |stored| u16::from_be_bytes(*stored));
        [1000, 100, 10, 1].map(|unit| char::from(b'0' + (group / unit % 10) as u8))
    };
    out.clear();
    if sign == NEGATIVE {
        out.push('-');
    }
    let start = out.len();
    out.extend((0..=weight).rev().flat_map(group).skip_while(|digit| *digit == '0'));
    if out.len() == start {
        out.push('0');
    }
    if scale > 0 {
        out.push('.');
        out.extend((1..).flat_map(|nth| group(-nth)).take(scale));
    }
    Some(Value::Decimal(out))
}

pub(super) fn encode(text: &str, out: &mut BytesMut) -> Option<()> {
    let Some(number) = Decimal::parse(text) else {
        let (sign, _) = SPECIALS.iter().find(|special| special.1 == text)?;
        [0, 0, *sign, 0].into_iter().for_each(|field| out.put_u16(field));
        return Some(());
    };
    // The server strips groups of zeros from both ends.
    let (whole, fraction) =
        (number.whole.as_bytes().rchunks(4).rev(), number.fraction.as_bytes().chunks(4));
    out.put_u16((whole.len() + fraction.len()).try_into().ok()?);
    out.put_i16((i32::try_from(whole.len()).ok()? - 1).try_into().ok()?);
    out.put_u16(if number.negative { NEGATIVE } else { 0 });
    out.put_u16(number.fraction.len().try_into().ok()?);
    let value =
        |digits: &[u8]| digits.iter().fold(0, |sum, digit| sum * 10 + u16::from(digit - b'0'));
    whole.for_each(|digits| out.put_u16(value(digits)));
    fraction.for_each(|digits| out.put_u16(value(digits) * [1000, 100, 10, 1][digits.len() - 1]));
    Some(())
}
