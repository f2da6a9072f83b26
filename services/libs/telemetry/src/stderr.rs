//! Standard error, for a process that must not wait for its reader. Lines wait in a bounded queue,
//! and a thread of their own writes them.

use std::{
    io::{self, Write},
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};

use crate::repeats;

/// The limit for queued lines. The writer may hold as much again.
const QUEUED_BYTES: usize = 1 << 20;
/// A reader that takes longer than this over one batch is not waited for.
const PATIENCE: Duration = Duration::from_secs(1);

static IS_QUEUED: AtomicBool = AtomicBool::new(false);
static QUEUE: Mutex<Queue> = Mutex::new(Queue {
    lines: Vec::new(),
    bytes: 0,
    dropped: 0,
    writing_since: None,
});
static ARRIVED: Condvar = Condvar::new();
static WRITTEN: Condvar = Condvar::new();

struct Queue {
    lines: Vec<Vec<u8>>,
    bytes: usize,
    dropped: u64,
    writing_since: Option<Instant>,
}

/// Until this is called, [`write`] writes by itself, so a short command needs no thread.
pub(crate) fn start_queue() -> io::Result<()> {
    let writer = std::thread::Builder::new().name("log".to_owned());
    writer.spawn(write_forever)?;
    IS_QUEUED.store(true, Ordering::Release);
    // The standard hook would wait for the reader, on one of the runtime's few threads.
    std::panic::set_hook(Box::new(|panic| {
        let backtrace = std::backtrace::Backtrace::capture();
        let text = match backtrace.status() {
            std::backtrace::BacktraceStatus::Captured => format!("{panic}\n{backtrace}\n"),
            _ => format!("{panic}\n"),
        };
        write(text.as_bytes());
        flush();
    }));
    Ok(())
}

/// Takes whole lines. They are dropped and counted if the queue is full.
pub fn write(lines: &[u8]) {
    if !IS_QUEUED.load(Ordering::Acquire) {
        return write_now(lines);
    }
    let mut queue = QUEUE.lock();
    if queue.bytes < QUEUED_BYTES {
        queue.bytes += lines.len();
        queue.lines.push(lines.to_vec());
        ARRIVED.notify_one();
    } else {
        queue.dropped += 1;
    }
}

/// Waits until all is written, but not for a reader that has stalled.
pub fn flush() {
    let asked = Instant::now();
    let mut queue = QUEUE.lock();
    while queue.writing_since.is_some() || !queue.lines.is_empty() {
        let since = queue.writing_since.map_or(asked, |since| since.min(asked));
        if WRITTEN.wait_until(&mut queue, since + PATIENCE).timed_out() {
            return;
        }
    }
}

fn write_forever() {
    let mut window_end = Instant::now() + repeats::WINDOW;
    loop {
        let mut queue = QUEUE.lock();
        if queue.lines.is_empty() {
            queue.writing_since = None;
            WRITTEN.notify_all();
            ARRIVED.wait_until(&mut queue, window_end);
        }
        let lines = std::mem::take(&mut queue.lines);
        let dropped = std::mem::take(&mut queue.dropped);
        queue.bytes = 0;
        queue.writing_since = Some(Instant::now());
        drop(queue);

        if dropped > 0 {
            tracing::warn!(
                lines = dropped,
                "standard error is read too slowly, and misses lines"
            );
        }
        if Instant::now() >= window_end {
            repeats::report();
            window_end = Instant::now() + repeats::WINDOW;
        }
        // One write each, so that standard output cannot land inside a line on a shared pipe.
        lines.iter().for_each(|line| write_now(line));
    }
}

fn write_now(lines: &[u8]) {
    // A failure to write to standard error has nowhere to be reported.
    io::stderr().write_all(lines).ok();
}

/// The log's writer, which is given each line whole.
pub(crate) struct Queued;

impl Write for Queued {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        write(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
