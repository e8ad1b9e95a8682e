//! Encodes the records of one call. Lines and unwind tables bind to the next load, so they go in one piece.

use std::ops::Range;

use jitdump_format::{Endian, Load, Move, Writer};

use crate::platform::buffer::Buffer;
use crate::platform::debug_record::{self, InlineEncoder};
use crate::platform::dump::Parts;
use crate::platform::stock_perf::Shadow;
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

    /// Starts the group with the function's lines and inlines.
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
        let Stamp { time, pid, tid } = self.stamp;
        if let Some(tables) = tables {
            self.writer().unwinding_info(time, &tables.info);
        }
        let load =
            Load { pid, tid, vma: id.address, code_addr: id.address, code_index: id.index, name, code };
        self.writer().load_without_code(time, &load);
        let code_at = self.records.len();
        if let Some(Shadow { address, size }) = tables.and_then(|tables| tables.shadow) {
            self.move_record(FunctionId { address, size, ..id }, address);
        }
        let (before, after) = self.records.bytes()?.split_at(code_at);
        Ok([before, code, after])
    }

    /// Ends the group with a move.
    pub(crate) fn moved(mut self, id: FunctionId, new_address: u64) -> Result<Parts<'a>, Error> {
        self.move_record(id, new_address);
        Ok([self.records.bytes()?, &[], &[]])
    }

    /// Ends the group with the mark for a function that is gone.
    pub(crate) fn freed(mut self, id: FunctionId) -> Result<Parts<'a>, Error> {
        let time = self.stamp.time;
        self.writer().freed(time, id.address, id.size);
        Ok([self.records.bytes()?, &[], &[]])
    }

    /// Ends the group with the mark for a range in which all code is gone.
    pub(crate) fn unmapped(mut self, range: Range<u64>) -> Result<Parts<'a>, Error> {
        let time = self.stamp.time;
        self.writer().unmapped(time, range.start, range.end - range.start);
        Ok([self.records.bytes()?, &[], &[]])
    }

    #[inline]
    fn move_record(&mut self, id: FunctionId, new_code_addr: u64) {
        let Stamp { time, pid, tid } = self.stamp;
        let FunctionId { index: code_index, address: old_code_addr, size: code_size } = id;
        let record =
            Move { pid, tid, vma: new_code_addr, old_code_addr, new_code_addr, code_size, code_index };
        self.writer().moved(time, &record);
    }

    #[inline]
    fn writer(&mut self) -> Writer<&mut Buffer> {
        Writer::new(self.records, Endian::NATIVE)
    }
}
