//! Reads the log of V8's `--log-code`. These lines count:
//!
//! ```text
//! code-creation,TAG,KIND,TIME,ADDRESS,SIZE,NAME[,FUNCTION,MARKER]
//! script-source,ID,NAME,TEXT
//! code-source-info,ADDRESS,SCRIPT,START,END,POSITIONS,INLININGS,INLINED_FUNCTIONS
//! sfi-move,FROM,TO
//! ```

mod sources;
mod text;

use std::collections::BTreeSet;

use jitperf_lines::SourceFiles;
use sources::{Function, Sources};
use text::Row;

use crate::{Code, Positions};

/// As deep as a dump can have them. It also ends a cycle.
const DEEPEST: usize = 255;

struct Creation {
    kind: u8,
    address: usize,
    size: usize,
    /// Such as `JS:*`.
    prefix: String,
    name: String,
    function: Option<usize>,
}

/// The log of one isolate.
#[derive(Default)]
pub struct V8Log {
    sources: Sources,
    /// Code whose positions are about to come.
    waiting: Option<Creation>,
    /// The numbers of the kinds differ between versions, so they are learned.
    builtin_kind: Option<u8>,
    bytecode_kind: Option<u8>,
    kinds_with_positions: BTreeSet<u8>,
}

impl V8Log {
    /// Reads a line, and gives the code that is then known in full. A line that makes no sense is skipped.
    pub fn read(&mut self, line: &[u8], files: &dyn SourceFiles, take: &mut impl FnMut(Code<'_>)) {
        let Some([event, rest]) = text::fields(line) else { return };
        let _skipped = match event {
            b"code-creation" => self.creation(rest, take),
            b"code-source-info" => self.positions(rest, take),
            b"script-source" => text::fields(rest).and_then(|[id, name, text]| {
                text::number(id).map(|id| self.sources.add_script(id, name, text, files))
            }),
            b"sfi-move" => text::fields(rest)
                .and_then(|[from, to]| text::address(from).zip(text::address(to)))
                .map(|(from, to)| self.sources.move_function(from, to)),
            _ => None,
        };
    }

    fn creation(&mut self, line: &[u8], take: &mut impl FnMut(Code<'_>)) -> Option<()> {
        if let Some(earlier) = self.waiting.take().filter(|it| self.kinds_with_positions.contains(&it.kind)) {
            self.give(&earlier, 0, &Positions::default(), take);
        }
        let [tag, kind, _time, address, size, rest] = text::fields(line)?;
        // A function's name may hold commas.
        let mut last = rest.rsplitn(3, |&byte| byte == b',');
        let (marker, function, name) = match (last.next(), last.next().and_then(text::address), last.next()) {
            (Some(marker), Some(function), Some(name)) => (marker, Some(function), name),
            _ => (&[][..], None, rest),
        };
        // Newer versions add letters for variants of a tier.
        let tier =
            String::from_iter(['~', '^', '+', '*'].into_iter().find(|&it| marker.contains(&(it as u8))));
        let creation = Creation {
            kind: text::number(kind)?,
            address: text::address(address)?,
            size: text::number(size)?,
            prefix: format!("{}:{tier}", text::name(tag)),
            name: text::name(name),
            function,
        };
        if tag == b"Builtin" {
            self.builtin_kind.get_or_insert(creation.kind);
        } else if tier == "~" && self.builtin_kind != Some(creation.kind) {
            self.bytecode_kind = Some(creation.kind);
        }
        // WebAssembly never gets positions, and must not wait for them.
        if function.is_none() || !self.kinds_with_positions.contains(&creation.kind) {
            self.give(&creation, 0, &Positions::default(), take);
        }
        self.waiting = function.map(|_| creation);
        Some(())
    }

    fn positions(&mut self, line: &[u8], take: &mut impl FnMut(Code<'_>)) -> Option<()> {
        let [address, script, start, _end, rows, inlinings, inlined] = text::fields(line)?;
        let mut code = self.waiting.take_if(|code| Some(code.address) == text::address(address))?;
        self.kinds_with_positions.insert(code.kind);
        let start = text::number(script).zip(text::number(start));
        let outer = self.sources.add_function(code.function?, &code.name, start);
        code.name.clone_from(&outer.name);
        let unknown = Function::default();
        let named = |function: &Function| match &*function.name {
            "" => format!("{}(inlined)", code.prefix),
            name => format!("{}{name}", code.prefix),
        };
        let find =
            |address| text::address(address).and_then(|it| self.sources.function(it)).unwrap_or(&unknown);
        let inlined: Vec<_> =
            inlined.split(|&byte| byte == b'S').skip(1).map(find).map(|it| (it, named(it))).collect();
        let (outer, inlinings) = ((&*outer, named(&outer)), text::rows(inlinings, b'F').collect::<Vec<_>>());

        let stack_at = |row: &Row| {
            let (mut frames, mut place) = (Vec::new(), row);
            while let Some(index) = place.inlining {
                let call = inlinings.get(index as usize).filter(|_| frames.len() < DEEPEST)?;
                let (function, name) =
                    call.first.map_or(Some(&outer), |index| inlined.get(index as usize))?;
                frames.push(function.frame(name, place.source_offset));
                place = call;
            }
            frames.push(outer.0.frame(&outer.1, place.source_offset));
            Some(frames)
        };
        let mut positions = Positions::default();
        // A trampoline into the interpreter is of a builtin's kind, and its positions are those of the bytecode.
        for row in text::rows(rows, b'C').filter(|_| !self.is_interpreted(&code)) {
            let frames = stack_at(&row).unwrap_or_else(|| vec![outer.0.frame(&outer.1, None)]);
            if let Some(offset) = row.first.filter(|&offset| (offset as usize) < code.size) {
                positions.push(offset, frames.into_iter().rev());
            }
        }
        self.give(&code, outer.0.first_line, &positions, take);
        Some(())
    }

    fn is_interpreted(&self, code: &Creation) -> bool {
        [self.builtin_kind, self.bytecode_kind].contains(&Some(code.kind))
    }

    fn give(
        &self,
        code: &Creation,
        first_line: u32,
        positions: &Positions<'_>,
        take: &mut impl FnMut(Code<'_>),
    ) {
        if Some(code.kind) != self.bytecode_kind {
            let name = &format!("{}{}", code.prefix, code.name);
            take(Code { name, address: code.address, size: code.size, first_line, positions });
        }
    }
}
