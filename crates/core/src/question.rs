//! Reads that do not depend on each other's results, so that a driver may send many at once.

use futures::TryStreamExt;
use futures::stream::BoxStream;

use crate::Result;
use crate::digest::{Bucket, Grouping};
use crate::driver::{Filter, Reader, Scan, Span};
use crate::schema::{Column, Table};
use crate::value::Batch;

/// One read. No scan is by [`Filter::Keys`].
#[derive(Debug, Clone, Copy)]
pub enum Question<'a> {
    /// The rows of a scan.
    Rows(Scan<'a>),
    /// Whether a scan has rows. If so, the answer is one or more, whose cells may be anything.
    Any(Scan<'a>),
    /// As [`Reader::digest`] of a whole table. A driver that declines answers with the rows.
    Digest(&'a Table, &'a [Column]),
    /// As [`Reader::checksums`].
    Checksums {
        /// The table.
        table: &'a Table,
        /// What is summed.
        columns: &'a [Column],
        /// What gives a row its second.
        stamp: &'a Column,
        /// Which seconds.
        spans: &'a [Span],
    },
}

/// The answer to a question, or a part of it. An empty one may be left out.
#[derive(Debug, Clone)]
pub enum Answer {
    /// Some rows.
    Rows(Batch),
    /// A digest.
    Digest(Vec<Bucket>),
    /// Seconds and their checksums.
    Checksums(Vec<(i64, u64)>),
}

/// Answers in the order of their questions, each with the place of its own.
pub type Answers<'a> = BoxStream<'a, Result<(usize, Answer)>>;

pub(crate) fn one_by_one<'a>(
    reader: &'a mut (impl Reader + ?Sized),
    questions: &'a [Question<'a>],
) -> Answers<'a> {
    Box::pin(async_stream::try_stream! {
        for (at, question) in questions.iter().enumerate() {
            let scan = match *question {
                Question::Rows(scan) | Question::Any(scan) => scan,
                Question::Digest(table, columns) => {
                    if let Some(buckets) = reader.digest(table, columns, Grouping::Whole).await? {
                        yield (at, Answer::Digest(buckets));
                        continue;
                    }
                    Scan { table, columns, filter: Filter::All }
                }
                Question::Checksums { table, columns, stamp, spans } => {
                    yield (at, Answer::Checksums(reader.checksums(table, columns, stamp, spans).await?));
                    continue;
                }
            };
            let mut rows = reader.scan(scan);
            while let Some(batch) = rows.try_next().await? {
                yield (at, Answer::Rows(batch));
            }
        }
    })
}
