//! All that the command prints. Nothing leaves here that a terminal would take as a command.

use std::{
    fmt::Write as _,
    io::{self, IsTerminal, Write},
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use console::{Alignment, Term, measure_text_width, pad_str, truncate_str};
use rondo_mcp::{serde::Serialize, serde_json};

use crate::{
    failure::{Failure, Result},
    progress,
};

/// Set by the commands that end on a signal through [`interruptible`].
static INTERRUPTED: OnceLock<AtomicBool> = OnceLock::new();

/// Control codes, and the marks that make text read in another order than it has.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out what is unsafe as JSON would. Tabs and line ends stay.
pub(crate) fn clean(text: &str) -> String {
    let mut cleaned = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        if !is_unsafe(c) || matches!(c, '\n' | '\t') || text[at..].starts_with("\r\n") {
            cleaned.push(c);
        } else {
            write!(cleaned, "\\u{:04x}", u32::from(c)).expect("a string takes any text");
        }
    }
    cleaned
}

/// Warns if `parts` will not be printed as they are, and names the `flag` that keeps them.
pub(crate) fn warn_if_altered(parts: &[String], flag: &str) {
    if parts.iter().any(|part| clean(part) != *part) {
        note(&format!("warning: control codes are spelled out. {flag} keeps the exact text."));
    }
}

/// Text on one line, where it cannot pass for the command's own next line.
pub(crate) fn one_line(text: &str) -> String {
    clean(&text.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// Gives a flag. Once it is raised, no data is printed and a reader is not waited for.
pub(crate) fn interruptible() -> &'static AtomicBool {
    INTERRUPTED.get_or_init(AtomicBool::default)
}

pub(crate) fn check_interruption() -> Result {
    INTERRUPTED.get().is_none_or(|flag| !flag.load(Relaxed)).ok_or(Failure::INTERRUPTED)
}

/// Prints text to standard output with no line end of its own.
pub(crate) fn text(text: &str) -> Result {
    check_interruption()?;
    write(io::stdout(), text).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Failure::CLOSED_PIPE,
        _ => Failure::other(format!("cannot write the output: {error}")),
    })
}

/// A write that waits for its reader cannot be cancelled, so an interruptible one has a thread.
fn write(mut stream: impl Write + Send + 'static, text: &str) -> io::Result<()> {
    let text = clean(text);
    let mut write = move || stream.write_all(text.as_bytes()).and_then(|()| stream.flush());
    progress::hidden(|| {
        if INTERRUPTED.get().is_none() {
            return write();
        }
        let (done, written) = mpsc::channel();
        thread::Builder::new().spawn(move || done.send(write()))?;
        loop {
            match written.recv_timeout(Duration::from_millis(100)) {
                Err(RecvTimeoutError::Timeout) if check_interruption().is_ok() => {}
                written => return written.map_err(io::Error::other)?,
            }
        }
    })
}

/// Prints text to standard output, and ends its last line.
pub(crate) fn line(line: &str) -> Result {
    text(&format!("{}\n", line.trim_suffix('\n')))
}

/// Prints JSON text on one line. Its value stays exactly the same.
pub(crate) fn raw_json(json: &str) -> Result {
    line(&json.replace(['\r', '\n'], " "))
}

pub(crate) fn json(value: &impl Serialize) -> Result {
    line(&serde_json::to_string(value).map_err(Failure::other)?)
}

/// Prints a line to standard error.
pub(crate) fn note(line: &str) {
    prompt(&format!("{line}\n"));
}

/// Prints to standard error with no line end.
pub(crate) fn prompt(text: &str) {
    write(io::stderr(), text).ok();
}

/// Prints rows in columns under a heading, or separated by tabs and with none if a program reads
/// them. At a terminal the last column is cut to fit.
pub(crate) fn table<const N: usize>(heading: [&str; N], rows: Vec<[String; N]>) -> Result {
    let mut rows: Vec<_> = rows.iter().map(|row| row.each_ref().map(|c| one_line(c))).collect();
    if !io::stdout().is_terminal() {
        return text(&rows.iter().map(|row| row.join("\t") + "\n").collect::<String>());
    }
    rows.insert(0, heading.map(String::from));
    // One very long cell is not to push every other row off the screen.
    const WIDEST: usize = 60;
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0).min(WIDEST)
    });
    let screen = usize::from(Term::stdout().size().1);
    let mut table = String::new();
    for row in &rows {
        let cells = row[..N - 1].iter().zip(widths);
        let start: String = cells
            .map(|(cell, width)| format!("{}  ", pad_str(cell, width, Alignment::Left, None)))
            .collect();
        let room = screen.saturating_sub(measure_text_width(&start)).max(20);
        table += format!("{start}{}", truncate_str(&row[N - 1], room, "...")).trim_end();
        table += "\n";
    }
    text(&table)
}
