//! Disassemblers.

mod aarch64;
mod x86;

use jitperf_stacks::Routine;

// ELF's numbers for the CPUs.
const I386: u16 = 3;
const X86_64: u16 = 62;
const AARCH64: u16 = 183;

/// One instruction.
pub(super) struct Disassembled {
    /// From the start of the routine.
    pub(super) offset: u32,
    pub(super) text: String,
}

/// Returns `None` for a CPU that has no disassembler here.
pub(super) fn disassemble(routine: &Routine) -> Option<Vec<Disassembled>> {
    match routine.machine {
        I386 => Some(x86::disassemble(32, routine)),
        X86_64 => Some(x86::disassemble(64, routine)),
        AARCH64 => Some(aarch64::disassemble(routine)),
        _ => None,
    }
}

/// How to show the target of a jump, at this distance from the start of the routine. `None` if the target is within
/// the routine, where its offset says more.
fn outside_target(routine: &Routine, distance: i64) -> Option<String> {
    if (0..routine.code.len() as i64).contains(&distance) {
        return None;
    }
    let Some(start) = routine.address else {
        let sign = if distance < 0 { '-' } else { '+' };
        return Some(format!("<start{sign}{:#x}>", distance.unsigned_abs()));
    };
    let address = start.wrapping_add_signed(distance);
    Some(match routine.targets.get(&address) {
        Some(name) => format!("<{name}>"),
        None => format!("<{address:#x}>"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listing(machine: u16, address: Option<u64>, code: &[u8]) -> Vec<String> {
        let targets = [(0xff0, "helper".into())].into();
        let instructions = disassemble(&Routine { address, machine, code: code.into(), targets }).unwrap();
        instructions
            .iter()
            .map(|instruction| format!("{} {}", instruction.offset, instruction.text))
            .collect()
    }

    #[test]
    fn reads_each_cpu() {
        assert_eq!(listing(X86_64, None, &[0x48, 0x89, 0xe5, 0xeb, 0xfb]), ["0 mov rbp, rsp", "3 jmp 0"]);
        assert_eq!(listing(AARCH64, None, &[0xc0, 0x03, 0x5f, 0xd6]), ["0 ret"]);
    }

    #[test]
    fn a_jump_out_of_the_routine_has_its_targets_name_or_address() {
        let code = b"\xe8\xeb\xff\xff\xff\xeb\x19";
        for machine in [X86_64, I386] {
            assert_eq!(listing(machine, Some(0x1000), code), ["0 call <helper>", "5 jmp <0x1020>"]);
            assert_eq!(listing(machine, None, code), ["0 call <start-0x10>", "5 jmp <start+0x20>"]);
        }
        let code = [0x97ff_fffc_u32, 0x1400_0007].map(u32::to_le_bytes).concat();
        assert_eq!(listing(AARCH64, Some(0x1000), &code), ["0 bl <helper>", "4 b <0x1020>"]);
    }
}
