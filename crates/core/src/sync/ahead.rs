//! Reads a piece ahead of its writer, so that the next piece can have the reader. Rows stay in memory
//! while the writer keeps up, and go by way of a temporary file when it does not.

use std::sync::Arc;

use futures::TryStreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::task::JoinSet;

use super::stopped;
use crate::Result;
use crate::driver::Rows;
use crate::spool::{Extent, Scratch, damaged};
use crate::value::Batch;

const IN_MEMORY: u32 = 4 << 20;
/// Beyond this, the reader waits for the writer.
const ON_DISK: usize = 128 << 20;

enum Part {
    Fresh(Batch, OwnedSemaphorePermit),
    Stored(Extent),
}

/// Takes rows from the task that reads them.
pub(super) struct Inlet {
    parts: mpsc::UnboundedSender<Part>,
    scratch: Scratch,
    /// Dropped when the writer may begin.
    gate: Option<oneshot::Sender<()>>,
    is_patient: bool,
}

/// Runs `read` as a task, and returns its rows once the first have come. If it `is_patient`, it waits
/// for as many as can be set aside.
pub(super) async fn read<F>(
    width: usize,
    is_patient: bool,
    read: impl FnOnce(Inlet) -> F,
) -> Rows<'static>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let ((sender, mut parts), (gate, opened)) = (mpsc::unbounded_channel(), oneshot::channel());
    let (scratch, mut task) = (Scratch::new(), JoinSet::new());
    task.spawn(read(Inlet {
        parts: sender,
        scratch: scratch.clone(),
        gate: Some(gate),
        is_patient,
    }));
    let _ = opened.await;
    Box::pin(async_stream::try_stream! {
        while let Some(part) = parts.recv().await {
            match part {
                Part::Fresh(batch, _room) => yield batch,
                Part::Stored(extent) => {
                    let mut batch = Batch::new(width);
                    batch.decode(&scratch.fetch(extent)?).ok_or_else(damaged)?;
                    yield batch;
                }
            }
        }
        if let Some(ended) = task.join_next().await {
            ended.map_err(stopped)??;
        }
    })
}

impl Inlet {
    pub async fn pour(mut self, mut rows: Rows<'_>) -> Result<()> {
        let room = Arc::new(Semaphore::new(IN_MEMORY as usize));
        let (mut stored, mut bytes) = (0, Vec::new());
        while let Some(batch) = rows.try_next().await? {
            let size = u32::try_from(batch.size()).map_or(IN_MEMORY, |size| size.min(IN_MEMORY));
            if !self.is_patient || stored >= ON_DISK {
                self.gate.take();
            }
            let room = match stored < ON_DISK {
                true => room.clone().try_acquire_many_owned(size).ok(),
                false => room.clone().acquire_many_owned(size).await.ok(),
            };
            let part = match room {
                Some(room) => Part::Fresh(batch, room),
                None => {
                    bytes.clear();
                    batch.rows().for_each(|row| row.encode(&mut bytes));
                    stored += bytes.len();
                    Part::Stored(self.scratch.store(&bytes)?)
                }
            };
            // A writer that has gone ends this task too.
            let _ = self.parts.send(part);
        }
        Ok(())
    }
}
