//! Reads a sample, and rewrites it with a call chain in place of its stack copy.

use crate::attr::field::*;
use crate::cursor::Cursor;
use crate::{Attr, Record, Schema};

/// Values in a call chain that say whose addresses follow.
pub const CONTEXT_KERNEL: u64 = -128i64 as u64;
pub const CONTEXT_USER: u64 = -512i64 as u64;
/// The user's part comes in a later record, with the cookie that follows this.
const CONTEXT_USER_DEFERRED: u64 = -640i64 as u64;
const FIRST_CONTEXT: u64 = -4095i64 as u64;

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
    mask: u64,
    registers: &'a [[u8; 8]],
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
    const MASK: u16 = 0b1111 << Self::SHIFT;

    fn of(misc: u16) -> Option<Self> {
        let bits = misc >> Self::SHIFT;
        let (end, by_frame_pointer, is_inferred) = (bits & 3, bits & 4 != 0, bits & 8 != 0);
        (end != 0).then_some(Self { is_whole: end == 1, is_cut: end == 2, by_frame_pointer, is_inferred })
    }

    fn bits(self) -> u16 {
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
    /// Its thread's Python frames were to be read at the same moment.
    pub is_walked: bool,
}

impl Origin {
    const SHIFT: u16 = 5;

    fn of(misc: u16) -> Self {
        let bits = usize::from(misc >> Self::SHIFT);
        let state = [State::Running, State::Blocked, State::Preempted, State::Running][bits & 3];
        Self { state, is_walked: bits & 4 != 0 }
    }

    /// Adds it to the header of a sample.
    pub fn mark(self, record: &mut [u8]) {
        record[4] |= (self.state as u8 | u8::from(self.is_walked) << 2) << Self::SHIFT;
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
    chain: &'a [[u8; 8]],
    /// Source, target and flags of each taken branch.
    branches: &'a [[u8; 8]],
    /// The bytes before the call chain, between it and the registers, and after the stack.
    kept: [&'a [u8]; 3],
    ip_at: usize,
}

impl<'a> Sample<'a> {
    pub(crate) fn parse(schema: &Schema, record: &'a Record) -> Option<Self> {
        const CPUMODE_MASK: u16 = 7;
        const CPUMODE_USER: u16 = 2;
        const ABI_32: u64 = 1;
        let event = schema.index_of(record);
        let attr = &schema.attrs()[event];
        let mut cursor = Cursor(record.body());
        let mut word = |field| if attr.has(field) { cursor.u64().map(Some) } else { Some(None) };
        let (_, ip, ids) = (word(IDENTIFIER)?, word(IP)?, word(TID)?.unwrap_or(u64::MAX));
        [TIME, ADDR, ID, STREAM_ID, CPU].into_iter().try_for_each(|field| word(field).map(drop))?;
        let period = word(PERIOD)?.unwrap_or_else(|| attr.fixed_period());
        if attr.has(READ) {
            skip_counters(attr, &mut cursor)?;
        }
        let head = &record.bytes[..record.bytes.len() - cursor.0.len()];

        let chain =
            if attr.has(CALLCHAIN) { cursor.u64().and_then(|count| cursor.words(count))? } else { &[] };
        let after_chain = cursor.0;
        if attr.has(RAW) {
            cursor.u32().and_then(|size| cursor.take(size.into()))?;
        }
        let branches = if attr.has(BRANCH_STACK) { branches(attr, &mut cursor)? } else { &[] };
        let middle = &after_chain[..after_chain.len() - cursor.0.len()];

        let mut user = None;
        if attr.copies_stacks() {
            let (abi, mask) = (cursor.u64()?, attr.register_mask());
            let registers = cursor.words(if abi == 0 { 0 } else { mask.count_ones().into() })?;
            let copy = cursor.u64().and_then(|size| cursor.take(size))?;
            let stack = if copy.is_empty() { copy } else { Cursor(copy).take(cursor.u64()?)? };
            user = (abi != 0).then_some(UserState { is_32_bit: abi == ABI_32, mask, registers, stack });
        }
        let mode = if record.misc() & CPUMODE_MASK == CPUMODE_USER { Mode::User } else { Mode::Other };
        Some(Self {
            event,
            pid: ids as u32,
            tid: (ids >> 32) as u32,
            time: record.time,
            verdict: Verdict::of(record.misc()).filter(|_| attr.is_resolved()),
            origin: Origin::of(record.misc()),
            period,
            ip: ip.map(|ip| (mode, ip)),
            user,
            chain,
            branches,
            kept: [head, middle, cursor.0],
            ip_at: if attr.has(IDENTIFIER) { 16 } else { 8 },
        })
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

    /// Appends this sample to `out`, with `chain` and with no registers or stack. `leaf` replaces the
    /// address of a sample in user space.
    pub fn write_resolved(
        &self,
        chain: &[u64],
        leaf: Option<u64>,
        verdict: Option<Verdict>,
        out: &mut Vec<u8>,
    ) {
        let ([head, middle, tail], start) = (self.kept, out.len());
        let room = usize::from(u16::MAX).saturating_sub(head.len() + middle.len() + tail.len() + 8) / 8;
        let chain = &chain[..chain.len().min(room)];
        out.extend(head);
        out.extend((chain.len() as u64).to_le_bytes());
        chain.iter().for_each(|address| out.extend_from_slice(&address.to_le_bytes()));
        out.extend(middle);
        out.extend(tail);
        let record = &mut out[start..];
        let misc = u16::from_le_bytes([head[4], head[5]]) & !Verdict::MASK | verdict.map_or(0, Verdict::bits);
        record[4..6].copy_from_slice(&misc.to_le_bytes());
        let size = record.len() as u16;
        record[6..8].copy_from_slice(&size.to_le_bytes());
        if let (Some((Mode::User, _)), Some(leaf)) = (self.ip, leaf) {
            record[self.ip_at..][..8].copy_from_slice(&leaf.to_le_bytes());
        }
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
