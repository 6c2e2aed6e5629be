//! Sends a reader's questions together.

use std::sync::LazyLock;

use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use rowtide_core::Result;
use rowtide_core::digest::Grouping;
use rowtide_core::driver::{Filter, Scan};
use rowtide_core::question::{Answer, Answers, Question};
use rowtide_core::schema::{Column, Type};
use rowtide_core::value::Batch;

use crate::{Connection, Dialect, Statement, read, sums};

static ONE: LazyLock<[Column; 1]> = LazyLock::new(|| [Column::new("", Type::BIGINT)]);

/// A question in SQL.
struct Asked<'a> {
    statement: Statement,
    columns: &'a [Column],
    answer: fn(Batch) -> Result<Answer>,
}

pub(crate) fn ask<'a>(
    dialect: &'a dyn Dialect,
    connection: &'a mut dyn Connection,
    questions: &'a [Question<'a>],
) -> Answers<'a> {
    let all = questions.iter().map(|question| word(dialect, *question)).collect_vec();
    Box::pin(async_stream::try_stream! {
        let mut first = 0;
        // A statement that has values goes by itself.
        let is_plain = |it: &Asked<'_>| it.statement.parameters.is_empty();
        for run in all.chunk_by(|a, b| is_plain(a) && is_plain(b)) {
            let queries = run.iter().map(|it| (&*it.statement.sql, it.columns)).collect_vec();
            let mut results = match run {
                [one] => connection.query(one.statement.clone(), one.columns).map_ok(|rows| (0, rows)).boxed(),
                _ => connection.query_all(&queries),
            };
            while let Some((at, rows)) = results.try_next().await? {
                yield (first + at, (run[at].answer)(rows)?);
            }
            first += run.len();
        }
    })
}

fn word<'a>(dialect: &dyn Dialect, question: Question<'a>) -> Asked<'a> {
    let rows = |rows| Ok(Answer::Rows(rows));
    match question {
        Question::Rows(scan) => {
            Asked { statement: read::select(dialect, scan), columns: scan.columns, answer: rows }
        }
        Question::Any(scan) => {
            let (statement, from) = read::rows(dialect, scan);
            let sql = dialect.one_row(&dialect.bigint("1"), &from, None, 0);
            Asked { statement: Statement { sql, ..statement }, columns: &*ONE, answer: rows }
        }
        Question::Digest(table, columns) => {
            match sums::digest(dialect, table, columns, Grouping::Whole) {
                Some(statement) => Asked {
                    statement,
                    columns: &*sums::COLUMNS,
                    answer: |it| sums::buckets(&it).map(Answer::Digest),
                },
                None => word(dialect, Question::Rows(Scan { table, columns, filter: Filter::All })),
            }
        }
        Question::Checksums { table, columns, stamp, spans } => Asked {
            statement: sums::checksums(dialect, table, columns, stamp, spans),
            columns: &sums::COLUMNS[..2],
            answer: |it| sums::seconds(&it).map(Answer::Checksums),
        },
    }
}
