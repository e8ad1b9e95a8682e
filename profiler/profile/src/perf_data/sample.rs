//! Reads a sample, and rewrites it with a call chain in place of its stack copy.

use super::attr::field::*;
use super::cursor::Cursor;
use super::{Attr, Events, Record};

/// Values in a call chain that say whose addresses follow.
pub(crate) const CONTEXT_KERNEL: u64 = -128i64 as u64;
pub(crate) const CONTEXT_USER: u64 = -512i64 as u64;
const FIRST_CONTEXT: u64 = -4095i64 as u64;

/// Whose code an address is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    User,
    /// The kernel, a hypervisor or a guest.
    Other,
}

/// The registers and the top of the stack in user space.
#[derive(Clone, Copy)]
pub(crate) struct UserState<'a> {
    pub(crate) is_32_bit: bool,
    mask: u64,
    registers: &'a [[u8; 8]],
    pub(crate) stack: &'a [u8],
}

impl UserState<'_> {
    /// A register, by the kernel's number for it.
    pub(crate) fn register(&self, number: u8) -> Option<u64> {
        let index = (self.mask & ((1 << number) - 1)).count_ones() as usize;
        self.registers
            .get(index)
            .filter(|_| self.mask >> number & 1 == 1)
            .map(|value| u64::from_le_bytes(*value))
    }
}

pub(crate) struct Sample<'a> {
    pub(crate) event: usize,
    pub(crate) pid: u32,
    pub(crate) tid: u32,
    pub(crate) time: u64,
    pub(crate) period: u64,
    pub(crate) ip: Option<(Mode, u64)>,
    pub(crate) user: Option<UserState<'a>>,
    chain: &'a [[u8; 8]],
    /// Source, target and flags of each taken branch.
    branches: &'a [[u8; 8]],
    /// The bytes before the call chain, between it and the registers, and after the stack.
    kept: [&'a [u8]; 3],
}

impl<'a> Sample<'a> {
    pub(crate) fn parse(events: &Events, record: &Record<'a>) -> Option<Self> {
        const CPUMODE_MASK: u16 = 7;
        const CPUMODE_USER: u16 = 2;
        const ABI_32: u64 = 1;
        let event = events.index_of(record);
        let attr = &events.attrs()[event];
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
        let mode = if record.misc & CPUMODE_MASK == CPUMODE_USER { Mode::User } else { Mode::Other };
        Some(Self {
            event,
            pid: ids as u32,
            tid: (ids >> 32) as u32,
            time: events.time_of(record)?,
            period,
            ip: ip.map(|ip| (mode, ip)),
            user,
            chain,
            branches,
            kept: [head, middle, cursor.0],
        })
    }

    /// The recorded call chain as it stands, up to its part in user space.
    pub(crate) fn chain_outside_user(&self) -> impl Iterator<Item = u64> {
        self.chain.iter().map(|word| u64::from_le_bytes(*word)).take_while(|&word| word != CONTEXT_USER)
    }

    /// The addresses of the recorded call chain, leaf first.
    pub(crate) fn chain(&self) -> impl Iterator<Item = (Mode, u64)> {
        let mut mode = self.ip.map_or(Mode::User, |(mode, _)| mode);
        self.chain.iter().filter_map(move |word| match u64::from_le_bytes(*word) {
            context @ FIRST_CONTEXT.. => {
                mode = if context == CONTEXT_USER { Mode::User } else { Mode::Other };
                None
            }
            address => Some((mode, address)),
        })
    }

    /// The sources and targets of the recorded branches.
    pub(crate) fn branch_addresses(&self) -> impl Iterator<Item = u64> {
        self.branches.chunks_exact(3).flat_map(|branch| &branch[..2]).map(|word| u64::from_le_bytes(*word))
    }

    /// Replaces `out` by this sample, with `chain` and with no registers or stack.
    pub(crate) fn write_resolved(&self, chain: &[u64], out: &mut Vec<u8>) {
        let [head, middle, tail] = self.kept;
        let room = usize::from(u16::MAX).saturating_sub(head.len() + middle.len() + tail.len() + 8) / 8;
        let chain = &chain[..chain.len().min(room)];
        out.clear();
        out.extend(head);
        out.extend((chain.len() as u64).to_le_bytes());
        out.extend(chain.iter().flat_map(|address| address.to_le_bytes()));
        out.extend(middle);
        out.extend(tail);
        let size = out.len() as u16;
        out[6..8].copy_from_slice(&size.to_le_bytes());
    }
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
