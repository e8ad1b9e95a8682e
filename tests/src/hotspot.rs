//! The stacks that Hotspot shows, read from the output of its parser.

use std::collections::HashMap;

use crate::stacks::UNKNOWN;
use crate::{Run, Scratch, ShownSample};

// The first byte of an event says what it is.
const LOCATION: u8 = 3;
const SYMBOL: u8 = 4;
const STRING: u8 = 5;
const SAMPLE: u8 = 13;

/// Hotspot gives a file neither for the vDSO nor for nameless JIT code. So a sample with no file must not count as a
/// lost name by itself, and only the judge's bounds on shares can find lost names here.
const NO_FILE: &str = "[vdso or generated code]";

/// The samples that Hotspot's parser reads from a recording, with one name for each address.
pub fn hotspot_samples(scratch: &Scratch, recording: &str) -> Vec<ShownSample> {
    read_samples(scratch, recording, 1)
}

/// As [`hotspot_samples`], with the inlined frames.
pub fn hotspot_inlined_samples(scratch: &Scratch, recording: &str) -> Vec<ShownSample> {
    read_samples(scratch, recording, usize::MAX)
}

fn read_samples(scratch: &Scratch, recording: &str, names_for_each_address: usize) -> Vec<ShownSample> {
    const GREETING_SIZE: usize = 16;
    let files = scratch.command("dpkg").args(["-L", "hotspot"]).succeed();
    let parser = files.lines().find(|file| file.ends_with("perfparser")).expect("Hotspot's parser");
    let stream = scratch.command(parser).args(["--max-frames", "1024", "--input", recording]).finish().stdout;

    let mut definitions = Definitions::default();
    let mut samples = Vec::new();
    let mut rest = &stream[GREETING_SIZE..];
    // Each event has a little-endian size, although its fields are big-endian.
    while let Some((size, after_size)) = rest.split_first_chunk() {
        let (event, after_event) = after_size.split_at(u32::from_le_bytes(*size) as usize);
        if event[0] == SAMPLE {
            samples.push(definitions.sample(event, names_for_each_address));
        } else {
            definitions.add(event);
        }
        rest = after_event;
    }
    samples
}

fn int_at(event: &[u8], offset: usize) -> i32 {
    i32::from_be_bytes(*event[offset..].first_chunk().expect("a whole event"))
}

/// What the events so far have defined. Samples refer to it by ids.
#[derive(Default)]
struct Definitions {
    strings: HashMap<i32, String>,
    /// By location.
    symbols: HashMap<i32, HotspotSymbol>,
    /// By location, the location that encloses it: its function, or the call that was inlined.
    parents: HashMap<i32, i32>,
}

/// The ids of a symbol's strings.
struct HotspotSymbol {
    name: i32,
    file: i32,
}

impl Definitions {
    fn add(&mut self, event: &[u8]) {
        match event[0] {
            STRING => {
                let length = int_at(event, 5).max(0) as usize;
                self.strings.insert(int_at(event, 1), String::from_utf8_lossy(&event[9..][..length]).into());
            }
            SYMBOL => {
                let symbol = HotspotSymbol { name: int_at(event, 5), file: int_at(event, 9) };
                self.symbols.insert(int_at(event, 1), symbol);
            }
            LOCATION => {
                self.parents.insert(int_at(event, 1), int_at(event, 29));
            }
            _ => {}
        }
    }

    /// The symbols at a location, innermost first.
    fn symbols_at(&self, location: i32) -> impl Iterator<Item = &HotspotSymbol> {
        std::iter::successors(Some(location), |inner| self.parents.get(inner).copied())
            .filter_map(|location| self.symbols.get(&location))
    }

    fn sample(&self, event: &[u8], names_for_each_address: usize) -> ShownSample {
        let mut sample = ShownSample {
            pid: int_at(event, 1) as u32,
            tid: int_at(event, 5) as u32,
            time: u64::from_be_bytes(*event[9..].first_chunk().expect("a whole event")),
            ..ShownSample::default()
        };
        for depth in 0..int_at(event, 21) as usize {
            let location = int_at(event, 25 + 4 * depth);
            let symbols: Vec<_> = self.symbols_at(location).take(names_for_each_address).collect();
            if depth == 0 {
                let file = symbols.first().and_then(|symbol| self.strings.get(&symbol.file));
                sample.leaf_file = Some(file.map_or(NO_FILE, String::as_str).to_owned());
            }
            if symbols.is_empty() {
                sample.frames.push(UNKNOWN.to_owned());
            }
            for symbol in symbols {
                sample.frames.push(self.strings.get(&symbol.name).map_or(UNKNOWN, String::as_str).to_owned());
            }
        }
        sample
    }
}
