//! Names for kernel addresses.

use std::io::{self, Read};
use std::path::Path;

use jitperf_target::contents;
use jitperf_unwind::{Arch, Rule};

use crate::roots::Roots;
use crate::text::printable;
use crate::{Detail, Module, ModuleId, Symbol};

pub const KALLSYMS: &str = "/proc/kallsyms";
/// No function is this long. An address further above its symbol is in code that the list lacks.
const LONGEST_FUNCTION: u64 = 1 << 17;
/// A real one has about 15 MB.
const LARGEST_LIST: u64 = 128 << 20;

pub struct KernelSymbols {
    id: ModuleId,
    pub text: String,
    /// Each function's address at the time of the recording, and its name's place in `text`.
    functions: Vec<(u64, std::ops::Range<usize>)>,
}

impl KernelSymbols {
    /// `recorded_text` is where `_text` was, which changes with each boot.
    pub fn read(roots: &Roots, same_kernel: bool, recorded_text: Option<u64>) -> Self {
        let running = same_kernel.then(|| KALLSYMS.into());
        let mut paths = roots.copies_of(Path::new(KALLSYMS)).chain(running);
        let read = |path: &Path| io::read_to_string(contents::open_regular(path)?.take(LARGEST_LIST));
        let text = paths.find_map(|path| read(&path).ok()).unwrap_or_default();
        let mut functions = Self::functions_in(&text);
        let listed_text =
            functions.iter().find(|(_, name)| &text[name.clone()] == "_text").map(|&(address, _)| address);
        let slide = recorded_text
            .filter(|&at| at != 0)
            .zip(listed_text)
            .map_or(0, |(then, now)| then.wrapping_sub(now));
        functions.iter_mut().for_each(|(address, _)| *address = address.wrapping_add(slide));
        functions.sort_by_key(|&(address, _)| address);
        Self { id: ModuleId::fresh(), text, functions }
    }

    fn functions_in(text: &str) -> Vec<(u64, std::ops::Range<usize>)> {
        let parse = |line: &str| {
            let mut fields = line.split_ascii_whitespace();
            // Users who may not see the addresses get zeros.
            let address = u64::from_str_radix(fields.next()?, 16).ok().filter(|&address| address != 0)?;
            let (kind, name) = (fields.next()?, fields.next()?);
            let start = name.as_ptr().addr() - text.as_ptr().addr();
            matches!(kind, "t" | "T" | "w" | "W").then_some((address, start..start + name.len()))
        };
        text.lines().filter_map(parse).collect()
    }

    fn function_at(&self, address: u64) -> Option<&str> {
        let (start, name) =
            self.functions[..self.functions.partition_point(|&(start, _)| start <= address)].last()?;
        (address - start < LONGEST_FUNCTION).then(|| &self.text[name.clone()])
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

    fn raw_name_at(&self, address: u64) -> Option<std::borrow::Cow<'_, str>> {
        Some(self.frames_at(address, Detail::Names).pop()?.function?.to_string().into())
    }

    fn frames_at(&self, address: u64, _: Detail) -> Vec<Symbol> {
        vec![Symbol {
            column: 0,
            function: self.function_at(address).map(|name| printable(name).into()),
            ..Symbol::default()
        }]
    }
}
