//! The names of threads, from the kernel and from runtimes.

use std::rc::Rc;

use jitdump_format::THREAD_NAME;
use jitperf_perf_data::Task;
use jitperf_sampler::{MessageBuilder, SampledThread};

use super::world::{MILLISECOND, PLAIN, Shape, World};
use crate::NamedThread;

const PID: u32 = 10;
const MAIN: Task = Task { pid: PID, tid: PID };
const WORKER: Task = Task { pid: PID, tid: 11 };
const LONG_NAME: &str = "a name of more than fifteen bytes";

fn thread_of(world: &mut World, task: Task) -> Rc<NamedThread> {
    Rc::clone(&world.deliver(task.pid, Shape { tid: Some(task.tid), ..PLAIN }).thread)
}

/// A walker says that a thread has had a name since `time`.
fn send_name(world: &mut World, task: Task, name: &str, time: u64) {
    let mut message = MessageBuilder::default();
    message.start_thread_name(SampledThread::of_another_process(task.pid, task.tid), time);
    message.add_array(1, name.len() as u64).copy_from_slice(name.as_bytes());
    world.push(message.finish().to_vec());
}

#[test]
fn a_thread_without_a_name_has_that_of_its_process_or_the_pid() {
    let mut world = World::new();
    let worker = thread_of(&mut world, WORKER);
    assert_eq!(worker.name(), "10");
    world.rename(MAIN, "server");
    world.pass(MILLISECOND);
    assert_eq!(worker.name(), "server");
    world.rename(WORKER, "worker");
    world.pass(MILLISECOND);
    assert_eq!([worker.name(), worker.process_name()], ["worker", "server"]);
}

#[test]
fn a_new_thread_or_process_starts_with_the_name_of_the_thread_that_made_it() {
    let mut world = World::new();
    world.rename(MAIN, "server");
    world.rename(WORKER, "pool");
    for child in [Task { pid: PID, tid: 12 }, Task { pid: 20, tid: 20 }] {
        world.clone_task(WORKER, child);
        assert_eq!(thread_of(&mut world, child).name(), "pool");
    }
}

#[test]
fn a_thread_that_reuses_an_id_does_not_rename_the_earlier_thread() {
    let mut world = World::new();
    world.rename(WORKER, "earlier");
    let earlier = thread_of(&mut world, WORKER);
    world.exit_thread(WORKER);
    world.clone_task(MAIN, WORKER);
    world.rename(WORKER, "later");
    world.pass(crate::SECOND);
    assert_eq!(thread_of(&mut world, WORKER).name(), "later");
    assert_eq!(earlier.name(), "earlier");
}

#[test]
fn the_first_thread_stays_the_same_through_an_exec() {
    let mut world = World::new();
    let before = thread_of(&mut world, MAIN);
    world.exec(PID);
    assert!(Rc::ptr_eq(&before, &thread_of(&mut world, MAIN)));
    assert_eq!(before.name(), "next");
}

#[test]
fn the_kernels_cut_copy_does_not_replace_a_runtimes_name() {
    let mut world = World::new();
    let now = world.now;
    send_name(&mut world, WORKER, LONG_NAME, now);
    world.rename(WORKER, &LONG_NAME[..15]);
    assert_eq!(thread_of(&mut world, WORKER).name(), LONG_NAME);
    assert_eq!(world.output.thread_names, [LONG_NAME]);

    // The kernel has had its turn, so now the program means the short name.
    world.rename(WORKER, &LONG_NAME[..15]);
    assert_eq!(thread_of(&mut world, WORKER).name(), LONG_NAME[..15]);
}

#[test]
fn a_mapped_memfd_names_the_thread_and_is_no_mapping() {
    let mut world = World::new();
    world.map(PID, 0x1000..0x2000, &format!("/memfd:{THREAD_NAME}{LONG_NAME} (deleted)"));
    assert_eq!(thread_of(&mut world, MAIN).name(), LONG_NAME);
    assert!(world.output.mapped_paths.is_empty());
}

#[test]
fn a_name_from_before_the_horizon_is_dropped() {
    let mut world = World::new();
    let earlier = world.now;
    world.rename(WORKER, "present");
    world.pass(MILLISECOND);
    send_name(&mut world, WORKER, "too late", earlier);
    assert_eq!(thread_of(&mut world, WORKER).name(), "present");
}
