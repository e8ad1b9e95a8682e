//! The unwind rule at an address in a binary.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;

use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, LittleEndian, UnwindContext,
    UnwindOffset, UnwindSection, Vendor,
};
use jitperf_cfi::eh_frame::frame_of_row;
use jitperf_cfi::{Cpu, Rules, Saved};
use jitperf_unwind::{Arch, Rule};
use object::{Object, ObjectSection};
use rustc_hash::FxHashMap;

use super::Binary;
use super::segments::{self, Section};

type Slice<'a> = EndianSlice<'a, LittleEndian>;
/// Each FDE's first address and its offset in the section, in ascending order.
type FdeIndex = Vec<(u64, usize)>;

#[derive(Default)]
pub(super) struct FrameTables {
    eh_frame: Section,
    eh_frame_hdr: Section,
    plts: Vec<Section>,
    entry_point: u64,
    /// Made only if the header has no table.
    eh_frame_index: OnceCell<FdeIndex>,
    debug_frame: OnceCell<(Vec<u8>, FdeIndex)>,
    /// Rules derived for functions that have no FDE, by their addresses.
    derived: RefCell<FxHashMap<u64, Rules>>,
}

impl FrameTables {
    fn of(binary: &Binary) -> Self {
        let Some(elf) = binary.files().next() else { return Self::default() };
        let section = |name| {
            let section = elf.section_by_name(name)?;
            let (offset, size) = section.file_range()?;
            let offsets = usize::try_from(offset).ok()?..usize::try_from(offset.checked_add(size)?).ok()?;
            (offsets.end <= binary.contents.len()).then(|| Section { address: section.address(), offsets })
        };
        let [eh_frame, eh_frame_hdr] = match section(".eh_frame") {
            Some(eh_frame) => [eh_frame, section(".eh_frame_hdr").unwrap_or_default()],
            None => segments::unwind_tables(&binary.contents).unwrap_or_default(),
        };
        Self {
            eh_frame,
            eh_frame_hdr,
            plts: [".plt", ".plt.sec", ".plt.got", ".iplt"].into_iter().filter_map(section).collect(),
            entry_point: elf.entry(),
            ..Self::default()
        }
    }
}

impl Binary {
    pub(super) fn rule(&self, arch: &Arch, address: u64) -> Option<Rule> {
        let tables = self.frames.get_or_init(|| FrameTables::of(self));
        // A caller's address is one byte short of the instruction that it returns to.
        (arch.signal_return)(self.code_from(address.wrapping_add(1) & !3))
            .or_else(|| self.plt_rule(tables, arch, address))
            .or_else(|| self.eh_frame_rule(tables, arch.cpu, address))
            .or_else(|| self.debug_frame_rule(tables, arch.cpu, address))
            .or_else(|| self.entry_point_rule(tables, arch.cpu, address))
            .or_else(|| self.derived_rule(tables, arch.cpu, address))
    }

    /// Some linkers give PLTs no FDE, and the others one with a DWARF expression.
    fn plt_rule(&self, tables: &FrameTables, arch: &Arch, address: u64) -> Option<Rule> {
        tables.plts.iter().find_map(|plt| {
            let offset =
                address.checked_sub(plt.address).filter(|&offset| offset < plt.offsets.len() as u64)?;
            Some(Rule::call(
                arch.cpu,
                &(arch.plt_frame)(&self.contents[plt.offsets.clone()], offset as usize),
            ))
        })
    }

    fn eh_frame_rule(&self, tables: &FrameTables, cpu: Cpu, address: u64) -> Option<Rule> {
        let (section, bases, offset) = self.eh_frame_entry(tables, cpu, address)?;
        rule_in(&section, &bases, offset, cpu, address)
    }

    /// The code of the last FDE that starts at or below an address.
    pub(super) fn fde_below(&self, address: u64) -> Option<Range<u64>> {
        let tables = self.frames.get_or_init(|| FrameTables::of(self));
        let (section, bases, offset) =
            self.eh_frame_entry(tables, Cpu::from_elf_machine(self.machine.into())?, address)?;
        let fde = section.fde_from_offset(&bases, offset.into(), EhFrame::cie_from_offset).ok()?;
        Some(fde.initial_address()..fde.end_address()).filter(|code| code.start <= address)
    }

    pub(super) fn fde_around(&self, address: u64) -> Option<Range<u64>> {
        self.fde_below(address).filter(|code| code.contains(&address))
    }

    /// The section, and the offset in it of the only FDE that may cover an address.
    fn eh_frame_entry(
        &self,
        tables: &FrameTables,
        cpu: Cpu,
        address: u64,
    ) -> Option<(EhFrame<Slice<'_>>, BaseAddresses, usize)> {
        let bases = BaseAddresses::default()
            .set_eh_frame(tables.eh_frame.address)
            .set_eh_frame_hdr(tables.eh_frame_hdr.address);
        let mut section = EhFrame::new(&self.contents[tables.eh_frame.offsets.clone()], LittleEndian);
        section.set_address_size(cpu.word_size());
        section.set_vendor(vendor(cpu));
        let header = EhFrameHdr::new(&self.contents[tables.eh_frame_hdr.offsets.clone()], LittleEndian);
        let header = header.parse(&bases, cpu.word_size()).ok();
        let offset = match header.as_ref().and_then(|header| header.table()) {
            Some(table) => {
                table.lookup(address, &bases).ok()?.direct().ok()?.checked_sub(tables.eh_frame.address)?
                    as usize
            }
            None => look_up(tables.eh_frame_index.get_or_init(|| index(&section, &bases)), address)?,
        };
        Some((section, bases, offset))
    }

    fn debug_frame_rule(&self, tables: &FrameTables, cpu: Cpu, address: u64) -> Option<Rule> {
        fn section(bytes: &[u8], cpu: Cpu) -> DebugFrame<Slice<'_>> {
            let mut section = DebugFrame::new(bytes, LittleEndian);
            section.set_address_size(cpu.word_size());
            section.set_vendor(vendor(cpu));
            section
        }
        let bases = BaseAddresses::default();
        let (bytes, fdes) = tables.debug_frame.get_or_init(|| {
            let bytes = self.files().find_map(|elf| {
                Some(elf.section_by_name(".debug_frame")?.uncompressed_data().ok()?.into_owned())
            });
            let bytes = bytes.unwrap_or_default();
            let fdes = index(&section(&bytes, cpu), &bases);
            (bytes, fdes)
        });
        rule_in(&section(bytes, cpu), &bases, look_up(fdes, address)?, cpu, address)
    }

    /// The dynamic loader's first instructions have no FDE on some CPUs. Nothing calls them.
    fn entry_point_rule(&self, tables: &FrameTables, cpu: Cpu, address: u64) -> Option<Rule> {
        const START_UP_CODE: u64 = 96;
        let is_near = tables.entry_point != 0 && address.wrapping_sub(tables.entry_point) < START_UP_CODE;
        (is_near
            && self.sized_function_at(address).is_none_or(|function| function.start == tables.entry_point))
        .then(|| Rule::root(cpu))
    }

    fn derived_rule(&self, tables: &FrameTables, cpu: Cpu, address: u64) -> Option<Rule> {
        let function = self.sized_function_at(address)?;
        let code = self.code_from(function.start).get(..(function.end - function.start) as usize)?;
        let mut derived = tables.derived.borrow_mut();
        let rules = derived
            .entry(function.start)
            .or_insert_with(|| jitperf_infer::analyse(cpu, code, function.start, None).rules);
        rules.at((address - function.start) as u32).map(|frame| Rule::call(cpu, frame))
    }
}

fn vendor(cpu: Cpu) -> Vendor {
    if cpu == Cpu::Aarch64 { Vendor::AArch64 } else { Vendor::Default }
}

fn index<'a, S: UnwindSection<Slice<'a>>>(section: &S, bases: &BaseAddresses) -> FdeIndex {
    let mut entries = section.entries(bases);
    let mut fdes: FdeIndex = std::iter::from_fn(|| entries.next().ok().flatten())
        .filter_map(|entry| match entry {
            CieOrFde::Fde(partial) => partial.parse(S::cie_from_offset).ok(),
            CieOrFde::Cie(_) => None,
        })
        .map(|fde| (fde.initial_address(), fde.offset()))
        .collect();
    fdes.sort_unstable();
    fdes
}

fn look_up(fdes: &FdeIndex, address: u64) -> Option<usize> {
    fdes[..fdes.partition_point(|&(start, _)| start <= address)].last().map(|&(_, offset)| offset)
}

fn rule_in<'a, S>(section: &S, bases: &BaseAddresses, offset: usize, cpu: Cpu, address: u64) -> Option<Rule>
where
    S: UnwindSection<Slice<'a>, Offset: UnwindOffset>,
{
    let fde = section
        .fde_from_offset(bases, offset.into(), S::cie_from_offset)
        .ok()
        .filter(|fde| fde.contains(address))?;
    let mut context = UnwindContext::new();
    let frame = frame_of_row(
        cpu,
        section,
        fde.cie(),
        fde.unwind_info_for_address(section, bases, &mut context, address).ok()?,
    )?;
    // jitperf's own files mark code that has no rule by losing the stack pointer.
    let is_rule = frame.get(cpu.stack_pointer()) != Saved::Lost;
    is_rule
        .then(|| if fde.is_signal_trampoline() { Rule::signal(cpu, &frame) } else { Rule::call(cpu, &frame) })
}
