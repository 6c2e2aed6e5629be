//! Rows in bulk, with no allocation per cell.

use super::{Timestamp, Value};

/// Rows of equal width. Cells are pushed one by one, row after row.
///
/// Fixed-size values lie in one vector. Text and bytes lie in one buffer each.
#[derive(Debug, Clone)]
pub struct Batch {
    width: usize,
    cells: Vec<Cell>,
    text: String,
    bytes: Vec<u8>,
}

#[derive(Debug, Clone, Copy)]
enum Cell {
    Null,
    Bool(bool),
    Int(i64),
    UInt(u64),
    Float(f64),
    Decimal(usize, usize),
    Text(usize, usize),
    Json(usize, usize),
    Bytes(usize, usize),
    Date(i32),
    Time(i64),
    Timestamp(Timestamp),
    Zoned(Timestamp, i16),
    Uuid([u8; 16]),
}

impl Batch {
    /// The size at which a batch is handed on: small enough to stay in a core's cache.
    const FULL: usize = 256 * 1024;

    /// An empty batch whose rows have `width` cells, at least one.
    pub fn new(width: usize) -> Self {
        Self { width, cells: Vec::new(), text: String::new(), bytes: Vec::new() }
    }

    /// A batch of the given cells.
    pub fn of<'a>(width: usize, values: impl IntoIterator<Item = Value<'a>>) -> Self {
        let mut batch = Self::new(width);
        batch.extend(values);
        batch
    }

    /// An empty batch with room for as much as this one holds.
    #[must_use]
    pub fn sized_alike(&self) -> Self {
        Self {
            width: self.width,
            cells: Vec::with_capacity(self.cells.len()),
            text: String::with_capacity(self.text.len().min(Self::FULL)),
            bytes: Vec::with_capacity(self.bytes.len().min(Self::FULL)),
        }
    }

    /// Moves the rows out, and leaves room for as many again.
    #[must_use]
    pub fn take(&mut self) -> Self {
        let next = self.sized_alike();
        std::mem::replace(self, next)
    }

    /// Appends a cell.
    #[inline(always)]
    pub fn push(&mut self, value: Value<'_>) {
        let mut keep = |text: &str, cell: fn(usize, usize) -> Cell| {
            let start = self.text.len();
            self.text.push_str(text);
            cell(start, self.text.len())
        };
        let cell = match value {
            Value::Null => Cell::Null,
            Value::Bool(flag) => Cell::Bool(flag),
            Value::Int(number) => Cell::Int(number),
            Value::UInt(number) => Cell::UInt(number),
            Value::Float(number) => Cell::Float(number),
            Value::Decimal(text) => keep(text, Cell::Decimal),
            Value::Text(text) => keep(text, Cell::Text),
            Value::Json(text) => keep(text, Cell::Json),
            Value::Bytes(bytes) => {
                self.bytes.extend_from_slice(bytes);
                Cell::Bytes(self.bytes.len() - bytes.len(), self.bytes.len())
            }
            Value::Date(days) => Cell::Date(days),
            Value::Time(nanos) => Cell::Time(nanos),
            Value::Timestamp(stamp) => Cell::Timestamp(stamp),
            Value::Zoned(stamp, offset) => Cell::Zoned(stamp, offset),
            Value::Uuid(bytes) => Cell::Uuid(bytes),
        };
        self.cells.push(cell);
    }

    /// The number of cells in a row.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The number of complete rows.
    pub fn len(&self) -> usize {
        self.cells.len() / self.width
    }

    /// Whether it holds no cell.
    pub fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    /// Whether it has grown to the size at which it should be handed on.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.size() >= Self::FULL
    }

    /// The bytes that its cells take up.
    pub(crate) fn size(&self) -> usize {
        size_of_val(self.cells.as_slice()) + self.text.len() + self.bytes.len()
    }

    /// The batch whose cells were pushed column after column.
    pub(crate) fn by_rows(self) -> Self {
        let (rows, mut cells) = (self.len(), Vec::with_capacity(self.cells.len()));
        for row in 0..rows {
            cells.extend(self.cells[row..].iter().step_by(rows));
        }
        Self { cells, ..self }
    }

    /// One row. Panics if there is no such row.
    pub fn row(&self, index: usize) -> Row<'_> {
        Row { batch: self, cells: &self.cells[index * self.width..][..self.width] }
    }

    /// Every row.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row<'_>> + Clone {
        self.cells.chunks_exact(self.width).map(|cells| Row { batch: self, cells })
    }

    /// Every cell, row after row.
    pub fn values(&self) -> impl ExactSizeIterator<Item = Value<'_>> + Clone {
        self.cells.iter().map(|cell| self.value(cell))
    }

    /// A copy that holds only the given columns, in the given order.
    #[must_use]
    pub fn select(&self, columns: &[usize]) -> Self {
        Self::of(
            columns.len(),
            self.rows().flat_map(|row| columns.iter().map(move |&at| row.get(at))),
        )
    }

    #[inline(always)]
    fn value(&self, cell: &Cell) -> Value<'_> {
        match *cell {
            Cell::Null => Value::Null,
            Cell::Bool(flag) => Value::Bool(flag),
            Cell::Int(number) => Value::Int(number),
            Cell::UInt(number) => Value::UInt(number),
            Cell::Float(number) => Value::Float(number),
            Cell::Decimal(start, end) => Value::Decimal(&self.text[start..end]),
            Cell::Text(start, end) => Value::Text(&self.text[start..end]),
            Cell::Json(start, end) => Value::Json(&self.text[start..end]),
            Cell::Bytes(start, end) => Value::Bytes(&self.bytes[start..end]),
            Cell::Date(days) => Value::Date(days),
            Cell::Time(nanos) => Value::Time(nanos),
            Cell::Timestamp(stamp) => Value::Timestamp(stamp),
            Cell::Zoned(stamp, offset) => Value::Zoned(stamp, offset),
            Cell::Uuid(bytes) => Value::Uuid(bytes),
        }
    }
}

impl<'a> Extend<Value<'a>> for Batch {
    fn extend<I: IntoIterator<Item = Value<'a>>>(&mut self, values: I) {
        values.into_iter().for_each(|value| self.push(value));
    }
}

/// One row of a batch.
#[derive(Debug, Clone, Copy)]
pub struct Row<'a> {
    batch: &'a Batch,
    cells: &'a [Cell],
}

impl<'a> Row<'a> {
    /// One cell. Panics if there is no such column.
    #[inline(always)]
    pub fn get(self, column: usize) -> Value<'a> {
        self.batch.value(&self.cells[column])
    }

    /// Every cell.
    pub fn values(self) -> impl ExactSizeIterator<Item = Value<'a>> + Clone {
        self.cells.iter().map(|cell| self.batch.value(cell))
    }

    /// The first `columns` cells, as a row.
    #[must_use]
    pub fn first(self, columns: usize) -> Self {
        Self { cells: &self.cells[..columns], ..self }
    }

    /// The cells after the first `columns`, as a row.
    #[must_use]
    pub fn after(self, columns: usize) -> Self {
        Self { cells: &self.cells[columns..], ..self }
    }

    /// The cell's text, if it holds text.
    pub fn text(self, column: usize) -> Option<&'a str> {
        match self.get(column) {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The cell's number, if it holds one that fits.
    pub fn int(self, column: usize) -> Option<i64> {
        self.get(column).as_integer()?.try_into().ok()
    }
}
