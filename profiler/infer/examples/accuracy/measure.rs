//! Derives the rules of each function in an ELF file, and compares them with its `.eh_frame`.

use std::error::Error;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use jitperf_cfi::eh_frame::Table;
use jitperf_cfi::{Cpu, Frame, Rules, Saved, Unwind};
use object::{Architecture, Object, ObjectSection};

use crate::compare::{Referee, is_faulty};
use crate::objdump::{Instruction, disassemble};

/// Counts of instructions.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) all: u64,
    pub(crate) all_with_rule: u64,
    /// All but the padding that follows a jump, a return or a trap.
    pub(crate) reachable: u64,
    pub(crate) reachable_with_rule: u64,
    pub(crate) differing: u64,
    /// Those of `differing` in functions whose table is itself at odds with the code.
    pub(crate) by_faulty_table: u64,
    /// Functions with a sound table that the analysis, given that table, says is wrong.
    pub(crate) false_alarms: u64,
    /// The time spent in the analysis.
    pub(crate) time: Duration,
}

impl Tally {
    pub(crate) fn coverage(&self) -> f64 {
        100.0 * self.reachable_with_rule as f64 / self.reachable as f64
    }

    /// Leaves out the differences that a faulty table explains.
    pub(crate) fn error_rate(&self) -> f64 {
        100.0 * (self.differing - self.by_faulty_table) as f64 / self.reachable_with_rule as f64
    }
}

/// Measures one ELF file. It also lists each instruction with a wrong rule or none in `faults`.
pub(crate) fn measure(path: &Path, faults: &mut dyn Write) -> Result<Tally, Box<dyn Error>> {
    let bytes = std::fs::read(path)?;
    let file = object::File::parse(&*bytes)?;
    let cpu = match file.architecture() {
        Architecture::X86_64 => Cpu::X86_64,
        Architecture::I386 => Cpu::I686,
        Architecture::Aarch64 => Cpu::Aarch64,
        other => return Err(format!("{other:?} is not supported").into()),
    };
    let section = |name| file.section_by_name(name).ok_or_else(|| format!("there is no {name} section"));
    let (text, eh_frame) = (section(".text")?, section(".eh_frame")?);
    let table = Table::new(eh_frame.data()?, eh_frame.address());
    let instructions = disassemble(cpu, path)?;
    let mut fdes = Vec::new();
    table.fdes(cpu, |fde| fdes.push(fde))?;

    let mut tally = Tally::default();
    for fde in fdes {
        let start = fde.code.start;
        let Some(code) = text.data_range(start, fde.code.end.wrapping_sub(start))? else { continue };
        let Ok(compilers) = Rules::new(cpu, &Unwind::Table(table.only(fde.offset)), code, start) else {
            continue;
        };
        // The rest are parts that the compiler has split off from a function.
        if compilers.at(0) != Some(&Frame::entry(cpu)) {
            continue;
        }
        let clock = Instant::now();
        let derived = jitperf_infer::analyse(cpu, code, start, None).rules;
        tally.time += clock.elapsed();
        let index = |address| instructions.partition_point(|instruction| instruction.address < address);
        let function = MeasuredFunction {
            cpu,
            start,
            code,
            instructions: &instructions[index(start)..index(fde.code.end)],
        };
        function.compare(&derived, &compilers, &mut tally, faults)?;
    }
    Ok(tally)
}

struct MeasuredFunction<'a> {
    cpu: Cpu,
    start: u64,
    code: &'a [u8],
    instructions: &'a [Instruction],
}

impl MeasuredFunction<'_> {
    fn compare(
        &self,
        derived: &Rules,
        compilers: &Rules,
        tally: &mut Tally,
        faults: &mut dyn Write,
    ) -> std::io::Result<()> {
        let mut referee = Referee::new(self.cpu, compilers, self.instructions, self.start);
        let is_faulty = is_faulty(self.cpu, compilers, self.instructions, self.start);
        let contradiction =
            jitperf_infer::analyse(self.cpu, self.code, self.start, Some(compilers)).contradiction;
        if let Some(offset) = contradiction.filter(|_| !is_faulty) {
            tally.false_alarms += 1;
            writeln!(faults, "false-alarm {:x} {:x}", self.start, self.start + u64::from(offset))?;
        }
        let mut falls_in = true;
        for instruction @ Instruction { address, text } in self.instructions {
            let is_reachable = falls_in || !instruction.is_filler();
            falls_in = is_reachable && !instruction.never_falls_through();
            let offset = (address - self.start) as u32;
            let derived_rule = derived.at(offset);
            let place = format_args!("{:x} {address:x}: {text}", self.start);
            // Where a thread starts there is no caller to find.
            if let Some(compilers_rule) = compilers.at(offset)
                && compilers_rule.get(self.cpu.return_address()) != Saved::Lost
            {
                tally.all += 1;
                tally.all_with_rule += u64::from(derived_rule.is_some());
                tally.reachable += u64::from(is_reachable);
                tally.reachable_with_rule += u64::from(is_reachable && derived_rule.is_some());
                match derived_rule {
                    _ if !is_reachable => {}
                    None => writeln!(faults, "none {place}")?,
                    Some(derived_rule) if referee.agrees(derived_rule, compilers_rule) => {}
                    Some(derived_rule) => {
                        tally.differing += 1;
                        tally.by_faulty_table += u64::from(is_faulty);
                        let verdict = if is_faulty { "faulty-table" } else { "wrong" };
                        writeln!(
                            faults,
                            "{verdict} {place} | derived {derived_rule:?} | compiler {compilers_rule:?}"
                        )?;
                    }
                }
            }
            referee.pass(instruction);
        }
        Ok(())
    }
}
