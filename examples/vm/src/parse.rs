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
}

pub(crate) fn parse(source: &str) -> Result<Vec<Function>, String> {
    let mut program: Vec<Function> = Vec::new();
    let mut depth = 0;
    for (line, text) in (1..).zip(source.lines()) {
        let words: Vec<&str> = text.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
        let fault = || format!("line {line}: cannot use {:?} here", text.trim());
        let number = |word: &str| word.parse().map_err(|_| fault());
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
            (1.., ["call", name]) => {
                let earlier = &program[..program.len() - 1];
                let name = format!("toy::{name}");
                Op::Call(earlier.iter().position(|function| function.name == name).ok_or_else(fault)?)
            }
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
