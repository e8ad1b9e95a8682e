//! From when until when a function has its name, within one address space.

use jitdump_format::{Logging, Move};

use super::fakes::{Buffering, FakeDump};
use super::world::{CODE, FUNCTION_SIZE, MILLISECOND, PLAIN, World};
use crate::{Problem, SECOND};

const PID: u32 = 10;
/// Two further places for functions, next to [`CODE`].
const SECOND_PLACE: u64 = CODE + FUNCTION_SIZE;
const THIRD_PLACE: u64 = CODE + 2 * FUNCTION_SIZE;

fn log_move(world: &mut World, dump: &FakeDump, code_index: u64, from: u64, to: u64) {
    let moved = Move {
        pid: PID,
        tid: PID,
        vma: to,
        old_code_addr: from,
        new_code_addr: to,
        code_size: FUNCTION_SIZE,
        code_index,
    };
    world.log(dump, |writer, now| writer.moved(now, &moved));
}

fn problems(world: World) -> Vec<Problem> {
    let (_, census) = world.finish();
    census.findings.into_iter().map(|finding| finding.problem).collect()
}

#[test]
fn a_load_names_its_own_bytes_and_no_others() {
    let mut world = World::new();
    let dump = world.start_dump(PID);
    world.load(&dump, SECOND_PLACE, "loaded");
    assert_eq!(world.name_at(PID, SECOND_PLACE - 1), "-");
    assert_eq!(world.name_at(PID, SECOND_PLACE), "loaded");
    assert_eq!(world.name_at(PID, THIRD_PLACE - 1), "loaded");
    assert_eq!(world.name_at(PID, THIRD_PLACE), "-");

    let (_, census) = world.finish();
    assert_eq!((census.samples, census.named, census.unlogged, census.functions), (4, 2, 2, 1));
}

#[test]
fn a_load_names_the_samples_of_the_second_before_it() {
    let mut world = World::new();
    let dump = world.start_dump(PID);
    world.sample(PID, PLAIN);
    world.now += 2 * MILLISECOND;
    world.sample(PID, PLAIN);
    world.now += SECOND - MILLISECOND;
    world.load(&dump, CODE, "late");
    world.pass(2 * SECOND);
    assert_eq!(world.names(PID), ["-", "late"]);
    assert_eq!(world.finish().1.early, 1);
}

#[test]
fn each_sample_of_a_round_gets_the_function_of_its_own_time() {
    let mut world = World::new();
    let dump = world.start_dump(PID);
    for name in ["first", "second", "third"] {
        world.load(&dump, CODE, name);
        world.sample(PID, PLAIN);
    }
    world.pass(MILLISECOND);
    assert_eq!(world.names(PID), ["first", "second", "third"]);
}

#[test]
fn a_replacement_hides_only_the_bytes_that_it_covers() {
    let mut world = World::new();
    let dump = world.start_dump(PID);
    let middle = CODE + FUNCTION_SIZE / 2;
    world.load(&dump, CODE, "old");
    assert_eq!(world.name_at(PID, middle), "old");
    world.load(&dump, middle, "new");
    assert_eq!(world.name_at(PID, middle - 1), "old");
    assert_eq!(world.name_at(PID, middle), "new");
}

#[test]
fn a_move_takes_the_name_along() {
    let mut world = World::new();
    let dump = world.start_dump(PID);
    let index = world.load(&dump, CODE, "moved");
    log_move(&mut world, &dump, index, CODE, SECOND_PLACE);
    assert_eq!(world.name_at(PID, SECOND_PLACE), "moved");
    assert!(problems(world).is_empty());
}

#[test]
fn a_function_can_move_after_another_has_moved_into_its_place() {
    let mut world = World::new();
    let dump = world.start_dump(PID);
    let first = world.load(&dump, CODE, "first");
    let second = world.load(&dump, SECOND_PLACE, "second");
    log_move(&mut world, &dump, first, CODE, SECOND_PLACE);
    log_move(&mut world, &dump, second, SECOND_PLACE, THIRD_PLACE);
    assert_eq!(world.name_at(PID, SECOND_PLACE), "first");
    assert_eq!(world.name_at(PID, THIRD_PLACE), "second");
}

#[test]
fn a_move_of_code_that_was_never_loaded_is_reported() {
    let mut world = World::new();
    let dump = world.start_dump(PID);
    log_move(&mut world, &dump, 1, CODE, SECOND_PLACE);
    assert_eq!(world.name_at(PID, SECOND_PLACE), "-");
    assert!(matches!(problems(world)[..], [Problem::StrayMoves(1)]));
}

#[test]
fn a_free_ends_the_name_of_one_function() {
    let mut world = World::new();
    let dump = world.start_dump(PID);
    world.load(&dump, CODE, "freed");
    world.load(&dump, SECOND_PLACE, "kept");
    assert_eq!(world.name_at(PID, CODE), "freed");
    world.log(&dump, |writer, now| writer.freed(now, CODE, FUNCTION_SIZE));
    assert_eq!(world.name_at(PID, CODE), "-");
    assert_eq!(world.name_at(PID, SECOND_PLACE), "kept");
}

#[test]
fn an_unmapping_ends_every_name_in_its_range() {
    let mut world = World::new();
    let dump = world.start_dump(PID);
    for address in [CODE, SECOND_PLACE, THIRD_PLACE] {
        world.load(&dump, address, "loaded");
        assert_eq!(world.name_at(PID, address), "loaded");
    }
    world.log(&dump, |writer, now| writer.unmapped(now, CODE, 2 * FUNCTION_SIZE));
    assert_eq!(world.name_at(PID, CODE), "-");
    assert_eq!(world.name_at(PID, SECOND_PLACE), "-");
    assert_eq!(world.name_at(PID, THIRD_PLACE), "loaded");
}

#[test]
fn a_library_ends_the_code_under_it_and_anonymous_memory_does_not() {
    let mut world = World::new();
    let dump = world.start_dump(PID);
    world.load(&dump, CODE, "loaded");
    world.map(PID, CODE..SECOND_PLACE, "//anon");
    assert_eq!(world.name_at(PID, CODE), "loaded");
    world.map(PID, CODE..SECOND_PLACE, "/lib/libother.so");
    assert_eq!(world.name_at(PID, CODE), "-");
}

#[test]
fn a_gap_in_logging_ends_every_name_and_is_reported() {
    let mut world = World::new();
    let dump = world.start_dump(PID);
    world.load(&dump, CODE, "before");
    assert_eq!(world.name_at(PID, CODE), "before");
    world.log(&dump, |writer, now| writer.logging(now, Logging::Paused));
    // This sample is less than a second before the next load, but what ran in the gap is not known.
    world.sample(PID, PLAIN);
    world.log(&dump, |writer, now| writer.logging(now, Logging::Resumed));
    world.load(&dump, CODE, "after");
    world.deliver(PID, PLAIN);
    assert_eq!(world.names(PID), ["before", "-", "after"]);
    assert!(matches!(problems(world)[..], [Problem::Gap(Logging::Paused)]));
}

#[test]
fn an_agent_that_goes_back_to_sleep_is_no_fault() {
    let mut world = World::new();
    let dump = world.start_dump(PID);
    world.load(&dump, CODE, "loaded");
    world.log(&dump, |writer, now| writer.logging(now, Logging::Slept));
    assert_eq!(world.name_at(PID, CODE), "-");
    assert!(problems(world).is_empty());
}

#[test]
fn a_perf_map_counts_only_where_a_dump_has_nothing() {
    let mut world = World::new();
    world.start_jit(PID, Buffering::Unbuffered).name_the_code("mapped");
    let dump = world.start_dump(PID);
    assert_eq!(world.name_at(PID, CODE), "mapped");
    world.load(&dump, CODE, "dumped");
    assert_eq!(world.name_at(PID, CODE), "dumped");
    assert_eq!(world.finish().1.functions, 1, "the map repeats the dump");
}
