//! The one place that lays out the bytes of a sample.

use crate::attr::field::*;
use crate::event::MISC_USER;
use crate::sample::{ABI_32, ABI_64, ABI_NONE, OpaqueFields};
use crate::{Attr, Mode, Origin, Sample, Task, UserState, Verdict, kind};

/// A sample to be written, which is either new or a changed copy of one that has been read.
///
/// Only the fields that its event asks for are written.
#[must_use]
pub struct SampleBuilder<'a> {
    sample_type: u64,
    register_mask: u64,
    misc: u16,
    ip: u64,
    task: Task,
    time: u64,
    period: u64,
    chain: CallChain<'a>,
    user: Option<UserState<'a>>,
    opaque: OpaqueFields<'a>,
}

enum CallChain<'a> {
    Recorded(&'a [[u8; 8]]),
    Given(&'a [u64]),
}

impl<'a> SampleBuilder<'a> {
    /// A sample in user space, with no call chain and no registers. The event must ask only for fields that the
    /// builder has methods for.
    pub fn new(attr: &Attr, task: Task, time: u64) -> Self {
        Self {
            sample_type: attr.sample_type,
            register_mask: attr.register_mask(),
            misc: MISC_USER,
            ip: 0,
            task,
            time,
            period: 0,
            chain: CallChain::Given(&[]),
            user: None,
            opaque: OpaqueFields::default(),
        }
    }

    /// A copy of `sample`, without the part of its stack that the kernel has reserved but not filled.
    #[inline]
    pub fn copy_of(sample: &Sample<'a>) -> Self {
        Self {
            sample_type: sample.sample_type,
            register_mask: sample.user.map_or(0, |user| user.mask),
            misc: sample.misc,
            ip: sample.ip.map_or(0, |(_, address)| address),
            task: Task { pid: sample.pid, tid: sample.tid },
            time: sample.recorded_time,
            period: sample.period,
            chain: CallChain::Recorded(sample.chain),
            user: sample.user,
            opaque: sample.opaque,
        }
    }

    pub fn ip(self, ip: u64) -> Self {
        Self { ip, ..self }
    }

    pub fn period(self, period: u64) -> Self {
        Self { period, ..self }
    }

    pub fn origin(self, origin: Origin) -> Self {
        Self { misc: self.misc & !Origin::MASK | origin.bits(), ..self }
    }

    pub fn verdict(self, verdict: Option<Verdict>) -> Self {
        Self { misc: self.misc & !Verdict::MASK | verdict.map_or(0, Verdict::bits), ..self }
    }

    /// Sets the call chain, leaf first. A chain that does not fit into a record loses its root end.
    pub fn call_chain(self, chain: &'a [u64]) -> Self {
        Self { chain: CallChain::Given(chain), ..self }
    }

    /// Sets the registers and the stack. Registers that the event asks for and `user` lacks are written as 0.
    pub fn user_state(self, user: UserState<'a>) -> Self {
        Self { user: Some(user), ..self }
    }

    /// Sets the bytes that follow the stack. See [`Sample::trailing_fields`].
    pub fn trailing_fields(mut self, bytes: &'a [u8]) -> Self {
        self.opaque.trailing = bytes;
        self
    }

    /// Adds bytes that only the engine reads, to a sample that is not running. See [`Sample::attachment`]. They take their
    /// room from the end of the stack.
    pub fn attachment(mut self, bytes: &'a [u8]) -> Self {
        /// The fields other than the stack and the call chain take less.
        const OTHER_FIELDS: usize = 512;
        let chain_size = match self.chain {
            CallChain::Recorded(chain) => size_of_val(chain),
            CallChain::Given(chain) => size_of_val(chain),
        };
        let room = usize::from(u16::MAX).saturating_sub(OTHER_FIELDS + chain_size + bytes.len()) / 8 * 8;
        if let Some(user) = &mut self.user {
            user.stack = &user.stack[..user.stack.len().min(room)];
        }
        self.trailing_fields(bytes)
    }

    /// Appends the record to `out`. The caller must keep the stack small enough for a record, whose size has 16 bits.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend(kind::SAMPLE.to_le_bytes());
        out.extend(self.misc.to_le_bytes());
        // The size is known only at the end.
        out.extend([0; 2]);

        self.write_field(IDENTIFIER, self.opaque.identifier, out);
        self.write_field(IP, self.ip, out);
        self.write_field(TID, u64::from(self.task.tid) << 32 | u64::from(self.task.pid), out);
        self.write_field(TIME, self.time, out);
        out.extend_from_slice(self.opaque.address_to_cpu);
        self.write_field(PERIOD, self.period, out);
        out.extend_from_slice(self.opaque.counters);
        if self.has(CALLCHAIN) {
            let other_fields =
                out.len() - start + self.opaque.raw_and_branches.len() + self.opaque.trailing.len();
            self.write_call_chain(usize::from(u16::MAX).saturating_sub(other_fields), out);
        }
        out.extend_from_slice(self.opaque.raw_and_branches);
        if self.has(REGS_USER | STACK_USER) {
            self.write_registers(out);
            write_stack(self.user.map_or(&[], |user| user.stack), out);
        }
        out.extend_from_slice(self.opaque.trailing);

        let size = (out.len() - start) as u16;
        out[start + 6..start + 8].copy_from_slice(&size.to_le_bytes());
    }

    fn has(&self, fields: u64) -> bool {
        self.sample_type & fields == fields
    }

    fn write_field(&self, field: u64, value: u64, out: &mut Vec<u8>) {
        if self.has(field) {
            write_word(value, out);
        }
    }

    /// `room` is the number of bytes that the length and the addresses may take.
    fn write_call_chain(&self, room: usize, out: &mut Vec<u8>) {
        match self.chain {
            CallChain::Recorded(chain) => {
                write_word(chain.len() as u64, out);
                out.extend_from_slice(chain.as_flattened());
            }
            CallChain::Given(chain) => {
                let length = chain.len().min(room.saturating_sub(8) / 8);
                write_word(length as u64, out);
                for &address in &chain[..length] {
                    write_word(address, out);
                }
            }
        }
    }

    fn write_registers(&self, out: &mut Vec<u8>) {
        let Some(user) = &self.user else {
            write_word(ABI_NONE, out);
            return;
        };
        write_word(if user.is_32_bit { ABI_32 } else { ABI_64 }, out);
        for number in 0..u64::BITS as u8 {
            if self.register_mask >> number & 1 == 1 {
                write_word(user.register(number).unwrap_or(0), out);
            }
        }
    }
}

/// Writes the size that is reserved, the bytes, and the size that is filled. An empty stack has only the first.
fn write_stack(stack: &[u8], out: &mut Vec<u8>) {
    let reserved = stack.len().next_multiple_of(8);
    write_word(reserved as u64, out);
    if reserved > 0 {
        out.extend_from_slice(stack);
        out.resize(out.len() + reserved - stack.len(), 0);
        write_word(stack.len() as u64, out);
    }
}

#[inline]
fn write_word(word: u64, out: &mut Vec<u8>) {
    out.extend_from_slice(&word.to_le_bytes());
}

impl Sample<'_> {
    /// Appends this sample to `out` as a sample of [`Attr::resolved`]: with `chain`, and with no registers or stack.
    /// `leaf` replaces the address of a sample in user space.
    pub fn write_resolved(
        &self,
        chain: &[u64],
        leaf: Option<u64>,
        verdict: Option<Verdict>,
        out: &mut Vec<u8>,
    ) {
        let mut resolved = SampleBuilder::copy_of(self).call_chain(chain).verdict(verdict);
        if !self.attachment().is_empty() {
            resolved.opaque.trailing = &[];
        }
        resolved.sample_type = Attr::resolved_sample_type(self.sample_type);
        if let (Some((Mode::User, _)), Some(leaf)) = (self.ip, leaf) {
            resolved.ip = leaf;
        }
        resolved.write(out);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::State;

    const USUAL_FIELDS: u64 = IP | TID | TIME | PERIOD | CALLCHAIN | REGS_USER | STACK_USER;
    const REGISTER_MASK: u64 = 0b1011;

    fn bytes_of(words: &[u64]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    fn attr(sample_type: u64) -> Attr {
        Attr::new(&bytes_of(&[0, 0, 0, sample_type, 0, 0, 0, 0, 0, 0, REGISTER_MASK, 0]), Vec::new())
    }

    /// A sample in user space with this body, laid out by hand.
    fn record(body: &[u64]) -> Vec<u8> {
        let header = (8 + 8 * body.len() as u64) << 48 | 2 << 32 | 9;
        bytes_of(&[&[header], body].concat())
    }

    fn written(builder: SampleBuilder<'_>) -> Vec<u8> {
        let mut out = Vec::new();
        builder.write(&mut out);
        out
    }

    #[test]
    fn a_new_sample_has_the_kernels_layout() {
        let attr = attr(USUAL_FIELDS);
        let new = || SampleBuilder::new(&attr, Task { pid: 1, tid: 2 }, 30).ip(20).period(40);
        assert_eq!(written(new()), record(&[20, 2 << 32 | 1, 30, 40, 0, ABI_NONE, 0]));

        let (registers, stack) = ([7u64, 8].map(u64::to_le_bytes), bytes_of(&[50]));
        let user = UserState { is_32_bit: false, mask: 0b1010, registers: &registers, stack: &stack };
        let expected = record(&[20, 2 << 32 | 1, 30, 40, 0, ABI_64, 0, 7, 8, 8, 50, 8]);
        assert_eq!(written(new().user_state(user)), expected);

        let origin = Origin { state: State::Preempted, is_walked: true, is_unsampled: true };
        assert_eq!(attr.parse_sample(&written(new().origin(origin))).unwrap().origin, origin);
    }

    #[test]
    fn a_copy_keeps_only_the_filled_part_of_the_stack() {
        let sample = |stack: &[u64]| record(&[&[1, 2, 3, 4, 2, 5, 6, ABI_64, 7, 8, 9], stack].concat());
        let cases: [(u64, &[u64]); 4] =
            [(0, &[0]), (8, &[8, 10, 8]), (12, &[16, 10, 11, 12]), (24, &[24, 10, 11, 12, 24])];
        for (filled, kept) in cases {
            let whole = sample(&[24, 10, 11, 12, filled]);
            let parsed = attr(USUAL_FIELDS).parse_sample(&whole).unwrap();
            assert_eq!(written(SampleBuilder::copy_of(&parsed)), sample(kept), "{filled} bytes filled");
        }
    }

    #[test]
    fn a_resolved_sample_keeps_the_fields_that_jitperf_does_not_read() {
        let attr = attr(USUAL_FIELDS | IDENTIFIER | ADDR | CPU | READ | RAW);
        let raw = 9 << 32 | 4;
        let input = record(&[1, 2, 3, 4, 5, 6, 7, 8, 0, raw, ABI_64, 0, 0, 0, 8, 0, 8, 10]);
        let mut out = Vec::new();
        attr.parse_sample(&input).unwrap().write_resolved(&[21, 22], Some(20), None, &mut out);
        assert_eq!(out, record(&[1, 20, 3, 4, 5, 6, 7, 8, 2, 21, 22, raw, 10]));
    }

    #[test]
    fn a_call_chain_is_cut_to_fit_into_a_record() {
        let attr = attr(IP | CALLCHAIN);
        let bytes = written(SampleBuilder::new(&attr, Task { pid: 1, tid: 1 }, 0).call_chain(&[1; 10_000]));
        assert_eq!(bytes.len(), 0xfff8);
        assert_eq!(attr.parse_sample(&bytes).unwrap().chain().count(), 0xfff8 / 8 - 3);
    }
}
