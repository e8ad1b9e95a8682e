//! The interface that binaries, logged functions and the kernel have in common.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use jitperf_unwind::{Arch, Rule};

/// Identifies a module. No two modules in one run of jitperf have the same id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModuleId(u64);

impl ModuleId {
    /// An id that has not been given out before.
    pub fn fresh() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// How much to find out about an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// The names of the function and of those inlined into it.
    Names,
    /// Those names, and each frame's source file and line.
    Lines,
    /// Like `Lines` for JIT code. Native code gets only its symbol, since its DWARF takes tens of megabytes to read.
    Frugal,
}

/// A function, and a place in it. The strings are safe to print.
#[derive(Clone, Default)]
pub struct Symbol {
    /// The demangled name.
    pub function: Option<Arc<str>>,
    /// The source file and the line.
    pub source: Option<(Arc<str>, u32)>,
    /// The column, counted from 1, or 0 if it is not known. A source map of minified code needs the column.
    pub column: u32,
}

/// A body of code. An offset is a place as the module's own tables give it: a virtual address in a binary or the
/// kernel, and the distance from the start in a logged function.
pub trait Module {
    /// The key under which results for this module can be cached.
    fn id(&self) -> ModuleId;

    /// How to get from the instruction at an offset to its caller.
    fn rule_at(&self, arch: &Arch, offset: u64) -> Option<Rule>;

    /// The frames that an instruction runs in, innermost first. There is at least one.
    fn frames_at(&self, offset: u64, detail: Detail) -> Vec<Symbol>;

    /// The name of the function around an offset, not demangled. This is quicker than [`Module::frames_at`].
    fn raw_name_at(&self, offset: u64) -> Option<Cow<'_, str>>;

    /// Machine code that ends just before an offset. It is for finding the call before a return address.
    fn code_before(&self, offset: u64) -> Option<&[u8]> {
        let (start, code) = self.code_around(offset.checked_sub(1)?)?;
        code.get(..(offset - start) as usize)
    }

    /// The start of the function around an offset, and that function's machine code.
    fn code_around(&self, _offset: u64) -> Option<(u64, &[u8])> {
        None
    }
}

/// Whether a name was made up for code that has no name. The preload library calls nameless code `jit_0xADDRESS`.
pub fn is_placeholder(name: &str) -> bool {
    name == "[unnamed]"
        || name.strip_prefix("jit_0x").is_some_and(|digits| u64::from_str_radix(digits, 16).is_ok())
}
