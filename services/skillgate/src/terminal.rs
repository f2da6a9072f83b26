//! Output for people. Styles are dropped when the stream is not a terminal or `NO_COLOR` is set.

use std::{io, io::Write, path::Path};

use anstyle::{AnsiColor, Style};
use skillgate_config::{Config, ConfigError};
use skillgate_telemetry::stderr;
use skillgate_text::hidden::{is_hidden, json_line};

pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const CAUTION: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const STRONG: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();

/// Spells out the characters with which a user's text could move the cursor, recolour, reorder or
/// hide a line.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_hidden(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// As [`visible`], with `~` for the home folder.
pub fn shown_path(path: &Path) -> String {
    let home = std::env::home_dir().filter(|home| home.parent().is_some());
    let in_home = home.and_then(|home| Some(Path::new("~").join(path.strip_prefix(home).ok()?)));
    visible(&in_home.as_deref().unwrap_or(path).to_string_lossy())
}

/// Writes to standard output. A reader that has left is no error, so the exit status still gives
/// the answer.
pub fn print(text: &str) -> io::Result<()> {
    print_if_read(text).map(drop)
}

/// As [`print`], and says whether the reader is still there.
pub fn print_if_read(text: &str) -> io::Result<bool> {
    // What was logged earlier comes first, where the two streams are read together.
    stderr::flush();
    let mut output = anstream::stdout().lock();
    match output
        .write_all(text.as_bytes())
        .and_then(|()| output.flush())
    {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        result => result.map(|()| true),
    }
}

/// Prints one line of JSON. Hidden characters become `\u` escapes, which a program reads back
/// unchanged.
pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    print(&json_line(value)?)
}

/// "1 rule", "2 rules".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn note(message: &str) {
    report(DIM, "note", message);
}

pub fn warn(message: &str) {
    report(CAUTION, "warning", message);
}

pub fn error(message: &str) {
    report(BAD, "error", message);
}

/// Says what was ignored, dropped or read differently in a configuration.
pub fn remarks(config: &Config) {
    config.note.iter().for_each(|text| note(text));
    config.warnings.iter().for_each(|text| warn(text));
}

/// Gives each mistake in a configuration a line of its own.
pub fn failure(cause: &(dyn std::error::Error + 'static)) {
    let lines = cause
        .downcast_ref()
        .map_or_else(|| vec![cause.to_string()], ConfigError::lines);
    lines.iter().for_each(|line| error(line));
}

fn report(style: Style, label: &str, message: &str) {
    let style = match anstream::AutoStream::choice(&io::stderr()) {
        anstream::ColorChoice::Never => Style::new(),
        _ => style,
    };
    stderr::write(format!("{style}{label}:{style:#} {}\n", visible(message)).as_bytes());
    // The process may be about to exit.
    stderr::flush();
}
