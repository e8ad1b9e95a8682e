//! What a conversion or a check has to tell the user.

use std::fmt;
use std::path::{Path, PathBuf};

use jitperf_code::text::counted;

use crate::error::write_place;

/// Something wrong with a file, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// Whether names or stacks suffer. Other findings are quirks that jitperf makes up for.
    pub is_fault: bool,
    /// The file.
    pub file: PathBuf,
    /// Where in the file, if it is one place.
    pub offset: Option<u64>,
    /// What is wrong.
    pub cause: String,
    /// What to do.
    pub remedy: String,
}

impl Finding {
    /// A finding that costs names or stacks.
    pub fn fault(file: &Path, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            is_fault: true,
            file: file.to_owned(),
            offset: None,
            cause: cause.into(),
            remedy: remedy.into(),
        }
    }

    /// A finding that jitperf makes up for.
    pub(crate) fn quirk(file: &Path, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { is_fault: false, ..Self::fault(file, cause, remedy) }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_place(f, &self.file, self.offset)?;
        write!(f, "{}\n  remedy: {}", self.cause, self.remedy)
    }
}

/// How well a recording's samples came out. It displays as the faults, then a line or two of figures.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// All samples.
    pub samples: u64,
    /// Samples whose innermost function has a name, and all JIT code too. A file's name does not count.
    pub named: u64,
    /// Samples with a stack in user space.
    pub with_stack: u64,
    /// Stacks that reach the root of their thread or their fiber.
    pub whole: u64,
    /// Stacks that were deeper than the recorded copy.
    pub cut_short: u64,
    /// Stacks that pass through a frame with no unwind rule, by its frame pointer.
    pub by_frame_pointer: u64,
    /// Stacks in which a caller was found by a search, and checked against the code and other samples.
    pub inferred: u64,
    /// The frames of the deepest stack.
    pub deepest: usize,
    /// Records that the kernel dropped while recording.
    pub lost: u64,
    /// Functions in the dumps and perf maps.
    pub functions: u64,
    /// What is wrong with the recording and the files that it needs.
    pub findings: Vec<Finding>,
}

impl Summary {
    /// The figures alone.
    pub fn figures(&self) -> String {
        let mut text = counted(self.samples, "sample");
        if self.samples > 0 {
            text += &format!(", {} named", share(self.named, self.samples));
        }
        if self.with_stack > 0 {
            let whole = share(self.whole, self.with_stack);
            let cut = share(self.cut_short, self.with_stack);
            text += &format!("; stacks: {whole} whole, {cut} cut short");
        }
        if self.by_frame_pointer > 0 {
            text += &format!(", {} partly by frame pointer", share(self.by_frame_pointer, self.with_stack));
        }
        if self.inferred > 0 {
            text += &format!(", {} inferred", share(self.inferred, self.with_stack));
        }
        if self.functions > 0 {
            text += &format!("; {} logged", counted(self.functions, "JIT function"));
        }
        text
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 10;
        let mut faults = self.findings.iter().filter(|finding| finding.is_fault);
        for fault in faults.by_ref().take(SHOWN) {
            writeln!(f, "warning: {fault}")?;
        }
        let more = faults.count();
        if more > 0 {
            writeln!(f, "warning: {more} more; `jitperf check` lists them all")?;
        }
        f.write_str(&self.figures())
    }
}

/// A percentage that shows 0 or 100 only when it is exactly that.
pub fn share(part: u64, total: u64) -> String {
    match part {
        0 => "0%".to_owned(),
        _ if part >= total => "100%".to_owned(),
        _ => format!("{:.1}%", (100.0 * part as f64 / total as f64).clamp(0.1, 99.9)),
    }
}
