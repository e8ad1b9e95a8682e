//! Code in the GNU assembler's words, with the rule that each instruction should get.

use std::process::Command;

use jitperf_cfi::{Cfa, Cpu, Frame, Register, Rules, Saved};

/// Each line of `text` is `instruction | rule`. A line without a rule keeps that of the line before; `?`
/// allows any rule and `none` wants none. [`describe`] shows how rules are written.
pub(crate) struct Assembly {
    cpu: Cpu,
    pub(crate) code: Vec<u8>,
    /// Each instruction, its offset and its rule.
    lines: Vec<(&'static str, u32, &'static str)>,
}

impl Assembly {
    pub(crate) fn new(cpu: Cpu, text: &'static str) -> Self {
        let (target, mut source) = match cpu {
            Cpu::X86_64 => ("x86_64", String::from(".intel_syntax noprefix\n")),
            Cpu::I686 => ("i686", String::from(".intel_syntax noprefix\n")),
            _ => ("aarch64", String::from(".arch armv8.5-a+sve\n")),
        };
        source += "start: away = start + 0x10000\n";
        let (mut lines, mut rule) = (Vec::new(), "?");
        for mut line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
            (line, rule) = line.split_once('|').unwrap_or((line, rule));
            source += &format!("9: .data; .long 9b - start; .text\n{line}\n");
            lines.push((line.trim(), rule.trim()));
        }
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("code.s"), source).unwrap();
        for line in [
            "as code.s -o code.o",
            "objcopy -Obinary -j.text code.o code",
            "objcopy -Obinary -j.data code.o offsets",
        ] {
            let (tool, arguments) = line.split_once(' ').unwrap();
            let mut command = Command::new(format!("{target}-linux-gnu-{tool}"));
            let status = command.args(arguments.split(' ')).current_dir(&directory).status();
            assert!(status.expect("binutils: run scripts/install-tools").success(), "{command:?}");
        }
        let [code, offsets] =
            ["code", "offsets"].map(|name| std::fs::read(directory.path().join(name)).unwrap());
        let offsets = offsets.as_chunks().0.iter().copied().map(u32::from_le_bytes);
        Self {
            cpu,
            code,
            lines: lines.into_iter().zip(offsets).map(|((line, rule), at)| (line, at, rule)).collect(),
        }
    }

    #[track_caller]
    pub(crate) fn expect(&self, rules: &Rules) {
        let wrong = self.lines.iter().filter_map(|&(line, offset, expected)| {
            let found = rules.at(offset).map_or("none".into(), |frame| describe(self.cpu, frame));
            (expected != "?" && found != expected)
                .then(|| format!("{line}: wanted `{expected}`, got `{found}`\n"))
        });
        let wrong: String = wrong.collect();
        assert!(wrong.is_empty(), "\n{wrong}");
    }
}

/// Derives the rules of `text`, and compares them with those that it names.
#[track_caller]
pub(crate) fn check(cpu: Cpu, text: &'static str) {
    let assembly = Assembly::new(cpu, text);
    assembly.expect(&jitperf_infer::analyse(cpu, &assembly.code, 0x4000_0000, None).rules);
}

/// The CFA, then each register that is not where it was at the entry: `sp+24 bx@-16 ra=r10`. Lost registers
/// are left out.
fn describe(cpu: Cpu, frame: &Frame) -> String {
    let name = |register: Register| match (cpu, usize::from(register.0)) {
        _ if register == cpu.stack_pointer() => "sp".into(),
        _ if register == cpu.frame_pointer() => "fp".into(),
        _ if register == cpu.return_address() => "ra".into(),
        (Cpu::Aarch64, number) => format!("x{number}"),
        (Cpu::X86_64, number @ ..6) => ["ax", "dx", "cx", "bx", "si", "di"][number].into(),
        (Cpu::X86_64, number) => format!("r{number}"),
        (_, number) => String::from(["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"][number]),
    };
    let cfa = match frame.cfa {
        Cfa::Offset(anchor, offset) => format!("{}{offset:+}", name(anchor)),
        Cfa::Indirect(anchor, offset, addend) => format!("[{}{offset:+}]{addend:+}", name(anchor)),
        other => panic!("{other:?}"),
    };
    let saves = frame.saved().filter(|&(register, saved)| Frame::entry(cpu).get(register) != saved);
    let saves = saves.filter_map(|(register, saved)| match saved {
        Saved::AtCfa(offset) => Some(format!(" {}@{offset}", name(register))),
        Saved::AtRegister(base, offset) => Some(format!(" {}@{}{offset:+}", name(register), name(base))),
        Saved::InRegister(other) => Some(format!(" {}={}", name(register), name(other))),
        _ => None,
    });
    cfa + &String::from_iter(saves) + if frame.signed { " signed" } else { "" }
}
