//! A file's instructions according to GNU objdump, so that the measurement shares no decoder with the
//! analysis.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use jitperf_cfi::{Cpu, Register};

pub(crate) struct Instruction {
    pub(crate) address: u64,
    /// In Intel's or Arm's syntax, with single spaces and no comment.
    pub(crate) text: String,
}

pub(crate) fn disassemble(cpu: Cpu, path: &Path) -> std::io::Result<Vec<Instruction>> {
    let (target, syntax) = match cpu {
        Cpu::X86_64 => ("x86_64", "-Mintel"),
        Cpu::I686 => ("i686", "-Mintel"),
        _ => ("aarch64", "-Maliases"),
    };
    let mut command = Command::new(format!("{target}-linux-gnu-objdump"));
    let mut child =
        command.args(["-d", "--no-show-raw-insn", syntax]).arg(path).stdout(Stdio::piped()).spawn()?;
    let mut instructions = Vec::new();
    for line in BufReader::new(child.stdout.take().expect("piped")).lines() {
        let line = line?;
        let Some((address, text)) = line.split_once(":\t") else { continue };
        let Ok(address) = u64::from_str_radix(address.trim(), 16) else { continue };
        let words =
            text.split_whitespace().take_while(|word| !matches!(*word, "#" | "//") && !word.starts_with('<'));
        let words = words.filter(|word| !matches!(*word, "notrack" | "bnd" | "repz" | "data16" | "cs"));
        instructions.push(Instruction { address, text: Vec::from_iter(words).join(" ") });
    }
    if !child.wait()?.success() {
        return Err(std::io::Error::other("objdump failed"));
    }
    Ok(instructions)
}

impl Instruction {
    fn words(&self) -> impl Iterator<Item = &str> {
        self.text.split([' ', ',', '[', ']', '#', '+', '!']).filter(|word| !word.is_empty())
    }

    fn mnemonic(&self) -> &str {
        self.words().next().unwrap_or("")
    }

    /// Whether assemblers align code with this.
    pub(crate) fn is_filler(&self) -> bool {
        matches!(self.mnemonic(), "nop" | "int3")
            || self.text == "xchg ax,ax"
            || self.text.starts_with("lea esi,[esi+") && self.text.ends_with("+0x0]")
    }

    pub(crate) fn never_falls_through(&self) -> bool {
        matches!(self.mnemonic(), "ret" | "jmp" | "ud2" | "hlt" | "b" | "br" | "brk" | "retaa" | "retab")
    }

    fn names(&self, cpu: Cpu, register: Register) -> bool {
        self.words().any(|word| number_of(cpu, word) == Some(register))
    }

    /// How many words this pushes, or pops if negative, on x86.
    pub(crate) fn words_pushed(&self) -> i32 {
        i32::from(self.mnemonic() == "push") - i32::from(self.mnemonic() == "pop")
    }

    pub(crate) fn returns(&self) -> bool {
        self.mnemonic() == "ret"
    }

    /// The first operand, if it is a register.
    pub(crate) fn operand(&self, cpu: Cpu) -> Option<Register> {
        number_of(cpu, self.words().nth(1)?)
    }

    /// True for the commonest instructions that write their first operand.
    pub(crate) fn writes_operand(&self) -> bool {
        matches!(self.mnemonic(), "mov" | "lea" | "add" | "adc" | "xor" | "pop")
    }

    pub(crate) fn pushes(&self, cpu: Cpu, register: Register) -> bool {
        matches!(self.mnemonic(), "push" | "stp") && self.names(cpu, register)
    }

    pub(crate) fn pops(&self, cpu: Cpu, register: Register) -> bool {
        (self.mnemonic() == "leave" && register == cpu.frame_pointer())
            || (matches!(self.mnemonic(), "pop" | "ldp" | "ldr") && self.names(cpu, register))
    }

    /// The register that this sets to the stack pointer plus a constant, and the constant.
    pub(crate) fn copies_stack_pointer(&self, cpu: Cpu) -> Option<(Register, i32)> {
        let (to, from, offset) = match Vec::from_iter(self.words())[..] {
            ["mov", to, from] | ["lea", to, from] => (to, from, 0),
            ["lea" | "add", to, from, offset] => {
                (to, from, i32::from_str_radix(offset.strip_prefix("0x")?, 16).ok()?)
            }
            _ => return None,
        };
        (number_of(cpu, from)? == cpu.stack_pointer()).then_some((number_of(cpu, to)?, offset))
    }
}

fn number_of(cpu: Cpu, name: &str) -> Option<Register> {
    let (named, prefix): (&[_], _) = match cpu {
        Cpu::X86_64 => (&["rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp"], "r"),
        Cpu::I686 => (&["eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi"], "r"),
        _ if name == "sp" => return Some(cpu.stack_pointer()),
        _ => (&[], "x"),
    };
    let position = named.iter().position(|known| *known == name).map(|number| number as u16);
    position.or_else(|| name.strip_prefix(prefix)?.parse().ok()).map(Register)
}
