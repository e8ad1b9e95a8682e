//! Lines and inlines, and what a fault in them or in the unwind info costs.

use jitdump_format::Record;
use jitperf_agent::{Error, Function, Inline, Line, Step, Unwind};

use crate::{CODE, Fixture, entries};

/// What the dump holds after one call.
#[derive(Debug, Default, PartialEq)]
struct Logged {
    fault: String,
    lines: Vec<(u64, u32)>,
    stacks: Vec<String>,
    has_tables: bool,
}

fn log(function: Function<'_>) -> Logged {
    let fixture = Fixture::new(|_| {});
    let (id, fault) = fixture.agent.log_with_report(function).unwrap();
    let mut logged =
        Logged { fault: fault.as_ref().map(Error::to_string).unwrap_or_default(), ..Logged::default() };
    let (bytes, mut loads) = (fixture.bytes(), Vec::new());
    for entry in entries(&bytes) {
        match entry.record {
            Record::Load(load) => loads.push((load.name, load.code_index)),
            Record::UnwindingInfo(_) => logged.has_tables = true,
            Record::DebugInfo(info) => {
                logged.lines.extend(info.entries().map(|row| (row.code_addr - id.address(), row.line)));
                let inlines = info.inline_info().map(|info| info.read(id.size()).unwrap());
                logged.stacks.extend(inlines.iter().flat_map(|inlines| inlines.rows()).map(
                    |(offset, frames)| {
                        frames.fold(offset.to_string(), |text, frame| {
                            let (name, file) = (frame.name.escape_ascii(), frame.file.escape_ascii());
                            format!(
                                "{text} {name}@{} {file}:{}:{}",
                                frame.first_line, frame.line, frame.column
                            )
                        })
                    },
                ));
            }
            _ => {}
        }
    }
    assert_eq!(loads, [(&b"f"[..], id.index())]);
    assert_eq!(fixture.agent.log(function).err(), fault);
    logged
}

fn f() -> Function<'static> {
    Function::new("f", CODE).unwind(Unwind::Leaf)
}

#[test]
fn inlines_come_back_as_stacks_whatever_the_order_of_the_lines() {
    let inlines = [
        Inline::new("g", "f.src", 11).column(4).first_line(20),
        Inline::new("h", "g.src", 21).first_line(30).inside(1),
        Inline::new("h", "f.src", 12).first_line(30),
    ];
    let mut lines = [
        Line::new(0, "f.src", 10),
        Line::new(8, "h.src", 31).column(2).inside(2),
        Line::new(16, "h.src", 32).inside(3),
        Line::new(24, "g.src", 22).inside(1),
    ];
    for _ in 0..lines.len() {
        let logged = log(f().first_line(9).line_rows(&lines).inlines(&inlines));
        let stacks = [
            "0 f@9 f.src:10:0",
            "8 h@30 h.src:31:2 g@20 g.src:21:0 f@9 f.src:11:4",
            "16 h@30 h.src:32:0 f@9 f.src:12:0",
            "24 g@20 g.src:22:0 f@9 f.src:11:4",
        ];
        assert_eq!((logged.stacks, &*logged.fault), (stacks.map(String::from).into(), ""));
        assert_eq!(logged.lines, [(0, 10), (8, 31), (16, 32), (24, 22), (64, 22)]);
        lines.rotate_left(1);
    }
}

#[test]
fn sorting_keeps_the_order_of_rows_at_one_offset() {
    let logged = log(f().lines("f.src", &[(8, 3), (8, 2), (0, 9), (8, 1)]));
    assert_eq!(logged.lines, [(0, 9), (8, 3), (8, 2), (8, 1), (64, 1)]);
}

#[test]
fn a_fault_in_the_inlines_costs_only_them() {
    let call = Inline::new("g", "f.src", 1);
    let chain: Vec<_> = (0..256).map(|outer| call.inside(outer)).collect();
    let with = |inlines: &[Inline<'_>], inside| {
        log(f().line_rows(&[Line::new(0, "f.src", 7).inside(inside)]).inlines(inlines))
    };
    assert_eq!(with(&chain[..255], 255).stacks[0].matches('@').count(), 256);
    for (logged, words) in [
        (with(&chain, 1), "more than 255 deep"),
        (with(&[call.inside(1)], 1), "inside itself"),
        (with(&[call.inside(2), call.inside(1)], 1), "a later one"),
        (with(&[call], 2), "does not have"),
        (with(&[], 1), "does not have"),
        (with(&[Inline::new("a\0b", "f.src", 1)], 1), "NUL"),
    ] {
        assert!(logged.fault.contains(words), "{logged:?}");
        assert_eq!(
            logged,
            Logged {
                lines: vec![(0, 7), (64, 7)],
                stacks: vec![],
                has_tables: true,
                fault: logged.fault.clone()
            }
        );
    }
    assert!(log(f().inlines(&[call])).fault.contains("no lines"));
}

#[test]
fn a_bad_row_costs_only_itself() {
    for (bad, words) in [(Line::new(65, "f.src", 2), "beyond the end"), (Line::new(4, "a\0b", 2), "NUL")] {
        let logged = log(f().line_rows(&[Line::new(0, "f.src", 1), bad, Line::new(8, "f.src", 3)]));
        assert!(logged.fault.contains(words) && logged.has_tables, "{logged:?}");
        assert_eq!(logged.lines, [(0, 1), (8, 3), (64, 3)]);
        assert_eq!(log(f().line_rows(&[bad])).lines, []);
    }
}

#[test]
fn bad_unwind_info_costs_only_itself() {
    for (bad, words) in
        [(Unwind::Steps(&[(4, Step::Free(16))]), "frees more"), (Unwind::EhFrame(b"junk"), ".eh_frame")]
    {
        let logged = log(f().lines("f.src", &[(0, 1)]).unwind(bad));
        assert!(logged.fault.contains(words) && !logged.has_tables && logged.lines.len() == 2, "{logged:?}");
    }
}
