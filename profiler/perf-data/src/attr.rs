//! The attributes of the recorded events, which say what fields their records have.

use crate::cursor::Cursor;

/// The bits of `sample_type`.
pub(crate) mod field {
    pub(crate) const IP: u64 = 1 << 0;
    pub(crate) const TID: u64 = 1 << 1;
    pub(crate) const TIME: u64 = 1 << 2;
    pub(crate) const ADDR: u64 = 1 << 3;
    pub(crate) const READ: u64 = 1 << 4;
    pub(crate) const CALLCHAIN: u64 = 1 << 5;
    pub(crate) const ID: u64 = 1 << 6;
    pub(crate) const CPU: u64 = 1 << 7;
    pub(crate) const PERIOD: u64 = 1 << 8;
    pub(crate) const STREAM_ID: u64 = 1 << 9;
    pub(crate) const RAW: u64 = 1 << 10;
    pub(crate) const BRANCH_STACK: u64 = 1 << 11;
    pub(crate) const REGS_USER: u64 = 1 << 12;
    pub(crate) const STACK_USER: u64 = 1 << 13;
    pub(crate) const IDENTIFIER: u64 = 1 << 16;
}
use field::*;

const TYPE_AT: usize = 0;
// Offsets in `perf_event_attr`.
const SIZE_AT: usize = 4;
const PERIOD_AT: usize = 16;
const CONFIG_AT: usize = 8;
const SAMPLE_TYPE_AT: usize = 24;
const READ_FORMAT_AT: usize = 32;
const FLAGS_AT: usize = 40;
const BRANCH_SAMPLE_TYPE_AT: usize = 72;
const REGS_USER_AT: usize = 80;
const STACK_USER_AT: usize = 88;
const CLOCK_AT: usize = 92;
const MAX_STACK_AT: usize = 108;

const FLAG_FREQ: u64 = 1 << 10;
const FLAG_SAMPLE_ID_ALL: u64 = 1 << 18;
const FLAG_EXCLUDE_CALLCHAIN_USER: u64 = 1 << 22;
const FLAG_USE_CLOCKID: u64 = 1 << 25;

/// What the periods of an event's samples measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Nanoseconds,
    /// How often the event has occurred, such as a number of cycles or of page faults.
    Count,
}

/// One event's `perf_event_attr`. The bytes are kept whole, since newer perfs add fields.
#[derive(Clone)]
pub struct Attr {
    pub(crate) bytes: Vec<u8>,
    /// The ids by which records name this event. The kernel gives one for each CPU or thread.
    pub(crate) ids: Vec<u64>,
    pub(crate) sample_type: u64,
}

impl Attr {
    /// The `sample_max_stack` of an event whose call chains jitperf has made. No such chain is longer.
    pub const RESOLVED_DEPTH: u16 = 8000;
    pub(crate) const SMALLEST_SIZE: usize = 64;

    pub fn new(bytes: &[u8], ids: Vec<u64>) -> Self {
        Self { bytes: bytes.to_vec(), ids, sample_type: Cursor::at(bytes, SAMPLE_TYPE_AT).u64().unwrap_or(0) }
    }

    fn word(&self, offset: usize) -> u64 {
        Cursor::at(&self.bytes, offset).u64().unwrap_or(0)
    }

    fn has_flag(&self, flag: u64) -> bool {
        self.word(FLAGS_AT) & flag != 0
    }

    /// Whether samples have all of these fields.
    pub(crate) fn has(&self, fields: u64) -> bool {
        self.sample_type & fields == fields
    }

    /// The unit follows from the event's type and config. Its name says nothing, since users may choose any.
    pub fn unit(&self) -> Unit {
        const TYPE_SOFTWARE: u32 = 1;
        const CPU_CLOCK: u64 = 0;
        const TASK_CLOCK: u64 = 1;
        match (self.word(TYPE_AT) as u32, self.word(CONFIG_AT)) {
            (TYPE_SOFTWARE, CPU_CLOCK | TASK_CLOCK) => Unit::Nanoseconds,
            _ => Unit::Count,
        }
    }

    /// The period of a sample that does not say its own.
    pub(crate) fn fixed_period(&self) -> u64 {
        if self.has_flag(FLAG_FREQ) { 1 } else { self.word(PERIOD_AT) }
    }

    pub(crate) fn read_format(&self) -> u64 {
        self.word(READ_FORMAT_AT)
    }

    pub(crate) fn branch_sample_type(&self) -> u64 {
        self.word(BRANCH_SAMPLE_TYPE_AT)
    }

    /// Whether the branches of a sample are the CPU's record of its calls in user space, as with `--call-graph lbr`.
    pub fn has_call_stacks(&self) -> bool {
        const CALL_STACK: u64 = 1 << 11;
        self.has(BRANCH_STACK) && self.branch_sample_type() & CALL_STACK != 0
    }

    pub(crate) fn register_mask(&self) -> u64 {
        self.word(REGS_USER_AT)
    }

    /// How many bytes of stack each sample asked for.
    pub fn stack_size(&self) -> u32 {
        self.word(STACK_USER_AT) as u32
    }

    /// The POSIX clock of the times, or `None` for perf's own clock.
    pub fn clock(&self) -> Option<u32> {
        self.has_flag(FLAG_USE_CLOCKID).then(|| Cursor::at(&self.bytes, CLOCK_AT).u32().unwrap_or(0))
    }

    /// Whether samples hold registers and a stack to unwind.
    pub fn copies_stacks(&self) -> bool {
        self.has(REGS_USER | STACK_USER)
    }

    /// Whether callers in the call chains are given by an address inside the call, not the one after it.
    pub fn is_resolved(&self) -> bool {
        Cursor::at(&self.bytes, MAX_STACK_AT).u16() == Some(Self::RESOLVED_DEPTH)
    }

    /// Release 0.1.0's `record` wrote attributes that are too short for `sample_max_stack`. Such a recording has
    /// this size, these fields and clock data, which no version of perf has written together.
    pub(crate) fn may_be_from_first_recorder(&self) -> bool {
        self.bytes.len() == 96 && self.sample_type == IP | TID | TIME | CALLCHAIN | PERIOD
    }

    /// This event, with samples that hold call chains of jitperf's in place of any stack copies.
    #[must_use]
    pub fn resolved(&self) -> Self {
        let mut bytes = self.bytes.clone();
        bytes.resize(bytes.len().max((MAX_STACK_AT + 2).next_multiple_of(8)), 0);
        let size = bytes.len() as u32;
        let mut set = |offset: usize, value: &[u8]| bytes[offset..][..value.len()].copy_from_slice(value);
        set(SIZE_AT, &size.to_le_bytes());
        set(SAMPLE_TYPE_AT, &Self::resolved_sample_type(self.sample_type).to_le_bytes());
        set(FLAGS_AT, &(self.word(FLAGS_AT) & !FLAG_EXCLUDE_CALLCHAIN_USER).to_le_bytes());
        set(REGS_USER_AT, &[0; 8]);
        set(STACK_USER_AT, &[0; 4]);
        set(MAX_STACK_AT, &Self::RESOLVED_DEPTH.to_le_bytes());
        Self::new(&bytes, self.ids.clone())
    }

    pub(crate) fn resolved_sample_type(sample_type: u64) -> u64 {
        sample_type & !(REGS_USER | STACK_USER) | CALLCHAIN
    }

    /// The fields that end records other than samples.
    pub(crate) fn trailer_type(&self) -> u64 {
        if self.has_flag(FLAG_SAMPLE_ID_ALL) { self.sample_type } else { 0 }
    }
}

#[test]
fn only_the_kernels_two_clocks_count_nanoseconds() {
    let unit = |kind: u64, config: u64| {
        Attr::new([kind, config].map(u64::to_le_bytes).as_flattened(), Vec::new()).unit()
    };
    let (cpu_clock, task_clock, page_faults, cycles) = (unit(1, 0), unit(1, 1), unit(1, 2), unit(0, 0));
    assert_eq!([cpu_clock, task_clock], [Unit::Nanoseconds; 2]);
    assert_eq!([page_faults, cycles], [Unit::Count; 2]);
}
