//! What code is at an address in a process at a time.

use std::cell::OnceCell;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Rule;
use crate::arch::Arch;
use crate::jit::{Hit, Placement};
use crate::mapped_file::Backing;
use crate::native::Binary;
use crate::processes::Mapping;
use crate::session::Session;

/// Bounds the memory that the cache takes, at about 400 bytes a site.
const CACHED_SITES: usize = 100_000;

pub(crate) enum Code<'a> {
    Jit(Hit<'a>),
    /// With the address that the binary's own tables use.
    Native(&'a Binary, u64),
    Unknown,
}

pub(crate) struct Site<'a> {
    pub(crate) address: u64,
    /// The recorded mapping at the address. JIT code lies on top of it.
    pub(crate) mapping: Option<&'a Mapping>,
    pub(crate) code: Code<'a>,
    /// The times for which all this holds.
    period: Range<u64>,
    rule: OnceCell<Option<Rule>>,
}

impl<'a> Site<'a> {
    fn locate(session: &'a Session, process: Option<usize>, address: u64, time: u64) -> Self {
        let mut site =
            Self { address, mapping: None, code: Code::Unknown, period: 0..u64::MAX, rule: OnceCell::new() };
        let Some(process) = process else { return site };
        let processes = &session.processes;
        site.period = processes.all[process].mappings.find(address, time).period();
        site.mapping = processes.mapping_at(process, address, time);
        let native = site.mapping.filter(|mapping| mapping.executable).and_then(|mapping| {
            let binary = session.binary(mapping.file)?;
            Some((
                binary,
                binary.address_of((address - mapping.range.start).wrapping_add(mapping.file_offset))?,
            ))
        });

        // Loading a library over freed JIT code ends that code. Growing or protecting its memory does not.
        let is_replaced = |placement: &Placement, mapping: &Mapping| {
            let file = &processes.files[mapping.file];
            let is_library =
                native.is_some() || memchr::memmem::find(file.path.as_os_str().as_bytes(), b".so").is_some();
            let before = || processes.mapping_at(process, address, placement.time).map(|before| before.file);
            match file.backing {
                Backing::Image => native.is_some(),
                Backing::File => {
                    is_library && mapping.time > placement.time && before() != Some(mapping.file)
                }
                _ => false,
            }
        };
        let hit = session.jit.find(processes, (process, address, time), native.is_some(), &mut site.period);
        let hit = hit.filter(|hit| !site.mapping.is_some_and(|mapping| is_replaced(hit.placement, mapping)));
        site.code = hit
            .map(Code::Jit)
            .or(native.map(|(binary, address)| Code::Native(binary, address)))
            .unwrap_or(Code::Unknown);
        site
    }

    pub(crate) fn binary(&self) -> Option<&'a Binary> {
        if let Code::Native(binary, _) = self.code { Some(binary) } else { None }
    }

    /// Whether a return address can point here.
    pub(super) fn is_executable(&self) -> bool {
        matches!(self.code, Code::Jit(_)) || self.mapping.is_some_and(|mapping| mapping.executable)
    }

    pub(super) fn rule(&self, session: &Session, arch: &Arch) -> Option<&Rule> {
        let machine = arch.cpu.elf_machine();
        let rule = self.rule.get_or_init(|| match &self.code {
            Code::Jit(Hit { placement, .. }) if session.jit.machine(placement.function) == machine => {
                let rules = session.jit.rules(placement.function);
                rules.at((self.address - placement.start) as u32).map(|frame| Rule::call(arch.cpu, *frame))
            }
            Code::Native(binary, address) if binary.machine == machine => binary.rule(arch, *address),
            _ => None,
        });
        rule.as_ref()
    }
}

/// Stacks pass through the same few addresses again and again.
pub(crate) struct Sites<'a> {
    session: &'a Session,
    cache: FxHashMap<(Option<usize>, u64), Rc<Site<'a>>>,
}

impl<'a> Sites<'a> {
    pub(super) fn new(session: &'a Session) -> Self {
        Self { session, cache: FxHashMap::default() }
    }

    pub(crate) fn get(&mut self, process: Option<usize>, address: u64, time: u64) -> Rc<Site<'a>> {
        if let Some(site) = self.cache.get(&(process, address)).filter(|site| site.period.contains(&time)) {
            return Rc::clone(site);
        }
        if self.cache.len() >= CACHED_SITES {
            self.cache.clear();
        }
        let site = Rc::new(Site::locate(self.session, process, address, time));
        self.cache.insert((process, address), Rc::clone(&site));
        site
    }
}
