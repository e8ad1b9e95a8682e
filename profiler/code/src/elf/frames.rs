//! The unwind rule at an address in a binary.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;

use bytes::Bytes;
use gimli::{
    BaseAddresses, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, LittleEndian, UnwindContext, UnwindOffset,
    UnwindSection, Vendor,
};
use jitperf_cfi::eh_frame::frame_of_row;
use jitperf_cfi::{Cpu, Rules, Saved};
use jitperf_unwind::{Arch, Rule};
use object::{Object, ObjectSection};
use rustc_hash::FxHashMap;

use super::fde_index::FdeIndex;
use super::segments::{self, LoadedRange, UnwindSections};
use super::{Binary, debug_sections};

type Slice<'a> = EndianSlice<'a, LittleEndian>;

const PLT_SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];

/// All sources of a binary's unwind rules.
#[derive(Default)]
pub(super) struct FrameTables {
    unwind_sections: UnwindSections,
    plts: Vec<LoadedRange>,
    entry_point: u64,
    /// This is made only if `.eh_frame_hdr` has no search table.
    eh_frame_index: OnceCell<FdeIndex>,
    debug_frame: OnceCell<DebugFrameSection>,
    /// The rules derived for functions that have no FDE, by each function's address.
    derived: RefCell<FxHashMap<u64, Rules>>,
}

/// `.debug_frame`, decompressed. It is empty if neither the binary nor its debug file has that section.
struct DebugFrameSection {
    bytes: Bytes,
    index: FdeIndex,
}

/// An FDE that has been found but not parsed.
struct FdeLocation<S> {
    section: S,
    bases: BaseAddresses,
    offset: usize,
}

impl FrameTables {
    fn of(binary: &Binary) -> Self {
        let Ok(elf) = object::File::parse(&*binary.contents) else { return Self::default() };
        let section = |name| {
            let section = elf.section_by_name(name)?;
            let (offset, size) = section.file_range()?;
            let start = usize::try_from(offset).ok()?;
            let end = usize::try_from(offset.checked_add(size)?).ok()?;
            (end <= binary.contents.len())
                .then(|| LoadedRange { address: section.address(), offsets: start..end })
        };
        let unwind_sections = match section(".eh_frame") {
            Some(eh_frame) => {
                UnwindSections { eh_frame, eh_frame_hdr: section(".eh_frame_hdr").unwrap_or_default() }
            }
            None => segments::unwind_sections(&binary.contents).unwrap_or_default(),
        };
        Self {
            unwind_sections,
            plts: PLT_SECTIONS.into_iter().filter_map(section).collect(),
            entry_point: elf.entry(),
            ..Self::default()
        }
    }
}

impl Binary {
    fn frame_tables(&self) -> &FrameTables {
        self.frames.get_or_init(|| FrameTables::of(self))
    }

    pub(super) fn rule(&self, arch: &Arch, address: u64) -> Option<Rule> {
        // A caller's address is one byte short of the instruction that it returns to.
        let instruction = address.wrapping_add(1) & !3;
        (arch.signal_return)(self.code_from(instruction))
            .or_else(|| self.plt_rule(arch, address))
            .or_else(|| self.eh_frame_fde(arch.cpu, address)?.rule(arch.cpu, address))
            .or_else(|| self.debug_frame_fde(arch.cpu, address)?.rule(arch.cpu, address))
            .or_else(|| self.go_table()?.rule_at(arch.cpu, address))
            .or_else(|| self.entry_point_rule(arch.cpu, address))
            .or_else(|| self.derived_rule(arch.cpu, address))
    }

    /// A PLT's rules come from its code. Some linkers give a PLT no FDE, and the others use a DWARF expression.
    fn plt_rule(&self, arch: &Arch, address: u64) -> Option<Rule> {
        for plt in &self.frame_tables().plts {
            if let Some(offset) = address.checked_sub(plt.address)
                && offset < plt.offsets.len() as u64
            {
                let frame = (arch.plt_frame)(plt.bytes(&self.contents), offset as usize);
                return Some(Rule::call(arch.cpu, &frame));
            }
        }
        None
    }

    /// Whether the file's own tables describe the code at an address, as other unwinders need them to.
    pub fn has_fde_for(&self, address: u64) -> bool {
        let Some(cpu) = Cpu::from_elf_machine(self.machine.into()) else { return false };
        self.fde_around(address).is_some() || self.debug_frame_fde(cpu, address).is_some()
    }

    /// The addresses of the last FDE that starts at or below an address.
    pub(super) fn fde_below(&self, address: u64) -> Option<Range<u64>> {
        let cpu = Cpu::from_elf_machine(self.machine.into())?;
        let fde = self.eh_frame_fde(cpu, address)?.parse()?;
        (fde.initial_address() <= address).then(|| fde.initial_address()..fde.end_address())
    }

    pub(super) fn fde_around(&self, address: u64) -> Option<Range<u64>> {
        self.fde_below(address).filter(|code| code.contains(&address))
    }

    /// The only FDE in `.eh_frame` that may cover an address.
    fn eh_frame_fde(&self, cpu: Cpu, address: u64) -> Option<FdeLocation<EhFrame<Slice<'_>>>> {
        let tables = self.frame_tables();
        let UnwindSections { eh_frame, eh_frame_hdr } = &tables.unwind_sections;
        let bases =
            BaseAddresses::default().set_eh_frame(eh_frame.address).set_eh_frame_hdr(eh_frame_hdr.address);
        let mut section = EhFrame::new(eh_frame.bytes(&self.contents), LittleEndian);
        section.set_address_size(cpu.word_size());
        section.set_vendor(vendor(cpu));

        let header = EhFrameHdr::new(eh_frame_hdr.bytes(&self.contents), LittleEndian);
        let offset = if let Ok(header) = header.parse(&bases, cpu.word_size())
            && let Some(search_table) = header.table()
        {
            let fde_address = search_table.lookup(address, &bases).ok()?.direct().ok()?;
            fde_address.checked_sub(eh_frame.address)? as usize
        } else {
            tables.eh_frame_index.get_or_init(|| FdeIndex::of(&section, &bases)).offset_for(address)?
        };
        Some(FdeLocation { section, bases, offset })
    }

    /// The only FDE in `.debug_frame` that may cover an address.
    fn debug_frame_fde(&self, cpu: Cpu, address: u64) -> Option<FdeLocation<DebugFrame<Slice<'_>>>> {
        let bases = BaseAddresses::default();
        let loaded = self.frame_tables().debug_frame.get_or_init(|| {
            let read = |file| debug_sections::read(file, ".debug_frame");
            let bytes =
                read(&self.contents).or_else(|| read(&self.debug_file()?.contents)).unwrap_or_default();
            let index = FdeIndex::of(&debug_frame(&bytes, cpu), &bases);
            DebugFrameSection { bytes, index }
        });
        let offset = loaded.index.offset_for(address)?;
        Some(FdeLocation { section: debug_frame(&loaded.bytes, cpu), bases, offset })
    }

    /// The dynamic loader's first instructions have no FDE on some CPUs. Nothing calls them, so they are the root.
    fn entry_point_rule(&self, cpu: Cpu, address: u64) -> Option<Rule> {
        const START_UP_CODE_SIZE: u64 = 96;
        let entry_point = self.frame_tables().entry_point;
        if entry_point == 0 || address.wrapping_sub(entry_point) >= START_UP_CODE_SIZE {
            return None;
        }
        match self.sized_function_at(address) {
            Some(function) if function.start != entry_point => None,
            _ => Some(Rule::root(cpu)),
        }
    }

    fn derived_rule(&self, cpu: Cpu, address: u64) -> Option<Rule> {
        let function = self.sized_function_at(address)?;
        let code = self.code_at(&function)?;
        let mut derived = self.frame_tables().derived.borrow_mut();
        let rules = derived
            .entry(function.start)
            .or_insert_with(|| jitperf_infer::analyse(cpu, code, function.start, None).rules);
        rules.at((address - function.start) as u32).map(|frame| Rule::call(cpu, frame))
    }
}

impl<'a, S: UnwindSection<Slice<'a>, Offset: UnwindOffset>> FdeLocation<S> {
    fn parse(&self) -> Option<gimli::FrameDescriptionEntry<Slice<'a>>> {
        self.section.fde_from_offset(&self.bases, self.offset.into(), S::cie_from_offset).ok()
    }

    /// The rule at an address, if the FDE covers that address.
    fn rule(&self, cpu: Cpu, address: u64) -> Option<Rule> {
        let fde = self.parse().filter(|fde| fde.contains(address))?;
        let mut context = UnwindContext::new();
        let row = fde.unwind_info_for_address(&self.section, &self.bases, &mut context, address).ok()?;
        let frame = frame_of_row(cpu, &self.section, fde.cie(), row)?;
        // jitperf's own files mark code that has no rule by losing the stack pointer.
        if frame.get(cpu.stack_pointer()) == Saved::Lost {
            None
        } else if fde.is_signal_trampoline() {
            Some(Rule::signal(cpu, &frame))
        } else {
            Some(Rule::call(cpu, &frame))
        }
    }
}

fn debug_frame(bytes: &[u8], cpu: Cpu) -> DebugFrame<Slice<'_>> {
    let mut section = DebugFrame::new(bytes, LittleEndian);
    section.set_address_size(cpu.word_size());
    section.set_vendor(vendor(cpu));
    section
}

fn vendor(cpu: Cpu) -> Vendor {
    if cpu == Cpu::Aarch64 { Vendor::AArch64 } else { Vendor::Default }
}
