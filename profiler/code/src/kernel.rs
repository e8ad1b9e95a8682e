//! Names for kernel addresses.

use std::borrow::Cow;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use jitperf_target::contents;
use jitperf_unwind::{Arch, Rule};

use crate::roots::Roots;
use crate::text::printable;
use crate::{Detail, Module, ModuleId, Symbol};

/// The kernel's list of its symbols.
pub const KALLSYMS: &str = "/proc/kallsyms";
/// No function is this long. An address further above its symbol is in code that the list lacks.
const MAX_FUNCTION_SIZE: u64 = 1 << 17;
/// A real list has about 15 MB.
const MAX_LIST_SIZE: u64 = 128 << 20;

/// The functions of a kernel and of its modules.
pub struct KernelSymbols {
    id: ModuleId,
    /// The whole list, in the format of [`KALLSYMS`].
    pub text: String,
    /// In order of address.
    functions: Vec<KernelFunction>,
}

struct KernelFunction {
    /// The address at the time of the recording.
    address: u64,
    /// Where the name is in the list.
    name: Range<usize>,
}

impl KernelSymbols {
    /// The symbols of the kernel that is running now.
    pub fn of_running_kernel() -> Self {
        Self::read(&Roots::default(), true, None)
    }

    /// The symbols for a recording: a copy of the list under `roots`, or else with `same_kernel` the running kernel's.
    /// `recorded_text` is the address that `_text` had, which changes with each boot.
    pub fn read(roots: &Roots, same_kernel: bool, recorded_text: Option<u64>) -> Self {
        let mut paths: Vec<_> = roots.copies_of(Path::new(KALLSYMS)).collect();
        if same_kernel {
            paths.push(KALLSYMS.into());
        }
        let read = |path: &Path| io::read_to_string(contents::open_regular(path)?.take(MAX_LIST_SIZE));
        let text = paths.iter().find_map(|path| read(path).ok()).unwrap_or_default();

        let mut functions: Vec<_> =
            text.lines().filter_map(|line| KernelFunction::parse(line, &text)).collect();
        if let Some(recorded_text @ 1..) = recorded_text
            && let Some(listed_text) =
                functions.iter().find(|function| &text[function.name.clone()] == "_text")
        {
            let slide = recorded_text.wrapping_sub(listed_text.address);
            for function in &mut functions {
                function.address = function.address.wrapping_add(slide);
            }
        }
        functions.sort_by_key(|function| function.address);
        Self { id: ModuleId::fresh(), text, functions }
    }

    fn function_at(&self, address: u64) -> Option<&str> {
        let count = self.functions.partition_point(|function| function.address <= address);
        let function = self.functions[..count].last()?;
        (address - function.address < MAX_FUNCTION_SIZE).then(|| &self.text[function.name.clone()])
    }
}

impl KernelFunction {
    /// Parses `ADDRESS KIND NAME`. `line` must be a slice of `text`.
    fn parse(line: &str, text: &str) -> Option<Self> {
        let mut fields = line.split_ascii_whitespace();
        let address = u64::from_str_radix(fields.next()?, 16).ok()?;
        let is_code = matches!(fields.next()?, "t" | "T" | "w" | "W");
        let name = fields.next()?;
        // Users who may not see the addresses get zeros.
        if address == 0 || !is_code {
            return None;
        }
        let start = name.as_ptr().addr() - text.as_ptr().addr();
        Some(Self { address, name: start..start + name.len() })
    }
}

impl Module for KernelSymbols {
    fn id(&self) -> ModuleId {
        self.id
    }

    /// The kernel walks its own stacks.
    fn rule_at(&self, _: &Arch, _: u64) -> Option<Rule> {
        None
    }

    fn raw_name_at(&self, address: u64) -> Option<Cow<'_, str>> {
        self.function_at(address).map(printable)
    }

    fn frames_at(&self, address: u64, _: Detail) -> Vec<Symbol> {
        vec![Symbol {
            function: self.function_at(address).map(|name| printable(name).into()),
            ..Symbol::default()
        }]
    }
}
