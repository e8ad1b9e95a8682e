//! What forks, `exec`s, exits and the reuse of a pid do to the names of code.

use jitperf_perf_data::{Event, Task};

use super::world::{CODE, FUNCTION_SIZE, JIT_MEMORY, MILLISECOND, PLAIN, Shape, World, first_thread};
use crate::{ProcessEvent, SECOND};

const PARENT: u32 = 10;
const CHILD: u32 = 20;
const WORKER: Task = Task { pid: PARENT, tid: 11 };

#[test]
fn only_the_records_of_whole_processes_are_process_events() {
    let parent = first_thread(PARENT);
    let fork = |child, inherits| Event::Fork { child, parent, inherits };
    let rename = |is_exec| Event::Comm { pid: PARENT, tid: PARENT, name: b"name", is_exec };
    let cases = [
        ("a fork", fork(first_thread(CHILD), true), Some(ProcessEvent::Fork { pid: CHILD })),
        ("a process from before the recording", fork(first_thread(CHILD), false), None),
        ("a new thread", fork(WORKER, true), None),
        ("an exec", rename(true), Some(ProcessEvent::Exec { pid: PARENT })),
        ("a new name", rename(false), None),
        ("the first thread's exit", Event::Exit(parent), Some(ProcessEvent::Exit { pid: PARENT })),
        ("another thread's exit", Event::Exit(WORKER), None),
    ];
    for (case, event, expected) in cases {
        assert_eq!(ProcessEvent::of(&event), expected, "{case}");
    }
}

#[test]
fn a_child_keeps_the_code_that_its_parent_had_at_the_fork() {
    let mut world = World::new();
    let dump = world.start_dump(PARENT);
    world.load(&dump, CODE, "inherited");
    world.fork(PARENT, CHILD);
    world.load(&dump, CODE, "parent's own");
    assert_eq!(world.name_at(CHILD, CODE), "inherited");
    assert_eq!(world.name_at(PARENT, CODE), "parent's own");
}

#[test]
fn what_a_child_logs_in_its_parents_dump_is_the_childs_alone() {
    let mut world = World::new();
    let dump = world.start_dump(PARENT);
    world.load(&dump, CODE, "inherited");
    world.fork(PARENT, CHILD);
    world.pass(MILLISECOND);
    world.load_as(CHILD, &dump, CODE, "child's own");
    assert_eq!(world.name_at(CHILD, CODE), "child's own");
    assert_eq!(world.name_at(PARENT, CODE), "inherited");
}

#[test]
fn a_child_keeps_its_code_when_its_parent_has_ended() {
    let mut world = World::new();
    let dump = world.start_dump(PARENT);
    world.load(&dump, CODE, "inherited");
    world.fork(PARENT, CHILD);
    world.exit(PARENT);
    world.pass(SECOND);
    assert_eq!(world.output.ended, [PARENT]);
    assert_eq!(world.name_at(CHILD, CODE), "inherited");
}

#[test]
fn an_exec_ends_every_name() {
    let mut world = World::new();
    let dump = world.start_dump(PARENT);
    world.load(&dump, CODE, "old");
    assert_eq!(world.name_at(PARENT, CODE), "old");
    world.exec(PARENT);
    world.map(PARENT, JIT_MEMORY, "//anon");
    assert_eq!(world.name_at(PARENT, CODE), "-");
    assert_eq!(world.output.ended, [PARENT]);
}

#[test]
fn a_load_after_an_exec_does_not_name_a_sample_before_it() {
    let mut world = World::new();
    let dump = world.start_dump(PARENT);
    world.sample(PARENT, PLAIN);
    world.exec(PARENT);
    world.load(&dump, CODE, "next program's");
    world.pass(MILLISECOND);
    assert_eq!(world.names(PARENT), ["-"]);
}

#[test]
fn a_process_that_reuses_a_pid_has_only_its_own_code() {
    // The earlier process may or may not have been forgotten by then.
    for pause in [1, SECOND] {
        let mut world = World::new();
        let earlier = world.start_dump(CHILD);
        world.load(&earlier, CODE, "earlier");
        assert_eq!(world.name_at(CHILD, CODE), "earlier");
        world.exit(CHILD);
        world.pass(pause);

        world.fork(PARENT, CHILD);
        let later = world.start_dump(CHILD);
        world.load(&later, CODE + FUNCTION_SIZE, "elsewhere");
        assert_eq!(world.name_at(CHILD, CODE), "-");
        world.load(&later, CODE, "later");
        assert_eq!(world.name_at(CHILD, CODE), "later");
        assert_eq!(world.output.ended, [CHILD]);
    }
}

#[test]
fn a_sample_just_after_the_exit_still_has_its_name() {
    let mut world = World::new();
    let dump = world.start_dump(PARENT);
    world.load(&dump, CODE, "loaded");
    world.exit(PARENT);
    world.pass(MILLISECOND);
    assert_eq!(world.name_at(PARENT, CODE), "loaded");
    assert_eq!(world.output.ended, [PARENT]);
}

#[test]
fn a_process_lasts_until_its_last_thread_has_exited() {
    let mut world = World::new();
    let dump = world.start_dump(PARENT);
    world.load(&dump, CODE, "loaded");
    world.clone_task(first_thread(PARENT), WORKER);
    world.exit(PARENT);
    world.pass(SECOND);
    assert_eq!(world.deliver(PARENT, Shape { tid: Some(WORKER.tid), ..PLAIN }).name, "loaded");
    assert!(world.output.ended.is_empty());
    world.exit_thread(WORKER);
    world.pass(SECOND);
    assert_eq!(world.output.ended, [PARENT]);
}
