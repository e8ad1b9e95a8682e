//! Decides whether a derived rule and the compiler's come to the same.

use jitperf_cfi::{Cfa, Cpu, Frame, Register, Rules, Saved};

use crate::objdump::Instruction;

/// Goes through instruction function. It knows only the compiler's rules and objdump's text.
pub(crate) struct Referee<'a> {
    cpu: Cpu,
    compilers: &'a Rules,
    /// Each register that the function sets from the stack pointer, with how far that is below the CFA.
    anchors: Vec<(Register, i32)>,
    /// The frame pointer is saved, but not yet set.
    in_prologue: bool,
    /// The instructions since the last instruction that never falls through.
    run: Vec<&'a Instruction>,
}

impl<'a> Referee<'a> {
    pub(crate) fn new(cpu: Cpu, compilers: &'a Rules, instructions: &[Instruction], start: u64) -> Self {
        let anchor = |instruction: &Instruction| {
            let (register, above) = instruction.copies_stack_pointer(cpu)?;
            Some((register, depth(cpu, compilers.at((instruction.address - start) as u32)?)? - above))
        };
        Self {
            cpu,
            compilers,
            anchors: instructions.iter().filter_map(anchor).collect(),
            in_prologue: false,
            run: Vec::new(),
        }
    }

    /// Call this after each instruction.
    pub(crate) fn pass(&mut self, instruction: &'a Instruction) {
        let fp = self.cpu.frame_pointer();
        self.in_prologue |= instruction.pushes(self.cpu, fp);
        self.in_prologue &= instruction.copies_stack_pointer(self.cpu).is_none_or(|(to, _)| to != fp);
        self.run.push(instruction);
        if instruction.never_falls_through() {
            self.run.clear();
        }
    }

    pub(crate) fn agrees(&self, derived: &Frame, compilers: &Frame) -> bool {
        let mut registers = derived.saved().chain(compilers.saved()).map(|(register, _)| register);
        self.same_cfa(derived, compilers)
            && derived.signed == compilers.signed
            && registers.all(|register| self.same_place(register, derived, compilers))
    }

    /// Compilers may go on counting from the stack pointer once the frame pointer is set.
    fn same_cfa(&self, derived: &Frame, compilers: &Frame) -> bool {
        let fp = self.cpu.frame_pointer();
        derived.cfa == compilers.cfa
            || matches!(derived.cfa, Cfa::Offset(anchor, offset) if anchor == fp
                && self.anchors.contains(&(fp, offset))
                && compilers.get(fp) == Saved::AtCfa(-offset)
                && !self.in_prologue
                && !self.has_popped(fp))
    }

    /// For a while after a save and after a restore, a value is in two places, and compilers name either.
    fn same_place(&self, register: Register, derived: &Frame, compilers: &Frame) -> bool {
        match (derived.get(register), compilers.get(register)) {
            (derived_place, compilers_place) if derived_place == compilers_place => true,
            _ if !is_preserved(self.cpu, register) => true,
            (place, Saved::Unchanged) => {
                self.compilers.rows().iter().any(|(_, frame)| frame.get(register) == place)
            }
            (Saved::Unchanged, Saved::AtCfa(offset))
                if depth(self.cpu, compilers).is_some_and(|depth| depth < -offset) =>
            {
                true
            }
            (Saved::Unchanged, _) => self.has_popped(register),
            _ => false,
        }
    }

    fn has_popped(&self, register: Register) -> bool {
        self.run.iter().rev().take(64).any(|instruction| instruction.pops(self.cpu, register))
    }
}

/// Whether a table is at odds with the instructions in a way that shows without following any jump. Only
/// tables that people wrote, for assembly language, tend to be.
pub(crate) fn is_faulty(cpu: Cpu, table: &Rules, instructions: &[Instruction], start: u64) -> bool {
    let word = i32::from(cpu.word_size());
    let depth_at = |instruction: &Instruction| depth(cpu, table.at((instruction.address - start) as u32)?);
    let entry_depth = depth(cpu, &Frame::entry(cpu));
    let saves = Vec::from_iter(table.rows().iter().flat_map(|(_, frame)| frame.saved()));
    let pushes = instructions.iter().filter(|instruction| instruction.words_pushed() > 0);
    let pushes = Vec::from_iter(
        pushes.filter_map(|push| Some((push.operand(cpu)?, Saved::AtCfa(-depth_at(push)? - word)))),
    );

    let returns_with_frame = instructions.iter().any(|instruction| {
        instruction.returns() && depth_at(instruction).is_some() && depth_at(instruction) != entry_depth
    });
    let misses_a_push_or_pop = instructions.array_windows().any(|[instruction, next]| {
        let growth = || Some(depth_at(next)? - depth_at(instruction)?);
        instruction.words_pushed() != 0
            && growth().is_some_and(|growth| growth != word * instruction.words_pushed())
    });
    let mut written = instructions
        .iter()
        .filter(|instruction| instruction.writes_operand())
        .filter_map(|instruction| instruction.operand(cpu));
    let misses_a_save = written
        .any(|register| is_preserved(cpu, register) && saves.iter().all(|&(saved, _)| saved != register));
    let names_anothers_slot = saves.iter().any(|&(register, place)| {
        !pushes.contains(&(register, place)) && pushes.iter().any(|&(_, pushed_to)| pushed_to == place)
    });
    returns_with_frame || misses_a_push_or_pop || misses_a_save || names_anothers_slot
}

/// The distance from the stack pointer up to the CFA, if the rule counts from the stack pointer.
fn depth(cpu: Cpu, frame: &Frame) -> Option<i32> {
    match frame.cfa {
        Cfa::Offset(anchor, offset) if anchor == cpu.stack_pointer() => Some(offset),
        _ => None,
    }
}

/// The registers that a caller can use after the call, and the return address.
fn is_preserved(cpu: Cpu, register: Register) -> bool {
    match cpu {
        Cpu::X86_64 => matches!(register.0, 3 | 6 | 12..=16),
        Cpu::I686 => matches!(register.0, 3 | 5..=8),
        _ => matches!(register.0, 19..=30),
    }
}
