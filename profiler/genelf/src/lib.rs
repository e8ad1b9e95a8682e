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

mod debugger;
mod dwarf;
mod file;
mod inlines;
mod input;
mod layout;
pub mod origins;
mod tables;

use std::fmt;
use std::ops::Range;

use dwarf::DebugSection;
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
    /// The code and its tables span more than [`MAX_SPAN`] bytes, or the code lies beyond the target's addresses.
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
    let layout = layout.for_code(end_of_code(functions)?).ok_or(Error::TooLarge)?;
    let tables = tables::build(target, functions, &layout);
    let code = layout.code_address..layout.code_address + layout.code_size;
    let mut debug = dwarf::for_block(target, functions, code).map_err(encoding_error)?;
    debug.extend(origins::section(functions, layout.code_address));
    file::write(target, functions, &layout, tables.as_ref(), &debug).map_err(encoding_error)
}

/// Writes a file that tells gdb or LLDB of `functions`, each of which is [at](ElfFunction::at) its address. They are
/// in ascending order, and may lie far apart.
///
/// The file is loaded with no slide, or listed in GDB's JIT interface. It hides nothing that lies between its
/// functions. It holds no code, so a debugger reads that from the process or the core.
pub fn write_for_debugger(target: ElfTarget, functions: &[ElfFunction<'_>]) -> Result<Vec<u8>, Error> {
    let last_address = if target.is_64 { u64::MAX } else { u32::MAX.into() };
    if end_of_code(functions)? >= last_address {
        return Err(Error::TooLarge);
    }
    let functions: Vec<_> = functions.iter().copied().filter(|function| function.size > 0).collect();
    let mut sections = dwarf::for_addresses(target, &functions).map_err(encoding_error)?;
    if let Some(bytes) = tables::with_addresses(target, &functions) {
        sections.push(DebugSection { name: ".eh_frame", bytes });
    }
    debugger::write(target, &functions, &sections).map_err(encoding_error)
}

/// Where the last function ends, if they are in order.
fn end_of_code(functions: &[ElfFunction<'_>]) -> Result<u64, Error> {
    let mut end = 0;
    for function in functions {
        if function.offset < end {
            return Err(Error::Overlap);
        }
        end = function.offset.saturating_add(function.size);
    }
    Ok(end)
}

fn encoding_error(cause: impl fmt::Display) -> Error {
    Error::Encoding(cause.to_string())
}
