//! Rows set aside, in memory at first and then in a temporary file that has no name.

use std::borrow::Cow;
use std::io::{Read, Seek, SeekFrom, Write};
use std::num::NonZeroU16;
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tempfile::SpooledTempFile;

use crate::driver::Rows;
use crate::value::{Batch, Value, count_sound};
use crate::{Error, Result};

/// Space that many spools share, so that a group of any size needs one file.
#[derive(Clone)]
pub struct Scratch(Arc<Mutex<SpooledTempFile>>);

/// Where some bytes lie in a [`Scratch`].
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    start: u64,
    length: usize,
}

impl Scratch {
    const IN_MEMORY: usize = 2 << 20;

    pub(crate) fn new() -> Self {
        Self(Arc::new(Mutex::new(SpooledTempFile::new(Self::IN_MEMORY))))
    }

    pub(crate) fn store(&self, bytes: &[u8]) -> Result<Extent> {
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let start = file.seek(SeekFrom::End(0)).map_err(disk)?;
        file.write_all(bytes).map_err(disk)?;
        Ok(Extent { start, length: bytes.len() })
    }

    pub(crate) fn fetch(&self, extent: Extent) -> Result<Vec<u8>> {
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut bytes = vec![0; extent.length];
        file.seek(SeekFrom::Start(extent.start))
            .and_then(|_| file.read_exact(&mut bytes))
            .map_err(disk)?;
        Ok(bytes)
    }
}

impl Default for Scratch {
    fn default() -> Self {
        Self::new()
    }
}

fn disk(error: std::io::Error) -> Error {
    Error::failed(format!(
        "cannot use a temporary file in {}: {error}",
        std::env::temp_dir().display()
    ))
    .with_hint("free space there, or name another directory in TMPDIR")
}

pub(crate) fn damaged() -> Error {
    Error::failed("a temporary file was damaged").with_hint("check the disk that holds TMPDIR")
}

/// Rows that can be read back any number of times, in the order in which they came.
#[derive(Clone)]
pub struct Spool {
    scratch: Scratch,
    width: usize,
    stored: Vec<Extent>,
    tail: Vec<u8>,
    rows: u64,
}

impl Spool {
    const CHUNK: usize = 64 * 1024;

    /// An empty one in a scratch that others may share.
    pub fn new(scratch: &Scratch, width: usize) -> Self {
        Self { scratch: scratch.clone(), width, stored: Vec::new(), tail: Vec::new(), rows: 0 }
    }

    /// An empty one, whose rows have `width` cells.
    pub fn empty(width: usize) -> Self {
        Self::new(&Scratch::new(), width)
    }

    /// The number of cells in a row.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The number of rows.
    pub fn len(&self) -> u64 {
        self.rows
    }

    /// Whether it has no row.
    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    pub(crate) fn push<'a>(&mut self, row: impl IntoIterator<Item = Value<'a>>) -> Result<()> {
        row.into_iter().for_each(|value| value.encode(&mut self.tail));
        self.push_encoded(&[])
    }

    pub(crate) fn push_encoded(&mut self, row: &[u8]) -> Result<()> {
        self.tail.extend_from_slice(row);
        self.rows += 1;
        if self.tail.len() >= Self::CHUNK {
            self.stored.push(self.scratch.store(&self.tail)?);
            self.tail.clear();
            self.tail.shrink_to(2 * Self::CHUNK);
        }
        Ok(())
    }

    /// Adds rows.
    pub fn append(&mut self, batch: &Batch) -> Result<()> {
        batch.rows().try_for_each(|row| self.push(row.values()))
    }

    /// The rows, in batches of bounded size.
    pub fn batches(&self) -> impl Iterator<Item = Result<Batch>> + Send + '_ {
        self.chunks().map(|bytes| {
            let mut batch = Batch::new(self.width);
            batch.decode(&bytes?).ok_or_else(damaged)?;
            Ok(batch)
        })
    }

    /// Adds one of another spool's [`Self::chunks`], and returns whether the bytes are such. They may
    /// come from anyone. The spool must have been given no rows in any other way.
    pub fn append_chunk(&mut self, bytes: &[u8]) -> Result<bool> {
        let is_whole = |cells: &usize| {
            cells.is_multiple_of(self.width) && (1..Self::CHUNK + self.width).contains(cells)
        };
        let Some(cells) = count_sound(bytes).filter(is_whole) else { return Ok(false) };
        self.stored.push(self.scratch.store(bytes)?);
        self.rows += (cells / self.width) as u64;
        Ok(true)
    }

    /// The rows as encoded cells: in each chunk, under 64 KB of them and then one more row.
    pub fn chunks(&self) -> impl Iterator<Item = Result<Cow<'_, [u8]>>> + Send {
        let stored = self.stored.iter().map(|extent| self.scratch.fetch(*extent).map(Cow::Owned));
        stored.chain((!self.tail.is_empty()).then(|| Ok(Cow::from(&self.tail))))
    }

    pub(crate) fn stream(&self) -> Rows<'_> {
        Box::pin(futures::stream::iter(self.batches()))
    }

    /// The rows as a stream, each batch rewritten by `change`.
    pub(crate) fn stream_as<'a>(
        &'a self,
        change: impl Fn(&Batch) -> Batch + Send + 'a,
    ) -> Rows<'a> {
        Box::pin(futures::stream::iter(self.batches().map(move |batch| Ok(change(&batch?)))))
    }
}

/// Only its width is written. Its rows travel apart, as chunks.
impl Serialize for Spool {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.width.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Spool {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        NonZeroU16::deserialize(deserializer).map(|width| Self::empty(width.get().into()))
    }
}
