use std::io;
use std::mem::{self, offset_of};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::perf_event_mmap_page;
use rustix::param::page_size;

use super::PerfEvent;

/// The memory through which the kernel hands over records: a control page, then a circular buffer.
pub(crate) struct Ring {
    map: MmapRaw,
    /// Room for a record that wraps around the end of the buffer.
    joined: Vec<u8>,
}

impl Ring {
    /// `size` is a power of two, and at least a page.
    pub(crate) fn map(event: &PerfEvent, size: usize) -> io::Result<Self> {
        let map = MmapOptions::new().len(page_size() + size).map_raw(event.as_fd().as_raw_fd())?;
        Ok(Self { map, joined: Vec::new() })
    }

    /// Visits the records that are there now, and gives their space back to the kernel.
    pub(crate) fn drain(&mut self, mut visit: impl FnMut(&[u8])) {
        let mut joined = mem::take(&mut self.joined);
        let head = self.counter(offset_of!(perf_event_mmap_page, data_head)).load(Ordering::Acquire);
        let tail = self.counter(offset_of!(perf_event_mmap_page, data_tail));
        let mut position = tail.load(Ordering::Relaxed);
        while position != head {
            let header = self.bytes(position, 8, &mut joined);
            let size = u16::from_ne_bytes([header[6], header[7]]);
            visit(self.bytes(position, size.into(), &mut joined));
            position = position.wrapping_add(size.into());
            tail.store(position, Ordering::Release);
        }
        self.joined = joined;
    }

    fn counter(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: both counters are aligned, lie in the control page, and are only ever accessed atomically.
        unsafe { AtomicU64::from_ptr(self.map.as_mut_ptr().add(offset).cast()) }
    }

    /// Bytes that lie between the tail and the head. If they wrap around, they are copied to `joined`.
    fn bytes<'a>(&'a self, position: u64, size: usize, joined: &'a mut Vec<u8>) -> &'a [u8] {
        let capacity = self.map.len() - page_size();
        assert!((8..=capacity).contains(&size), "the kernel wrote a record of {size} bytes");
        // SAFETY: each part is inside the buffer, and the kernel leaves it alone until the tail has passed.
        let part = |start, size| unsafe {
            std::slice::from_raw_parts(self.map.as_ptr().add(page_size() + start), size)
        };
        let start = position as usize & (capacity - 1);
        let until_end = capacity - start;
        if size <= until_end {
            return part(start, size);
        }
        joined.clear();
        joined.extend_from_slice(part(start, until_end));
        joined.extend_from_slice(part(0, size - until_end));
        joined
    }
}

#[test]
fn a_record_is_whole_wherever_the_ring_wraps() {
    let mut record = Vec::from_iter(0..64u8);
    record[6..8].copy_from_slice(&64u16.to_ne_bytes());
    let capacity = page_size();
    for start in (capacity - record.len()..capacity).step_by(8) {
        let mut memory = memmap2::MmapMut::map_anon(page_size() + capacity).unwrap();
        for (index, &byte) in record.iter().enumerate() {
            memory[page_size() + (start + index) % capacity] = byte;
        }
        let mut ring = Ring { map: memory.into(), joined: Vec::new() };
        ring.counter(offset_of!(perf_event_mmap_page, data_tail)).store(start as u64, Ordering::Relaxed);
        ring.counter(offset_of!(perf_event_mmap_page, data_head)).store(start as u64 + 64, Ordering::Relaxed);

        let mut seen = Vec::new();
        for _ in 0..2 {
            ring.drain(|record| seen.push(record.to_vec()));
        }
        assert_eq!(seen, [record.clone()], "starting at {start}");
    }
}
