//! Where a process has its stacks and its generated code.

use std::ops::Range;

use jitperf_target::procfs::{self, MMPermissions};

/// V8 keeps an isolate's code within so many bytes.
const CODE_RANGE: u64 = 256 << 20;
/// In nanoseconds. A stale word can make the mappings look out of date again and again.
const SHORTEST_INTERVAL: u64 = 20_000_000;

/// Each list is in order of address.
#[derive(Default)]
pub(super) struct Mappings {
    all: Vec<Range<u64>>,
    executable: Vec<Range<u64>>,
    generated_code: Vec<Range<u64>>,
    read_at: u64,
}

impl Mappings {
    /// Reads the mappings again if they lack one of the addresses at which a thread stands.
    pub(super) fn cover(&mut self, pid: u32, instruction_pointer: u64, stack_pointer: u64, time: u64) {
        if around(&self.executable, instruction_pointer).is_none()
            || around(&self.all, stack_pointer).is_none()
        {
            self.read(pid, time);
        }
    }

    /// Reads the mappings again if this return address may be in a new page of code.
    pub(super) fn cover_return_address(&mut self, pid: u32, address: u64, time: u64) {
        let is_near_code =
            || self.generated_code.iter().any(|code| code.start.abs_diff(address) < CODE_RANGE);
        if time.saturating_sub(self.read_at) > SHORTEST_INTERVAL
            && around(&self.executable, address).is_none()
            && is_near_code()
        {
            self.read(pid, time);
        }
    }

    fn read(&mut self, pid: u32, time: u64) {
        *self = Self { read_at: time, ..Self::default() };
        for mapping in procfs::mappings(pid).unwrap_or_default() {
            let range = mapping.address.0..mapping.address.1;
            if mapping.perms.contains(MMPermissions::EXECUTE) {
                self.executable.push(range.clone());
                if mapping.inode == 0 {
                    self.generated_code.push(range.clone());
                }
            }
            self.all.push(range);
        }
    }

    pub(super) fn end_of_stack(&self, stack_pointer: u64) -> Option<u64> {
        Some(around(&self.all, stack_pointer)?.end)
    }

    pub(super) fn is_generated_code(&self, address: u64) -> bool {
        around(&self.generated_code, address).is_some()
    }
}

fn around(ranges: &[Range<u64>], address: u64) -> Option<&Range<u64>> {
    ranges.get(ranges.partition_point(|range| range.end <= address)).filter(|range| range.contains(&address))
}
