//! A session's connection to PostgreSQL, and the quoting of what is sent on it.

use std::io::ErrorKind;
use std::net::TcpStream;
use std::pin::pin;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::{SinkExt, TryStreamExt};
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::{Client, Config, NoTls, SimpleQueryMessage, SimpleQueryRow};

use crate::error::{Error, Result};

pub struct Backend {
    client: Client,
    runtime: Runtime,
    /// The session's socket. Work is given up when its client hangs up.
    peer: Option<TcpStream>,
    trace: bool,
}

impl Backend {
    pub fn connect(config: &Config, peer: Option<TcpStream>, trace: bool) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let (client, connection) = runtime.block_on(config.connect(NoTls))?;
        runtime.spawn(connection);
        Ok(Self { client, runtime, peer, trace })
    }

    /// Runs statements, hands over each row, and returns the highest count of rows among them.
    pub fn stream(
        &self,
        sql: &str,
        mut each: impl FnMut(SimpleQueryRow) -> Result<()>,
    ) -> Result<u64> {
        self.wait(sql, async {
            let mut messages = pin!(self.client.simple_query_raw(sql).await?);
            let mut count = 0;
            while let Some(message) = messages.try_next().await? {
                match message {
                    SimpleQueryMessage::Row(row) => each(row)?,
                    SimpleQueryMessage::CommandComplete(rows) => count = count.max(rows),
                    _ => {}
                }
            }
            Ok(count)
        })
    }

    pub fn run(&self, sql: &str) -> Result<u64> {
        self.stream(sql, |_| Ok(()))
    }

    pub fn rows(&self, sql: &str) -> Result<Vec<SimpleQueryRow>> {
        let mut rows = Vec::new();
        self.stream(sql, |row| {
            rows.push(row);
            Ok(())
        })?;
        Ok(rows)
    }

    /// The first cell of the last row, unless it is NULL or there is none.
    pub fn value(&self, sql: &str) -> Result<Option<String>> {
        Ok(self.rows(sql)?.last().and_then(|row| row.get(0)).map(str::to_owned))
    }

    /// Feeds a `COPY ... FROM STDIN`.
    pub fn copy(&self, sql: &str, data: String) -> Result<u64> {
        self.wait(sql, async {
            let mut sink = pin!(self.client.copy_in(sql).await?);
            sink.send(Bytes::from(data)).await?;
            Ok(sink.finish().await?)
        })
    }

    fn wait<T>(&self, sql: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
        let start = Instant::now();
        let outcome = self.runtime.block_on(async {
            let mut work = pin!(work);
            loop {
                match tokio::time::timeout(Duration::from_millis(100), &mut work).await {
                    Ok(outcome) => return outcome,
                    Err(_) => self.check_peer()?,
                }
            }
        });
        if self.trace {
            eprintln!("{:>6} ms {sql:.2000}", start.elapsed().as_millis());
        }
        outcome
    }

    /// A client that waits for its answer is silent.
    fn check_peer(&self) -> Result<()> {
        let Some(peer) = &self.peer else { return Ok(()) };
        peer.set_nonblocking(true)?;
        let is_silent = peer.peek(&mut [0]).is_err_and(|it| it.kind() == ErrorKind::WouldBlock);
        peer.set_nonblocking(false)?;
        if is_silent { Ok(()) } else { Err(Error::disconnected("the client stopped waiting")) }
    }
}

pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// The name that PostgreSQL knows something by: the same in any case, and short enough.
pub fn folded(name: &str) -> String {
    let name = name.to_lowercase();
    if name.len() < 64 { name } else { hashed(&name) }
}

pub fn hashed(text: &str) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(text.as_bytes()))
}

pub fn identifier(name: &str) -> String {
    format!("\"{}\"", folded(name).replace('"', "\"\""))
}
