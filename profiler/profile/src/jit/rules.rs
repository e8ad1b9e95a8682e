//! A function's unwind rules: its producer's, then those derived from its code.

use std::borrow::Cow;

use jitdump_format::{Load, Record};
use jitperf_cfi::eh_frame::Table;
use jitperf_cfi::{Cpu, Error, Rules, Unwind};
use jitperf_infer::Analysis;

use super::DumpFile;
use crate::Finding;
use crate::text::counted;

impl DumpFile {
    /// `None` for a CPU whose frames jitperf does not know.
    pub(crate) fn analyse(&self, function: u32) -> Option<Analysis> {
        let cpu = Cpu::from_elf_machine(self.machine.into())?;
        let load = self.load(function)?;
        let producer = self.producer_rules(function).and_then(Result::ok);
        Some(jitperf_infer::analyse(cpu, load.code, load.code_addr, producer.as_ref()))
    }

    /// `None` if the producer gave none.
    pub(crate) fn producer_rules(&self, function: u32) -> Option<Result<Rules, Error>> {
        let cpu = Cpu::from_elf_machine(self.machine.into())?;
        let logged = self.functions[function as usize];
        let Record::UnwindingInfo(info) = self.record(logged.unwind?.get())? else { return None };
        let (load, owner) = (self.load(function)?, self.load(logged.unwind_owner)?);
        let after_code = owner.code_addr.wrapping_add(owner.code.len().next_multiple_of(8) as u64);
        let address = self.absolute_address(info.eh_frame_hdr, owner.code_addr).unwrap_or(after_code);
        // A CIE is short, so the first length shows the table's byte order, which may not be the dump's.
        let big_endian = info.eh_frame.starts_with(&[0, 0]);
        let eh_frame = without_omitted_lsda(info.eh_frame);
        let table = Table::new(&eh_frame, address).big_endian(big_endian);

        let is_owner = logged.unwind_owner == function;
        let start = if is_owner { sole_fde_start(cpu, &table, &load) } else { None };
        match Rules::new(cpu, &Unwind::Table(table), load.code, start.unwrap_or(load.code_addr)) {
            Err(_) if !is_owner => None,
            result => Some(result),
        }
    }

    /// LLVM's header says where the table really lies; everyone else follows perf's layout.
    fn absolute_address(&self, header: &[u8], code_address: u64) -> Option<u64> {
        const ABSOLUTE: [u8; 2] = [gimli::DW_EH_PE_udata8.0, gimli::DW_EH_PE_sdata8.0];
        let [1, encoding, _, _, pointer @ ..] = header else { return None };
        // Some versions write only the low half of the address. The table is near its code in any case.
        let low_half = if self.big_endian {
            u32::from_be_bytes(*pointer.last_chunk()?)
        } else {
            u32::from_le_bytes(*pointer.first_chunk()?)
        };
        let distance = low_half.wrapping_sub(code_address as u32).cast_signed();
        ABSOLUTE.contains(encoding).then(|| code_address.wrapping_add_signed(distance.into()))
    }

    pub(crate) fn unwind_offset(&self, function: u32) -> u64 {
        self.functions[function as usize].unwind.map_or(0, u64::from)
    }
}

/// V8's CIE announces an LSDA pointer and then omits it, which gimli refuses. Repeating the `R` item in its
/// place says the same in as many bytes.
fn without_omitted_lsda(eh_frame: &[u8]) -> Cow<'_, [u8]> {
    const AUGMENTATION_AT: usize = 9;
    const OMIT: u8 = gimli::DW_EH_PE_omit.0;
    let mut patched = Cow::Borrowed(eh_frame);
    if let Some(&[b'z', b'L', b'R', 0, _, _, _, 2, OMIT, encoding, ..]) = eh_frame.get(AUGMENTATION_AT..) {
        let augmentation = &mut patched.to_mut()[AUGMENTATION_AT..];
        (augmentation[1], augmentation[8]) = (b'R', encoding);
    }
    patched
}

/// A lone FDE of exactly the code's size is the code's, wherever its producer believed perf would put it.
fn sole_fde_start(cpu: Cpu, table: &Table<'_>, load: &Load<'_>) -> Option<u64> {
    let (mut count, mut code) = (0, 0..0);
    table.fdes(cpu, |fde| (count, code) = (count + 1, fde.code)).ok()?;
    (count == 1 && code.end.wrapping_sub(code.start) == load.code.len() as u64).then_some(code.start)
}

/// Reports `count` functions whose rules are wrong, by the first of them.
pub(crate) fn contradiction_finding(
    dump: &DumpFile,
    function: u32,
    code_offset: u32,
    count: usize,
) -> Finding {
    let cause = format!(
        "the unwind rules of {} contradict the code; the first is `{}`, at code offset {code_offset}",
        counted(count as u64, "function"),
        dump.name(function),
    );
    let remedy =
        "correct the producer's unwind info, or leave it out so that jitperf derives it from the code";
    Finding::quirk(&dump.path, cause, remedy).at(dump.unwind_offset(function))
}
