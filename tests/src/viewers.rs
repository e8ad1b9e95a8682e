//! The stacks that viewers other than perf show.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::{Run, Scratch, ShownSample};

/// The samples that Hotspot's parser reads from a recording.
pub fn hotspot_samples(scratch: &Scratch, recording: &str) -> Vec<ShownSample> {
    hotspot(scratch, recording, 1)
}

/// The same, with the inlined frames.
pub fn hotspot_inlined_samples(scratch: &Scratch, recording: &str) -> Vec<ShownSample> {
    hotspot(scratch, recording, usize::MAX)
}

fn hotspot(scratch: &Scratch, recording: &str, names_for_each_address: usize) -> Vec<ShownSample> {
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
                let names = |location| {
                    let enclosing =
                        std::iter::successors(Some(location), |inner| parents.get(inner).copied());
                    let names =
                        enclosing.filter_map(|location| symbols.get(&location)).take(names_for_each_address);
                    let names: Vec<_> = names
                        .map(|name| strings.get(name).map_or("[unknown]", |name| name).to_owned())
                        .collect();
                    if names.is_empty() { vec!["[unknown]".to_owned()] } else { names }
                };
                let frames = (0..int(21) as usize).flat_map(|depth| names(int(25 + 4 * depth))).collect();
                samples.push(ShownSample { pid: int(1) as u32, time: 0, address: 0, frames });
            }
            _ => {}
        }
    }
    samples
}

/// The names of the functions in the profile that `samply import` makes, as its viewer would get them.
pub fn samply_functions(scratch: &Scratch, recording: &str) -> HashSet<String> {
    let samply = || scratch.command(crate::tool("samply/bin/samply"));
    samply().args(["import", "--save-only", "-o", "samply.json", recording]).succeed();
    let profile: Value =
        serde_json::from_slice(&std::fs::read(scratch.path("samply.json")).unwrap()).unwrap();
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let mut addresses = Vec::new();
    for thread in list(&profile["threads"]) {
        let at = |table: &str, column: &str, row: &Value| {
            thread[table][column][row.as_u64().unwrap_or(u64::MAX) as usize].clone()
        };
        for (function, address) in
            list(&thread["frameTable"]["func"]).iter().zip(list(&thread["frameTable"]["address"]))
        {
            let library = at("resourceTable", "lib", &at("funcTable", "resource", function));
            addresses.extend(library.is_u64().then(|| json!([library, address])));
        }
    }
    let libraries: Vec<_> = list(&profile["libs"])
        .iter()
        .map(|library| json!([library["debugName"], library["breakpadId"]]))
        .collect();
    std::fs::write(
        scratch.path("query.json"),
        json!({ "memoryMap": libraries, "stacks": [addresses] }).to_string(),
    )
    .unwrap();

    // samply leaves the naming to a server, which it starts on a loopback port and announces in a link.
    let mut server = samply()
        .args(["load", "--no-open", "samply.json"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines().map_while(Result::ok);
    let link = lines.find_map(|line| {
        Some(line.split_once("symbolServer=")?.1.replace("%3A", ":").replace("%2F", "/").replace("%2E", "."))
    });
    let query = |link| {
        scratch
            .command("curl")
            .args(["-s", "--noproxy", "*", "-d", "@query.json"])
            .arg(format!("{link}/symbolicate/v5"))
            .finish()
    };
    let answer = link.map(query);
    server.kill().and_then(|()| server.wait()).unwrap();
    let answer: Value = serde_json::from_slice(&answer.expect("samply's link").stdout).unwrap();
    list(&answer["results"][0]["stacks"][0])
        .iter()
        .filter_map(|frame| Some(frame["function"].as_str()?.to_owned()))
        .collect()
}
