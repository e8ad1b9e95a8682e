//! Compares jitperf's unwinder with perf's, sample by sample.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use jitperf_code::text::{printable_bytes, printable_path};
use jitperf_perf_data::{Attr, Recording};
use jitperf_profile::{Error, InFile, ReadOptions, Result, share};

use crate::inject::{StackCopies, inject};

/// A frame as `perf script` prints it: a function and an offset in it, or no name and an offset in a file.
#[derive(Clone, Debug)]
struct Frame(String, u64);

/// Stacks, leaf first, by the thread and time that head them.
type Stacks = BTreeMap<String, Vec<Frame>>;

/// A sample on which jitperf and the perfs do not agree.
#[derive(Clone, Debug)]
pub struct Disagreement {
    sample: String,
    /// Whose each stack is, and its frames from the last one that all share.
    stacks: Vec<(String, Vec<Frame>)>,
    shared: usize,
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
    let reader = perfs.first().ok_or_else(|| Error::new(input, "no perf to compare with"))?;
    let directory = tempfile::tempdir().in_file(&std::env::temp_dir())?;
    let [resolved, kept] = ["resolved.data", "kept.data"].map(|name| directory.path().join(name));
    inject(input, &kept, options, StackCopies::Keep)?;
    if !Recording::open(&kept)?.schema.attrs().iter().any(Attr::copies_stacks) {
        return Err(Error::new(
            input,
            "the samples hold no stacks to unwind; record with `perf record --call-graph dwarf`",
        ));
    }
    inject(input, &resolved, options, StackCopies::Unwind)?;
    let theirs = perfs.iter().map(|perf| stacks(perf, &kept)).collect::<Result<Vec<_>>>()?;

    let mut comparison = Comparison::default();
    for (sample, ours) in stacks(reader, &resolved)? {
        comparison.samples += 1;
        let theirs: Vec<_> =
            theirs.iter().map(|stacks| stacks.get(&sample).map_or(&[][..], Vec::as_slice)).collect();
        let agreed = theirs[0];
        if theirs
            .iter()
            .any(|other| other.len() != agreed.len() || shared_frames(other, agreed) < agreed.len())
        {
            continue;
        }
        comparison.agreed += 1;
        let shared = shared_frames(&ours, agreed);
        if shared < agreed.len() {
            let from_shared = |stack: &[Frame]| stack[shared.saturating_sub(1)..].to_vec();
            let stacks = vec![("jitperf".into(), from_shared(&ours)), ("perf".into(), from_shared(agreed))];
            comparison.disagreements.push(Disagreement { sample, stacks, shared });
        } else if ours.len() > shared {
            comparison.extended += 1;
        } else {
            comparison.equal += 1;
        }
    }
    Ok(comparison)
}

/// Unwinders differ on whether a caller's address is that of the call or of the byte after it.
fn shared_frames(a: &[Frame], b: &[Frame]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a.0 == b.0 && a.1.abs_diff(b.1) <= 1).count()
}

fn stacks(perf: &Path, recording: &Path) -> Result<Stacks> {
    let mut command = Command::new(perf);
    command
        .args("script --ns --no-inline --max-stack 8000 -F tid,time,ip,sym,symoff -i".split(' '))
        .arg(recording);
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().in_file(perf)?;
    let (mut stacks, mut sample) = (Stacks::new(), String::new());
    for line in child.stdout.take().into_iter().flat_map(|out| BufReader::new(out).split(b'\n')) {
        let line = line.in_file(perf)?;
        match line.strip_prefix(b"\t") {
            Some(frame) => {
                stacks.entry(sample.clone()).or_default().extend(parse_frame(&printable_bytes(frame)))
            }
            None if line.is_empty() => {}
            None => {
                sample = printable_bytes(line.trim_ascii())
                    .trim_end_matches(':')
                    .split_whitespace()
                    .collect::<Vec<_>>()
                    .join(" at ");
                stacks.insert(sample.clone(), Vec::new());
            }
        }
    }
    let status = child.wait().in_file(perf)?;
    if status.success() {
        Ok(stacks)
    } else {
        Err(Error::new(perf, format!("`script -i {}` failed: {status}", printable_path(recording))))
    }
}

fn parse_frame(line: &str) -> Option<Frame> {
    let (address, name) = line.trim().split_once(' ')?;
    let (name, offset) = name.rsplit_once("+0x").unwrap_or((name, address));
    // libunwind ends a stack with an address of -1.
    Some(Frame(name.to_owned(), u64::from_str_radix(offset, 16).ok().filter(|&offset| offset != u64::MAX)?))
}

impl fmt::Display for Disagreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 4;
        write!(f, "thread {}, after {} shared frames:", self.sample, self.shared)?;
        for (owner, frames) in &self.stacks {
            let shown: Vec<_> =
                frames.iter().take(SHOWN).map(|Frame(name, offset)| format!("{name}+{offset:#x}")).collect();
            write!(
                f,
                "\n  {owner:<8}{}{}",
                shown.join(" < "),
                if frames.len() > SHOWN { " < ..." } else { "" }
            )?;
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
