//! Decodes a `zend_op_array`, which is a function's bytecode with its name.

use jitperf_chain::{Description, FrameFunction, Function, Memory};

use crate::layout::Layout;

/// The fields that are the same in all versions.
const TYPE: u64 = 0;
const FLAGS: u64 = 4;
const FUNCTION_NAME: u64 = 8;
const SCOPE: u64 = 16;
const ZEND_INTERNAL_FUNCTION: u8 = 1;
const ZEND_USER_FUNCTION: u8 = 2;
const ZEND_EVAL_CODE: u8 = 4;
/// A closure that is made of a named function has both flags.
const ZEND_ACC_CLOSURE: u32 = 1 << 22;
const ZEND_ACC_FAKE_CLOSURE: u32 = 1 << 23;

const CLASS_NAME: u64 = 8;
/// The fields of a `zend_string`.
const HASH: u64 = 8;
const LENGTH: u64 = 16;
const CONTENTS: u64 = 24;

/// Each instruction has its own line.
const INSTRUCTION_SIZE: u32 = 32;
const LINE: u64 = 24;
/// Later instructions get no line, since reading them would hold the thread up for milliseconds.
const MOST_INSTRUCTIONS: u32 = 1 << 16;

pub(crate) fn at(layout: &Layout, memory: &mut Memory, op_array: u64) -> Option<FrameFunction> {
    match memory.byte(op_array, TYPE)? {
        ZEND_INTERNAL_FUNCTION => return Some(FrameFunction::Absent),
        ZEND_USER_FUNCTION | ZEND_EVAL_CODE => {}
        _ => return None,
    }
    // The function that leads to `__call` has no instructions of its own.
    let count = memory.int(op_array, layout.last)?;
    if count == 0 {
        return Some(FrameFunction::Absent);
    }
    // Each request may compile other files to the same addresses, so the names count, and not their addresses.
    let name = memory.word(op_array, FUNCTION_NAME)?;
    let class = class_name(memory, op_array)?;
    let file = memory.word(op_array, layout.filename)?;
    Some(FrameFunction::Decoded(Function {
        start: memory.word(op_array, layout.opcodes)?,
        size: count.checked_mul(INSTRUCTION_SIZE)?,
        first_line: memory.int(op_array, layout.line_start)?,
        marks: [mark_of(memory, name)?, mark_of(memory, class)?, mark_of(memory, file)?],
        structure: op_array,
    }))
}

/// Each fiber starts with a frame of the only internal function that has no name.
pub(crate) fn is_bottom_of_fiber(memory: &mut Memory, function: u64) -> Option<bool> {
    Some(memory.byte(function, TYPE)? == ZEND_INTERNAL_FUNCTION && memory.word(function, FUNCTION_NAME)? == 0)
}

/// The string with the name of the function's class, or 0.
fn class_name(memory: &mut Memory, op_array: u64) -> Option<u64> {
    match memory.word(op_array, SCOPE)? {
        0 => Some(0),
        class => memory.word(class, CLASS_NAME),
    }
}

/// A string's hash, or else its address and length. PHP computes the hash of every name that it interns.
fn mark_of(memory: &mut Memory, string: u64) -> Option<u64> {
    if string == 0 {
        return Some(0);
    }
    match memory.word(string, HASH)? {
        0 => Some(string ^ memory.word(string, LENGTH)?.rotate_right(16)),
        hash => Some(hash),
    }
}

pub(crate) fn describe(
    layout: &Layout,
    memory: &mut Memory,
    function: &Function,
    description: &mut Description,
) -> Option<()> {
    let op_array = function.structure;
    let name = memory.word(op_array, FUNCTION_NAME)?;
    let is_anonymous =
        memory.int(op_array, FLAGS)? & (ZEND_ACC_CLOSURE | ZEND_ACC_FAKE_CLOSURE) == ZEND_ACC_CLOSURE;
    if name != 0 && !is_anonymous {
        let class = class_name(memory, op_array)?;
        if class != 0 {
            append_to_name(memory, class, description)?;
            description.append_to_name("::");
        }
        append_to_name(memory, name, description)?;
    } else if name == 0 {
        description.append_to_name("{main}");
    }
    let file = memory.word(op_array, layout.filename)?;
    let length = memory.word(file, LENGTH)?;
    description.read_file(memory, file + CONTENTS, length)?;

    for index in 0..function.size / INSTRUCTION_SIZE {
        let offset = index * INSTRUCTION_SIZE;
        let line = if index < MOST_INSTRUCTIONS {
            memory.int(function.start, u64::from(offset) + LINE)?
        } else {
            0
        };
        if !description.add_line(offset, line) || index == MOST_INSTRUCTIONS {
            break;
        }
    }
    Some(())
}

fn append_to_name(memory: &mut Memory, string: u64, description: &mut Description) -> Option<()> {
    let length = memory.word(string, LENGTH)?;
    description.read_name(memory, string + CONTENTS, length)
}
