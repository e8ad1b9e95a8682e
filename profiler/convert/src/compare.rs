//! `jitperf compare`: compares jitperf's unwinder with perf's, sample by sample.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use jitperf_code::text::{printable_bytes, printable_path};
use jitperf_perf_data::{Attr, Recording};
use jitperf_profile::{Error, InFile, ReadOptions, Result, share};

use crate::inject::{StackCopies, inject};

/// A frame as `perf script` prints it.
#[derive(Clone, Debug)]
struct ScriptFrame {
    name: String,
    /// The offset in the function, or in the file if the function has no name.
    offset: u64,
}

/// Stacks, leaf first, by the thread and the time of their sample.
type ScriptStacks = BTreeMap<String, Vec<ScriptFrame>>;

/// A sample on which jitperf and the perfs do not agree.
#[derive(Clone, Debug)]
pub struct Disagreement {
    sample: String,
    /// How many frames the stacks share. The two lists below start with the last of those.
    shared: usize,
    ours: Vec<ScriptFrame>,
    theirs: Vec<ScriptFrame>,
}

/// The result of [`compare`]. It displays as the figures.
#[derive(Clone, Debug, Default)]
pub struct Comparison {
    /// All samples.
    pub samples: u64,
    /// Samples on which the perfs agree with one another. The next three figures divide these.
    pub agreed: u64,
    /// jitperf gives the same stack.
    pub equal: u64,
    /// jitperf gives the same stack, and further callers.
    pub extended: u64,
    /// jitperf gives another stack, or a shorter one.
    pub disagreements: Vec<Disagreement>,
}

/// Has each of `perfs` unwind a recording that has stack copies, and compares their stacks with jitperf's.
pub fn compare(input: &Path, perfs: &[PathBuf], options: &ReadOptions) -> Result<Comparison> {
    let first_perf = perfs.first().ok_or_else(|| Error::new(input, "no perf to compare with"))?;
    let directory = tempfile::tempdir().in_file(&std::env::temp_dir())?;
    let kept = directory.path().join("kept.data");
    inject(input, &kept, options, StackCopies::Keep)?;
    if !Recording::open(&kept)?.schema.attrs().iter().any(Attr::copies_stacks) {
        return Err(Error::new(
            input,
            "the samples hold no stacks to unwind; record with `perf record --call-graph dwarf`",
        ));
    }
    let resolved = directory.path().join("resolved.data");
    inject(input, &resolved, options, StackCopies::Unwind)?;
    let of_perfs = perfs.iter().map(|perf| run_script(perf, &kept)).collect::<Result<Vec<_>>>()?;

    let mut comparison = Comparison::default();
    for (sample, ours) in run_script(first_perf, &resolved)? {
        comparison.samples += 1;
        if let Some(theirs) = agreed_stack(&of_perfs, &sample) {
            comparison.add_agreed(sample, &ours, theirs);
        }
    }
    Ok(comparison)
}

/// The sample's stack, if all perfs give the same.
fn agreed_stack<'a>(of_perfs: &'a [ScriptStacks], sample: &str) -> Option<&'a [ScriptFrame]> {
    let mut stacks = of_perfs.iter().map(|stacks| stacks.get(sample).map_or(&[][..], Vec::as_slice));
    let first = stacks.next()?;
    let all_agree =
        stacks.all(|other| other.len() == first.len() && shared_frames(other, first) == first.len());
    all_agree.then_some(first)
}

impl Comparison {
    fn add_agreed(&mut self, sample: String, ours: &[ScriptFrame], theirs: &[ScriptFrame]) {
        self.agreed += 1;
        let shared = shared_frames(ours, theirs);
        if shared < theirs.len() {
            let last_shared = shared.saturating_sub(1);
            self.disagreements.push(Disagreement {
                sample,
                shared,
                ours: ours[last_shared..].to_vec(),
                theirs: theirs[last_shared..].to_vec(),
            });
        } else if ours.len() > shared {
            self.extended += 1;
        } else {
            self.equal += 1;
        }
    }
}

/// How many frames are the same, from the leaf on.
fn shared_frames(a: &[ScriptFrame], b: &[ScriptFrame]) -> usize {
    // Unwinders differ on whether a caller's address is that of the call or of the byte after it.
    a.iter().zip(b).take_while(|(a, b)| a.name == b.name && a.offset.abs_diff(b.offset) <= 1).count()
}

fn run_script(perf: &Path, recording: &Path) -> Result<ScriptStacks> {
    let mut child = Command::new(perf)
        .args("script --ns --no-inline --max-stack 8000 -F tid,time,ip,sym,symoff -i".split(' '))
        .arg(recording)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .in_file(perf)?;
    let output = child.stdout.take().expect("the output is piped");
    let stacks = parse_script(BufReader::new(output)).in_file(perf)?;
    let status = child.wait().in_file(perf)?;
    if !status.success() {
        return Err(Error::new(perf, format!("`script -i {}` failed: {status}", printable_path(recording))));
    }
    Ok(stacks)
}

/// A line `TID TIME:` starts a sample, and each of its frames follows on a line that starts with a tab.
fn parse_script(output: impl BufRead) -> io::Result<ScriptStacks> {
    let mut stacks = ScriptStacks::new();
    let mut sample = String::new();
    for line in output.split(b'\n') {
        let line = line?;
        if let Some(frame) = line.strip_prefix(b"\t") {
            stacks.entry(sample.clone()).or_default().extend(parse_frame(&printable_bytes(frame)));
        } else if !line.is_empty() {
            let heading = printable_bytes(line.trim_ascii());
            let words: Vec<_> = heading.trim_end_matches(':').split_whitespace().collect();
            sample = words.join(" at ");
            stacks.insert(sample.clone(), Vec::new());
        }
    }
    Ok(stacks)
}

fn parse_frame(line: &str) -> Option<ScriptFrame> {
    let (address, name) = line.trim().split_once(' ')?;
    let (name, offset) = name.rsplit_once("+0x").unwrap_or((name, address));
    // Only the frames in user space are unwound, and perf may leave the kernel's out.
    if u64::from_str_radix(address, 16).ok()?.cast_signed() < 0 {
        return None;
    }
    // libunwind ends a stack with an address of -1.
    let offset = u64::from_str_radix(offset, 16).ok().filter(|&offset| offset != u64::MAX)?;
    Some(ScriptFrame { name: name.to_owned(), offset })
}

impl fmt::Display for Disagreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 4;
        write!(f, "thread {}, after {} shared frames:", self.sample, self.shared)?;
        for (unwinder, frames) in [("jitperf", &self.ours), ("perf", &self.theirs)] {
            let shown: Vec<_> = frames
                .iter()
                .take(SHOWN)
                .map(|frame| format!("{}+{:#x}", frame.name, frame.offset))
                .collect();
            write!(f, "\n  {unwinder:<8}{}", shown.join(" < "))?;
            if frames.len() > SHOWN {
                f.write_str(" < ...")?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { samples, agreed, equal, extended, .. } = *self;
        let different = self.disagreements.len() as u64;
        writeln!(f, "{samples} samples; the perfs agree with one another on {agreed}")?;
        write!(
            f,
            "of those, jitperf equals {equal}, extends {extended} and differs on {different} ({})",
            share(different, agreed)
        )
    }
}
