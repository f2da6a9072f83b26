//! Folds a line that comes again and again into one line with a count.

use std::{
    collections::HashMap,
    fmt::{self, Write},
    sync::LazyLock,
    time::Duration,
};

use parking_lot::Mutex;
use tracing::{Event, Level, Subscriber, callsite::Identifier, field::Field};
use tracing_subscriber::{
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    registry::LookupSpan,
};

pub const WINDOW: Duration = Duration::from_secs(10);
/// How often a line is shown in one window. The first few each have a trace worth following.
const SHOWN: u64 = 10;
/// Past this many different lines in one window, all new ones from one place in the code count as
/// the same.
const DIFFERENT_LINES: usize = 1_000;
const COMPARED_BYTES: usize = 1_024;

/// By place in the code, and text.
type Counts = HashMap<(Identifier, Option<String>), Seen>;

static COUNTS: LazyLock<Mutex<Counts>> = LazyLock::new(Mutex::default);

struct Seen {
    first: String,
    level: Level,
    times: u64,
}

/// Writes nothing for a repeat.
pub struct Folded<F>(pub F);

impl<S, N, F> FormatEvent<S, N> for Folded<F>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
    F: FormatEvent<S, N>,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        if is_repeat(event) {
            return Ok(());
        }
        self.0.format_event(context, writer, event)
    }
}

fn is_repeat(event: &Event<'_>) -> bool {
    let about = event.metadata();
    // Whoever asks for debug lines wants them all.
    if *about.level() > Level::INFO || about.target() == module_path!() {
        return false;
    }
    let mut text = String::new();
    event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
        match field.name() {
            "message" => write!(text, "{value:?}"),
            name => write!(text, " {name}={value:?}"),
        }
        .ok();
    });
    let text = text.get(..text.floor_char_boundary(COMPARED_BYTES));
    let text = text.unwrap_or_default();

    let mut counts = COUNTS.lock();
    let mut key = (about.callsite(), Some(text.to_owned()));
    if counts.len() >= DIFFERENT_LINES && !counts.contains_key(&key) {
        key.1 = None;
    }
    let seen = counts.entry(key).or_insert_with(|| Seen {
        first: text.to_owned(),
        level: *about.level(),
        times: 0,
    });
    seen.times += 1;
    seen.times > SHOWN
}

/// Logs how many lines were left out, and starts a new window.
pub fn report() {
    const MESSAGE: &str = "left out repeats of a line";
    let counts = std::mem::take(&mut *COUNTS.lock());
    for seen in counts.into_values().filter(|seen| seen.times > SHOWN) {
        let (repeats, line) = (seen.times - SHOWN, seen.first);
        match seen.level {
            Level::ERROR => tracing::error!(repeats, line, "{MESSAGE}"),
            Level::WARN => tracing::warn!(repeats, line, "{MESSAGE}"),
            _ => tracing::info!(repeats, line, "{MESSAGE}"),
        }
    }
}
