//! The JIT. As it emits code, it notes what a profiler needs: source lines, and each change to the frame.
//!
//! The number lives in `rbx` and loop counters on the stack. There is no frame pointer, and no padding between
//! functions.

use std::ops::Range;

use jitperf_agent::Step;
use jitperf_agent::x86_64::RBX;

use crate::parse::{Function, Op};

/// A compiled function. Offsets in `lines` and `steps` count from its first byte.
pub(crate) struct Compiled {
    pub(crate) name: String,
    /// Where it lies in the program's code.
    pub(crate) range: Range<usize>,
    pub(crate) lines: Vec<(u32, u32)>,
    pub(crate) steps: Vec<(u32, Step)>,
}

/// The code of the whole program, and its functions. Each follows the C calling convention.
pub(crate) fn compile(program: &[Function]) -> (Vec<u8>, Vec<Compiled>) {
    let (mut code, mut functions) = (Vec::new(), Vec::new());
    for function in program {
        let mut asm = Assembler::default();
        asm.function(function, code.len(), &functions);
        let range = code.len()..code.len() + asm.code.len();
        code.extend(asm.code);
        functions.push(Compiled {
            name: format!("toy::{}", function.name),
            range,
            lines: asm.lines,
            steps: asm.steps,
        });
    }
    (code, functions)
}

#[derive(Default)]
struct Assembler {
    code: Vec<u8>,
    lines: Vec<(u32, u32)>,
    steps: Vec<(u32, Step)>,
}

impl Assembler {
    fn function(&mut self, function: &Function, start: usize, earlier: &[Compiled]) {
        let loops = function.body.iter().filter(|(_, op)| matches!(op, Op::Repeat(_))).count() as i32;
        let frame = 16 * (loops + 1);
        let mut open_loops = Vec::new();
        for &(line, op) in &function.body {
            self.lines.push((self.code.len() as u32, line));
            match op {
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
                Op::Call(callee) => {
                    self.emit(b"\x48\x89\xdf"); // mov rdi, rbx
                    self.emit(b"\xe8").target(earlier[callee].range.start as i32 - start as i32); // call callee
                    self.emit(b"\x48\x89\xc3"); // mov rbx, rax
                }
                Op::Repeat(count) => {
                    let slot = 8 * open_loops.len() as i32;
                    self.emit(b"\xc7\x84\x24").int(slot).int(count); // mov dword [rsp + slot], count
                    open_loops.push((slot, self.code.len() as i32));
                }
                Op::EndRepeat => {
                    let (slot, top) = open_loops.pop().expect("the parser pairs `repeat` and `end`");
                    self.emit(b"\xff\x8c\x24").int(slot); // dec dword [rsp + slot]
                    self.emit(b"\x0f\x85").target(top); // jnz top
                }
            }
        }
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
