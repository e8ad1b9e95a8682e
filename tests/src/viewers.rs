//! The stacks that viewers other than perf show.

use std::collections::HashMap;

use crate::{Run, Sample, Scratch};

/// The samples that Hotspot's parser reads from a recording.
pub fn hotspot_samples(scratch: &Scratch, recording: &str) -> Vec<Sample> {
    const LOCATION: u8 = 3;
    const SYMBOL: u8 = 4;
    const STRING: u8 = 5;
    const SAMPLE: u8 = 13;
    let files = scratch.command("dpkg").args(["-L", "hotspot"]).succeed();
    let parser = files.lines().find(|file| file.ends_with("perfparser")).expect("Hotspot's parser");
    let stream = scratch.command(parser).args(["--max-frames", "1024", "--input", recording]).finish().stdout;

    // After a 16-byte greeting come events, each with a little-endian size and big-endian fields.
    let (mut strings, mut symbols, mut parents) = (HashMap::new(), HashMap::new(), HashMap::new());
    let mut samples = Vec::new();
    let mut rest = &stream[16..];
    while let Some((size, after)) = rest.split_first_chunk() {
        let event;
        (event, rest) = after.split_at(u32::from_le_bytes(*size) as usize);
        let int = |at: usize| i32::from_be_bytes(*event[at..].first_chunk().expect("a whole event"));
        match event[0] {
            STRING => {
                drop(strings.insert(int(1), String::from_utf8_lossy(&event[9..][..int(5).max(0) as usize])))
            }
            SYMBOL => drop(symbols.insert(int(1), int(5))),
            LOCATION => drop(parents.insert(int(1), int(29))),
            SAMPLE => {
                let name = |location| {
                    let mut enclosing =
                        std::iter::successors(Some(location), |inner| parents.get(inner).copied());
                    let name = enclosing
                        .find_map(|location| symbols.get(&location))
                        .and_then(|name| strings.get(name));
                    name.map_or("[unknown]".to_owned(), |name| name.to_string())
                };
                let frames = (0..int(21) as usize).map(|depth| name(int(25 + 4 * depth))).collect();
                samples.push(Sample { pid: int(1) as u32, time: 0, address: 0, frames });
            }
            _ => {}
        }
    }
    samples
}

/// The profile that `samply import` makes of a recording, with the names that it finds, as JSON text.
pub fn samply_profile(scratch: &Scratch, recording: &str) -> String {
    let options = ["import", "--save-only", "--unstable-presymbolicate", "-o", "samply.json", recording];
    scratch.command(crate::tool("samply/bin/samply")).args(options).succeed();
    let parts = ["samply.json", "samply.syms.json"].map(|name| std::fs::read_to_string(scratch.path(name)));
    parts.into_iter().flatten().collect()
}
