//! What a perf.data has around its records: the header, the event, and sections about the machine.

use std::os::unix::ffi::OsStrExt;

use rustix::time::{ClockId, clock_gettime};

use crate::procfs;
use crate::sampler::Request;

const HEADER_SIZE: u64 = 104;
/// An offset and a size.
const SECTION_SIZE: u64 = 16;

/// The numbers of perf's feature sections.
#[derive(Clone, Copy)]
enum Feature {
    HostName = 3,
    OsRelease = 4,
    Arch = 6,
    CpuCount = 7,
    CommandLine = 11,
    EventDescription = 12,
    ClockData = 29,
}

pub(super) struct Header {
    attributes: Vec<u8>,
    /// In ascending order.
    features: Vec<(Feature, Vec<u8>)>,
}

impl Header {
    pub(super) fn new(request: &Request) -> Self {
        let attributes = request.recorded().bytes().to_vec();
        let system = rustix::system::uname();
        let cpus = procfs::online_cpus().unwrap_or_default();
        let arguments: Vec<_> = std::env::args_os().map(|argument| string(argument.as_bytes())).collect();
        let (events, ids, name) = (1, 0, string(request.name().as_bytes()));
        let event = [u32s([events, attributes.len() as u32]), attributes.clone(), u32s([ids]), name];
        let clocks = u64s([ClockId::Realtime, ClockId::Monotonic].map(now));
        let features = vec![
            (Feature::HostName, string(system.nodename().to_bytes())),
            (Feature::OsRelease, string(system.release().to_bytes())),
            (Feature::Arch, string(system.machine().to_bytes())),
            (Feature::CpuCount, u32s([cpus.last().map_or(0, |last| last + 1), cpus.len() as u32])),
            (Feature::CommandLine, [u32s([arguments.len() as u32]), arguments.concat()].concat()),
            (Feature::EventDescription, event.concat()),
            (Feature::ClockData, [u32s([1, libc::CLOCK_MONOTONIC as u32]), clocks].concat()),
        ];
        Self { attributes, features }
    }

    /// The size of the event's entry: its attributes, and an empty section of ids.
    fn entry_size(&self) -> u64 {
        self.attributes.len() as u64 + SECTION_SIZE
    }

    pub(super) fn data_offset(&self) -> u64 {
        HEADER_SIZE + self.entry_size()
    }

    /// All that comes before `data_size` bytes of records.
    pub(super) fn before(&self, data_size: u64) -> Vec<u8> {
        let (magic, entry) = (u64::from_le_bytes(*b"PERFILE2"), self.entry_size());
        let features = self.features.iter().fold(0, |bits, &(feature, _)| bits | 1 << feature as u32);
        let sections = [HEADER_SIZE, entry, self.data_offset(), data_size, 0, 0];
        let start = [u64s([magic, HEADER_SIZE, entry]), u64s(sections), u64s([features, 0, 0, 0])];
        [start.concat(), self.attributes.clone(), u64s([0, 0])].concat()
    }

    /// All that comes after them.
    pub(super) fn after(&self, data_size: u64) -> Vec<u8> {
        let start = self.data_offset() + data_size + SECTION_SIZE * self.features.len() as u64;
        let (mut table, mut contents) = (Vec::new(), Vec::<u8>::new());
        for (_, content) in &self.features {
            table.extend(u64s([start + contents.len() as u64, content.len() as u64]));
            contents.extend(content);
        }
        [table, contents].concat()
    }
}

pub(super) fn now(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub(super) fn u32s<const N: usize>(values: [u32; N]) -> Vec<u8> {
    values.map(u32::to_ne_bytes).concat()
}

pub(super) fn u64s<const N: usize>(values: [u64; N]) -> Vec<u8> {
    values.map(u64::to_ne_bytes).concat()
}

/// The text, with at least one NUL, filled to a multiple of eight bytes.
pub(super) fn padded(text: &[u8]) -> Vec<u8> {
    let mut bytes = text.to_vec();
    bytes.resize((text.len() + 1).next_multiple_of(8), 0);
    bytes
}

fn string(text: &[u8]) -> Vec<u8> {
    let text = padded(text);
    [u32s([text.len() as u32]), text].concat()
}
