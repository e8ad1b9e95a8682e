use std::ops::Range;

use gimli::{
    BaseAddresses, CieOrFde, EhFrame, EhFrameOffset, EndianSlice, RegisterRule, RunTimeEndian, UnwindContext,
    UnwindContextStorage, UnwindSection, UnwindTableRow,
};

use super::row::frame_of_row;
use super::table::{Fde, Table};
use crate::{Cpu, Error, Frame, Saved};

type Slice<'a> = EndianSlice<'a, RunTimeEndian>;
type Entry<'a> = gimli::FrameDescriptionEntry<Slice<'a>>;

/// Keeps gimli's state off the heap.
struct OnStack;

impl UnwindContextStorage<usize> for OnStack {
    type Rules = [(gimli::Register, RegisterRule<usize>); 48];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

impl<'a> Table<'a> {
    /// Calls `found` for each FDE.
    pub fn fdes(&self, cpu: Cpu, mut found: impl FnMut(Fde)) -> Result<(), Error> {
        self.entries(cpu, |_, fde| {
            found(Fde { offset: fde.offset(), code: fde.initial_address()..fde.end_address() });
            Ok(())
        })
    }

    /// Calls `row` with the frames of the `size` bytes at `address`, by offset from there.
    pub(crate) fn rows(
        &self,
        cpu: Cpu,
        address: u64,
        size: u32,
        row: &mut dyn FnMut(Range<u32>, &Frame),
    ) -> Result<(), Error> {
        let offset_of = |at: u64| at.saturating_sub(address).min(size.into()) as u32;
        let mut context = UnwindContext::<usize, OnStack>::new_in();
        let mut done = None;
        let covers = |fde: &Entry<'_>| offset_of(fde.initial_address()) != offset_of(fde.end_address());
        self.entries_by_address(cpu, covers, |section, fde| {
            let done = done.get_or_insert(0);
            let invalid = |error| table_error(fde.offset(), error);
            let bases = self.bases();
            let mut rows = fde.rows(section, &bases, &mut context).map_err(invalid)?;
            while let Some(next) = rows.next_row().map_err(invalid)? {
                let end = offset_of(next.end_address().min(fde.end_address()));
                let range = offset_of(next.start_address()).max(*done)..end;
                let frame = frame_of_row(cpu, section, fde.cie(), next).filter(|frame| is_rule(cpu, frame));
                if let Some(frame) = frame.filter(|_| !range.is_empty()) {
                    *done = end;
                    row(range, &frame);
                }
            }
            Ok(())
        })?;
        done.map(drop).ok_or(Error::NotCovered { address })
    }

    fn bases(&self) -> BaseAddresses {
        BaseAddresses::default().set_eh_frame(self.address).set_text(0).set_got(0)
    }

    /// Visits the `wanted` FDEs by ascending address, or in the table's order if they are too many to sort
    /// on the stack.
    fn entries_by_address(
        &self,
        cpu: Cpu,
        wanted: impl Fn(&Entry<'a>) -> bool,
        mut visit: impl FnMut(&EhFrame<Slice<'a>>, &Entry<'a>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (mut found, mut count) = ([(0, 0); 32], 0);
        self.entries(cpu, |_, fde| {
            if wanted(fde) {
                if let Some(slot) = found.get_mut(count) {
                    *slot = (fde.initial_address(), fde.offset());
                }
                count += 1;
            }
            Ok(())
        })?;
        let Some(found) = found.get_mut(..count) else {
            return self.entries(cpu, |section, fde| if wanted(fde) { visit(section, fde) } else { Ok(()) });
        };
        found.sort_unstable();
        found.iter().try_for_each(|&(_, offset)| self.only(offset).entries(cpu, &mut visit))
    }

    fn entries(
        &self,
        cpu: Cpu,
        mut visit: impl FnMut(&EhFrame<Slice<'a>>, &Entry<'a>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut section = EhFrame::new(
            self.bytes,
            if self.big_endian { RunTimeEndian::Big } else { RunTimeEndian::Little },
        );
        section.set_address_size(cpu.word_size());
        if cpu == Cpu::Aarch64 {
            section.set_vendor(gimli::Vendor::AArch64);
        }
        let bases = self.bases();
        if let Some(offset) = self.only {
            let fde = section.fde_from_offset(&bases, EhFrameOffset(offset), EhFrame::cie_from_offset);
            return visit(&section, &fde.map_err(|error| table_error(offset, error))?);
        }
        let mut entries = section.entries(&bases);
        let mut offset = 0;
        while let Some(entry) = entries.next().map_err(|error| table_error(offset, error))? {
            offset = match entry {
                CieOrFde::Cie(cie) => cie.offset() + 4 + cie.entry_len(),
                CieOrFde::Fde(partial) => {
                    let fde = partial.parse(EhFrame::cie_from_offset);
                    visit(&section, &fde.map_err(|error| table_error(partial.offset(), error))?)?;
                    partial.offset() + 4 + partial.entry_len()
                }
            };
        }
        Ok(())
    }
}

/// [`Program`](super::Program) marks code without a rule by losing the stack pointer.
fn is_rule(cpu: Cpu, frame: &Frame) -> bool {
    frame.get(cpu.stack_pointer()) != Saved::Lost
}

fn table_error(offset: usize, error: gimli::Error) -> Error {
    let problem = match error {
        gimli::Error::UnexpectedEof(_) => "is cut short",
        gimli::Error::UnknownVersion(_) => "has an unknown version",
        gimli::Error::UnknownAugmentation => "has an unknown augmentation",
        gimli::Error::UnknownPointerEncoding(_) => "has an unknown pointer encoding",
        gimli::Error::UnknownCallFrameInstruction(_) => "holds an unknown instruction",
        gimli::Error::StackFull => "remembers more than three states at once",
        _ => "is malformed",
    };
    Error::Table { offset, problem }
}
