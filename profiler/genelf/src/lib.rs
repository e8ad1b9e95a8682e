//! Writes an ELF shared object for JIT-compiled functions: code, symbols, unwind tables, source lines,
//! inlined calls and a build id. No I/O, and nothing depends on the host.
//! The same input gives the same bytes.
//!
//! ```
//! use jitperf_cfi::{Cpu, Rules, Unwind};
//! use jitperf_genelf::{ElfFunction, LayoutStyle, Line, ElfTarget};
//!
//! let code = [0x31, 0xc0, 0xc3]; // xor eax, eax; ret
//! let rules = Rules::new(Cpu::X86_64, &Unwind::Leaf, &code, 0)?;
//! let lines = [Line { offset: 0, file: "zero.lox".into(), line: 1 }];
//! let function = ElfFunction::new("zero", &code).rules(&rules).lines(&lines);
//!
//! let elf = jitperf_genelf::write(ElfTarget::new(62, false), &[function], LayoutStyle::Ordinary)?;
//! assert_eq!(elf.bytes[elf.code_offset as usize..][..3], code);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

mod dwarf;
mod file;
mod inlines;
mod input;
mod layout;
mod tables;

use std::fmt;
use std::ops::Range;

pub use inlines::{InlineFrame, InlineTree};
pub use input::{ElfFunction, ElfTarget, Line};
pub use layout::LayoutStyle;

/// A finished file, and how to map it.
#[derive(Clone, Debug)]
pub struct Elf {
    /// The file.
    pub bytes: Vec<u8>,
    /// The SHA-1 of the rest of the file.
    pub build_id: [u8; 20],
    /// The file offset to give in a mapping that starts with the code.
    pub code_offset: u64,
    /// Where the unwind tables are in the file. Empty if there are none.
    pub tables: Range<u64>,
}

/// Why a file cannot be written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// The functions overlap, or are not in ascending order.
    Overlap,
    /// The code and its tables span more than [`MAX_SPAN`] bytes.
    TooLarge,
    /// The ELF or DWARF writer refused.
    Encoding(String),
}

/// How far the unwind tables can be from the start of the code, given their 32-bit pointers.
pub const MAX_SPAN: u64 = 0x7000_0000;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Overlap => f.write_str("the functions overlap or are out of order"),
            Self::TooLarge => write!(f, "the code spans more than {MAX_SPAN} bytes"),
            Self::Encoding(cause) => write!(f, "cannot encode the ELF file: {cause}"),
        }
    }
}

impl std::error::Error for Error {}

/// Writes one file for `functions`, which are in ascending order of their [offsets](ElfFunction::at).
pub fn write(target: ElfTarget, functions: &[ElfFunction<'_>], layout: LayoutStyle) -> Result<Elf, Error> {
    let mut code_size = 0;
    for function in functions {
        if function.offset < code_size {
            return Err(Error::Overlap);
        }
        code_size = function.offset.saturating_add(function.code.len() as u64);
    }
    let layout = layout.for_code(code_size).ok_or(Error::TooLarge)?;
    let tables = tables::build(target, functions, &layout);
    let debug =
        dwarf::sections(target, functions, &layout).map_err(|error| Error::Encoding(error.to_string()))?;
    file::write(target, functions, &layout, tables.as_ref(), &debug)
        .map_err(|error| Error::Encoding(error.to_string()))
}
