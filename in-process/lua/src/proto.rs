//! Decodes a `Proto`, which is a function's bytecode with its lines. It has no name: the engine finds that in the source.

use jitperf_chain::{Description, Function, Memory};

/// A value has its type after its payload. This type is that of a closure of a Lua function.
const VALUE_TYPE: u64 = 8;
const LUA_CLOSURE: u8 = 0x46;
const CLOSURE_PROTO: u64 = 24;
/// Every object has its type here.
const OBJECT_TYPE: u64 = 8;
const LUA_TPROTO: u8 = 10;
const SHORT_STRING: u8 = 4;

/// The fields of a `Proto`.
const SIZE_CODE: u64 = 24;
const SIZE_LINE_INFO: u64 = 28;
const LINE_DEFINED: u64 = 44;
const LAST_LINE_DEFINED: u64 = 48;
const CODE: u64 = 64;
const LINE_INFO: u64 = 88;
const ABS_LINE_INFO: u64 = 96;
const SOURCE: u64 = 112;
const INSTRUCTION_SIZE: u32 = 4;
/// In place of an instruction's distance from the last line, this says that the next absolute row has its line.
const ABSOLUTE: i8 = -0x80;

/// The fields of a `TString`.
const SHORT_LENGTH: u64 = 11;
const HASH: u64 = 12;
const LONG_LENGTH: u64 = 16;
const CONTENTS: u64 = 24;

/// The function in a slot of a state's stack.
pub(crate) fn of_value(memory: &mut Memory, slot: u64) -> Option<Function> {
    if memory.byte(slot, VALUE_TYPE)? != LUA_CLOSURE {
        return None;
    }
    let closure = memory.word(slot, 0)?;
    let proto = memory.word(closure, CLOSURE_PROTO)?;
    if memory.byte(proto, OBJECT_TYPE)? != LUA_TPROTO {
        return None;
    }
    // Bytecode that has been stripped has no source.
    let source = memory.word(proto, SOURCE)?;
    let source_hash = if source == 0 { 0 } else { memory.int(source, HASH)? };
    Some(Function {
        start: memory.word(proto, CODE)?,
        size: memory.int(proto, SIZE_CODE)?.checked_mul(INSTRUCTION_SIZE)?,
        first_line: memory.int(proto, LINE_DEFINED)?,
        marks: [proto, source, source_hash.into()],
        structure: proto,
    })
}

pub(crate) fn describe(
    memory: &mut Memory,
    function: &Function,
    description: &mut Description,
) -> Option<()> {
    let proto = function.structure;
    let source = memory.word(proto, SOURCE)?;
    if source != 0 {
        let is_short = memory.byte(source, OBJECT_TYPE)? == SHORT_STRING;
        let length = if is_short {
            memory.byte(source, SHORT_LENGTH)?.into()
        } else {
            memory.word(source, LONG_LENGTH)?
        };
        description.read_file(memory, source + CONTENTS, length)?;
    }
    description.last_line = memory.int(proto, LAST_LINE_DEFINED)?;

    let distances = memory.word(proto, LINE_INFO)?;
    let mut absolute_row = memory.word(proto, ABS_LINE_INFO)?;
    let mut line = function.first_line;
    let count = memory.int(proto, SIZE_LINE_INFO)?.min(function.size / INSTRUCTION_SIZE);
    for index in 0..count {
        match memory.byte(distances, index.into())? as i8 {
            ABSOLUTE => {
                // A row is the index of an instruction, and its line.
                line = memory.int(absolute_row, 4)?;
                absolute_row += 8;
            }
            distance => line = line.wrapping_add_signed(distance.into()),
        }
        if !description.add_line(index * INSTRUCTION_SIZE, line) {
            break;
        }
    }
    Some(())
}
