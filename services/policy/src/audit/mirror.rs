//! Copies stored records to standard output, one JSON object a line. A slow reader loses lines, and
//! delays no check.

use std::{
    io,
    io::Write,
    sync::OnceLock,
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use prost::Message;
use serde::Serialize;
use serde_json::json;
use skillgate_api::Record;
use skillgate_proto::policy::v1::DecisionRecord;
use skillgate_text::hidden::json_line;
use skillgate_wire::{Principal, clock, convert};

use super::decision;
use crate::state::Tenant;

/// The limit for queued records. The writer may hold as much again.
const QUEUED_BYTES: usize = 8 << 20;
/// The writer polls, so that a check makes no system call to wake it.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// There is one standard output, however many services a process has.
static QUEUE: Mutex<Queue> = Mutex::new(Queue {
    batches: Vec::new(),
    bytes: 0,
    dropped: 0,
    is_writing: false,
});
static WRITER: OnceLock<()> = OnceLock::new();

#[derive(Default)]
struct Queue {
    batches: Vec<Batch>,
    bytes: usize,
    dropped: usize,
    is_writing: bool,
}

struct Batch {
    tenant: String,
    millis: u64,
    records: Vec<Vec<u8>>,
}

#[derive(Serialize)]
struct Line<'a> {
    tenant: &'a str,
    #[serde(flatten)]
    record: Record,
}

/// Call this only once the records are stored.
pub fn show(who: &Principal, tenant: &Tenant, records: Vec<Vec<u8>>) {
    if !tenant.config().decision_log.stdout || records.is_empty() {
        return;
    }
    WRITER.get_or_init(|| {
        if let Err(error) = thread::Builder::new()
            .name("decision-log".to_owned())
            .spawn(write_forever)
        {
            tracing::error!(%error, "cannot mirror the decision log");
        }
    });
    let bytes = size_of::<Batch>() + records.iter().map(Vec::len).sum::<usize>();
    let batch = Batch {
        tenant: who.tenant().to_owned(),
        millis: clock::now_millis(),
        records,
    };
    let mut queue = QUEUE.lock();
    if queue.bytes < QUEUED_BYTES {
        queue.bytes += bytes;
        queue.batches.push(batch);
    } else {
        queue.dropped += batch.records.len();
    }
}

/// Waits up to `timeout` for queued decision records to reach standard output.
pub fn flush_mirror(timeout: Duration) {
    let started = Instant::now();
    let is_busy = || {
        let queue = QUEUE.lock();
        queue.is_writing || !queue.batches.is_empty()
    };
    while is_busy() && started.elapsed() < timeout {
        thread::sleep(POLL_INTERVAL);
    }
}

fn write_forever() {
    let mut has_failed = false;
    loop {
        let taken = std::mem::replace(
            &mut *QUEUE.lock(),
            Queue {
                is_writing: true,
                ..Queue::default()
            },
        );
        if taken.dropped > 0 {
            tracing::warn!(
                records = taken.dropped,
                "standard output is read too slowly, and misses stored records"
            );
        }
        if let Err(error) = write(taken)
            && !std::mem::replace(&mut has_failed, true)
        {
            tracing::error!(%error, "cannot mirror the decision log; its records are still stored");
        }
        QUEUE.lock().is_writing = false;
        thread::sleep(POLL_INTERVAL);
    }
}

fn write(taken: Queue) -> io::Result<()> {
    let mut output = io::BufWriter::new(io::stdout());
    for batch in taken.batches {
        for record in batch.records {
            let mut record = DecisionRecord::decode(record.as_slice())?;
            record.decided_at = Some(convert::timestamp_from_millis(batch.millis));
            decision::complete(&mut record);
            output.write_all(
                json_line(&Line {
                    tenant: &batch.tenant,
                    record: record.into(),
                })?
                .as_bytes(),
            )?;
        }
    }
    if taken.dropped > 0 {
        output.write_all(
            json_line(&json!({ "kind": "dropped", "count": taken.dropped }))?.as_bytes(),
        )?;
    }
    output.flush()
}
