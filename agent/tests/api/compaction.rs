//! A dump that drops the records of dead code.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::time::Duration;
use std::{io, thread};

use jitdump_format::{Dump, Record};
use jitperf_agent::{Backend, Error, Function, FunctionId, Inline, Line, Unwind};

use crate::{CODE, Fixture, entries, in_child, story};

const CAP: u64 = 64 << 10;

fn log(fixture: &Fixture, name: &str, address: u64) -> Result<FunctionId, Error> {
    let (lines, inlines) = ([Line::new(8, name, 1).inside(1)], [Inline::new("callee", "a", 2)]);
    fixture
        .agent
        .log(Function::new(name, CODE).at(address).line_rows(&lines).inlines(&inlines).unwind(Unwind::Leaf))
}

/// Logs and frees until the dump has been replaced.
fn churn(fixture: &Fixture) {
    fixture.agent.open().unwrap();
    let first = fixture.agent.path();
    while fixture.agent.path() == first {
        fixture.agent.freed(log(fixture, "dead", 0x7000_0000).unwrap()).unwrap();
    }
}

/// By address, the name, the index and the time of the code that a reader takes to be there.
type Alive = BTreeMap<u64, (String, u64, u64)>;

fn alive(bytes: &[u8]) -> Alive {
    let (mut alive, mut lines, entries) = (Alive::new(), None, entries(bytes));
    assert!(entries.is_sorted_by_key(|entry| entry.timestamp));
    for entry in entries {
        match entry.record {
            Record::DebugInfo(info) => lines = Some(info),
            Record::Load(load) => {
                let lines = lines.take().unwrap();
                let (row, inlines) = (lines.entries().next().unwrap(), lines.inline_info().unwrap());
                assert_eq!(
                    (lines.code_addr(), row.code_addr - 8, row.file),
                    (load.code_addr, load.vma, load.name)
                );
                assert_eq!((inlines.read(64).unwrap().at(8).count(), load.code), (2, CODE));
                alive.insert(
                    load.code_addr,
                    (load.name.escape_ascii().to_string(), load.code_index, entry.timestamp),
                );
            }
            Record::Relocated(moved) => {
                let (name, index, _) = alive.remove(&moved.old_code_addr).unwrap();
                alive.insert(moved.new_code_addr, (name, index, entry.timestamp));
            }
            Record::Freed(span) | Record::Unmapped(span) => {
                alive.retain(|address, _| !(span.address..span.address + span.size).contains(address));
            }
            _ => {}
        }
    }
    alive
}

#[test]
fn at_the_cap_a_new_dump_starts_with_exactly_what_was_alive() {
    for (backend, stock_perf) in [(Backend::Mmap, true), (Backend::Writev, true), (Backend::Mmap, false)] {
        let fixture = Fixture::new(|settings| {
            settings.max_size = CAP;
            settings.backend = backend;
            settings.stock_perf = stock_perf;
        });
        let (mut random, mut ids) = (fastrand::Rng::with_seed(1), BTreeMap::new());
        fixture.agent.open().unwrap();
        let mut path = fixture.agent.path().unwrap();
        let (mut reader, mut dumps) = (File::open(&path).unwrap(), 1);
        for number in 0..5000 {
            let [address, other] = [(); 2].map(|()| 0x7000_0000 + 64 * random.u64(..64));
            match (random.u8(..20), ids.remove(&address)) {
                (0, _) => {
                    fixture.agent.unmapped(address, 256).unwrap();
                    ids.retain(|at, _| !(address..address + 256).contains(at));
                }
                (1..5, Some(id)) => fixture.agent.freed(id).unwrap(),
                (5..12, Some(id)) => _ = ids.insert(other, fixture.agent.moved(id, other).unwrap()),
                _ => _ = ids.insert(address, log(&fixture, &number.to_string(), address).unwrap()),
            }
            if fixture.agent.path().unwrap() == path {
                continue;
            }
            let (mut old, new) = (Vec::new(), fixture.bytes());
            reader.read_to_end(&mut old).unwrap();
            let born = Dump::parse(&new).unwrap().header().timestamp;
            let first_new = entries(&new).into_iter().find(|entry| entry.timestamp >= born).unwrap();
            assert_eq!(alive(&new[..first_new.offset as usize]), alive(&old));
            assert!(old.len() as u64 <= CAP && story(&old).last().unwrap() == "Continued");
            path = fixture.agent.path().unwrap();
            (reader, dumps) = (File::open(&path).unwrap(), dumps + 1);
        }
        let indices = alive(&fixture.bytes()).into_iter().map(|(address, (_, index, _))| (address, index));
        assert!(dumps > 10 && indices.eq(ids.iter().map(|(&address, id)| (address, id.index()))));
    }
}

#[test]
fn a_dump_of_live_code_stops_at_the_cap_and_says_so() {
    let fixture = Fixture::new(|settings| settings.max_size = CAP);
    let error = (0..).find_map(|index| log(&fixture, "alive", 0x7000_0000 + 64 * index).err());
    assert_eq!((error, fixture.dump_count()), (Some(Error::SizeCap(CAP)), 1));
    assert_eq!(story(&fixture.bytes()).last().unwrap(), "SizeCap");
}

#[test]
fn on_request_a_dump_is_compacted_long_before_the_cap() {
    let fixtures = [false, true].map(|compact| Fixture::new(|settings| settings.compact = compact));
    let fill = |fixture: &Fixture, count| {
        (0..count).for_each(|_| _ = log(fixture, "replaced", 0x7000_0000).unwrap())
    };
    fixtures.iter().for_each(|fixture| fill(fixture, 10_000));
    thread::sleep(Duration::from_millis(2100));
    let [plain, compact] = fixtures.each_ref().map(|fixture| {
        fill(fixture, 2000);
        story(&fixture.bytes()).len()
    });
    assert!(plain == 12_000 && compact < 7000, "{plain}, {compact}");
}

#[test]
fn a_gap_in_logging_is_not_forgotten() {
    let fixture = Fixture::new(|settings| settings.max_size = CAP);
    for (name, address) in [("first", 0x1000), ("second", 0x2000)] {
        log(&fixture, name, address).unwrap();
        fixture.agent.set_enabled(false);
        fixture.agent.set_enabled(true);
    }
    churn(&fixture);
    assert_eq!(story(&fixture.bytes())[..4], ["first", "second", "Paused", "Resumed"]);
}

/// The other tests' children would hold this one's dumps too, so it has a process of its own.
#[test]
fn a_replaced_dump_is_removed_once_no_child_has_names_from_it() {
    let fixture = Fixture::new(|settings| settings.max_size = CAP);
    let check = || {
        log(&fixture, "inherited", 0x1000).unwrap();
        let first = fixture.agent.path().unwrap();
        let ((mut reader, mut writer), (mut forked, mut announce)) =
            (io::pipe().unwrap(), io::pipe().unwrap());
        thread::scope(|scope| {
            scope.spawn(|| {
                in_child(|| announce.write_all(b"x").and_then(|()| reader.read_exact(&mut [0])).unwrap())
            });
            forked.read_exact(&mut [0]).unwrap();
            (0..3).for_each(|_| churn(&fixture));
            let while_it_lives = (Path::exists(&first), fixture.dump_count());
            writer.write_all(b"x").unwrap();
            assert_eq!(while_it_lives, (true, 2));
        });
        churn(&fixture);
        assert_eq!((first.exists(), fixture.dump_count()), (false, 1));
    };
    in_child(check);
}

#[test]
fn what_a_child_has_done_to_inherited_code_is_not_forgotten() {
    let fixture = Fixture::new(|settings| settings.max_size = CAP);
    let [freed, _overwritten, moved, _untouched] =
        [0x1000, 0x1100, 0x1200, 0x1300].map(|address| log(&fixture, "inherited", address).unwrap());
    in_child(|| {
        fixture.agent.freed(freed).unwrap();
        fixture.agent.freed(log(&fixture, "own", 0x1100).unwrap()).unwrap();
        fixture.agent.moved(fixture.agent.moved(moved, 0x5000_0000).unwrap(), 0x1020).unwrap();
        for _ in 0..2 {
            churn(&fixture);
            let expected =
                ["0x1200 to 0x1020", "unmapped 0x1000+0x20", "unmapped 0x1100+0x40", "unmapped 0x1200+0x40"];
            let kept = story(&fixture.bytes())
                .into_iter()
                .filter(|line| line != "dead" && !line.starts_with("freed"));
            assert_eq!(kept.collect::<Vec<_>>(), expected);
        }
    });
}
