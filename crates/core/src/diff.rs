//! The one diff, behind audits, compares and `verify`.
//!
//! Rows are tallied under the hash of their key, so no order or collation is assumed. A row that
//! both sides agree on cancels out at once: while both come in roughly the same order, the tally
//! stays small. If it outgrows its memory it is spilled in partitions, each of which is then
//! tallied in the same way.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::BuildHasherDefault;

use futures::TryStreamExt;
use smallvec::SmallVec;

use crate::Result;
use crate::driver::Rows;
use crate::mapping::Mapping;
use crate::spool::{Extent, Scratch, Spool, damaged};
use crate::value::{Batch, Hasher, Row, take};

/// How two sides differ. Keys are as their own side spells them.
pub(crate) struct Diff {
    /// Source keys that the target lacks, once for each missing copy.
    pub missing: Spool,
    /// Source keys whose other columns differ.
    pub changed: Spool,
    /// Target keys that the source lacks, once for each surplus copy.
    pub extra: Spool,
    /// In a table without a key: the copies of an extra row that the source does hold.
    pub twins: Spool,
    pub source_rows: u64,
    pub target_rows: u64,
}

/// Compares the mapped columns of two streams. Rows whose target key leads a row of `settled` are
/// left out. `progress` hears of each batch of the source.
pub(crate) async fn diff(
    mut source: Rows<'_>,
    mut target: Rows<'_>,
    mapping: &Mapping,
    settled: &[&Spool],
    scratch: &Scratch,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Diff> {
    let mut tally = Tally::new(mapping, Tally::MEMORY);
    for batch in settled.iter().flat_map(|spool| spool.batches()) {
        tally.settle(&batch?)?;
    }
    let (mut source_rows, mut target_rows) = (0, 0);
    let (mut source_ended, mut target_ended) = (false, false);
    while !(source_ended && target_ended) {
        if !source_ended && (target_ended || source_rows <= target_rows) {
            match source.try_next().await? {
                Some(batch) => {
                    source_rows += batch.len() as u64;
                    progress(batch.len() as u64);
                    tally.add_source(&batch, &mapping.project_for_diff(&batch))?;
                }
                None => source_ended = true,
            }
        } else {
            match target.try_next().await? {
                Some(batch) => {
                    target_rows += batch.len() as u64;
                    tally.add_target(&batch)?;
                }
                None => target_ended = true,
            }
        }
    }
    let mut diff = Diff { source_rows, target_rows, ..Diff::new(scratch, mapping.key) };
    tally.finish(&mut diff)?;
    Ok(diff)
}

/// The hash of a row that comes more than once, if any does.
pub(crate) async fn repeated(width: usize, mut rows: Rows<'_>) -> Result<Option<u128>> {
    let mut tally = Tally::at_depth(width, false, Tally::MEMORY, 0);
    while let Some(batch) = rows.try_next().await? {
        tally.add_source(&batch, &batch)?;
    }
    let mut diff = Diff::new(&Scratch::new(), width);
    tally.finish(&mut diff)?;
    // The copies of a row are reported together.
    let (mut hasher, mut last) = (Hasher::default(), None);
    for batch in diff.missing.batches() {
        let mut hashes = batch?.rows().map(|row| hasher.hash(row)).collect::<Vec<_>>().into_iter();
        if let Some(hash) = hashes.find(|hash| last.replace(*hash) == Some(*hash)) {
            return Ok(Some(hash));
        }
    }
    Ok(None)
}

impl Diff {
    /// That of two sides which are equal.
    pub fn new(scratch: &Scratch, key: usize) -> Self {
        let [missing, changed, extra, twins] = [(); 4].map(|()| Spool::new(scratch, key));
        Self { missing, changed, extra, twins, source_rows: 0, target_rows: 0 }
    }
}

/// What is known so far about one key.
#[derive(Default)]
struct Balance {
    in_source: u32,
    in_target: u32,
    /// The source's row hashes less the target's.
    sum: u64,
    is_settled: bool,
    /// The encoded key: the source's, unless the target has more copies.
    key: SmallVec<[u8; 24]>,
}

/// The keys of the map are hashes already.
#[derive(Default)]
pub(crate) struct Prehashed(u64);

impl std::hash::Hasher for Prehashed {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.first_chunk().map_or(0, |first| u64::from_ne_bytes(*first));
    }
}

/// A map from the hash of a key.
pub(crate) type ByKey<T> = HashMap<u128, T, BuildHasherDefault<Prehashed>>;

struct Tally {
    key: usize,
    is_keyed: bool,
    open: ByKey<Balance>,
    /// Roughly the bytes in `open`, and the most that it may hold.
    size: usize,
    memory: usize,
    /// How many times the rows in here have been partitioned.
    depth: u32,
    partitions: Vec<Vec<Extent>>,
    scratch: Scratch,
    hasher: Hasher,
    buffer: Vec<u8>,
}

impl Tally {
    const MEMORY: usize = 4 << 20;
    const PARTITION_BITS: u32 = 7;
    /// Each level takes its bits from the half of the hash that the map does not use.
    const MAX_DEPTH: u32 = 64 / Self::PARTITION_BITS;

    fn new(mapping: &Mapping, memory: usize) -> Self {
        Self::at_depth(mapping.key, mapping.is_keyed, memory, 0)
    }

    fn at_depth(key: usize, is_keyed: bool, memory: usize, depth: u32) -> Self {
        Self {
            key,
            is_keyed,
            open: ByKey::default(),
            size: 0,
            memory,
            depth,
            partitions: Vec::new(),
            scratch: Scratch::new(),
            hasher: Hasher::default(),
            buffer: Vec::new(),
        }
    }

    fn settle(&mut self, rows: &Batch) -> Result<()> {
        rows.rows().try_for_each(|row| {
            let hash = self.hasher.hash(row.first(self.key));
            self.add(hash, Balance { is_settled: true, ..Balance::default() })
        })
    }

    fn add_source(&mut self, rows: &Batch, projected: &Batch) -> Result<()> {
        rows.rows().zip(projected.rows()).try_for_each(|(row, projected)| {
            let (hash, sum, key) = self.weigh(projected, row);
            self.add(hash, Balance { in_source: 1, sum, key, ..Balance::default() })
        })
    }

    fn add_target(&mut self, rows: &Batch) -> Result<()> {
        rows.rows().try_for_each(|row| {
            let (hash, sum, key) = self.weigh(row, row);
            self.add(
                hash,
                Balance { in_target: 1, sum: sum.wrapping_neg(), key, ..Balance::default() },
            )
        })
    }

    fn weigh(&mut self, compared: Row<'_>, spelled: Row<'_>) -> (u128, u64, SmallVec<[u8; 24]>) {
        self.buffer.clear();
        spelled.first(self.key).encode(&mut self.buffer);
        let sum = (self.hasher.hash(compared.after(self.key)) >> 64) as u64;
        (self.hasher.hash(compared.first(self.key)), sum, SmallVec::from_slice(&self.buffer))
    }

    fn add(&mut self, hash: u128, more: Balance) -> Result<()> {
        const ENTRY: usize = size_of::<(u128, Balance)>();
        match self.open.entry(hash) {
            Entry::Vacant(entry) => self.size += ENTRY + entry.insert(more).key.len(),
            Entry::Occupied(mut entry) => {
                let balance = entry.get_mut();
                self.size -= ENTRY + balance.key.len();
                balance.merge(more);
                // Without a key, the number of copies is needed even where both sides agree so far.
                if self.is_keyed && balance.is_even() && !balance.is_settled {
                    entry.remove();
                } else {
                    self.size += ENTRY + balance.key.len();
                }
            }
        }
        if self.size > self.memory && self.open.len() > 1 && self.depth < Self::MAX_DEPTH {
            self.spill()?;
        }
        Ok(())
    }

    fn spill(&mut self) -> Result<()> {
        let mut parts = vec![Vec::new(); 1 << Self::PARTITION_BITS];
        for (hash, balance) in self.open.drain() {
            let bits = hash >> (64 + self.depth * Self::PARTITION_BITS);
            balance.write(hash, &mut parts[(bits % (1 << Self::PARTITION_BITS)) as usize]);
        }
        self.size = 0;
        self.partitions.resize(parts.len(), Vec::new());
        for (partition, bytes) in
            self.partitions.iter_mut().zip(parts).filter(|(_, bytes)| !bytes.is_empty())
        {
            partition.push(self.scratch.store(&bytes)?);
        }
        Ok(())
    }

    fn finish(mut self, diff: &mut Diff) -> Result<()> {
        if self.partitions.is_empty() {
            return self.open.values().try_for_each(|balance| balance.report(self.is_keyed, diff));
        }
        self.spill()?;
        self.open = ByKey::default();
        for partition in &self.partitions {
            let mut part = Self::at_depth(self.key, self.is_keyed, self.memory, self.depth + 1);
            for extent in partition {
                let bytes = self.scratch.fetch(*extent)?;
                let mut rest = bytes.as_slice();
                while !rest.is_empty() {
                    let (hash, balance) = Balance::read(&mut rest).ok_or_else(damaged)?;
                    part.add(hash, balance)?;
                }
            }
            part.finish(diff)?;
        }
        Ok(())
    }
}

impl Balance {
    fn is_even(&self) -> bool {
        self.in_source == self.in_target && self.sum == 0
    }

    fn merge(&mut self, other: Self) {
        let surplus = |balance: &Self| i64::from(balance.in_source) - i64::from(balance.in_target);
        let wants_source = surplus(self) + surplus(&other) >= 0;
        let other_has_it = !other.key.is_empty() && (surplus(&other) >= 0) == wants_source;
        if other_has_it || self.key.is_empty() {
            self.key = other.key;
        }
        self.in_source = self.in_source.saturating_add(other.in_source);
        self.in_target = self.in_target.saturating_add(other.in_target);
        self.sum = self.sum.wrapping_add(other.sum);
        self.is_settled |= other.is_settled;
        if self.is_even() || self.is_settled {
            self.key = SmallVec::new();
        }
    }

    fn report(&self, is_keyed: bool, diff: &mut Diff) -> Result<()> {
        let push = |spool: &mut Spool, copies: u32| {
            (0..copies).try_for_each(|_| spool.push_encoded(&self.key))
        };
        match (self.in_source, self.in_target) {
            _ if self.is_settled || self.is_even() => Ok(()),
            // A scan without a snapshot can meet a row twice.
            (_, 0) if is_keyed => push(&mut diff.missing, 1),
            (1.., _) if is_keyed => push(&mut diff.changed, 1),
            (source, target) if source > target => push(&mut diff.missing, source - target),
            (source, target) => {
                push(&mut diff.extra, target - source).and_then(|()| push(&mut diff.twins, source))
            }
        }
    }

    fn write(&self, hash: u128, out: &mut Vec<u8>) {
        out.extend(hash.to_le_bytes());
        out.extend(self.in_source.to_le_bytes());
        out.extend(self.in_target.to_le_bytes());
        out.extend(self.sum.to_le_bytes());
        out.extend((self.key.len() << 1 | usize::from(self.is_settled)).to_le_bytes());
        out.extend_from_slice(&self.key);
    }

    fn read(input: &mut &[u8]) -> Option<(u128, Self)> {
        let hash = u128::from_le_bytes(take(input)?);
        let (in_source, in_target) =
            (u32::from_le_bytes(take(input)?), u32::from_le_bytes(take(input)?));
        let (sum, length) = (u64::from_le_bytes(take(input)?), usize::from_le_bytes(take(input)?));
        let key = SmallVec::from_slice(input.split_off(..length >> 1)?);
        Some((hash, Self { in_source, in_target, sum, is_settled: length & 1 == 1, key }))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use itertools::Itertools;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::value::Value;

    /// Source keys are spelled 1000 higher than they are compared, as if by another engine.
    fn run(
        source: &[(i64, i64)],
        target: &[(i64, i64)],
        is_keyed: bool,
        memory: usize,
    ) -> [Vec<i64>; 4] {
        let one = |(key, value): (i64, i64)| Batch::of(2, [Value::Int(key), Value::Int(value)]);
        let mut tally = Tally::at_depth(1, is_keyed, memory, 0);
        for pair in source.iter().zip_longest(target) {
            let (left, right) = pair.left_and_right();
            left.inspect(|&&(key, value)| {
                tally.add_source(&one((key + 1000, value)), &one((key, value))).unwrap()
            });
            right.inspect(|&&row| tally.add_target(&one(row)).unwrap());
        }
        let mut diff = Diff::new(&Scratch::new(), 1);
        tally.finish(&mut diff).unwrap();
        [diff.missing, diff.changed, diff.extra, diff.twins].map(|spool| {
            let keys = |batch: Batch| batch.rows().map(|row| row.int(0).unwrap()).collect_vec();
            spool.batches().flat_map(|batch| keys(batch.unwrap())).sorted().collect()
        })
    }

    fn table() -> impl Strategy<Value = Vec<(i64, i64)>> {
        prop::collection::btree_map(0..300_i64, 0..2_i64, 0..200)
            .prop_map(Vec::from_iter)
            .prop_shuffle()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn keyed_tables_differ_as_maps_do(source in table(), target in table(), memory in 100..20_000_usize) {
            let (left, right) = (BTreeMap::from_iter(source.clone()), BTreeMap::from_iter(target.clone()));
            let missing = left.keys().filter(|key| !right.contains_key(key)).map(|key| key + 1000).collect();
            let differs = |key: &&i64| right.get(key).is_some_and(|value| *value != left[key]);
            let changed = left.keys().filter(differs).map(|key| key + 1000).collect();
            let extra = right.keys().filter(|key| !left.contains_key(key)).copied().collect();
            prop_assert_eq!(run(&source, &target, true, memory), [missing, changed, extra, vec![]]);
        }

        #[test]
        fn keyless_tables_differ_as_multisets_do(
            source in prop::collection::vec((0..30_i64, Just(0)), 0..100),
            target in prop::collection::vec((0..30_i64, Just(0)), 0..100),
            memory in 100..3000_usize,
        ) {
            let mut expected = [vec![], vec![], vec![], vec![]];
            for key in 0..30 {
                let [left, right] = [&source, &target].map(|rows| rows.iter().filter(|row| row.0 == key).count());
                expected[0].extend(vec![key + 1000; left.saturating_sub(right)]);
                expected[2].extend(vec![key; right.saturating_sub(left)]);
                expected[3].extend(vec![key; if right > left { left } else { 0 }]);
            }
            prop_assert_eq!(run(&source, &target, false, memory), expected);
        }
    }
}
