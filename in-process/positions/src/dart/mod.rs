//! Reads the log of Dart's `--disassemble-optimized --trace-source-positions`. These lines count:
//!
//! ```text
//! Code for optimized function 'LIBRARY_Class_member' (KIND) {
//!         ;; B5
//!         ;; Inlined [Class.callee -> Class.its_callee]
//!         ;; goto:32 B7
//! 0xADDRESS    INSTRUCTION
//! Source positions for function 'LIBRARY_Class_member' {
//! FIRST-LAST: Function 'member': KIND.@OFFSETFunction 'callee':.@OFFSET
//! }
//! ```

mod flow;
mod names;
mod sources;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flow::Flow;
use names::Names;
use sources::{Source, Sources};

use crate::{Code, Frame, Positions};

/// As deep as a dump can have them.
const DEEPEST: usize = 255;

/// The log of a process.
#[derive(Default)]
pub struct DartLog {
    names: Names,
    sources: Sources,
    /// In the function that is being listed, the callees of each function. The outermost is the empty name.
    callees: BTreeMap<String, BTreeSet<String>>,
    flow: Flow,
    /// The function whose positions are being listed.
    listed: Option<Listed>,
}

struct Listed {
    source: Option<Arc<Source>>,
    code: Option<DartCode>,
    /// The index of each of the code's functions, by its qualified name.
    indices: BTreeMap<String, usize>,
}

/// An optimised function, with its positions.
pub struct DartCode {
    address: usize,
    size: usize,
    /// The first is the code's own.
    functions: Vec<(String, Option<Arc<Source>>)>,
    /// By offset in the code, the frames from the outermost on.
    rows: Vec<(u32, Vec<Place>)>,
}

/// The index of a function, and an offset in its source.
type Place = (usize, Option<u32>);

impl DartLog {
    /// Notes a line of the perf map, which comes before the function's listing.
    pub fn named(&mut self, name: &[u8], address: usize, size: usize) {
        self.names.add(name, address, size);
    }

    /// Reads a line, and gives the function that it completes. A line that makes no sense is skipped.
    pub fn read(&mut self, line: &[u8]) -> Option<DartCode> {
        let line = str::from_utf8(line).ok()?.trim_ascii();
        if let Some(instruction) = line.strip_prefix("0x") {
            self.flow.instruction(usize::from_str_radix(instruction.split_once(' ')?.0, 16).ok()?);
        } else if let Some(chain) = line.strip_prefix(";; Inlined [").and_then(|rest| rest.strip_suffix(']'))
        {
            chain.split(" -> ").fold("", |caller, callee| {
                self.callees.entry(caller.to_owned()).or_default().insert(callee.to_owned());
                callee
            });
        } else if let Some(comment) = line.strip_prefix(";; ") {
            self.flow.comment(comment);
        } else if line.starts_with("Code for ") {
            (self.callees, self.flow, self.listed) = Default::default();
        } else if let Some(name) = line.strip_prefix("Source positions for function '") {
            let library = name.find(".dart_").map(|end| &name[..end + ".dart".len()]);
            let source = library.and_then(|uri| self.sources.of_library(uri));
            self.listed = Some(Listed { source, code: None, indices: BTreeMap::new() });
        } else if line == "}" {
            self.flow.comment("");
            let mut code = self.listed.take()?.code?;
            self.flow.settle(&mut code);
            return Some(code);
        } else {
            self.position(line);
        }
        None
    }

    fn position(&mut self, line: &str) -> Option<()> {
        let (listed, (range, frames)) = (self.listed.as_mut()?, line.split_once(": Function '")?);
        let start = usize::from_str_radix(range.split_once('-')?.0, 16).ok()?;
        if listed.code.is_none() {
            let (size, name) = self.names.take_code(start)?;
            let functions = vec![(name, listed.source.clone())];
            listed.code = Some(DartCode { address: start, size, functions, rows: Vec::new() });
        }
        let code = listed.code.as_mut()?;
        let offset = start.checked_sub(code.address).filter(|&offset| offset < code.size)?;
        let (mut stack, mut caller) = (Vec::new(), "");
        for frame in frames.split("Function '").take(DEEPEST) {
            let (member, rest) = frame.rsplit_once("':")?;
            let source_offset = rest.rsplit_once('@').and_then(|(_, digits)| digits.parse().ok());
            let mut index = 0;
            if !stack.is_empty() {
                let is_it =
                    |callee: &&String| callee.strip_suffix(member).is_some_and(|it| it.ends_with('.'));
                let mut callees = self.callees.get(caller).into_iter().flatten().filter(is_it);
                // A call may be inlined once for each of several classes.
                caller = callees.next().filter(|_| callees.next().is_none()).map_or(member, String::as_str);
                index = *listed.indices.entry(caller.to_owned()).or_insert_with(|| {
                    let name = self.names.in_full(&names::as_in_map(caller));
                    // A library with a name is not among those that have been read.
                    let source = self.sources.of_member(caller).filter(|_| !name.starts_with("*dart."));
                    code.functions.push((name, source));
                    code.functions.len() - 1
                });
            }
            stack.push((index, source_offset));
        }
        code.rows.push((offset as u32, stack));
        Some(())
    }
}

impl DartCode {
    fn line_and_column(&self, (index, offset): Place) -> (u32, u32) {
        self.functions[index].1.as_ref().zip(offset).map_or((0, 0), |(source, at)| source.lines.place(at))
    }

    /// Gives it in the form that is logged.
    pub fn with(&self, take: impl FnOnce(Code<'_>)) {
        let frame = |&(index, offset): &Place| {
            let (name, source) = &self.functions[index];
            let (line, column) = self.line_and_column((index, offset));
            Frame { name, file: source.as_ref().map_or("", |it| &it.path), first_line: 0, line, column }
        };
        let mut positions = Positions::default();
        self.rows.iter().for_each(|(offset, stack)| positions.push(*offset, stack.iter().map(frame)));
        let Self { address, size, .. } = *self;
        take(Code { name: &self.functions[0].0, address, size, first_line: 0, positions: &positions });
    }
}
