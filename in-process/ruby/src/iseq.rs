//! Decodes an instruction sequence, which is the bytecode of a method, a block, a class body or a file.

use jitperf_chain::{Description, FrameFunction, Function, Memory};

use crate::layout::Layout;

/// Every object starts with its flags, which hold its type.
const TYPE_MASK: u64 = 0x1f;
const T_STRING: u64 = 0x05;
const T_ARRAY: u64 = 0x07;
/// An instruction sequence is one kind of the VM's internal objects.
const KIND_MASK: u64 = 0xf000 | TYPE_MASK;
const ISEQ_KIND: u64 = 0x701a;
const BODY: u64 = 16;

/// The fields of an `rb_iseq_constant_body` that are the same in all versions.
const ISEQ_SIZE: u64 = 4;
const ISEQ_ENCODED: u64 = 8;
const PATH: u64 = 64;
const LABEL: u64 = 80;
const FIRST_LINE: u64 = 88;
const WORD: u32 = 8;

/// The fields of `insns_info`: its rows, their number, and the set of positions at which they start.
const ROWS: u64 = 0;
const ROW_COUNT: u64 = 16;
const POSITION_SET: u64 = 24;
/// A row starts with its line.
const ROW_SIZE: u64 = 12;

/// The function has the bytecode of `iseq`, and the name and the first line of `owner`.
pub(crate) fn at(layout: &Layout, memory: &mut Memory, iseq: u64, owner: u64) -> Option<FrameFunction> {
    let body = body_of(memory, iseq)?;
    let owners_body = body_of(memory, owner)?;
    // A file that is being parsed has a frame without bytecode.
    let words = memory.int(body, ISEQ_SIZE)?;
    if words == 0 {
        return Some(FrameFunction::Absent);
    }
    let first_line = memory.int(owners_body, FIRST_LINE)? as i32 >> u8::from(layout.has_tagged_first_line);
    Some(FrameFunction::Decoded(Function {
        start: memory.word(body, ISEQ_ENCODED)?,
        size: words.checked_mul(WORD)?,
        first_line: first_line.max(0) as u32,
        marks: [iseq, memory.word(owners_body, LABEL)?, memory.word(body, PATH)?],
        structure: body,
    }))
}

fn body_of(memory: &mut Memory, iseq: u64) -> Option<u64> {
    if memory.word(iseq, 0)? & KIND_MASK == ISEQ_KIND { memory.word(iseq, BODY) } else { None }
}

pub(crate) fn describe(
    layout: &Layout,
    memory: &mut Memory,
    function: &Function,
    description: &mut Description,
) -> Option<()> {
    let body = function.structure;
    let [_iseq, label, _path] = function.marks;
    let label = Text::of(layout, memory, label)?;
    description.read_name(memory, label.address, label.length)?;
    let path = path_of(layout, memory, body)?;
    description.read_file(memory, path.address, path.length)?;
    describe_lines(memory, body + layout.insns_info, function.size / WORD, description)
}

/// The bytes of a Ruby string.
struct Text {
    address: u64,
    length: u64,
}

impl Text {
    fn of(layout: &Layout, memory: &mut Memory, string: u64) -> Option<Self> {
        const IS_ON_HEAP: u64 = 1 << 13;
        let flags = memory.word(string, 0)?;
        if flags & TYPE_MASK != T_STRING {
            None
        } else if flags & IS_ON_HEAP != 0 {
            Some(Self { address: memory.word(string, 24)?, length: memory.word(string, 16)? })
        } else if layout.has_length_in_flags {
            Some(Self { address: string + 16, length: flags >> 14 & 0x1f })
        } else {
            Some(Self { address: string + 24, length: memory.word(string, 16)? })
        }
    }
}

/// The path is a string, or an array of the path as it was given and the real path, which may be `nil`.
fn path_of(layout: &Layout, memory: &mut Memory, body: u64) -> Option<Text> {
    const ELEMENTS: u64 = 16;
    let path = memory.word(body, PATH)?;
    if memory.word(path, 0)? & TYPE_MASK != T_ARRAY {
        return Text::of(layout, memory, path);
    }
    let given = memory.word(path, ELEMENTS)?;
    let real = memory.word(path, ELEMENTS + 8)?;
    Text::of(layout, memory, real).or_else(|| Text::of(layout, memory, given))
}

/// The set of positions has two parts. For each of the first positions it counts the rows that have started, in 7 bits.
/// For the rest it has one bit each, in blocks that start with two words of counts.
fn describe_lines(
    memory: &mut Memory,
    insns_info: u64,
    words: u32,
    description: &mut Description,
) -> Option<()> {
    const COUNTED_POSITIONS: u32 = 54;
    const COUNTS_IN_A_WORD: u32 = 9;
    const FIRST_BLOCK: u64 = 48;
    const BLOCK_SIZE: u64 = 80;
    const BITS_IN_A_BLOCK: u32 = 512;
    const BITS_AT: u64 = 16;

    let rows = memory.word(insns_info, ROWS)?;
    let row_count = memory.int(insns_info, ROW_COUNT)?;
    let set = memory.word(insns_info, POSITION_SET)?;
    let mut started_rows = 0;
    for position in 0..words {
        if started_rows == row_count {
            break;
        }
        let starts_row = match position.checked_sub(COUNTED_POSITIONS) {
            // A single row has no set.
            _ if row_count == 1 => true,
            None => {
                let counts = memory.word(set, u64::from(position / COUNTS_IN_A_WORD) * 8)?;
                counts >> (7 * (position % COUNTS_IN_A_WORD)) & 0x7f > started_rows.into()
            }
            Some(bit) => {
                let block = FIRST_BLOCK + u64::from(bit / BITS_IN_A_BLOCK) * BLOCK_SIZE;
                memory.byte(set, block + BITS_AT + u64::from(bit % BITS_IN_A_BLOCK / 8))? >> (bit % 8) & 1
                    == 1
            }
        };
        if starts_row {
            let line = memory.int(rows, u64::from(started_rows) * ROW_SIZE)? as i32;
            started_rows += 1;
            if !description.add_line(position * WORD, line.max(0) as u32) {
                break;
            }
        }
    }
    Some(())
}
