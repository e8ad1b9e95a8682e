//! Walks over made-up memory and rules, on each CPU.

mod by_frame_pointer;
mod by_rule;
mod machines;
mod random;

use std::collections::HashMap;
use std::rc::Rc;

use jitperf_cfi::{Cfa, Cpu, Frame, Register, Saved};

use crate::{
    Arch, CodeAddress, CodeAtAddress, CodeOrigin, End, Machine, Registers, Rule, Rules, StackCopy, walk,
};

const CPUS: [Cpu; 3] = [Cpu::X86_64, Cpu::I686, Cpu::Aarch64];

// The addresses of functions. Each is 0x100 bytes long.
const LEAF: u64 = 0x1000;
const MIDDLE: u64 = 0x2000;
const ROOT: u64 = 0x3000;
const FUNCTION_SIZE: u64 = 0x100;
/// The offset in a function to which its call returns.
const AFTER_CALL: u64 = 0x10;

/// The stack pointer of the leaf.
const STACK: u64 = 0x7000_0000;
const STACK_SIZE: usize = 1024;
const DEPTH: usize = 50;

fn arch_of(cpu: Cpu) -> &'static Arch {
    let machine = Machine::named(if cpu == Cpu::Aarch64 { "aarch64" } else { "x86_64" });
    machine.arch_of(cpu.elf_machine()).unwrap()
}

#[derive(Clone)]
struct FakeCode {
    origin: CodeOrigin,
    rule: Option<Rc<Rule>>,
    frame_pointer_height: Option<i32>,
}

impl FakeCode {
    fn new(origin: CodeOrigin, rule: Option<Rule>) -> Self {
        Self { origin, rule: rule.map(Rc::new), frame_pointer_height: None }
    }
}

impl CodeAtAddress for FakeCode {
    fn origin(&self) -> CodeOrigin {
        self.origin
    }

    fn rule(&self, _: &Arch) -> Option<&Rule> {
        self.rule.as_deref()
    }

    fn frame_pointer_height(&self, _: &Arch) -> Option<i32> {
        self.frame_pointer_height
    }
}

/// By the address of each function.
#[derive(Clone, Default)]
struct FakeFunctions(HashMap<u64, FakeCode>);

impl Rules for FakeFunctions {
    type Code = FakeCode;

    fn code_at(&mut self, address: u64) -> FakeCode {
        let function = self.0.get(&(address - address % FUNCTION_SIZE));
        function.cloned().unwrap_or_else(|| FakeCode::new(CodeOrigin::NotExecutable, None))
    }

    fn address_mask(&self) -> u64 {
        (1 << 48) - 1
    }
}

/// A thread that was sampled at the start of `LEAF`. Its stack is zeros, and only `ROOT` has code so far.
/// Places on the stack are given in words above `STACK`.
struct FakeThread {
    cpu: Cpu,
    registers: HashMap<Register, u64>,
    stack: Vec<u8>,
    copy_is_full: bool,
    functions: FakeFunctions,
}

/// What a walk has visited.
#[derive(Debug)]
struct Walked {
    cpu: Cpu,
    end: End,
    addresses: Vec<CodeAddress>,
    cfas: Vec<Option<u64>>,
    by_frame_pointer: Vec<bool>,
}

impl Walked {
    /// Requires the functions, leaf first, and the end.
    #[track_caller]
    fn require(&self, functions: &[u64], end: End) {
        let function_of = |pc: &CodeAddress| pc.inside() - pc.inside() % FUNCTION_SIZE;
        let visited: Vec<u64> = self.addresses.iter().map(function_of).collect();
        assert_eq!((&visited[..], self.end), (functions, end), "on {:?}: {:x?}", self.cpu, self.addresses);
    }
}

impl FakeThread {
    fn new(cpu: Cpu) -> Self {
        let mut thread = Self {
            cpu,
            registers: HashMap::from([(cpu.stack_pointer(), STACK)]),
            stack: vec![0; STACK_SIZE],
            copy_is_full: false,
            functions: FakeFunctions::default(),
        };
        thread.define(ROOT, CodeOrigin::Binary, Some(Rule::root(cpu)));
        thread
    }

    fn define(&mut self, function: u64, origin: CodeOrigin, rule: Option<Rule>) {
        self.functions.0.insert(function, FakeCode::new(origin, rule));
    }

    /// Defines a function of a binary that has this frame throughout.
    fn define_native(&mut self, function: u64, frame: Frame) {
        self.define(function, CodeOrigin::Binary, Some(Rule::call(self.cpu, &frame)));
    }

    fn bytes(&self, words: i32) -> i32 {
        words * i32::from(self.cpu.word_size())
    }

    fn address_of(&self, place: i32) -> u64 {
        STACK.wrapping_add_signed(self.bytes(place).into())
    }

    fn store(&mut self, place: i32, value: u64) {
        let offset = self.bytes(place) as usize;
        let size = usize::from(self.cpu.word_size());
        self.stack[offset..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
    }

    /// A frame of so many words, of which the highest is the return address.
    fn frame_of(&self, words: i32) -> Frame {
        Frame::new(Cfa::Offset(self.cpu.stack_pointer(), self.bytes(words)))
            .with(self.cpu.return_address(), Saved::AtCfa(self.bytes(-1)))
    }

    fn walk(&self) -> Walked {
        let arch = arch_of(self.cpu);
        let registers = Registers::sampled(arch, |kernel_number| {
            if kernel_number == arch.kernel_pc {
                return Some(LEAF);
            }
            let dwarf_number = arch.kernel_registers.iter().position(|&number| number == kernel_number)?;
            self.registers.get(&Register(dwarf_number as u16)).copied()
        });
        let memory = StackCopy { start: STACK, bytes: &self.stack, is_full: self.copy_is_full };
        let mut walked = Walked {
            cpu: self.cpu,
            end: End::Lost,
            addresses: Vec::new(),
            cfas: Vec::new(),
            by_frame_pointer: Vec::new(),
        };
        walked.end = walk(registers.unwrap(), &memory, &mut self.functions.clone(), DEPTH, |frame| {
            walked.addresses.push(frame.registers.pc);
            walked.cfas.push(frame.cfa);
            walked.by_frame_pointer.push(frame.by_frame_pointer);
        });
        walked
    }
}
