//! What a process with timers tells the recorder. A profiled process can send any bytes at all.

use super::Coverage;
use crate::message::{self, NOTICE, TICK};
use crate::{Lane, SampleMoment};

/// A timer has expired. The pieces of the thread's stack come just before this message.
#[derive(Clone, Copy)]
pub struct Tick<'a> {
    pub pid: u32,
    pub tid: u32,
    pub moment: SampleMoment,
    /// The nanoseconds of CPU time that it stands for.
    pub weight: u64,
    /// Whether a walker has been asked for the interpreted frames.
    pub is_walked: bool,
    /// The kernel's name for the thread, padded with zeros.
    pub thread_name: [u8; 16],
    /// The general registers, in the order of perf's numbers for them.
    pub registers: &'a [[u8; 8]],
}

impl<'a> Tick<'a> {
    pub fn send(&self, lane: &mut Lane<'_>) -> Option<()> {
        let name = u128::from_le_bytes(self.thread_name);
        let words = [
            self.pid.into(),
            self.tid.into(),
            self.moment.time,
            self.moment.instruction_pointer,
            self.moment.stack_pointer,
            self.weight,
            self.is_walked.into(),
            name as u64,
            (name >> 64) as u64,
        ];
        lane.send_fields(TICK, &words, self.registers.as_flattened())
    }

    pub fn parse(message: &'a [u8]) -> Option<Self> {
        let (words, registers) = message::fields(message, TICK)?;
        let [pid, tid, time, instruction_pointer, stack_pointer, weight, is_walked, name_start, name_end] =
            words;
        Some(Self {
            pid: pid as u32,
            tid: tid as u32,
            moment: SampleMoment { time, instruction_pointer, stack_pointer },
            weight,
            is_walked: is_walked != 0,
            thread_name: (u128::from(name_end) << 64 | u128::from(name_start)).to_le_bytes(),
            registers: registers.as_chunks().0,
        })
    }
}

/// Something other than a sample that has happened in a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Notice<'a> {
    pub pid: u32,
    pub tid: u32,
    pub time: u64,
    pub news: News<'a>,
}

/// After each of the first three, the thread has a timer that covers all its time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum News<'a> {
    /// The process runs a new program.
    ProgramStarted {
        parent: u32,
        name: &'a [u8],
    },
    Forked {
        parent: u32,
    },
    ThreadStarted,
    /// The thread's timer covers only this from now on.
    HandedOver(Coverage),
    ThreadEnded,
    /// The process is about to enter a sandbox, and has deleted all its timers.
    Retired,
    /// The process has an interpreter.
    InterpreterFound {
        is_readable: bool,
    },
    /// Some lines of the process's `maps` file, which may be about to end.
    Mappings {
        lines: &'a [u8],
        is_last_part: bool,
    },
}

impl<'a> Notice<'a> {
    pub fn send(&self, lane: &mut Lane<'_>) -> Option<()> {
        let (kind, number, text): (u64, u64, &[u8]) = match self.news {
            News::ProgramStarted { parent, name } => (0, parent.into(), name),
            News::Forked { parent } => (1, parent.into(), &[]),
            News::ThreadStarted => (2, 0, &[]),
            News::HandedOver(coverage) => (3, coverage as u64, &[]),
            News::ThreadEnded => (4, 0, &[]),
            News::Retired => (5, 0, &[]),
            News::InterpreterFound { is_readable } => (6, is_readable.into(), &[]),
            News::Mappings { lines, is_last_part } => (7, is_last_part.into(), lines),
        };
        lane.send_fields(NOTICE, &[self.pid.into(), self.tid.into(), self.time, kind, number], text)
    }

    pub fn parse(message: &'a [u8]) -> Option<Self> {
        let ([pid, tid, time, kind, number], text) = message::fields(message, NOTICE)?;
        let news = match kind {
            0 => News::ProgramStarted { parent: number as u32, name: text },
            1 => News::Forked { parent: number as u32 },
            2 => News::ThreadStarted,
            3 => News::HandedOver(Coverage::from_number(number)?),
            4 => News::ThreadEnded,
            5 => News::Retired,
            6 => News::InterpreterFound { is_readable: number != 0 },
            7 => News::Mappings { lines: text, is_last_part: number != 0 },
            _ => return None,
        };
        Some(Self { pid: pid as u32, tid: tid as u32, time, news })
    }
}

/// Picks from a `maps` file what the recorder needs, and has `notify` send it in parts that each fit into a message.
pub fn send_mappings(maps: &[u8], notify: impl Fn(News<'_>) -> Option<()>) -> Option<()> {
    const LONGEST_PART: usize = 32 << 10;
    let mut part = Vec::new();
    for line in maps.split_inclusive(|&byte| byte == b'\n') {
        let permissions = line.split(|&byte| byte == b' ').nth(1).unwrap_or_default();
        // gVisor's vDSO is known by the mapping before it.
        if !permissions.contains(&b'x') && !line.ends_with(b"[vvar]\n") {
            continue;
        }
        if part.len() + line.len() > LONGEST_PART {
            notify(News::Mappings { lines: &part, is_last_part: false })?;
            part.clear();
        }
        part.extend_from_slice(line);
    }
    notify(News::Mappings { lines: &part, is_last_part: true })
}

#[test]
fn each_notice_reads_back_unless_its_text_is_cut_short() {
    use std::sync::atomic::AtomicU64;
    let words = Vec::from_iter((0..crate::Lanes::size(1) / 8).map(|_| AtomicU64::new(0)));
    let lanes = crate::Lanes::new(&words);
    for news in [
        News::ProgramStarted { parent: 4, name: b"nine byte" },
        News::Forked { parent: 5 },
        News::ThreadStarted,
        News::HandedOver(Coverage::Kernel),
        News::ThreadEnded,
        News::Retired,
        News::InterpreterFound { is_readable: true },
        News::Mappings { lines: b"8 bytes\n", is_last_part: true },
    ] {
        let notice = Notice { pid: 1, tid: 2, time: 3, news };
        notice.send(&mut lanes.take(2, 1).unwrap()).unwrap();
        let mut message = Vec::new();
        lanes.drain(&mut message, |_| {});
        assert_eq!(Notice::parse(&message), Some(notice));
        assert!(Notice::parse(&message[..message.len() - 8]).is_none() && Tick::parse(&message).is_none());
    }
}
