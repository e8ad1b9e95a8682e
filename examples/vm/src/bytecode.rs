//! Turns a parsed function into what the interpreter runs.

use crate::parse::{Function, Op, Transfer};

pub(crate) struct Bytecode {
    pub(crate) instructions: Vec<Instruction>,
    /// Each instruction's offset in bytes, and its line.
    pub(crate) lines: Vec<(u32, u32)>,
}

#[derive(Clone, Copy)]
pub(crate) enum Instruction {
    Compute(Operation, i32),
    Repeat(i32),
    /// `top` is the index of the loop's first instruction.
    EndRepeat {
        top: u32,
    },
    Transfer(Transfer, u32),
    Yield,
    Return,
}

#[derive(Clone, Copy)]
pub(crate) enum Operation {
    Add,
    Mul,
    Xor,
}

impl Operation {
    pub(crate) fn apply(self, number: u64, value: i32) -> u64 {
        let value = i64::from(value) as u64;
        match self {
            Self::Add => number.wrapping_add(value),
            Self::Mul => number.wrapping_mul(value),
            Self::Xor => number ^ value,
        }
    }
}

pub(crate) fn assemble(function: &Function) -> Bytecode {
    let mut bytecode = Bytecode { instructions: Vec::new(), lines: Vec::new() };
    let mut loop_tops = Vec::new();
    for &(line, op) in &function.body {
        let index = bytecode.instructions.len() as u32;
        bytecode.instructions.push(match op {
            Op::Enter => continue,
            Op::Add(value) => Instruction::Compute(Operation::Add, value),
            Op::Mul(value) => Instruction::Compute(Operation::Mul, value),
            Op::Xor(value) => Instruction::Compute(Operation::Xor, value),
            Op::Repeat(count) => {
                loop_tops.push(index + 1);
                Instruction::Repeat(count)
            }
            Op::EndRepeat => {
                Instruction::EndRepeat { top: loop_tops.pop().expect("the parser pairs `repeat` and `end`") }
            }
            Op::Call(callee) => Instruction::Transfer(Transfer::Call, callee as u32),
            Op::Transfer(transfer, operand) => Instruction::Transfer(transfer, operand as u32),
            Op::Yield => Instruction::Yield,
            Op::Return => Instruction::Return,
        });
        bytecode.lines.push((index * size_of::<Instruction>() as u32, line));
    }
    bytecode
}
