//! What finds changes: digests, cursors and checksums.

use std::collections::BTreeMap;
use std::time::Duration;

use rowtide_core::cursor::Gauge;
use rowtide_core::digest::{self, Bucket, Grouping};
use rowtide_core::driver::{Filter, Operation};
use rowtide_core::schema::{Length, Table, Type};
use rowtide_core::value::{Batch, Row, Timestamp, Value};

use crate::bench::{Bench, sorted, table};

const SECOND: i64 = 1_000_000;

fn events() -> Table {
    table("events", 1, &[("id", Type::BIGINT), ("at", Type::DateTime(6)), ("n", Type::BIGINT)])
}

fn rows(bench: &Bench, table: &Table, rows: &[(i64, Option<i64>, i64)]) -> Batch {
    let stamp = |micros| Value::Timestamp(Timestamp::from_micros(micros));
    let cells = rows
        .iter()
        .flat_map(|&(id, at, n)| [Value::Int(id), at.map_or(Value::Null, stamp), Value::Int(n)]);
    bench.fit(&events(), table, &Batch::of(3, cells))
}

/// A driver may decline. It may not be wrong.
pub(crate) async fn digests_agree_with_the_core(bench: Bench) {
    let table = bench.create(&events()).await;
    let extremes = [
        (i64::MIN, Some(-62_135_596_800 * SECOND), 0),
        (i64::MAX, Some(253_402_300_800 * SECOND - 1), -1),
    ];
    let ordinary = (-150..150).map(|n| (n * 7, (n != 0).then_some(n * 21_474_836_471_237), n * n));
    let rows = rows(&bench, &table, &ordinary.chain(extremes).collect::<Vec<_>>());
    bench.write(&table, Operation::Load, &rows).await;

    let scattered = Grouping::Scattered { key: 1, count: 17 };
    agree(&bench, &table, &rows, &[Grouping::Whole, Grouping::Ranges(100), scattered]).await;
}

pub(crate) async fn digests_of_text_agree_with_the_core(bench: Bench) {
    let types = [
        ("code", Type::Text(Length::Max(20))),
        ("token", Type::Uuid),
        ("padded", Type::Text(Length::Fixed(4))),
        ("raw", Type::Bytes(Length::Max(8))),
        ("day", Type::Date),
    ];
    let wanted = table("codes", 1, &types);
    let table = bench.create(&wanted).await;
    let mut rows =
        Batch::of(5, [Value::Text(""), Value::Null, Value::Null, Value::Null, Value::Null]);
    for (n, text) in (0..40).zip(["a", "A ", "é€", "😀", "'\\"].iter().cycle()) {
        let (code, token) = (format!("{n}{text}"), Value::Uuid([n * 6; 16]));
        let day = Value::Date(i32::from(n) * 9000 - 100_000);
        rows.extend([
            Value::Text(&code),
            token,
            Value::Text("ab"),
            Value::Bytes(&[n, 0, 255]),
            day,
        ]);
    }
    let rows = bench.fit(&wanted, &table, &rows);
    bench.write(&table, Operation::Load, &rows).await;
    agree(&bench, &table, &rows, &[Grouping::Whole, Grouping::Scattered { key: 1, count: 7 }])
        .await;
}

/// Checks the digests of a table that holds these rows, and that a scattered bucket can be read.
async fn agree(bench: &Bench, table: &Table, rows: &Batch, groupings: &[Grouping]) {
    for &grouping in groupings {
        let of_row =
            |row| digest::of_row(row, &table.columns, grouping).expect("values of their kinds");
        let mut expected = BTreeMap::new();
        for one in rows.rows().map(of_row) {
            let it = expected.entry(one.id).or_insert(Bucket { id: one.id, ..Bucket::default() });
            (it.rows, it.sum) = (it.rows + 1, it.sum + one.sum);
        }
        let found = bench.snapshot(table).await.digest(table, &table.columns, grouping).await;
        let Some(mut buckets) = found.expect("a digest") else { continue };
        buckets.sort_by_key(|bucket| bucket.id);
        assert_eq!(buckets, expected.into_values().collect::<Vec<_>>());

        if let Grouping::Scattered { key, count } = grouping {
            let ids = &[buckets[0].id, buckets[2].id];
            let within = rows.rows().filter(|row| ids.contains(&of_row(*row).id));
            let within = Batch::of(rows.width(), within.flat_map(Row::values));
            let filter = Filter::Buckets { columns: &table.columns[..key], count, ids };
            assert_eq!(bench.read(table, filter).await, sorted(&within));
        }
    }
}

pub(crate) async fn a_cursor_reads_what_changed(bench: Bench) {
    let table = bench.create(&events()).await;
    let cursor = bench
        .target
        .cursor(&table, table.column("at"), Duration::from_secs(1))
        .expect("a cursor on a timestamp");
    let seen = bench.target.observe().await.expect("an observation");
    let saved = cursor.logic.advance(None, &seen).save;
    let later = bench.target.observe().await.expect("an observation");
    let from = cursor.logic.advance(Some(&saved), &later).read_from.expect("no reset");
    assert!(from <= seen.now + seen.utc_offset, "the bound is ahead of the clock");

    let day = (from - 86_400 * SECOND) / SECOND * SECOND;
    let read = [
        (1, Some(from + SECOND), 0),
        (2, None, 0),
        (3, Some(day), 0),
        (4, Some(day + SECOND / 2), 0),
    ];
    let unread =
        [(5, Some(from - 2 * SECOND), 0), (6, Some(day + SECOND), 0), (7, Some(day - SECOND), 0)];
    bench
        .write(&table, Operation::Load, &rows(&bench, &table, &[read.as_slice(), &unread].concat()))
        .await;
    let span = day..day + SECOND;
    let since = Filter::Since { gauge: &cursor.gauge, from, earlier: std::slice::from_ref(&span) };
    assert_eq!(bench.read(&table, since).await, sorted(&rows(&bench, &table, &read)));
    assert!(matches!(cursor.gauge, Gauge::Stamp(_)));
}

pub(crate) async fn checksums_follow_the_rows_of_their_second(bench: Bench) {
    const START: i64 = 1_700_000_000;
    let table = bench.create(&events()).await;
    let at = |second: i64| Some((START + second) * SECOND + 1000);
    let first = [(1, at(0), 10), (2, at(0), 20), (3, at(1), 30), (4, at(9), 40), (5, None, 50)];
    bench.write(&table, Operation::Load, &rows(&bench, &table, &first)).await;
    let span = START * SECOND..(START + 5) * SECOND;
    let checksums = async || {
        let mut reader = bench.snapshot(&table).await;
        let sums = reader
            .checksums(&table, &table.columns, &table.columns[1], std::slice::from_ref(&span))
            .await;
        reader.close().await;
        BTreeMap::from_iter(sums.expect("checksums"))
    };
    let before = checksums().await;
    assert_eq!(before.keys().copied().collect::<Vec<_>>(), [START, START + 1]);

    bench
        .write(
            &table,
            Operation::Update { key: 1 },
            &rows(&bench, &table, &[(1, at(0), 20), (2, at(0), 10)]),
        )
        .await;
    let after = checksums().await;
    assert_ne!(after[&START], before[&START], "two rows swapped their values");
    assert_eq!(after[&(START + 1)], before[&(START + 1)]);
}
