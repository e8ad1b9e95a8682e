//! Code that is gone, and gaps in logging.

use jitperf_agent::{Error, Function, FunctionId, Line, LineTable};

use crate::{CODE, Fixture, story};

fn log(fixture: &Fixture, name: &str, address: u64) -> FunctionId {
    fixture.agent.log(Function::new(name, CODE).at(address)).unwrap()
}

#[test]
fn a_function_is_freed_where_it_last_was() {
    let fixture = Fixture::new(|_| {});
    fixture.agent.freed(FunctionId::default()).unwrap();
    assert!(matches!(
        fixture.agent.freed(log(&Fixture::new(|_| {}), "foreign", 0x1000)),
        Err(Error::Invalid(_))
    ));
    assert_eq!(fixture.dump_count(), 0);
    fixture.agent.freed(fixture.agent.moved(log(&fixture, "f", 0x1000), 0x2000).unwrap()).unwrap();
    assert_eq!(story(&fixture.bytes()), ["f", "0x1000 to 0x2000", "f", "freed 0x2000+0x40"]);
}

#[test]
fn only_a_range_near_logged_code_is_marked_as_unmapped() {
    let fixture = Fixture::new(|_| {});
    let unmap = |address, size| {
        if fixture.agent.has_logged_near(address, size) {
            fixture.agent.unmapped(address, size).unwrap();
        }
    };
    unmap(0, u64::MAX);
    assert_eq!(fixture.dump_count(), 0);
    log(&fixture, "low", 0x10_0000);
    log(&fixture, "high", 0x7000_0000);
    for address in [0xf_f000, 0x10_0000, 0x10_1000, 0x4000_0000] {
        unmap(address, 0x1000);
    }
    assert_eq!(story(&fixture.bytes()), ["low", "high", "unmapped 0x100000+0x1000"]);

    let scattered = (1..100).map(|index| index * 0x123_4000 % 0x7000_0000);
    scattered.clone().for_each(|address| _ = log(&fixture, "scattered", address));
    scattered.for_each(|address| unmap(address + 63, 1));
    assert_eq!(story(&fixture.bytes()).len(), 3 + 2 * 99);
}

#[test]
fn a_gap_is_marked_once_there_is_a_dump_and_asks_for_one_replay() {
    let fixture = Fixture::new(|_| {});
    assert!(!fixture.agent.wants_replay());
    fixture.agent.set_enabled(false);
    fixture.agent.set_enabled(true);
    assert_eq!(fixture.dump_count(), 0);
    let id = log(&fixture, "before", 0x1000);
    for _ in 0..2 {
        fixture.agent.set_enabled(false);
    }
    assert_eq!(story(&fixture.bytes()), ["before", "Paused"]);
    fixture.agent.freed(id).unwrap();
    assert!(!fixture.agent.wants_replay());
    fixture.agent.set_enabled(true);
    assert_eq!([(); 2].map(|()| fixture.agent.wants_replay()), [true, false]);
    assert_eq!(story(&fixture.bytes()), ["before", "Paused", "Resumed", "Replaying"]);
}

/// Switches while the agent's lock is held, as a signal handler may.
struct Switching<'a>(&'a Fixture);

impl LineTable for Switching<'_> {
    fn count(&self) -> usize {
        1
    }

    fn row(&self, _: usize) -> Line<'_> {
        [false, true, false, true].into_iter().for_each(|enabled| self.0.agent.set_enabled(enabled));
        Line::new(0, "f.src", 1)
    }
}

#[test]
fn a_gap_that_interrupts_a_call_is_marked_by_the_next() {
    let fixture = Fixture::new(|_| {});
    fixture.agent.log(Function::new("interrupted", CODE).line_table(&Switching(&fixture))).unwrap();
    log(&fixture, "next", 0x1000);
    assert_eq!(story(&fixture.bytes()), ["interrupted", "Paused", "Resumed", "next"]);
}
