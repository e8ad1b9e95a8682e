//! `/tmp/perf-PID.map`: one function a line, as `START SIZE NAME` in hexadecimal, with no times or code.

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;

use jitperf_cfi::Cpu;

use super::{FunctionId, MAX_CODE_SIZE, Placement};
use crate::Finding;
use crate::summary::Tally;
use crate::text::printable_bytes;

const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";

pub(crate) struct PerfMap {
    pub(crate) bytes: Vec<u8>,
    /// Where each function's name is in `bytes`, and its size.
    functions: Vec<(Range<usize>, u32)>,
    pub(super) placements: Vec<Placement>,
    pub(crate) findings: Vec<Finding>,
}

impl PerfMap {
    pub(crate) fn parse(path: &Path, bytes: Vec<u8>) -> Self {
        let (mut functions, mut placements) = (Vec::new(), Vec::new());
        let mut malformed = Tally::default();
        let mut offset = if bytes.starts_with(UTF8_MARK) { UTF8_MARK.len() } else { 0 };
        for line in bytes[offset..].split(|&byte| matches!(byte, b'\n' | b'\r')) {
            let text = line.trim_ascii_end();
            if let Some((start, size, name)) = fields(text) {
                let function = FunctionId { source: 0, index: functions.len() as u32 };
                placements.push(Placement { start, size, pid: 0, time: 0, function });
                functions.push((offset + text.len() - name.len()..offset + text.len(), size));
            } else if !text.is_empty() && !text.starts_with(b"#") {
                malformed.add(offset as u64);
            }
            offset += line.len() + 1;
        }
        let remedy = format!(
            "write UTF-8 lines of `START SIZE NAME`, in hexadecimal, up to {} MiB",
            MAX_CODE_SIZE >> 20
        );
        let findings = malformed.finding("line", |count| {
            Finding::fault(path, format!("{count} not understood, skipped"), remedy)
        });
        Self { bytes, functions, placements, findings: findings.into_iter().collect() }
    }

    pub(crate) fn function_count(&self) -> u32 {
        self.functions.len() as u32
    }

    pub(crate) fn name(&self, function: u32) -> Cow<'_, str> {
        printable_bytes(&self.bytes[self.functions[function as usize].0.clone()])
    }

    /// `python -X perf` names copies of one short trampoline, which in some versions keeps no frame pointer.
    pub(super) fn known_code(&self, cpu: Cpu, function: u32) -> Option<&'static [u8]> {
        let (name, size) = &self.functions[function as usize];
        let mut trampolines = crate::arch::cpython_trampolines(cpu).iter().copied();
        trampolines.find(|code| code.len() == *size as usize && self.bytes[name.clone()].starts_with(b"py::"))
    }
}

fn fields(line: &[u8]) -> Option<(u64, u32, &[u8])> {
    let (start, rest) = hexadecimal(line)?;
    let (size, name) = hexadecimal(rest)?;
    (size <= MAX_CODE_SIZE as u64).then(|| (start, size as u32, name.trim_ascii_start()))
}

/// The number at the start of `text`, which must have something after it.
fn hexadecimal(text: &[u8]) -> Option<(u64, &[u8])> {
    let text = text.trim_ascii_start();
    let (number, rest) = text.split_at(text.iter().position(u8::is_ascii_whitespace)?);
    let digits = number.strip_prefix(b"0x").or(number.strip_prefix(b"0X")).unwrap_or(number);
    Some((u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?, rest))
}
