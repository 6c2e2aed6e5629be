//! A whole table as two numbers, to hold against those of another.

use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::digest::{Bucket, FACTORS, Grouping, Kind, of_row};
use crate::driver::Reader;
use crate::question::{Answer, Question};
use crate::schema::{Column, Table};

/// The rows and the sum of a whole table. `None` if it has a column or a value that cannot be summed.
pub(crate) async fn total(
    reader: &mut dyn Reader,
    table: &Table,
    columns: &[Column],
) -> Result<Option<Total>> {
    if columns.len() > FACTORS.len() || columns.iter().any(|it| Kind::of(it.ty).is_none()) {
        return Ok(None);
    }
    let (questions, mut total) = ([Question::Digest(table, columns)], Total::default());
    let (mut answers, mut is_sound) = (reader.ask(&questions), true);
    while let Some((_, answer)) = answers.try_next().await? {
        is_sound &= total.add_digest(&answer, columns);
    }
    Ok(is_sound.then_some(total))
}

/// How many rows there are, and the sum of their terms or hashes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Total {
    pub(crate) rows: i128,
    sum: i128,
}

impl Total {
    pub(super) fn add(&mut self, rows: i128, sum: i128) {
        (self.rows, self.sum) = (self.rows + rows, self.sum.wrapping_add(sum));
    }

    /// Counts in an answer to [`Question::Digest`]. False if a row cannot be summed.
    pub(super) fn add_digest(&mut self, answer: &Answer, columns: &[Column]) -> bool {
        let mut add = |bucket: Bucket| self.add(bucket.rows, bucket.sum);
        match answer {
            Answer::Digest(buckets) => buckets.iter().copied().for_each(add),
            Answer::Rows(rows) => {
                return rows
                    .rows()
                    .all(|row| of_row(row, columns, Grouping::Whole).map(&mut add).is_some());
            }
            Answer::Checksums(_) => return false,
        }
        true
    }
}
