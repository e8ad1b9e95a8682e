//! Which runtimes the engine finds in a process, and how a converted recording keeps the answer.

use std::ops::Range;
use std::path::Path;

use super::fakes::Buffering;
use super::world::{CODE, PLAIN, Shape, World};
use crate::{FrameReader, Gap, KnownRuntime, KnownRuntimes, MappedFile, RuntimeId, Stack};

const PID: u32 = 10;
const OTHER_PID: u32 = 20;
const TOY: RuntimeId = RuntimeId::new("toy");
const TOY_BINARY: &str = "/bin/toy";
const TOY_RANGE: Range<u64> = 0x40_0000..0x50_0000;
const LIBRARY_RANGE: Range<u64> = 0x60_0000..0x70_0000;
static TOY_GAP: Gap = Gap { what: "lack something", remedy: "", fault_from_percent: None };

/// Finds a gap in every stack that it is shown.
struct ToyReader;

impl FrameReader for ToyReader {
    fn gap_in(&self, _: &Stack) -> Option<&'static Gap> {
        Some(&TOY_GAP)
    }
}

fn detect(file: &MappedFile) -> Option<RuntimeId> {
    (file.path == Path::new(TOY_BINARY)).then_some(TOY)
}

fn new_world() -> World {
    let toy = KnownRuntime { id: TOY, frame_reader: Some(Box::new(ToyReader)) };
    World::with_runtimes(KnownRuntimes::new(vec![toy], detect))
}

/// The runtimes that a process is known to have after a sample at this address.
fn runtimes_at(world: &mut World, pid: u32, address: u64) -> Vec<RuntimeId> {
    world.deliver(pid, Shape { address, ..PLAIN }).runtimes.clone()
}

#[test]
fn a_runtime_is_found_when_a_stack_first_passes_through_its_binary() {
    let mut world = new_world();
    world.map(PID, TOY_RANGE, TOY_BINARY);
    world.map(PID, LIBRARY_RANGE, "/lib/libother.so");
    assert_eq!(runtimes_at(&mut world, PID, LIBRARY_RANGE.start), []);
    assert_eq!(runtimes_at(&mut world, PID, TOY_RANGE.start), [TOY]);
    assert_eq!(runtimes_at(&mut world, PID, TOY_RANGE.start + 1), [TOY]);
    assert_eq!(runtimes_at(&mut world, PID, LIBRARY_RANGE.start), [TOY]);
}

#[test]
fn generated_code_that_leads_to_no_runtime_has_all_binaries_examined() {
    let mut world = new_world();
    world.start_jit(PID, Buffering::Unbuffered).name_the_code("generated");
    assert_eq!(runtimes_at(&mut world, PID, CODE), []);
    world.map(PID, TOY_RANGE, TOY_BINARY);
    assert_eq!(runtimes_at(&mut world, PID, CODE), [TOY]);
}

#[test]
fn a_fork_keeps_the_runtimes_and_an_exec_ends_them() {
    let mut world = new_world();
    world.map(PID, TOY_RANGE, TOY_BINARY);
    assert_eq!(runtimes_at(&mut world, PID, TOY_RANGE.start), [TOY]);
    world.fork(PID, OTHER_PID);
    world.exec(PID);
    assert_eq!(runtimes_at(&mut world, OTHER_PID, CODE), [TOY]);
    assert_eq!(runtimes_at(&mut world, PID, TOY_RANGE.start), []);
}

#[test]
fn a_marker_stands_for_the_binary_and_does_not_reach_the_sink() {
    let mut world = new_world();
    TOY.marker(PID, |marker| world.push_mapping(marker));
    assert_eq!(runtimes_at(&mut world, PID, CODE), [TOY]);
    assert_eq!(runtimes_at(&mut world, OTHER_PID, CODE), []);
    assert!(world.output.mapped_paths.is_empty());
}

#[test]
fn the_marker_of_an_unknown_runtime_or_at_another_address_is_a_plain_mapping() {
    let mut world = new_world();
    RuntimeId::new("future").marker(PID, |marker| world.push_mapping(marker));
    world.map(PID, TOY_RANGE, "[jitperf runtime] toy");
    assert_eq!(runtimes_at(&mut world, PID, CODE), []);
    assert_eq!(world.output.mapped_paths, ["[jitperf runtime] future", "[jitperf runtime] toy"]);
}

#[test]
fn a_runtime_sees_only_the_stacks_of_its_own_processes() {
    let mut world = new_world();
    TOY.marker(PID, |marker| world.push_mapping(marker));
    for pid in [PID, OTHER_PID, OTHER_PID] {
        world.sample(pid, PLAIN);
    }
    let (_, census) = world.finish();
    assert_eq!(census.samples, 3);
    assert_eq!(Vec::from_iter(census.gaps), [(&TOY_GAP, 1)]);
}
