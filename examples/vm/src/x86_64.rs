//! The JIT. As it emits code, it notes what a profiler needs: source lines, inlined calls, and each
//! change to the frame.
//!
//! The number lives in `rbx` and loop counters on the stack. There is no frame pointer, and no padding between
//! functions.

use std::ops::Range;

use jitperf_agent::x86_64::RBX;
use jitperf_agent::{Inline, Line, Step};

use crate::parse::{Function, Op};

/// A compiled function. Offsets in `lines` and `steps` count from its first byte.
pub(crate) struct Compiled<'a> {
    pub(crate) name: &'a str,
    /// Where it lies in the program's code.
    pub(crate) range: Range<usize>,
    pub(crate) lines: Vec<Line<'a>>,
    pub(crate) inlines: Vec<Inline<'a>>,
    pub(crate) steps: Vec<(u32, Step)>,
    counters: i32,
}

/// The code of the whole program, and its functions. Each follows the C calling convention.
pub(crate) fn compile<'a>(
    program: &'a [Function],
    file: &'a str,
    inline: bool,
) -> (Vec<u8>, Vec<Compiled<'a>>) {
    let (mut all_code, mut functions) = (Vec::new(), Vec::new());
    for function in program {
        let (start, inline_below) = (all_code.len(), if inline { 256 } else { 0 });
        let mut asm =
            Assembler { program, file, earlier: &functions, inline_below, start, ..Assembler::default() };
        let counters = asm.counters(function);
        asm.frame = 16 * (counters + 1);
        asm.body(function, 0);
        let Assembler { code, lines, inlines, steps, .. } = asm;
        all_code.extend(code);
        let range = start..all_code.len();
        functions.push(Compiled { name: &function.name, range, lines, inlines, steps, counters });
    }
    (all_code, functions)
}

#[derive(Default)]
struct Assembler<'a, 'e> {
    program: &'a [Function],
    file: &'a str,
    earlier: &'e [Compiled<'a>],
    /// A callee with fewer bytes of code than this is inlined.
    inline_below: usize,
    start: usize,
    frame: i32,
    open_loops: Vec<(i32, i32)>,
    code: Vec<u8>,
    lines: Vec<Line<'a>>,
    inlines: Vec<Inline<'a>>,
    steps: Vec<(u32, Step)>,
}

impl Assembler<'_, '_> {
    /// `inside` is the number of the inlined call whose callee this is, or 0 for the function being compiled.
    fn body(&mut self, function: &Function, inside: u32) {
        let frame = self.frame;
        for &(line, op) in &function.body {
            self.lines.push(Line::new(self.code.len() as u32, self.file, line).inside(inside));
            match op {
                Op::Enter | Op::Return if inside != 0 => {}
                Op::Enter => {
                    self.emit(b"\x53").step(Step::Push(RBX)); // push rbx
                    self.emit(b"\x48\x81\xec").int(frame).step(Step::Alloc(frame as u32)); // sub rsp, frame
                    self.emit(b"\x48\x89\xfb"); // mov rbx, rdi
                }
                Op::Return => {
                    self.emit(b"\x48\x89\xd8"); // mov rax, rbx
                    self.emit(b"\x48\x81\xc4").int(frame).step(Step::Free(frame as u32)); // add rsp, frame
                    self.emit(b"\x5b").step(Step::Pop(RBX)); // pop rbx
                    self.emit(b"\xc3"); // ret
                }
                Op::Add(value) => _ = self.emit(b"\x48\x81\xc3").int(value), // add rbx, value
                Op::Mul(value) => _ = self.emit(b"\x48\x69\xdb").int(value), // imul rbx, rbx, value
                Op::Xor(value) => _ = self.emit(b"\x48\x81\xf3").int(value), // xor rbx, value
                Op::Call(callee) if self.is_inlined(callee) => {
                    let callee = &self.program[callee];
                    let call = Inline::new(&callee.name, self.file, line).first_line(callee.body[0].0);
                    self.inlines.push(call.inside(inside));
                    self.body(callee, self.inlines.len() as u32);
                }
                Op::Call(callee) => {
                    let offset = self.earlier[callee].range.start as i32 - self.start as i32;
                    self.emit(b"\x48\x89\xdf"); // mov rdi, rbx
                    self.emit(b"\xe8").target(offset); // call callee
                    self.emit(b"\x48\x89\xc3"); // mov rbx, rax
                }
                Op::Transfer(..) | Op::Yield => unreachable!("such a function is left to the interpreter"),
                Op::Repeat(count) => {
                    let slot = 8 * self.open_loops.len() as i32;
                    self.emit(b"\xc7\x84\x24").int(slot).int(count); // mov dword [rsp + slot], count
                    self.open_loops.push((slot, self.code.len() as i32));
                }
                Op::EndRepeat => {
                    let (slot, top) = self.open_loops.pop().expect("the parser pairs `repeat` and `end`");
                    self.emit(b"\xff\x8c\x24").int(slot); // dec dword [rsp + slot]
                    self.emit(b"\x0f\x85").target(top); // jnz top
                }
            }
        }
    }

    fn is_inlined(&self, callee: usize) -> bool {
        self.earlier[callee].range.len() < self.inline_below
    }

    /// How many loop counters the function needs room for.
    fn counters(&self, function: &Function) -> i32 {
        let counters = function.body.iter().map(|&(_, op)| match op {
            Op::Repeat(_) => 1,
            Op::Call(callee) if self.is_inlined(callee) => self.earlier[callee].counters,
            _ => 0,
        });
        counters.sum()
    }

    fn emit(&mut self, bytes: &[u8]) -> &mut Self {
        self.code.extend(bytes);
        self
    }

    fn int(&mut self, value: i32) -> &mut Self {
        self.emit(&value.to_le_bytes())
    }

    /// Ends a jump or a call to an offset from the function's start.
    fn target(&mut self, offset: i32) {
        self.int(offset - (self.code.len() as i32 + 4));
    }

    /// Notes what the instruction just emitted did to the frame.
    fn step(&mut self, step: Step) {
        self.steps.push((self.code.len() as u32, step));
    }
}
