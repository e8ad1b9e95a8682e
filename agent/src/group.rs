//! Encodes the records of one call. Lines and unwind tables bind to the next load, so they go in one piece.

use jitdump_format::{DebugEntry, Endian, Load, Move, UnwindingInfo, Writer};
use jitperf_cfi::eh_frame::{self, Pointers, Program};

use crate::dump::Parts;
use crate::function::{MAX_SIZE, has_nul};
use crate::stock_perf::{self, Reserve};
use crate::sys::CPU;
use crate::{Error, Function, FunctionId, Line, Unwind, UnwindError};

/// When and by whom a record is written.
#[derive(Clone, Copy)]
pub(crate) struct Stamp {
    pub(crate) time: u64,
    pub(crate) pid: u32,
    pub(crate) tid: u32,
}

/// Buffers that are reused from call to call.
#[derive(Default)]
pub(crate) struct Group {
    has_frames: bool,
    program: Vec<u8>,
    tables: Vec<u8>,
    /// The records, less the code.
    records: Vec<u8>,
}

impl Group {
    #[inline]
    pub(crate) fn capacity(&self) -> usize {
        self.program.capacity() + self.tables.capacity() + self.records.capacity()
    }

    /// Notes the frames for the next [`Group::load`].
    #[inline]
    pub(crate) fn describe_frames(
        &mut self,
        unwind: &Unwind<'_>,
        code: &[u8],
        address: u64,
    ) -> Result<(), UnwindError> {
        self.has_frames = !matches!(unwind, Unwind::None);
        if self.has_frames {
            self.program.clear();
            let mut program = Program::new(CPU, &mut self.program);
            unwind.rows(CPU, code, address, |range, frame| program.row(range, frame))?;
            program.finish(code.len() as u32);
        }
        Ok(())
    }

    /// The records of a function. With a `reserve`, they follow the recipe for stock perf.
    #[inline]
    pub(crate) fn load<'a>(
        &'a mut self,
        stamp: Stamp,
        index: u64,
        function: &Function<'_>,
        code: &'a [u8],
        reserve: Option<&Reserve>,
    ) -> Result<Parts<'a>, Error> {
        let Stamp { time, pid, tid } = stamp;
        let (address, size) = (function.address, code.len() as u32);
        self.records.clear();
        if function.lines.len() > 0 {
            self.lines(time, function, reserve.is_some())?;
        }
        let shadow = if self.has_frames { self.unwind_tables(time, address, size, reserve)? } else { None };
        let load =
            Load { pid, tid, vma: address, code_addr: address, code_index: index, name: function.name, code };
        self.writer().load_without_code(time, &load);
        let code_at = self.records.len();
        if let Some(shadow) = shadow {
            self.moved_record(
                stamp,
                FunctionId { index, address: shadow.address, size: shadow.size },
                shadow.address,
            );
        }
        let (before, after) = self.records.split_at(code_at);
        Ok([before, code, after])
    }

    pub(crate) fn moved(&mut self, stamp: Stamp, id: FunctionId, new_address: u64) -> Parts<'_> {
        self.records.clear();
        self.moved_record(stamp, id, new_address);
        [&self.records, &[], &[]]
    }

    #[inline]
    fn moved_record(&mut self, Stamp { time, pid, tid }: Stamp, id: FunctionId, to: u64) {
        let (old_code_addr, code_size, code_index) = (id.address, id.size, id.index);
        self.writer().moved(
            time,
            &Move { pid, tid, vma: to, old_code_addr, new_code_addr: to, code_size, code_index },
        );
    }

    fn lines(&mut self, time: u64, function: &Function<'_>, for_stock_perf: bool) -> Result<(), Error> {
        let (address, size) = (function.address, function.size() as u32);
        let entry = |row: Line<'_>, record: &mut jitdump_format::DebugInfoWriter<'_>| {
            let code_addr = address + u64::from(row.offset);
            record.entry(&DebugEntry { code_addr, line: row.line, discrim: row.column, file: row.file });
        };
        let mut record =
            jitdump_format::DebugInfoWriter::new(&mut self.records, Endian::NATIVE, time, address);
        let mut last = Line::new(0, "", 0);
        for index in 0..function.lines.len() {
            let row = function.lines.row(index);
            if row.offset < last.offset {
                return Err(Error::Invalid("the lines' code offsets decrease"));
            } else if row.offset > size {
                return Err(Error::Invalid("a line's code offset lies beyond the end of the code"));
            } else if record.size() + row.file.len() > MAX_SIZE / 4 {
                return Err(Error::Invalid("the lines take more than 256 MiB"));
            } else if !std::ptr::eq(row.file, last.file) && has_nul(row.file) {
                return Err(Error::Invalid("a source file's name holds a NUL"));
            }
            entry(row, &mut record);
            last = row;
        }
        if let Some(row) = stock_perf::closing_line(last, size).filter(|_| for_stock_perf) {
            entry(row, &mut record);
        }
        record.finish();
        Ok(())
    }

    fn unwind_tables(
        &mut self,
        time: u64,
        address: u64,
        size: u32,
        reserve: Option<&Reserve>,
    ) -> Result<Option<stock_perf::Shadow>, Error> {
        if self.program.len() > MAX_SIZE / 4 {
            return Err(Error::Invalid("the unwind rules take more than 256 MiB"));
        }
        // Addresses count from the code's start, as in the file that perf makes.
        let eh_frame_at = u64::from(size).next_multiple_of(8);
        self.tables.clear();
        let mut section =
            eh_frame::Writer::new(&mut self.tables, CPU, eh_frame_at, Pointers::Relative, false);
        let fde_at = section.fde(0, size, &self.program);
        section.finish();
        let header_start = self.tables.len();

        let shadow = reserve.and_then(|reserve| {
            stock_perf::shadow_tables(reserve, &mut self.tables, address, size, &self.program)
        });
        if shadow.is_none() {
            let header_at = eh_frame_at + header_start as u64;
            eh_frame::write_header(&mut self.tables, header_at, eh_frame_at, &[(0, fde_at)], false);
        }
        let (eh_frame, eh_frame_hdr) = self.tables.split_at(header_start);
        // With any other size, perf maps the tables over whatever follows the code.
        let info = UnwindingInfo { mapped_size: 0, eh_frame, eh_frame_hdr };
        Writer::new(&mut self.records, Endian::NATIVE).unwinding_info(time, &info);
        Ok(shadow)
    }

    #[inline]
    fn writer(&mut self) -> Writer<&mut Vec<u8>> {
        Writer::new(&mut self.records, Endian::NATIVE)
    }
}
