//! From addresses to names and lines.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use jitperf_agent::{Agent, Function, Inline, Line};

use crate::{CODE, Fixture, in_child};

fn frames(agent: &Agent, addresses: &[usize]) -> Vec<String> {
    let mut frames = Vec::new();
    let resolved = agent.resolve(addresses, |frame| {
        let (name, file) = (frame.name.escape_ascii(), frame.file.escape_ascii());
        let kind = if frame.is_inlined { " inlined" } else { "" };
        frames.push(format!("{} {name}+{} {file}:{}{kind}", frame.address_index, frame.offset, frame.line));
    });
    resolved.unwrap();
    frames
}

#[test]
fn each_address_gets_the_frames_of_the_function_that_is_there_now() {
    for stock_perf in [true, false] {
        let Fixture { agent, .. } = &Fixture::new(|settings| settings.stock_perf = stock_perf);
        assert!(agent.resolve(&[0x1000], |_| panic!("there is no dump")).is_err());
        let log = |function| agent.log(function).unwrap();
        let rows = [Line::new(0, "a", 1), Line::new(8, "c", 30).inside(2), Line::new(16, "a", 3)];
        let inlines = [Inline::new("middle", "a", 2), Inline::new("leaf", "b", 20).inside(1)];
        let moving = log(Function::new("outer", CODE).at(0x1000).line_rows(&rows).inlines(&inlines));
        log(Function::new("replaced", CODE).at(0x2000).lines("old", &[(0, 1)]));
        log(Function::new("bare", CODE).at(0x2000));
        log(Function::new("lined", CODE).at(0x3000).lines("d", &[(0, 5), (10, 6)]));
        agent.freed(log(Function::new("freed", CODE).at(0x4000))).unwrap();
        agent.moved(moving, 0x5000).unwrap();

        let expected = [
            "1 bare+63 :0",
            "3 lined+9 d:5",
            "4 lined+10 d:6",
            "6 leaf+15 c:30 inlined",
            "6 middle+15 b:20 inlined",
            "6 outer+15 a:2",
            "7 outer+16 a:3",
        ];
        assert_eq!(
            frames(agent, &[0x1000, 0x203f, 0x2040, 0x3009, 0x300a, 0x4000, 0x500f, 0x5010]),
            expected
        );
    }
}

#[test]
fn a_deep_stack_is_named_while_another_thread_logs() {
    let Fixture { agent, .. } = &Fixture::new(|_| {});
    let addresses: Vec<_> = (1..=100).map(|number| number << 8).collect();
    let mut expected = Vec::new();
    for (index, &address) in addresses.iter().enumerate() {
        agent.log(Function::new(&format!("f{index}"), CODE).at(address as u64)).unwrap();
        expected.push(format!("{index} f{index}+0 :0"));
    }
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            for _ in 0..10_000 {
                agent.log(Function::new("other", CODE).at(1 << 20)).unwrap();
            }
            is_done.store(true, Relaxed);
        });
        loop {
            assert_eq!(frames(agent, &addresses), expected);
            if is_done.load(Relaxed) {
                break;
            }
        }
    });
}

#[test]
fn a_child_has_its_parents_names_before_and_after_it_logs() {
    let Fixture { agent, .. } = &Fixture::new(|_| {});
    agent.log(Function::new("inherited", CODE).at(0x1000)).unwrap();
    in_child(|| {
        assert_eq!(frames(agent, &[0x1000, 0x2000]), ["0 inherited+0 :0"]);
        agent.log(Function::new("own", CODE).at(0x2000)).unwrap();
        assert_eq!(frames(agent, &[0x1000, 0x2000]), ["0 inherited+0 :0", "1 own+0 :0"]);
    });
}
