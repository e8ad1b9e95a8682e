use std::io;
use std::mem::offset_of;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::perf_event_mmap_page;
use rustix::param::page_size;

use super::PerfEvent;

/// The memory through which the kernel hands over records: a control page, then a circular buffer.
pub(crate) struct Ring(MmapRaw);

impl Ring {
    /// `size` is a power of two, and at least a page.
    pub(crate) fn map(event: &PerfEvent, size: usize) -> io::Result<Self> {
        MmapOptions::new().len(page_size() + size).map_raw(event.as_fd().as_raw_fd()).map(Self)
    }

    /// Visits the records that are there now, and gives their space back.
    pub(crate) fn drain(&mut self, mut visit: impl FnMut(Record)) {
        let head = self.counter(offset_of!(perf_event_mmap_page, data_head)).load(Ordering::Acquire);
        let tail = self.counter(offset_of!(perf_event_mmap_page, data_tail));
        let mut position = tail.load(Ordering::Relaxed);
        while position != head {
            let header = self.bytes(position, 8).0;
            let size = u16::from_ne_bytes([header[6], header[7]]);
            visit(self.bytes(position, size.into()));
            position = position.wrapping_add(size.into());
            tail.store(position, Ordering::Release);
        }
    }

    fn counter(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: both counters are aligned, lie in the control page, and are only ever accessed atomically.
        unsafe { AtomicU64::from_ptr(self.0.as_mut_ptr().add(offset).cast()) }
    }

    fn bytes(&self, position: u64, size: usize) -> Record<'_> {
        let capacity = self.0.len() - page_size();
        assert!((8..=capacity).contains(&size), "the kernel wrote a record of {size} bytes");
        let start = position as usize & (capacity - 1);
        let first = size.min(capacity - start);
        // SAFETY: both parts are inside the buffer, and the kernel leaves them alone until the tail passes.
        let part = |start, size| unsafe {
            std::slice::from_raw_parts(self.0.as_ptr().add(page_size() + start), size)
        };
        Record(part(start, first), part(0, size - first))
    }
}

/// One record, in two parts if it wraps around the ring's end. The cut is at a multiple of eight bytes.
#[derive(Clone, Copy)]
pub(crate) struct Record<'a>(pub(crate) &'a [u8], pub(crate) &'a [u8]);

impl Record<'_> {
    pub(crate) fn len(&self) -> usize {
        self.0.len() + self.1.len()
    }

    /// The `N` bytes at an offset that is a multiple of `N`.
    pub(crate) fn field<const N: usize>(&self, offset: usize) -> [u8; N] {
        let rest = if offset < self.0.len() { &self.0[offset..] } else { &self.1[offset - self.0.len()..] };
        *rest.first_chunk().expect("the field is in the record")
    }

    pub(crate) fn u32(&self, offset: usize) -> u32 {
        u32::from_ne_bytes(self.field(offset))
    }

    pub(crate) fn u64(&self, offset: usize) -> u64 {
        u64::from_ne_bytes(self.field(offset))
    }

    pub(crate) fn copy(&self, range: Range<usize>, out: &mut Vec<u8>) {
        let cut = self.0.len();
        out.extend_from_slice(&self.0[range.start.min(cut)..range.end.min(cut)]);
        out.extend_from_slice(&self.1[range.start.saturating_sub(cut)..range.end.saturating_sub(cut)]);
    }
}
