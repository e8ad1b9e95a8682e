//! The functions that samply shows.

use std::collections::HashSet;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::{Run, Scratch, tool};

/// The names of the functions in the profile that `samply import` makes, as its viewer would get them.
pub fn samply_functions(scratch: &Scratch, recording: &str) -> HashSet<String> {
    samply(scratch).args(["import", "--save-only", "-o", "samply.json", recording]).succeed();
    let profile: Value = serde_json::from_slice(&fs::read(scratch.path("samply.json")).unwrap()).unwrap();
    fs::write(scratch.path("query.json"), query_for(&profile).to_string()).unwrap();
    let answer = ask_symbol_server(scratch);
    let frames = items(&answer["results"][0]["stacks"][0]);
    frames.iter().filter_map(|frame| frame["function"].as_str()).map(str::to_owned).collect()
}

fn samply(scratch: &Scratch) -> Command {
    scratch.command(tool("samply/bin/samply"))
}

fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// The request for the name of every frame that lies in a library.
fn query_for(profile: &Value) -> Value {
    let mut addresses = Vec::new();
    for thread in items(&profile["threads"]) {
        let frames = &thread["frameTable"];
        for (function, address) in items(&frames["func"]).iter().zip(items(&frames["address"])) {
            if let Some(library) = library_of(thread, function) {
                addresses.push(json!([library, address]));
            }
        }
    }
    let libraries: Vec<_> = items(&profile["libs"])
        .iter()
        .map(|library| json!([library["debugName"], library["breakpadId"]]))
        .collect();
    json!({ "memoryMap": libraries, "stacks": [addresses] })
}

fn library_of(thread: &Value, function: &Value) -> Option<u64> {
    let resource = thread["funcTable"]["resource"][function.as_u64()? as usize].as_u64()?;
    thread["resourceTable"]["lib"][resource as usize].as_u64()
}

/// samply leaves the naming to a server, which it starts on a loopback port and announces in a link.
fn ask_symbol_server(scratch: &Scratch) -> Value {
    let mut load = samply(scratch);
    load.args(["load", "--no-open", "samply.json"]).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = load.spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines().map_while(Result::ok);
    let url = lines.find_map(|line| {
        let (_, escaped) = line.split_once("symbolServer=")?;
        Some(escaped.replace("%3A", ":").replace("%2F", "/").replace("%2E", "."))
    });
    let answer = url.map(|url| {
        let mut curl = scratch.command("curl");
        curl.args(["-s", "--noproxy", "*", "-d", "@query.json"]).arg(format!("{url}/symbolicate/v5")).finish()
    });
    server.kill().unwrap();
    server.wait().unwrap();
    serde_json::from_slice(&answer.expect("samply's link").stdout).unwrap()
}
