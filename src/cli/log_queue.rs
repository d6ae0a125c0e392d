//! A bounded queue in front of standard error, so that a log reader that stalls delays no request.
//!
//! `tracing-appender` is not used because it cannot be flushed on a panic, and because at exit it
//! prints to standard output, which blocks if that is the same stalled pipe.

use std::io::{self, ErrorKind, Write};
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};
use std::thread::{self, ThreadId};
use std::time::Duration;

use crate::mutex::lock;

/// Several thousand lines, which covers a short pause of the reader.
const MAX_QUEUED_BYTES: usize = 1024 * 1024;
/// On Linux, a write of this size to a pipe is never interleaved with another process's.
const ATOMIC_WRITE_BYTES: usize = 4096;
/// Lines collect for this long after a write, so that a busy server does not wake the writer for
/// each one.
const BATCH_INTERVAL: Duration = Duration::from_millis(5);
/// Ample for a reader that keeps up, and short beside the time that a supervisor allows for an exit.
pub(super) const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

static QUEUE: Mutex<Queue> = Mutex::new(Queue {
    lines: Vec::new(),
    lost_lines: 0,
    is_writer_idle: true,
    is_stalled: false,
});
static LINES_QUEUED: Condvar = Condvar::new();
static WRITER_IDLE: Condvar = Condvar::new();
static WRITER: OnceLock<ThreadId> = OnceLock::new();

struct Queue {
    lines: Vec<u8>,
    lost_lines: usize,
    is_writer_idle: bool,
    /// A flush has timed out on the batch that is being written, so the next need not wait too.
    is_stalled: bool,
}

/// Standard error, through the queue if that has been started. Each write must be whole lines.
pub(super) struct Stderr;

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let Some(writer) = WRITER.get() else {
            return io::stderr().write(line);
        };
        let mut queue = lock(&QUEUE);
        // The writer's own line is the count of lost lines, which must not be lost itself.
        if queue.lines.len() < MAX_QUEUED_BYTES || thread::current().id() == *writer {
            queue.lines.extend_from_slice(line);
            if std::mem::take(&mut queue.is_writer_idle) {
                LINES_QUEUED.notify_one();
            }
        } else {
            queue.lost_lines += 1;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Starts the thread that writes the queue out.
pub(super) fn start() -> io::Result<()> {
    let writer = thread::Builder::new().name("log".into()).spawn(|| {
        let mut batch = Vec::new();
        loop {
            write_next_batch(&mut batch);
            thread::sleep(BATCH_INTERVAL);
        }
    })?;
    WRITER.get_or_init(|| writer.thread().id());
    Ok(())
}

/// Waits until the queue has been written, but for no longer than `timeout`.
pub(super) fn flush(timeout: Duration) {
    let is_busy = |queue: &mut Queue| !queue.is_writer_idle && !queue.is_stalled;
    let waited = WRITER_IDLE.wait_timeout_while(lock(&QUEUE), timeout, is_busy);
    let (mut queue, wait) = waited.unwrap_or_else(PoisonError::into_inner);
    queue.is_stalled |= wait.timed_out();
}

/// Swaps `batch` with the queue's buffer, so that both are reused and logging does not allocate.
fn write_next_batch(batch: &mut Vec<u8>) {
    batch.clear();
    let mut queue = lock(&QUEUE);
    while queue.lines.is_empty() {
        queue.is_writer_idle = true;
        WRITER_IDLE.notify_all();
        queue = LINES_QUEUED
            .wait(queue)
            .unwrap_or_else(PoisonError::into_inner);
    }
    std::mem::swap(&mut queue.lines, batch);
    drop(queue);

    let unwritten = write_lines(batch);
    let mut queue = lock(&QUEUE);
    queue.is_stalled = false;
    queue.lost_lines += unwritten.iter().filter(|byte| **byte == b'\n').count();
    if unwritten.is_empty() && queue.lost_lines > 0 {
        let lines = std::mem::take(&mut queue.lost_lines);
        drop(queue);
        tracing::error!(
            lines,
            "log lines were lost because standard error did not take them"
        );
    }
}

/// Returns the part that could not be written, as when the disk is full or the reader has gone.
fn write_lines(mut lines: &[u8]) -> &[u8] {
    while !lines.is_empty() {
        let chunk = &lines[..lines.len().min(ATOMIC_WRITE_BYTES)];
        let last_newline = chunk.iter().rposition(|byte| *byte == b'\n');
        match io::stderr().write(last_newline.map_or(chunk, |end| &chunk[..=end])) {
            Ok(written @ 1..) => lines = &lines[written..],
            // The parent process may have made the pipe non-blocking.
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                thread::sleep(BATCH_INTERVAL);
            }
            _ => break,
        }
    }
    lines
}
