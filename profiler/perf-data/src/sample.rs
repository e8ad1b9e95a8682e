//! Reads a sample.

use crate::attr::field::*;
use crate::cursor::Cursor;
use crate::event::{MISC_CPUMODE_MASK, MISC_USER};
use crate::record::{HEADER_SIZE, MISC_AT};
use crate::{Attr, Origin, Record, Schema, State, Verdict};

/// Values in a call chain that say whose addresses follow.
pub const CONTEXT_KERNEL: u64 = -128i64 as u64;
pub const CONTEXT_USER: u64 = -512i64 as u64;
/// The user-space part comes in a later record. The next value in the chain is that record's cookie.
const CONTEXT_USER_DEFERRED: u64 = -640i64 as u64;
/// Every value from here on is a context, and not an address.
const FIRST_CONTEXT: u64 = -4095i64 as u64;

/// The kinds of user registers in a sample.
pub(crate) const ABI_NONE: u64 = 0;
pub(crate) const ABI_32: u64 = 1;
pub(crate) const ABI_64: u64 = 2;

/// Whose code an address is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    User,
    /// The kernel, a hypervisor or a guest.
    Other,
}

/// The registers and the top of the stack in user space.
#[derive(Clone, Copy)]
pub struct UserState<'a> {
    pub is_32_bit: bool,
    /// Has a bit for each register that is known, by the kernel's numbers.
    pub mask: u64,
    /// The values of those registers, in the order of their numbers.
    pub registers: &'a [[u8; 8]],
    pub stack: &'a [u8],
}

impl UserState<'_> {
    /// A register, by the kernel's number for it.
    pub fn register(&self, number: u8) -> Option<u64> {
        let bit = 1 << number;
        if self.mask & bit == 0 {
            return None;
        }
        let lower_registers = (self.mask & (bit - 1)).count_ones();
        self.registers.get(lower_registers as usize).copied().map(u64::from_le_bytes)
    }
}

/// A parsed sample, which borrows its record's bytes.
pub struct Sample<'a> {
    /// An index into [`Schema::attrs`].
    pub event: usize,
    pub pid: u32,
    pub tid: u32,
    pub time: u64,
    pub period: u64,
    pub ip: Option<(Mode, u64)>,
    pub user: Option<UserState<'a>>,
    /// What jitperf found when it made the call chain.
    pub verdict: Option<Verdict>,
    pub origin: Origin,
    pub(crate) chain: &'a [[u8; 8]],
    /// Source, target and flags of each taken branch.
    branches: &'a [[u8; 8]],
    pub(crate) sample_type: u64,
    pub(crate) misc: u16,
    /// This differs from `time` in a recording in which not every record has a time.
    pub(crate) recorded_time: u64,
    pub(crate) opaque: OpaqueFields<'a>,
}

/// The fields of a sample that jitperf only copies. Each slice is empty if the event does not ask for its fields.
#[derive(Clone, Copy, Default)]
pub(crate) struct OpaqueFields<'a> {
    pub(crate) identifier: u64,
    /// `ADDR`, `ID`, `STREAM_ID` and `CPU`.
    pub(crate) address_to_cpu: &'a [u8],
    pub(crate) counters: &'a [u8],
    pub(crate) raw_and_branches: &'a [u8],
    /// Everything after the stack.
    pub(crate) trailing: &'a [u8],
}

impl Attr {
    /// Reads a sample of this event, header included, that is not part of a recording yet.
    pub fn parse_sample<'a>(&self, record: &'a [u8]) -> Option<Sample<'a>> {
        Sample::parse_fields(self, record)
    }
}

impl<'a> Sample<'a> {
    pub(crate) fn parse(schema: &Schema, record: &'a Record) -> Option<Self> {
        let event = schema.index_of(record);
        let mut sample = Self::parse_fields(&schema.attrs()[event], &record.bytes)?;
        sample.event = event;
        sample.time = record.time;
        Some(sample)
    }

    #[inline]
    fn parse_fields(attr: &Attr, record: &'a [u8]) -> Option<Self> {
        let misc = Cursor::at(record, MISC_AT).u16()?;
        let mode = if misc & MISC_CPUMODE_MASK == MISC_USER { Mode::User } else { Mode::Other };
        let cursor = &mut Cursor::at(record, HEADER_SIZE);
        let word_or = |cursor: &mut Cursor<'_>, field, absent| {
            if attr.has(field) { cursor.u64() } else { Some(absent) }
        };

        let identifier = word_or(cursor, IDENTIFIER, 0)?;
        let ip = if attr.has(IP) { Some((mode, cursor.u64()?)) } else { None };
        let ids = word_or(cursor, TID, u64::MAX)?;
        let time = word_or(cursor, TIME, 0)?;
        let words_to_cpu = (attr.sample_type & (ADDR | ID | STREAM_ID | CPU)).count_ones();
        let address_to_cpu = cursor.words(words_to_cpu.into())?.as_flattened();
        let period = if attr.has(PERIOD) { cursor.u64()? } else { attr.fixed_period() };

        let before_counters = *cursor;
        if attr.has(READ) {
            skip_counters(attr, cursor)?;
        }
        let counters = cursor.read_since(before_counters);

        let chain_length = word_or(cursor, CALLCHAIN, 0)?;
        let chain = cursor.words(chain_length)?;

        let before_raw = *cursor;
        if attr.has(RAW) {
            let size = cursor.u32()?;
            cursor.take(size.into())?;
        }
        let branches = if attr.has(BRANCH_STACK) { branches(attr, cursor)? } else { &[] };
        let raw_and_branches = cursor.read_since(before_raw);

        let mut user = None;
        if attr.copies_stacks() {
            let abi = cursor.u64()?;
            let mask = attr.register_mask();
            let registers = cursor.words(if abi == ABI_NONE { 0 } else { mask.count_ones().into() })?;
            // The kernel reserves the size that was asked for, and then says how much of that it has filled.
            let copy = cursor.u64().and_then(|size| cursor.take(size))?;
            let stack = if copy.is_empty() { copy } else { Cursor(copy).take(cursor.u64()?)? };
            user =
                (abi != ABI_NONE).then_some(UserState { is_32_bit: abi == ABI_32, mask, registers, stack });
        }
        Some(Self {
            event: 0,
            pid: ids as u32,
            tid: (ids >> 32) as u32,
            time,
            verdict: Verdict::of(misc).filter(|_| attr.is_resolved()),
            origin: Origin::of(misc),
            period,
            ip,
            user,
            chain,
            branches,
            sample_type: attr.sample_type,
            misc,
            recorded_time: time,
            opaque: OpaqueFields {
                identifier,
                address_to_cpu,
                counters,
                raw_and_branches,
                trailing: cursor.0,
            },
        })
    }

    /// The fields that follow the stack, such as `PERF_SAMPLE_TRANSACTION`. jitperf does not look into them.
    pub fn trailing_fields(&self) -> &'a [u8] {
        self.opaque.trailing
    }

    /// What the recorder has added for the engine, to a sample of its own making. No converted recording has this.
    pub fn attachment(&self) -> &'a [u8] {
        if self.origin.state == State::Running { &[] } else { self.opaque.trailing }
    }

    /// The recorded call chain as it stands, up to its part in user space.
    pub fn chain_outside_user(&self) -> impl Iterator<Item = u64> {
        let words = self.chain.iter().map(|word| u64::from_le_bytes(*word));
        words.take_while(|word| ![CONTEXT_USER, CONTEXT_USER_DEFERRED].contains(word))
    }

    /// The addresses of the recorded call chain, leaf first.
    pub fn chain(&self) -> impl Iterator<Item = (Mode, u64)> {
        // A cookie and the context before it are no addresses.
        let length = if self.deferred_cookie().is_some() { self.chain.len() - 2 } else { self.chain.len() };
        addresses(&self.chain[..length], self.ip.map_or(Mode::User, |(mode, _)| mode))
    }

    /// The cookie of the later record that brings the rest of the call chain.
    pub fn deferred_cookie(&self) -> Option<u64> {
        let [context, cookie] = self.chain.last_chunk()?.map(u64::from_le_bytes);
        (context == CONTEXT_USER_DEFERRED).then_some(cookie)
    }

    /// The addresses of the calls that are under way, innermost first, if the event [has those](Attr::has_call_stacks).
    pub fn call_sites(&self) -> impl Iterator<Item = u64> {
        self.branches.chunks_exact(3).map(|branch| u64::from_le_bytes(branch[0]))
    }

    /// The sources and targets of the recorded branches.
    pub fn branch_addresses(&self) -> impl Iterator<Item = u64> {
        self.branches.chunks_exact(3).flat_map(|branch| &branch[..2]).map(|word| u64::from_le_bytes(*word))
    }
}

/// The addresses of a call chain that starts in `mode`, without the values that change it.
pub(crate) fn addresses(chain: &[[u8; 8]], mut mode: Mode) -> impl Iterator<Item = (Mode, u64)> {
    chain.iter().filter_map(move |word| match u64::from_le_bytes(*word) {
        context @ FIRST_CONTEXT.. => {
            mode = if context == CONTEXT_USER { Mode::User } else { Mode::Other };
            None
        }
        address => Some((mode, address)),
    })
}

/// Passes over the field `PERF_SAMPLE_READ`.
fn skip_counters(attr: &Attr, cursor: &mut Cursor<'_>) -> Option<()> {
    // The bits of `read_format`. Each but `GROUP` asks for one word.
    const TIMES: u64 = 0b11;
    const ID_AND_LOST: u64 = 0b1_0100;
    const GROUP: u64 = 0b1000;
    let format = attr.read_format();
    let counters = if format & GROUP == 0 { 1 } else { cursor.u64()? };
    let words_of_times = u64::from((format & TIMES).count_ones());
    let words_of_each_counter = 1 + u64::from((format & ID_AND_LOST).count_ones());
    cursor.words(words_of_times)?;
    cursor.words(counters.checked_mul(words_of_each_counter)?)?;
    Some(())
}

/// Reads the field `PERF_SAMPLE_BRANCH_STACK`, and gives three words for each branch.
fn branches<'a>(attr: &Attr, cursor: &mut Cursor<'a>) -> Option<&'a [[u8; 8]]> {
    // The bits of `branch_sample_type` that add words.
    const HW_INDEX: u64 = 1 << 17;
    const COUNTERS: u64 = 1 << 19;
    let count = cursor.u64()?;
    if attr.branch_sample_type() & HW_INDEX != 0 {
        let _index = cursor.u64()?;
    }
    let branches = cursor.words(count.checked_mul(3)?)?;
    if attr.branch_sample_type() & COUNTERS != 0 {
        let _counters = cursor.words(count)?;
    }
    Some(branches)
}
