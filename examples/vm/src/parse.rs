//! Reads the toy language, which has one instruction on each line.

pub(crate) struct Function {
    /// As profilers are to show it.
    pub(crate) name: String,
    /// Each instruction and its line, from `fn` to the matching `end`.
    pub(crate) body: Vec<(u32, Op)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Op {
    Enter,
    Add(i32),
    Mul(i32),
    Xor(i32),
    /// Calls an earlier function, by its position in the program.
    Call(usize),
    Repeat(i32),
    EndRepeat,
    Return,
    /// Only the interpreter has this and the next. The operand is a function's position, or a number of frames.
    Transfer(Transfer, usize),
    Yield,
}

/// A way to leave a function for a while. `tiers.toy` explains them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Transfer {
    Call,
    Recurse,
    Try,
    Throw,
    Resume,
    Largest,
}

impl Function {
    pub(crate) fn needs_interpreter(&self) -> bool {
        self.body.iter().any(|(_, op)| matches!(op, Op::Transfer(..) | Op::Yield))
    }
}

pub(crate) fn parse(source: &str) -> Result<Vec<Function>, String> {
    let mut program: Vec<Function> = Vec::new();
    let mut depth = 0;
    for (line, text) in (1..).zip(source.lines()) {
        let words: Vec<&str> = text.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
        let fault = || format!("line {line}: cannot use {:?} here", text.trim());
        let number = |word: &str| word.parse::<i32>().map_err(|_| fault());
        let earlier = |name: &str| {
            let name = format!("toy::{name}");
            program[..program.len() - 1].iter().position(|function| function.name == name).ok_or_else(fault)
        };
        let op = match (depth, &words[..]) {
            (_, []) => continue,
            (0, ["fn", name]) => {
                program.push(Function { name: format!("toy::{name}"), body: Vec::new() });
                Op::Enter
            }
            (1, ["end"]) => Op::Return,
            (2.., ["end"]) => Op::EndRepeat,
            (1.., ["add", value]) => Op::Add(number(value)?),
            (1.., ["mul", value]) => Op::Mul(number(value)?),
            (1.., ["xor", value]) => Op::Xor(number(value)?),
            (1.., ["repeat", count]) if number(count)? > 0 => Op::Repeat(number(count)?),
            (1.., ["call", name]) => Op::Call(earlier(name)?),
            (1.., ["recurse", count]) => Op::Transfer(Transfer::Recurse, number(count)?.max(0) as usize),
            (1.., ["try", name]) => Op::Transfer(Transfer::Try, earlier(name)?),
            (1.., ["throw"]) => Op::Transfer(Transfer::Throw, 0),
            (1.., ["resume", name]) => Op::Transfer(Transfer::Resume, earlier(name)?),
            (1.., ["largest", name]) => Op::Transfer(Transfer::Largest, earlier(name)?),
            (1.., ["yield"]) => Op::Yield,
            _ => return Err(fault()),
        };
        depth += i32::from(matches!(op, Op::Enter | Op::Repeat(_)));
        depth -= i32::from(matches!(op, Op::Return | Op::EndRepeat));
        program.last_mut().ok_or_else(fault)?.body.push((line, op));
    }
    match depth {
        0 if program.is_empty() => Err("there is no function".into()),
        0 => Ok(program),
        _ => Err("an `end` is missing".into()),
    }
}
