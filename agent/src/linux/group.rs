//! Encodes the records of one call. Lines and unwind tables bind to the next load, so they go in one piece.

use std::ops::Range;

use jitdump_format::{Endian, Load, Move, Sink, Writer, relocate};

use crate::platform::buffer::Buffer;
use crate::platform::debug_record::{self, InlineEncoder};
use crate::platform::dump::{Logged, Parts};
use crate::platform::stock_perf::{self, Reserve, Shadow};
use crate::platform::tables::Tables;
use crate::{Error, Function, FunctionId};

/// When and by whom a record is written.
#[derive(Clone, Copy)]
pub(crate) struct Stamp {
    pub(crate) time: u64,
    pub(crate) pid: u32,
    pub(crate) tid: u32,
}

/// The records of one call, less the code, in a buffer that is reused.
pub(crate) struct Group<'a> {
    records: &'a mut Buffer,
    stamp: Stamp,
}

impl<'a> Group<'a> {
    #[inline]
    pub(crate) fn new(records: &'a mut Buffer, stamp: Stamp) -> Self {
        records.clear();
        Self { records, stamp }
    }

    /// Adds the shadow of a function. It must come before the lines, which would otherwise bind to it.
    #[inline]
    pub(crate) fn shadow(&mut self, id: FunctionId, shadow: Shadow) {
        let (time, load) = (self.stamp.time, self.load_record(id, &[], &[]));
        self.writer().shadow(time, &load, shadow.address, shadow.size);
    }

    /// Adds the function's lines and inlines.
    #[inline]
    pub(crate) fn lines(
        &mut self,
        encoder: &mut InlineEncoder,
        function: &Function<'_>,
        for_stock_perf: bool,
        fault: &mut Option<Error>,
    ) {
        debug_record::write(self.records, encoder, function, self.stamp.time, for_stock_perf, fault);
    }

    /// Ends the group with a function's tables and its load.
    #[inline]
    pub(crate) fn load(
        mut self,
        id: FunctionId,
        name: &[u8],
        code: &'a [u8],
        tables: Option<&Tables<'_>>,
    ) -> Result<Parts<'a>, Error> {
        let (time, load) = (self.stamp.time, self.load_record(id, name, code));
        if let Some(tables) = tables {
            self.writer().unwinding_info(time, &tables.info);
        }
        self.writer().load_without_code(time, &load);
        Ok([self.records.bytes()?, code])
    }

    /// Adds the mark that a function has moved.
    pub(crate) fn relocated(&mut self, id: FunctionId, new_code_addr: u64) {
        let Stamp { time, pid, tid } = self.stamp;
        let FunctionId { index: code_index, address: old_code_addr, size: code_size } = id;
        let moved =
            Move { pid, tid, vma: new_code_addr, old_code_addr, new_code_addr, code_size, code_index };
        self.writer().relocated(time, &moved);
    }

    /// Ends the group with the records of an earlier function, as those of the new function `id`.
    pub(crate) fn copy(
        mut self,
        earlier: &Logged<'a>,
        id: FunctionId,
        reserve: &Reserve,
    ) -> Result<Parts<'a>, Error> {
        let time = self.stamp.time;
        let absolute_tables = earlier.tables.filter(|_| earlier.has_shadow);
        if let Some(tables) = absolute_tables {
            let tables_size = tables.eh_frame.len() + tables.eh_frame_hdr.len();
            if let Some(shadow) = stock_perf::shadow(reserve, id.address, id.size as u32, tables_size) {
                self.shadow(id, shadow);
            }
        }
        if let Some(lines) = earlier.lines {
            self.records.put(lines);
            let distance = id.address.wrapping_sub(earlier.load.code_addr);
            relocate(self.records.last(lines.len())?, Endian::NATIVE, distance, time);
        }
        if let Some(tables) = &earlier.tables {
            self.writer().unwinding_info(time, tables);
        }
        if let Some(tables) = absolute_tables {
            stock_perf::set_address(self.records.last(tables.eh_frame_hdr.len())?, id.address);
        }
        self.load(id, earlier.load.name, earlier.load.code, None)
    }

    /// Ends the group with the mark for a function that is gone.
    pub(crate) fn freed(mut self, id: FunctionId) -> Result<Parts<'a>, Error> {
        let time = self.stamp.time;
        self.writer().freed(time, id.address, id.size);
        self.finish()
    }

    /// Ends the group with the mark for a range in which all code is gone.
    pub(crate) fn unmapped(mut self, range: Range<u64>) -> Result<Parts<'a>, Error> {
        let time = self.stamp.time;
        self.writer().unmapped(time, range.start, range.end - range.start);
        self.finish()
    }

    /// Ends a group that has no code.
    pub(crate) fn finish(self) -> Result<Parts<'a>, Error> {
        Ok([self.records.bytes()?, &[]])
    }

    #[inline]
    fn load_record<'b>(&self, id: FunctionId, name: &'b [u8], code: &'b [u8]) -> Load<'b> {
        let Stamp { pid, tid, .. } = self.stamp;
        Load { pid, tid, vma: id.address, code_addr: id.address, code_index: id.index, name, code }
    }

    #[inline]
    fn writer(&mut self) -> Writer<&mut Buffer> {
        Writer::new(self.records, Endian::NATIVE)
    }
}
