//! A table that a driver designs holds the values of each logical type, and a scan returns exactly
//! what the column's fit foretold.

use futures::TryStreamExt;
use rowtide_core::driver::{Filter, Operation, Scan};
use rowtide_core::question::{Answer, Question};
use rowtide_core::schema::{Digits, Length, Table, Type};
use rowtide_core::value::{Batch, Timestamp, Value};

use crate::bench::{Bench, ints, sorted, table};

const fn stamp(seconds: i64, nanos: u32) -> Value<'static> {
    Value::Timestamp(Timestamp { seconds, nanos })
}

const fn decimal(precision: u16, scale: u16) -> Type {
    Type::Decimal(Some(Digits { precision, scale }))
}

/// 0001-01-01, the last microsecond of 1969, and that of 9999.
const STAMPS: [Value<'_>; 3] =
    [stamp(-62_135_596_800, 0), stamp(-1, 999_999_000), stamp(253_402_300_799, 999_999_000)];

const SAMPLES: [(&str, Type, [Value<'_>; 3]); 18] = [
    ("bool", Type::Bool, [Value::Bool(true), Value::Bool(false), Value::Null]),
    ("i8", Type::Int { bits: 8, signed: true }, [Value::Int(-128), Value::Int(0), Value::Int(127)]),
    (
        "u32",
        Type::Int { bits: 32, signed: false },
        [Value::Int(0), Value::Int(1), Value::Int(4_294_967_295)],
    ),
    ("i64", Type::BIGINT, [Value::Int(i64::MIN), Value::Int(i64::MAX - 1), Value::Int(i64::MAX)]),
    (
        "u64",
        Type::Int { bits: 64, signed: false },
        [Value::Int(0), Value::UInt(u64::MAX - 1), Value::UInt(u64::MAX)],
    ),
    (
        "f32",
        Type::Float32,
        [Value::Float(16_777_215.0), Value::Float(0.1_f32 as f64), Value::Float(-1.5)],
    ),
    (
        "f64",
        Type::Float64,
        [Value::Float(f64::MAX), Value::Float(0.1 + 0.2), Value::Float(f64::MIN_POSITIVE)],
    ),
    (
        "price",
        decimal(10, 2),
        [Value::Decimal("99999999.99"), Value::Decimal("-0.01"), Value::Decimal("10000.00")],
    ),
    (
        "wide",
        decimal(38, 13),
        [
            Value::Decimal("9999999999999999999999999.9999999999999"),
            Value::Decimal("9999999999999999999999999.9999999999998"),
            Value::Decimal("-0.0000000000001"),
        ],
    ),
    (
        "short",
        Type::Text(Length::Max(3)),
        [Value::Text("k"), Value::Text("K"), Value::Text("Ωж😀")],
    ),
    ("long", Type::TEXT, [Value::Text(""), Value::Text("\\N\t'\"\r\n\\"), Value::Text("007")]),
    (
        "bytes",
        Type::Bytes(Length::Unbounded),
        [Value::Bytes(&[]), Value::Bytes(&[1, 0, 255]), Value::Bytes(b"\\x")],
    ),
    ("date", Type::Date, [Value::Date(-719_162), Value::Date(0), Value::Date(2_932_896)]),
    ("time", Type::Time(6), [Value::Time(0), Value::Time(1000), Value::Time(86_399_999_999_000)]),
    (
        "elapsed",
        Type::Elapsed(0),
        [Value::Time(-3_020_399_000_000_000), Value::Time(0), Value::Time(1_000_000_000)],
    ),
    ("datetime", Type::DateTime(6), STAMPS),
    ("instant", Type::Instant(6), STAMPS),
    (
        "uuid",
        Type::Uuid,
        [Value::Uuid([0; 16]), Value::Uuid(*b"0123456789abcdef"), Value::Uuid([255; 16])],
    ),
];

pub(crate) fn table_of_every_type() -> Table {
    let columns =
        [("id", Type::BIGINT)].into_iter().chain(SAMPLES.iter().map(|sample| (sample.0, sample.1)));
    table("everything", 1, &columns.collect::<Vec<_>>())
}

/// Rows that take each sample in turn, and NULL, beginning with the `first`.
fn rows(count: usize, first: usize) -> Batch {
    let row = |id: usize| {
        let samples = SAMPLES
            .iter()
            .map(move |sample| sample.2.get((first + id) % 4).copied().unwrap_or(Value::Null));
        [Value::from(id as u64)].into_iter().chain(samples)
    };
    Batch::of(SAMPLES.len() + 1, (0..count).flat_map(row))
}

pub(crate) async fn values_come_back_from_a_load(bench: Bench) {
    let wanted = table_of_every_type();
    let table = bench.create(&wanted).await;
    let rows = bench.fit(&wanted, &table, &rows(2500, 0));
    assert_eq!(bench.write(&table, Operation::Load, &rows).await, 2500);
    assert_eq!(bench.read(&table, Filter::All).await, sorted(&rows));
}

/// A driver may take another way for questions than for a scan.
pub(crate) async fn values_come_back_as_answers(bench: Bench) {
    let wanted = table_of_every_type();
    let table = &bench.create(&wanted).await;
    let mut rows = rows(2000, 0);
    for n in 1..500_u32 {
        let scatter = n.wrapping_mul(0x9e37_79b9) >> 3;
        let single = f32::from_bits(scatter + (1 << 29));
        let double = f64::from_bits(u64::from(scatter + (1 << 29)) * 0x1_9e37_79b9);
        let cells = SAMPLES.map(|sample| match sample.1 {
            Type::Float32 => Value::Float(single.into()),
            Type::Float64 => Value::Float(-double),
            _ => Value::Null,
        });
        rows.extend([Value::Int(-i64::from(n))].into_iter().chain(cells));
    }
    let rows = bench.fit(&wanted, table, &rows);
    bench.write(table, Operation::Load, &rows).await;

    let all = Scan { table, columns: &table.columns, filter: Filter::All };
    let none = Scan { filter: Filter::Ranges { column: &table.columns[0], ranges: &[] }, ..all };
    let questions = [
        Question::Rows(none),
        Question::Rows(all),
        Question::Any(none),
        Question::Any(all),
        Question::Rows(all),
    ];
    let mut found = questions.map(|_| Vec::new());
    let mut reader = bench.snapshot(table).await;
    let mut answers = reader.ask(&questions);
    while let Some((at, answer)) = answers.try_next().await.expect("an answer") {
        let Answer::Rows(rows) = answer else { panic!("{answer:?} is no answer to {at}") };
        found[at].extend(sorted(&rows));
    }
    assert_eq!(found.each_ref().map(Vec::is_empty), [true, false, true, false, false]);
    for at in [1, 4] {
        found[at].sort();
        assert_eq!(found[at], sorted(&rows));
    }
}

pub(crate) async fn values_come_back_from_updates(bench: Bench) {
    let wanted = table_of_every_type();
    let table = bench.create(&wanted).await;
    // Drivers take one way for a few rows and another for many.
    for (first, count) in [4, 200].into_iter().enumerate() {
        let keys = ints((0..).take(count).map(|id| [id]));
        bench.write(&table, Operation::Insert, &keys).await;
        let rows = bench.fit(&wanted, &table, &rows(count, first));
        bench.write(&table, Operation::Update { key: 1 }, &rows).await;
        assert_eq!(bench.read(&table, Filter::All).await, sorted(&rows));
        assert_eq!(bench.write(&table, Operation::Delete, &keys).await, count as u64);
    }
}

pub(crate) async fn values_find_their_rows_as_keys(bench: Bench) {
    for (name, ty, samples) in SAMPLES {
        let wanted = table(&format!("keyed_by_{name}"), 1, &[("k", ty)]);
        let table = bench.create(&wanted).await;
        let keys = bench.fit(
            &wanted,
            &table,
            &Batch::of(1, samples.into_iter().filter(|value| !value.is_null())),
        );
        bench.write(&table, Operation::Insert, &keys).await;
        for key in keys.rows().map(|key| Batch::of(1, key.values())) {
            let found =
                bench.read(&table, Filter::Keys { columns: &table.columns, keys: &key }).await;
            assert_eq!(found, sorted(&key), "a key of type {ty:?}");
        }
        // Servers compare a list, and a list of pairs, by other rules than one value.
        let twice = [table.columns[0].clone(), table.columns[0].clone()];
        for (columns, listed) in [(&twice[..1], keys.clone()), (&twice[..], keys.select(&[0, 0]))] {
            let found = bench.read(&table, Filter::Keys { columns, keys: &listed }).await;
            assert_eq!(found, sorted(&keys), "keys of type {ty:?}");
        }
    }
}
