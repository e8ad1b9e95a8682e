//! What a caller says about the machine and the functions.

use std::borrow::Cow;

use jitperf_cfi::Rules;
use object::elf;

use crate::InlineTree;

/// The machine that the code is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ElfTarget {
    pub(crate) machine: u16,
    pub(crate) is_64: bool,
    pub(crate) big_endian: bool,
}

impl ElfTarget {
    /// A target by ELF's `e_machine`. The file is 32-bit if the machine has no 64-bit form.
    pub fn new(machine: u16, big_endian: bool) -> Self {
        let only_32 = [elf::EM_386, elf::EM_ARM, elf::EM_PPC, elf::EM_SPARC, elf::EM_68K, elf::EM_SH];
        Self { machine, is_64: !only_32.contains(&elf::Machine(machine)), big_endian }
    }

    /// The size of an address, in bytes.
    pub fn word_size(self) -> u8 {
        if self.is_64 { 8 } else { 4 }
    }
}

/// The source line of the code from one offset in a function up to the next line's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line<'a> {
    /// The offset in the function.
    pub offset: u32,
    /// The source file.
    pub file: Cow<'a, str>,
    /// The line, from 1.
    pub line: u32,
}

/// A function to put in a file.
#[derive(Clone, Copy, Debug)]
pub struct ElfFunction<'a> {
    pub(crate) name: &'a [u8],
    pub(crate) code: &'a [u8],
    pub(crate) size: u64,
    pub(crate) offset: u64,
    pub(crate) origin: Option<u64>,
    pub(crate) lines: &'a [Line<'a>],
    pub(crate) inlines: Option<&'a InlineTree<'a>>,
    pub(crate) rules: Option<UnwindRules<'a>>,
}

/// A function's unwind rules, in either of the forms that a caller may have.
#[derive(Clone, Copy, Debug)]
pub(crate) enum UnwindRules<'a> {
    Rows(&'a Rules),
    Encoded(&'a [u8]),
}

impl<'a> ElfFunction<'a> {
    /// A function at the start of the file's code.
    pub fn new(name: &'a str, code: &'a [u8]) -> Self {
        Self { code, size: code.len() as u64, ..Self::without_code(name, 0) }
    }

    /// A function of this size whose code is not at hand. A file that holds code gets zeros for it.
    pub fn without_code(name: &'a str, size: u32) -> Self {
        let name = elf_string(name);
        Self {
            name,
            code: &[],
            size: size.into(),
            offset: 0,
            origin: None,
            lines: &[],
            inlines: None,
            rules: None,
        }
    }

    /// Notes the address at which the function ran, for a file that is mapped elsewhere.
    #[must_use]
    pub fn origin(self, origin: Option<u64>) -> Self {
        Self { origin, ..self }
    }

    /// Puts the function this many bytes into the file's code. In a file for a debugger, this is its address.
    #[must_use]
    pub fn at(self, offset: u64) -> Self {
        Self { offset, ..self }
    }

    /// Adds source lines, in any order. Those beyond the code are left out.
    #[must_use]
    pub fn lines(self, lines: &'a [Line<'a>]) -> Self {
        Self { lines, inlines: None, ..self }
    }

    /// Adds source lines with inlined calls, in place of [`ElfFunction::lines`].
    #[must_use]
    pub fn inlines(self, inlines: &'a InlineTree<'a>) -> Self {
        Self { lines: &inlines.lines, inlines: Some(inlines), ..self }
    }

    /// Adds unwind rules, which must be for the target's CPU.
    #[must_use]
    pub fn rules(self, rules: &'a Rules) -> Self {
        Self { rules: (!rules.rows().is_empty()).then_some(UnwindRules::Rows(rules)), ..self }
    }

    /// Adds unwind rules that a [`Program`](jitperf_cfi::eh_frame::Program) has encoded for the target.
    #[must_use]
    pub fn encoded_rules(self, instructions: &'a [u8]) -> Self {
        Self { rules: Some(UnwindRules::Encoded(instructions)), ..self }
    }
}

/// Cuts `text` at its first NUL, where ELF and DWARF strings end. Readers pass over an empty string, so it is replaced.
pub(crate) fn elf_string(text: &str) -> &[u8] {
    text.split('\0').next().filter(|text| !text.is_empty()).unwrap_or("[unnamed]").as_bytes()
}
