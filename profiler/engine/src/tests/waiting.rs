//! The rules by which a sample waits.

use super::fakes::Buffering::{Buffered, Unbuffered};
use super::world::{LOG_TIMEOUT, MILLISECOND, PLAIN, Shape, World};
use crate::backlog::MOST_BYTES;
use crate::{Problem, SECOND};

const WAITING: u32 = 10;
const BYSTANDER: u32 = 20;
const CHILD: u32 = 30;

const WALKED: Shape = Shape { is_walked: true, ..PLAIN };
const DEFERRED: Shape = Shape { cookie: Some(7), ..PLAIN };
const LARGE: Shape = Shape { extra_words: 8000, ..PLAIN };

#[test]
fn each_wait_ends_at_its_limit_and_no_sooner() {
    let cases = [
        ("frames", WALKED, Unbuffered, SECOND / 2),
        ("a name", PLAIN, Unbuffered, SECOND),
        ("a buffered log", PLAIN, Buffered, LOG_TIMEOUT),
        ("a call chain", DEFERRED, Unbuffered, 60 * SECOND),
    ];
    for (awaited, shape, buffering, limit) in cases {
        let mut world = World::new();
        let log = world.start_jit(WAITING, buffering);
        if shape.is_walked {
            log.name_the_code("known");
        }
        world.sample(WAITING, shape);
        world.pass(limit - MILLISECOND);
        assert_eq!(world.names(WAITING).len(), 0, "{awaited}");
        world.pass(MILLISECOND);
        assert_eq!(world.names(WAITING).len(), 1, "{awaited}");
    }
}

#[test]
fn a_sample_gets_what_comes_in_time_and_its_process_keeps_its_order() {
    let mut world = World::new();
    let log = world.start_jit(WAITING, Buffered);
    let mut times = vec![world.sample(WAITING, DEFERRED)];
    for _ in 0..5 {
        times.push(world.sample(WAITING, PLAIN));
        world.pass(SECOND);
    }
    log.name_the_code("late");
    world.pass(MILLISECOND);
    assert!(world.names(WAITING).is_empty(), "the first still lacks its call chain");
    world.deferred_chain(WAITING, 7);
    world.pass(MILLISECOND);
    assert_eq!(world.names(WAITING), ["late"; 6]);
    assert_eq!(Vec::from_iter(world.output.samples.iter().map(|sample| sample.time)), times);
}

#[test]
fn one_processs_wait_holds_up_no_other() {
    for shape in [PLAIN, WALKED, DEFERRED] {
        let mut world = World::new();
        world.start_jit(WAITING, Buffered);
        world.start_jit(BYSTANDER, Unbuffered).name_the_code("prompt");
        let first = world.sample(WAITING, shape);
        for round in 1..=3 {
            world.sample(BYSTANDER, PLAIN);
            world.pass(MILLISECOND);
            assert_eq!(world.names(BYSTANDER), vec!["prompt"; round]);
        }
        assert!(world.names(WAITING).is_empty());
        assert_eq!(world.output.settled, first);
    }
}

/// The sampler stops draining while too many of its buffers are in use. The clock then stands still, so a wait that
/// held them would never end.
#[test]
fn a_burst_of_waiting_samples_holds_no_buffer_of_the_samplers() {
    let mut world = World::new();
    world.start_jit(WAITING, Unbuffered).name_the_code("deep");
    for _ in 0..200 {
        world.sample(WAITING, Shape { is_walked: true, ..LARGE });
    }
    world.pass(MILLISECOND);
    assert_eq!((world.names(WAITING).len(), world.buffers_in_use()), (0, 0));
    world.pass(SECOND / 2);
    assert_eq!(world.names(WAITING).len(), 200);
}

#[test]
fn beyond_the_limit_on_bytes_the_longest_line_stops_waiting_and_nothing_is_lost() {
    let mut world = World::new();
    world.start_jit(WAITING, Buffered);
    let modest = world.start_jit(BYSTANDER, Buffered);
    world.sample(BYSTANDER, PLAIN);
    let most_samples = MOST_BYTES / (8 * LARGE.extra_words);
    let taken = most_samples + 100;
    for so_far in 1..=taken {
        world.sample(WAITING, LARGE);
        world.pass(1);
        assert!(so_far - world.output.samples.len() <= most_samples);
    }
    assert!(world.names(WAITING).len() < 200, "only as many as must");
    modest.name_the_code("patient");
    world.pass(MILLISECOND);
    assert_eq!(world.names(BYSTANDER), ["patient"]);

    let (output, census) = world.finish();
    assert_eq!(output.samples.len(), taken + 1);
    assert!(census.findings.iter().any(|finding| matches!(finding.problem, Problem::Buffered)));
}

#[test]
fn the_end_of_a_process_ends_its_wait() {
    let mut world = World::new();
    let log = world.start_jit(WAITING, Buffered);
    world.sample(WAITING, PLAIN);
    world.sample(WAITING, WALKED);
    world.pass(MILLISECOND);
    log.name_the_code("flushed_at_exit");
    world.exit(WAITING);
    world.pass(MILLISECOND);
    assert_eq!(world.names(WAITING), ["flushed_at_exit"; 2]);
}

#[test]
fn the_child_of_a_waiting_process_goes_on_with_its_parents_code() {
    let mut world = World::new();
    world.sample(WAITING, DEFERRED);
    world.start_jit(WAITING, Unbuffered).name_the_code("inherited");
    world.fork(WAITING, CHILD);
    world.sample(CHILD, PLAIN);
    world.pass(MILLISECOND);
    assert_eq!(world.names(CHILD), ["inherited"]);
    assert!(world.names(WAITING).is_empty());
}
