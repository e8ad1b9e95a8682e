use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use jitperf_unwind::{Arch, Rule};

/// Differs between any two modules of a run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModuleId(u64);

impl ModuleId {
    pub fn fresh() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// How much to find out about an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Names,
    Lines,
    /// As `Lines` for JIT code, and only the symbols of native code, whose DWARF takes tens of megabytes to read.
    Frugal,
}

/// A function, and a place in it. The strings are safe to print.
#[derive(Clone, Default)]
pub struct Symbol {
    /// Demangled.
    pub function: Option<Arc<str>>,
    pub source: Option<(Arc<str>, u32)>,
    /// From 1, or 0 if it is not known. A source map of minified code needs it.
    pub column: u32,
}

/// A body of code. Offsets are those of its own tables.
pub trait Module {
    fn id(&self) -> ModuleId;

    fn rule_at(&self, arch: &Arch, offset: u64) -> Option<Rule>;

    /// The frames that an instruction runs in, innermost first. There is at least one.
    fn frames_at(&self, offset: u64, detail: Detail) -> Vec<Symbol>;

    /// The name of the function around an offset, as the module has it. It is quicker than [`Module::frames_at`].
    fn raw_name_at(&self, offset: u64) -> Option<Cow<'_, str>>;

    /// The machine code up to an offset, from wherever it is known.
    fn code_before(&self, offset: u64) -> Option<&[u8]> {
        let (start, code) = self.code_around(offset.checked_sub(1)?)?;
        code.get(..(offset - start) as usize)
    }

    /// The machine code of the function around an offset, and the offset of its start.
    fn code_around(&self, _offset: u64) -> Option<(u64, &[u8])> {
        None
    }
}

/// Whether a name only stands in for one. The preload library calls nameless code `jit_0xADDRESS`.
pub fn is_placeholder(name: &str) -> bool {
    name == "[unnamed]"
        || name.strip_prefix("jit_0x").is_some_and(|digits| u64::from_str_radix(digits, 16).is_ok())
}
