//! The two output streams, and the footer of live progress that stays below what is written.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use console::{Style, Term};

static HAS_WRITTEN_OUTPUT: AtomicBool = AtomicBool::new(false);
static OUTPUT_ERROR: OnceLock<io::Error> = OnceLock::new();
static FOOTERS: Mutex<Footers> = Mutex::new(Footers {
    sections: BTreeMap::new(),
    drawn: 0,
});

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

impl Stream {
    pub fn is_terminal(self) -> bool {
        match self {
            Self::Out => io::stdout().is_terminal(),
            Self::Err => io::stderr().is_terminal(),
        }
    }

    /// Its reader has gone, or its disk is full.
    pub fn is_closed(self) -> bool {
        self == Self::Out && OUTPUT_ERROR.get().is_some()
    }

    /// An empty style that takes effect only if this stream has colours.
    pub fn style(self) -> Style {
        match self {
            Self::Out => Style::new().for_stdout(),
            Self::Err => Style::new().for_stderr(),
        }
    }

    /// Writes whole lines, above any footer. An error never stops a run: see [`lost_output`].
    pub fn write(self, lines: impl AsRef<[u8]>) {
        let mut footers = footers();
        if footers.drawn == 0 {
            // A pipe that is full must not hold up the other stream.
            drop(footers);
            return self.write_raw(lines.as_ref());
        }
        let own = super::progress_stream();
        let erased = footers.erase();
        if self == own {
            return own.write_raw(
                &[erased.as_bytes(), lines.as_ref(), footers.draw().as_bytes()].concat(),
            );
        }
        own.write_raw(erased.as_bytes());
        self.write_raw(lines.as_ref());
        own.write_raw(footers.draw().as_bytes());
    }

    fn write_raw(self, bytes: &[u8]) {
        match self {
            _ if bytes.is_empty() => {}
            Self::Out => write_with(|out| out.write_all(bytes)),
            Self::Err => drop(io::stderr().write_all(bytes)),
        }
    }
}

/// Writes to standard output through a buffer, with no regard for footers.
pub fn write_with(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
    HAS_WRITTEN_OUTPUT.store(true, Ordering::Relaxed);
    if OUTPUT_ERROR.get().is_none() {
        let mut out = BufWriter::new(io::stdout().lock());
        if let Err(error) = write(&mut out).and_then(|()| out.flush()) {
            OUTPUT_ERROR.get_or_init(|| error);
        }
    }
}

pub fn has_written_output() -> bool {
    HAS_WRITTEN_OUTPUT.load(Ordering::Relaxed)
}

/// Why output was lost, unless its reader wanted no more.
pub fn lost_output() -> Option<&'static io::Error> {
    OUTPUT_ERROR
        .get()
        .filter(|error| error.kind() != ErrorKind::BrokenPipe)
}

/// Some lines at the foot of the terminal, until it is dropped.
pub struct Footer(u64);

impl Footer {
    /// `None` unless progress goes to a terminal that can move its cursor.
    pub fn new() -> Option<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        if is_dumb || !super::progress_stream().is_terminal() {
            return None;
        }
        Some(Self(COUNT.fetch_add(1, Ordering::Relaxed)))
    }

    /// The lines must hold no control character but those of styles.
    pub fn show(&self, lines: Vec<String>) {
        let mut footers = footers();
        footers.sections.insert(self.0, lines);
        footers.redraw();
    }
}

impl Drop for Footer {
    fn drop(&mut self) {
        let mut footers = footers();
        footers.sections.remove(&self.0);
        footers.redraw();
    }
}

struct Footers {
    sections: BTreeMap<u64, Vec<String>>,
    /// How many lines are on the screen.
    drawn: usize,
}

fn footers() -> MutexGuard<'static, Footers> {
    FOOTERS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Footers {
    /// In one write, so that it does not flicker.
    fn redraw(&mut self) {
        let text = self.erase() + &self.draw();
        super::progress_stream().write_raw(text.as_bytes());
    }

    fn erase(&mut self) -> String {
        match std::mem::take(&mut self.drawn) {
            0 => String::new(),
            lines => format!("\r\x1b[{lines}A\x1b[J"),
        }
    }

    /// A line that wrapped, or scrolled off the top, could not be erased.
    fn draw(&mut self) -> String {
        let (rows, columns) = match super::progress_stream() {
            Stream::Out => Term::stdout().size(),
            Stream::Err => Term::stderr().size(),
        };
        let room = usize::from(rows).saturating_sub(2);
        let width = usize::from(columns).max(2) - 1;
        let share = (room / self.sections.len().max(1)).max(1);
        // The last line of a section sums it up.
        let ends =
            (self.sections.values()).map(|lines| &lines[lines.len().saturating_sub(share)..]);
        let mut text = String::new();
        for line in ends.flatten().take(room) {
            // Terminals disagree on the width of some characters, so wrapping is turned off too.
            text += &format!(
                "\x1b[?7l{}\x1b[?7h\n",
                console::truncate_str(line, width, "…")
            );
            self.drawn += 1;
        }
        text
    }
}
