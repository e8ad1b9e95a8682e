//! Reads a sample.

use crate::attr::field::*;
use crate::cursor::Cursor;
use crate::record::HEADER_SIZE;
use crate::{Attr, Record, Schema};

/// Values in a call chain that say whose addresses follow.
pub const CONTEXT_KERNEL: u64 = -128i64 as u64;
pub const CONTEXT_USER: u64 = -512i64 as u64;
/// The user's part comes in a later record, with the cookie that follows this.
const CONTEXT_USER_DEFERRED: u64 = -640i64 as u64;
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
        let index = (self.mask & ((1 << number) - 1)).count_ones() as usize;
        self.registers
            .get(index)
            .filter(|_| self.mask >> number & 1 == 1)
            .map(|value| u64::from_le_bytes(*value))
    }
}

/// How a stack came out, which its call chain does not show. It is kept in bits 8 to 11 of the header's `misc`,
/// which the kernel does not use and viewers ignore.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    pub is_whole: bool,
    /// The stack was deeper than its copy.
    pub is_cut: bool,
    pub by_frame_pointer: bool,
    /// Some caller was found by a search of the stack.
    pub is_inferred: bool,
}

impl Verdict {
    const SHIFT: u16 = 8;
    pub(crate) const MASK: u16 = 0b1111 << Self::SHIFT;

    fn of(misc: u16) -> Option<Self> {
        let bits = misc >> Self::SHIFT;
        let (end, by_frame_pointer, is_inferred) = (bits & 3, bits & 4 != 0, bits & 8 != 0);
        (end != 0).then_some(Self { is_whole: end == 1, is_cut: end == 2, by_frame_pointer, is_inferred })
    }

    pub(crate) fn bits(self) -> u16 {
        let end = if self.is_whole { 1 } else { 3 - u16::from(self.is_cut) };
        (end | u16::from(self.by_frame_pointer) << 2 | u16::from(self.is_inferred) << 3) << Self::SHIFT
    }
}

/// What a thread was doing. The period of a sample that is not running is the time that it waited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Running,
    /// Of its registers, only the instruction pointer and the stack pointer are known. The others are 0.
    Blocked,
    Preempted,
}

/// How `jitperf record` took a sample. It is kept in bits 5 to 7 of the header's `misc`, as a [`Verdict`] is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub state: State,
    /// Its thread's interpreted frames were to be read at the same moment.
    pub is_walked: bool,
}

impl Origin {
    const SHIFT: u16 = 5;
    pub(crate) const MASK: u16 = 0b111 << Self::SHIFT;

    fn of(misc: u16) -> Self {
        let bits = usize::from(misc >> Self::SHIFT);
        let state = [State::Running, State::Blocked, State::Preempted, State::Running][bits & 3];
        Self { state, is_walked: bits & 4 != 0 }
    }

    pub(crate) fn bits(self) -> u16 {
        (self.state as u16 | u16::from(self.is_walked) << 2) << Self::SHIFT
    }
}

pub struct Sample<'a> {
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
    /// It differs from `time` in a recording in which not every record has a time.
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
        const CPUMODE_MASK: u16 = 7;
        const CPUMODE_USER: u16 = 2;
        let misc = Cursor::at(record, 4).u16()?;
        let mode = if misc & CPUMODE_MASK == CPUMODE_USER { Mode::User } else { Mode::Other };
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
            let (abi, mask) = (cursor.u64()?, attr.register_mask());
            let registers = cursor.words(if abi == ABI_NONE { 0 } else { mask.count_ones().into() })?;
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

    /// The recorded call chain as it stands, up to its part in user space.
    pub fn chain_outside_user(&self) -> impl Iterator<Item = u64> {
        let words = self.chain.iter().map(|word| u64::from_le_bytes(*word));
        words.take_while(|word| ![CONTEXT_USER, CONTEXT_USER_DEFERRED].contains(word))
    }

    /// The addresses of the recorded call chain, leaf first.
    pub fn chain(&self) -> impl Iterator<Item = (Mode, u64)> {
        let length = self.chain.len() - if self.deferred_cookie().is_some() { 2 } else { 0 };
        addresses(&self.chain[..length], self.ip.map_or(Mode::User, |(mode, _)| mode))
    }

    /// By this the record is known that brings the rest of the call chain.
    pub fn deferred_cookie(&self) -> Option<u64> {
        let [context, cookie] = self.chain.last_chunk()?.map(u64::from_le_bytes);
        (context == CONTEXT_USER_DEFERRED).then_some(cookie)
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

fn skip_counters(attr: &Attr, cursor: &mut Cursor<'_>) -> Option<()> {
    const TIMES: u64 = 0b11;
    const ID_AND_LOST: u64 = 0b1_0100;
    const GROUP: u64 = 0b1000;
    let format = attr.read_format();
    let counters = if format & GROUP == 0 { 1 } else { cursor.u64()? };
    cursor.words((format & TIMES).count_ones().into())?;
    cursor.words(counters.checked_mul(1 + u64::from((format & ID_AND_LOST).count_ones()))?).map(drop)
}

fn branches<'a>(attr: &Attr, cursor: &mut Cursor<'a>) -> Option<&'a [[u8; 8]]> {
    const HW_INDEX_BIT: u64 = 17;
    const COUNTERS_BIT: u64 = 19;
    let count = cursor.u64()?;
    cursor.words(attr.branch_sample_type() >> HW_INDEX_BIT & 1)?;
    let branches = cursor.words(count.checked_mul(3)?)?;
    cursor.words(count * (attr.branch_sample_type() >> COUNTERS_BIT & 1))?;
    Some(branches)
}
