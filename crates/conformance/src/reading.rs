//! Filters, pieces and snapshots.

use std::ops::Bound;

use rowtide_core::digest::Grouping;
use rowtide_core::driver::{Filter, Operation};
use rowtide_core::schema::{Condition, Isolation, Length, Table, Type};
use rowtide_core::value::{Batch, Value};

use crate::bench::{Bench, ints, scan, sorted, table};

pub(crate) async fn keys_find_just_their_rows(bench: Bench) {
    let table = bench.create(&table("pairs", 2, &[("a", Type::BIGINT), ("b", Type::BIGINT)])).await;
    assert_eq!(bench.read(&table, Filter::One).await, [""; 0]);
    let all = || (0..60).flat_map(|a| (0..60).map(move |b| [a, b]));
    bench.write(&table, Operation::Load, &ints(all())).await;
    assert_eq!(bench.read(&table, Filter::One).await.len(), 1);

    let (even, odd) = (|[a, b]: &[i64; 2]| (a + b) % 2 == 0, |[a, b]: &[i64; 2]| (a + b) % 2 == 1);
    let keys = ints(all().filter(even).chain([[0, 99]]));
    let found = bench.read(&table, Filter::Keys { columns: &table.columns, keys: &keys }).await;
    assert_eq!(found, sorted(&ints(all().filter(even))));
    assert_eq!(bench.write(&table, Operation::Delete, &keys).await, 1800);
    assert_eq!(bench.read(&table, Filter::All).await, sorted(&ints(all().filter(odd))));
}

pub(crate) async fn conditions_hide_rows(bench: Bench) {
    let mut table =
        bench.create(&table("items", 1, &[("id", Type::BIGINT), ("gone", Type::BIGINT)])).await;
    bench.write(&table, Operation::Load, &ints([[1, 0], [2, 1]])).await;
    table.conditions.push(Condition::Unset(table.columns[1].clone()));

    let keys = Filter::Keys { columns: &table.columns[..1], keys: &ints([[1], [2]]) };
    for filter in [Filter::All, keys] {
        assert_eq!(bench.read(&table, filter).await, sorted(&ints([[1, 0]])));
    }
    let digest = bench.snapshot(&table).await.digest(&table, &table.columns, Grouping::Whole).await;
    assert!(digest.expect("a digest, or none").is_none_or(|buckets| buckets[0].rows == 1));
}

pub(crate) async fn an_ambiguous_key_is_found(bench: Bench) {
    let pairs = bench.create(&table("pairs", 1, &[("a", Type::BIGINT), ("b", Type::BIGINT)])).await;
    let second = Table { columns: pairs.columns[1..].to_vec(), ..pairs.clone() };
    bench.write(&pairs, Operation::Load, &ints([[1, 5], [2, 6]])).await;
    assert_eq!(bench.read(&second, Filter::Ambiguous).await, [""; 0]);

    bench.write(&pairs, Operation::Insert, &ints([[3, 6]])).await;
    assert_eq!(bench.read(&second, Filter::Ambiguous).await, sorted(&ints([[6]])));
}

pub(crate) async fn pieces_cover_a_table_once(bench: Bench) {
    let words: Vec<_> = (0..1000).map(|n| format!("{}{n}", ["a", "B", "é", "_"][n % 4])).collect();
    for (name, ty, rows) in [
        ("dense", Type::BIGINT, ints((-500..500).map(|n| [n]))),
        ("sparse", Type::BIGINT, ints((0..999).map(|n| [n]).chain([[i64::MAX]]))),
        (
            "words",
            Type::Text(Length::Max(10)),
            Batch::of(1, words.iter().map(|word| Value::Text(word))),
        ),
    ] {
        let table = bench.create(&table(name, 1, &[("k", ty)])).await;
        bench.write(&table, Operation::Load, &rows).await;
        let (mut reader, column) = (bench.snapshot(&table).await, &table.columns[0]);
        let cuts = reader.split(&table, column, 100).await.expect("boundaries");
        assert!((5..=20).contains(&cuts.len()), "{name}: {} boundaries for 10 pieces", cuts.len());

        let lower = [Bound::Unbounded].into_iter().chain(cuts.values().map(Bound::Included));
        let mut found = Batch::new(1);
        for range in lower.zip(cuts.values().map(Bound::Excluded).chain([Bound::Unbounded])) {
            found.extend(
                scan(&mut *reader, &table, Filter::Ranges { column, ranges: &[range] })
                    .await
                    .values(),
            );
        }
        reader.close().await;
        assert_eq!(sorted(&found), sorted(&rows), "{name}");
    }
}

pub(crate) async fn a_snapshot_shows_one_instant(bench: Bench) {
    let table = bench.create(&table("items", 1, &[("id", Type::BIGINT)])).await;
    bench.write(&table, Operation::Insert, &ints([[1]])).await;
    let mut reader = bench.snapshot(&table).await;
    // A database with one writer may make it wait for readers instead.
    let can_write = bench.target.max_writers() > 1 && table.isolation == Isolation::Snapshots;
    if can_write {
        bench.write(&table, Operation::Insert, &ints([[2]])).await;
    }
    let fork = reader.fork().await.expect("a fork, or none");
    for mut reader in [reader].into_iter().chain(fork) {
        assert_eq!(sorted(&scan(&mut *reader, &table, Filter::All).await), sorted(&ints([[1]])));
        reader.close().await;
    }
    assert_eq!(bench.read(&table, Filter::All).await.len(), 1 + usize::from(can_write));
}
