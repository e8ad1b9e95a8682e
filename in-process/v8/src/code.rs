//! Machine code, and the frames of the source that each of its instructions runs in.

use std::sync::Arc;

use jitperf_lines::{Place, SourceFiles};
use jitperf_sampler::PAGE_SIZE;

use crate::heap::Heap;
use crate::positions::{self, BytecodeSizes, Position};
use crate::{Function, Scripts};

/// An `InstructionStream` leads to its `Code`, and that has the address of the first instruction.
const CODE_OF_STREAM: usize = 8;
const INSTRUCTION_START: usize = 40;
const HEADER_ALIGNMENT: u64 = 16;
const KIND_MASK: u32 = 15;
/// The header of larger code is not found from its end.
const LARGEST_CODE: u64 = 1 << 20;

const BYTECODE_LENGTH: usize = 8;
/// Newer versions have a `SharedFunctionInfoWrapper` in the deoptimisation data.
const SHARED_IN_WRAPPER: usize = 8;
/// An inlining is the position of the call, and the index of the callee among the literals or else -1.
const INLINING_SIZE: usize = 16;
/// As deep as a dump can have inlined calls. It also ends a cycle.
const DEEPEST: usize = 255;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodeKind {
    Baseline,
    Maglev,
    TurboFan,
    RegExp,
    /// The only builtins in the heap are the copies of the interpreter's entry that a flag makes.
    Builtin,
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Code {
    pub start: u64,
    pub size: u32,
    pub kind: CodeKind,
    /// The deoptimisation data, or baseline code's bytecode.
    data: u64,
    positions: u64,
}

/// A place in one function's source.
pub struct SourceFrame<'a> {
    /// With the tier, as in `JS:*parse /app/a.js:3:11`.
    pub name: &'a str,
    pub first_line: u32,
    pub place: Place<'a>,
}

/// The functions that have gone into some code, and where in it each is.
pub struct CodeSource {
    outer: NamedFunction,
    inlinings: Vec<Inlining>,
    rows: Vec<(u32, Position)>,
}

struct NamedFunction {
    name: String,
    function: Arc<Function>,
}

struct Inlining {
    call: Position,
    /// `None` if the callee cannot be read.
    callee: Option<NamedFunction>,
}

impl Function {
    /// The name under which the function is logged. `tier` is the sign that V8 has for it.
    pub fn logged_name(&self, tier: char) -> String {
        format!("{}:{tier}{}", if self.is_top_level { "Script" } else { "JS" }, self.name)
    }
}

impl NamedFunction {
    fn frame(&self, position: Position) -> SourceFrame<'_> {
        let place = self.function.place(position.offset());
        SourceFrame { name: &self.name, first_line: self.function.first_line, place }
    }
}

impl CodeSource {
    pub fn name(&self) -> &str {
        &self.outer.name
    }

    pub fn first_line(&self) -> u32 {
        self.outer.function.first_line
    }

    /// Each offset at which the frames change, with the frames from there on. The outermost comes first.
    pub fn rows(&self) -> impl Iterator<Item = (u32, Vec<SourceFrame<'_>>)> {
        let unknown = || vec![self.outer.frame(Position(0))];
        self.rows
            .iter()
            .map(move |&(offset, position)| (offset, self.frames_at(position).unwrap_or_else(unknown)))
    }

    fn frames_at(&self, mut position: Position) -> Option<Vec<SourceFrame<'_>>> {
        let mut frames = Vec::new();
        while let Some(index) = position.inlining() {
            let inlining = self.inlinings.get(index).filter(|_| frames.len() < DEEPEST)?;
            frames.push(inlining.callee.as_ref()?.frame(position));
            position = inlining.call;
        }
        frames.push(self.outer.frame(position));
        frames.reverse();
        Some(frames)
    }
}

impl Heap {
    /// The code that has an instruction at this address. Its header is the last before the address.
    pub fn code_around(&mut self, address: u64) -> Option<Code> {
        let mut end = address & !(HEADER_ALIGNMENT - 1);
        while address - end < LARGEST_CODE {
            let start = end.checked_sub(1)? & !(PAGE_SIZE as u64 - 1);
            let bytes = self.bytes(start, (end - start) as usize)?;
            for (index, piece) in
                bytes.as_chunks::<{ HEADER_ALIGNMENT as usize }>().0.iter().enumerate().rev()
            {
                // Few instructions pass for a pointer, which has 48 bits.
                let map = u64::from_ne_bytes(*piece.first_chunk()?);
                if map >> 48 == 0
                    && self.type_by_map(map) == Some(self.layout.types.instruction_stream)
                    && let Some(code) =
                        self.code_at(start + HEADER_ALIGNMENT * index as u64 + self.layout.code.header_size)
                {
                    return Some(code).filter(|code| address.wrapping_sub(code.start) <= code.size.into());
                }
            }
            end = start;
        }
        None
    }

    /// The code whose first instruction is at this address.
    pub fn code_at(&mut self, start: u64) -> Option<Code> {
        let types = &self.layout.types;
        let header = start.checked_sub(self.layout.code.header_size)?;
        let mut object = self.object_of_type(header | 1, types.instruction_stream)?;
        if object.instance_type != types.code {
            object = self.object_of_type(object.word(CODE_OF_STREAM), types.code)?;
            if object.word(INSTRUCTION_START) != start {
                return None;
            }
        }
        let layout = &self.layout.code;
        let kind = object.int(layout.flags) & KIND_MASK;
        let kind = match kind.checked_sub(layout.baseline_kind) {
            Some(0) => CodeKind::Baseline,
            Some(1) => CodeKind::Maglev,
            Some(2) => CodeKind::TurboFan,
            _ if kind == layout.regexp_kind => CodeKind::RegExp,
            _ if kind + 1 == layout.regexp_kind => CodeKind::Builtin,
            _ => CodeKind::Other,
        };
        let (data, positions) = (object.word(layout.data), object.word(layout.data + 8));
        Some(Code { start, size: object.int(layout.size), kind, data, positions })
    }

    pub fn instructions_of(&self, code: &Code) -> Option<Vec<u8>> {
        self.bytes(code.start, code.size as usize)
    }

    /// The `BytecodeArray` from which baseline code has been made.
    pub fn bytecode_of_baseline(&mut self, code: &Code) -> Option<u64> {
        self.bytecode_in(code.data)
    }

    /// The `SharedFunctionInfo` from which optimised code has been made.
    pub fn shared_of_optimised(&mut self, code: &Code) -> Option<u64> {
        let pointer = self.element(code.data, self.layout.code.function)?;
        let object = self.object(pointer)?;
        let is_wrapper = object.instance_type != self.layout.types.shared_function_info;
        Some(if is_wrapper { object.word(SHARED_IN_WRAPPER) } else { object.pointer() })
    }

    /// The positions of baseline code, which are those of its bytecode.
    fn baseline_rows(&mut self, code: &Code, sizes: &BytecodeSizes) -> Option<Vec<(u32, Position)>> {
        let pointer = self.bytecode_of_baseline(code)?;
        let bytecode = self.object(pointer)?;
        let length = usize::try_from(bytecode.small_integer(BYTECODE_LENGTH)?).ok()?;
        let instructions = self.bytes(bytecode.address + self.layout.bytecode_start, length)?;
        let offsets = sizes.pair_offsets(&instructions, &self.byte_array(code.positions)?)?;
        let table = self.byte_array(bytecode.word(self.layout.bytecode_positions))?;
        let in_code = |(offset, position)| {
            let (_, in_code) =
                offsets.get(offsets.partition_point(|&(in_bytecode, _)| in_bytecode < offset))?;
            Some((*in_code, position))
        };
        let mut rows = positions::rows(&table, &self.layout.code).map(in_code).collect::<Option<Vec<_>>>()?;
        // The prologue has no bytecode.
        rows.first_mut()?.0 = 0;
        Some(rows)
    }
}

impl Scripts {
    /// Reads the source of a function's machine code. Without `sizes`, baseline code has no lines.
    pub fn source_of(
        &mut self,
        heap: &mut Heap,
        code: &Code,
        shared: u64,
        sizes: Option<&BytecodeSizes>,
        files: &dyn SourceFiles,
    ) -> Option<CodeSource> {
        let tier = match code.kind {
            CodeKind::Baseline => '^',
            CodeKind::Maglev => '+',
            CodeKind::TurboFan => '*',
            CodeKind::RegExp | CodeKind::Builtin | CodeKind::Other => return None,
        };
        let mut named = |heap: &mut Heap, shared| {
            let function = self.function(heap, shared, files)?;
            Some(NamedFunction { name: function.logged_name(tier), function })
        };
        let mut source = CodeSource { outer: named(heap, shared)?, inlinings: Vec::new(), rows: Vec::new() };
        if code.kind == CodeKind::Baseline {
            source.rows = sizes.and_then(|sizes| heap.baseline_rows(code, sizes)).unwrap_or_default();
        } else {
            let layout = &heap.layout.code;
            source.rows =
                positions::rows(&heap.byte_array(code.positions).unwrap_or_default(), layout).collect();
            let inlinings =
                heap.element(code.data, layout.function + 1).and_then(|array| heap.byte_array(array));
            let literals = heap.element(code.data, layout.literals).unwrap_or_default();
            for inlining in inlinings.unwrap_or_default().as_chunks::<INLINING_SIZE>().0 {
                let call = Position(u64::from_ne_bytes(*inlining.first_chunk()?));
                let callee = match u64::try_from(i32::from_ne_bytes(*inlining[8..].first_chunk()?)) {
                    Ok(index) => heap.element(literals, index),
                    Err(_) => Some(shared),
                };
                source
                    .inlinings
                    .push(Inlining { call, callee: callee.and_then(|callee| named(heap, callee)) });
            }
        }
        source.rows.retain(|&(offset, _)| offset < code.size);
        Some(source)
    }
}
