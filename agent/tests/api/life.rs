//! Switching, failing, dropping, threads and forks.

use std::panic::{self, AssertUnwindSafe};
use std::{fs, thread};

use jitperf_agent::{Agent, Error, Function, Line, LineTable, Unwind};

use crate::{CODE, Fixture, entries, in_child, names};

#[test]
fn an_agent_that_is_switched_off_makes_no_file() {
    let fixture = Fixture::new(|settings| settings.enabled = false);
    let id = fixture.agent.log(Function::new("off", CODE)).unwrap();
    fixture.agent.open().unwrap();
    fixture.agent.set_enabled(true);
    fixture.agent.moved(id, 0x1000).unwrap();
    assert_eq!((id.index(), fixture.agent.path(), fixture.dump_count()), (0, None, 0));
    fixture.agent.log(Function::new("on", CODE)).unwrap();
    assert_eq!(names(&fixture.bytes()), [b"on"]);
}

#[test]
fn a_failure_is_returned_once_and_can_be_queried() {
    let fixture = Fixture::new(|settings| settings.max_size = 200);
    let log = || fixture.agent.log(Function::new("f", CODE)).err();
    assert_eq!([log(), log(), log()], [None, Some(Error::SizeCap(200)), Some(Error::Stopped)]);
    assert_eq!(fixture.agent.failure(), Some(&Error::SizeCap(200)));
    assert_eq!(names(&fixture.bytes()), [b"f"]);
}

#[test]
fn dropping_one_agent_trims_its_dump_and_leaves_the_others_alone() {
    let log = |agent: &Agent| agent.log(Function::new("f", CODE)).unwrap();
    let first = Fixture::new(|_| {});
    let second = Agent::new(first.agent.settings().clone());
    log(&first.agent);
    log(&second);
    let path = second.path().unwrap();
    drop(second);
    let third = Agent::new(first.agent.settings().clone());
    log(&third);
    log(&first.agent);

    let dropped = fs::read(path).unwrap();
    assert_eq!(dropped.len(), 40 + entries(&dropped)[0].size as usize);
    assert_eq!((names(&first.bytes()).len(), names(&fs::read(third.path().unwrap()).unwrap()).len()), (2, 1));
}

#[test]
fn threads_take_turns() {
    let fixture = Fixture::new(|_| {});
    let log = || fixture.agent.log(Function::new("f", CODE).unwind(Unwind::Leaf)).unwrap();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..500).for_each(|_| _ = log()));
        }
    });
    let bytes = fixture.bytes();
    assert!(names(&bytes).len() == 2000 && entries(&bytes).is_sorted_by_key(|entry| entry.timestamp));
}

/// Runs while the agent's lock is held.
struct Interrupting<F>(F);

impl<F: Fn()> LineTable for Interrupting<F> {
    fn count(&self) -> usize {
        1
    }

    fn row(&self, _: usize) -> Line<'_> {
        self.0();
        Line::new(0, "f.src", 1)
    }
}

#[test]
fn a_line_table_may_call_back_or_panic() {
    let fixture = Fixture::new(|_| {});
    let log = |name, table: &dyn LineTable| fixture.agent.log(Function::new(name, CODE).line_table(table));
    let call_back = || assert_eq!(fixture.agent.log(Function::new("inner", CODE)), Err(Error::Reentered));
    assert!(panic::catch_unwind(AssertUnwindSafe(|| log("panics", &Interrupting(|| panic!())))).is_err());
    log("outer", &Interrupting(call_back)).unwrap();
    assert_eq!(names(&fixture.bytes()), [b"outer"]);
}

#[test]
fn a_forked_child_has_its_own_dump_and_new_numbers() {
    let fixture = Fixture::new(|_| {});
    let inherited = fixture.agent.log(Function::new("before", CODE)).unwrap();
    in_child(|| {
        assert!(fixture.agent.log(Function::new("child", CODE)).unwrap().index() > inherited.index())
    });
    fixture.agent.log(Function::new("parent", CODE)).unwrap();
    assert_eq!(fixture.dump_count(), 2);
    assert_eq!(names(&fixture.bytes()), [b"before", b"parent"]);
}

#[test]
fn a_dump_can_be_opened_while_logging_is_off_but_not_while_dormant() {
    for dormant in [false, true] {
        let fixture = Fixture::new(|settings| (settings.enabled, settings.dormant) = (false, dormant));
        fixture.agent.open_even_if_off().unwrap();
        fixture.agent.set_enabled(true);
        fixture.agent.open_even_if_off().unwrap();
        assert_eq!((fixture.agent.is_enabled(), fixture.dump_count()), (!dormant, usize::from(!dormant)));
    }
}

#[test]
fn a_file_that_is_handed_over_is_the_only_one_used() {
    let fixture = Fixture::new(|_| {});
    let elsewhere = tempfile::tempdir().unwrap();
    let path = elsewhere.path().join("jit-1.dump");
    let open = |options: &mut fs::OpenOptions| options.write(true).create(true).open(&path).unwrap();
    let is_refused = |file| matches!(fixture.agent.open_file(file), Err(Error::Invalid(_)));
    assert!(
        is_refused(open(&mut fs::File::options()))
            && is_refused(open(fs::File::options().read(true).append(true)))
    );

    fixture.agent.open_file(open(fs::File::options().read(true))).unwrap();
    fixture.agent.log(Function::new("f", CODE)).unwrap();
    assert!(is_refused(tempfile::tempfile().unwrap()));
    in_child(|| {
        assert!(matches!(fixture.agent.log(Function::new("child", CODE)), Err(Error::Invalid(_))));
        assert!(is_refused(open(fs::File::options().read(true))));
        fixture.agent.open_file(tempfile::tempfile().unwrap()).unwrap();
        fixture.agent.log(Function::new("child", CODE)).unwrap();
    });
    assert_eq!(names(&fs::read(&path).unwrap()), [b"f"]);
    assert_eq!((fixture.agent.path(), fixture.dump_count()), (None, 0));
}
