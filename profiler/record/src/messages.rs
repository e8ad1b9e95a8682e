use std::fmt::{self, Display};
use std::io::Write;

/// Where messages for the user go. A closed terminal must not cost the recording, so errors are ignored.
pub(crate) struct Messages<'a>(pub(crate) &'a mut dyn Write);

impl Messages<'_> {
    pub(crate) fn say(&mut self, message: impl Display) {
        self.show(format_args!("jitperf: {message}"));
    }

    pub(crate) fn warn(&mut self, message: impl Display) {
        self.say(format_args!("warning: {message}"));
    }

    /// In one write, since the program may share the terminal.
    pub(crate) fn show(&mut self, text: impl Display) {
        let _ = self.0.write_all(format!("{}\n", text.to_string().trim_end()).as_bytes());
    }
}

/// Displays a number of bytes.
pub(crate) struct Size(pub(crate) u64);

impl Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            ..1_000_000 => write!(f, "{:.1} kB", self.0 as f64 / 1e3),
            _ => write!(f, "{:.1} MB", self.0 as f64 / 1e6),
        }
    }
}
