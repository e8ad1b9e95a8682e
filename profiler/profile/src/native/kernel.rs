//! Names for kernel addresses.

use std::fs;
use std::path::Path;
use std::sync::Mutex;

use crate::roots::Roots;

pub(crate) const KALLSYMS: &str = "/proc/kallsyms";
/// No function is this long. An address further above its symbol is in code that the list lacks.
const LONGEST_FUNCTION: u64 = 1 << 17;

#[derive(Default)]
pub(crate) struct KernelSymbols {
    pub(crate) text: String,
    /// Each function's address at the time of the recording, and its name's place in `text`.
    functions: Vec<(u64, std::ops::Range<usize>)>,
}

/// The running kernel's symbols, from [`preload_kernel_symbols`] until they are first needed.
static PRELOADED: Mutex<Option<KernelSymbols>> = Mutex::new(None);

/// Reads the running kernel's symbols, which takes a tenth of a second, so that a later
/// [`Profile::read`](crate::Profile::read) need not.
#[doc(hidden)]
pub fn preload_kernel_symbols() {
    if let Ok(mut preloaded) = PRELOADED.lock() {
        *preloaded = KernelSymbols::of_file(KALLSYMS);
    }
}

impl KernelSymbols {
    /// `recorded_text` is where `_text` was, which changes with each boot.
    pub(crate) fn read(roots: &Roots, same_kernel: bool, recorded_text: Option<u64>) -> Self {
        let running = || PRELOADED.lock().ok()?.take().or_else(|| Self::of_file(KALLSYMS));
        let copy = roots.copies_of(Path::new(KALLSYMS)).find_map(Self::of_file);
        let Self { text, mut functions } = copy.or_else(|| same_kernel.then(running)?).unwrap_or_default();
        let listed_text =
            functions.iter().find(|(_, name)| &text[name.clone()] == "_text").map(|&(address, _)| address);
        let slide = recorded_text
            .filter(|&at| at != 0)
            .zip(listed_text)
            .map_or(0, |(then, now)| then.wrapping_sub(now));
        functions.iter_mut().for_each(|(address, _)| *address = address.wrapping_add(slide));
        functions.sort_by_key(|&(address, _)| address);
        Self { text, functions }
    }

    fn of_file(path: impl AsRef<Path>) -> Option<Self> {
        let text = fs::read_to_string(path).ok()?;
        let parse = |line: &str| {
            let mut fields = line.split_ascii_whitespace();
            // Users who may not see the addresses get zeros.
            let address = u64::from_str_radix(fields.next()?, 16).ok().filter(|&address| address != 0)?;
            let (kind, name) = (fields.next()?, fields.next()?);
            let start = name.as_ptr().addr() - text.as_ptr().addr();
            matches!(kind, "t" | "T" | "w" | "W").then_some((address, start..start + name.len()))
        };
        let functions: Vec<_> = text.lines().filter_map(parse).collect();
        Some(Self { text, functions })
    }

    pub(crate) fn function_at(&self, address: u64) -> Option<&str> {
        let (start, name) =
            self.functions[..self.functions.partition_point(|&(start, _)| start <= address)].last()?;
        (address - start < LONGEST_FUNCTION).then(|| &self.text[name.clone()])
    }
}
