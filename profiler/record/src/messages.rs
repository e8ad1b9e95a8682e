use std::fmt::{self, Display};
use std::io::Write;

/// Where messages for the user go. A closed terminal must not cost the recording, so errors are ignored.
pub struct Messages<'a>(pub &'a mut dyn Write);

impl Messages<'_> {
    /// Shows a line that starts with `jitperf: `.
    pub fn say(&mut self, message: impl Display) {
        self.show(format_args!("jitperf: {message}"));
    }

    /// Shows a line that starts with `jitperf: warning: `.
    pub fn warn(&mut self, message: impl Display) {
        self.say(format_args!("warning: {message}"));
    }

    /// Shows the text in one write, since the program may share the terminal.
    pub fn show(&mut self, text: impl Display) {
        let _ = self.0.write_all(format!("{}\n", text.to_string().trim_end()).as_bytes());
    }
}

/// Displays a number of bytes.
pub struct Size(pub u64);

impl Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            ..1_000_000 => write!(f, "{:.1} kB", self.0 as f64 / 1e3),
            _ => write!(f, "{:.1} MB", self.0 as f64 / 1e6),
        }
    }
}
