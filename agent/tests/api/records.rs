//! What a call writes.

use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, UnwindContext, UnwindSection};
use jitdump_format::{Dump, Entry, Header, Record};
use jitperf_agent::{Backend, Cpu, Error, Function, Line, Step, Unwind, read_memory};

use crate::{CODE, Fixture, entries, names};

const CPU: Cpu = Cpu::HOST.unwrap();
const ADDRESS: u64 = 0x7654_3000;

#[test]
fn a_load_has_its_code_its_address_and_its_lines() {
    for backend in [Backend::Mmap, Backend::Writev] {
        let fixture = Fixture::new(|settings| settings.backend = backend);
        let rows = [Line::new(0, "a.src", 1), Line::new(9, b"b.src", 2).column(3)];
        let id = fixture.agent.log(Function::new("f", CODE).at(ADDRESS).line_rows(&rows)).unwrap();

        let bytes = fixture.bytes();
        let header = *Dump::parse(&bytes).unwrap().header();
        assert_eq!((header.pid, header.elf_mach), (std::process::id(), CPU.elf_machine().into()));
        let records: Vec<_> = entries(&bytes).iter().map(|entry| entry.record).collect();
        let [Record::DebugInfo(lines), Record::Load(load)] = records[..] else { panic!("{records:?}") };
        assert_eq!(
            (load.name, load.code, load.code_addr, load.code_index),
            (&b"f"[..], CODE, ADDRESS, id.index())
        );
        let lines: Vec<_> = lines
            .entries()
            .map(|row| (row.code_addr - ADDRESS, row.file[0], row.line, row.discrim))
            .collect();
        assert_eq!(lines, [(0, b'a', 1, 0), (9, b'b', 2, 3), (64, b'b', 2, 3)]);
    }
}

/// gimli finds the rules as perf would place them: the code at 0, and the tables after it.
#[test]
fn the_tables_are_where_perf_takes_them_to_be() {
    for (stock_perf, size) in [(false, 64), (false, 13), (true, 64), (true, 13)] {
        let fixture = Fixture::new(|settings| settings.stock_perf = stock_perf);
        let unwind = Unwind::Steps(&[(4, Step::Alloc(4096))]);
        fixture.agent.log(Function::new("f", &CODE[..size]).at(ADDRESS).unwind(unwind)).unwrap();
        let bytes = fixture.bytes();
        let entries = entries(&bytes);
        let Record::UnwindingInfo(info) = entries[entries.len() - 2].record else { panic!("{entries:?}") };

        let eh_frame_at = size.next_multiple_of(8) as u64;
        let header_at = eh_frame_at + info.eh_frame.len() as u64;
        let bases = BaseAddresses::default().set_eh_frame(eh_frame_at).set_eh_frame_hdr(header_at);
        let mut section = EhFrame::new(info.eh_frame, LittleEndian);
        section.set_address_size(CPU.word_size());
        let header = EhFrameHdr::new(info.eh_frame_hdr, LittleEndian).parse(&bases, CPU.word_size()).unwrap();
        assert_eq!(header.eh_frame_ptr().direct(), Ok(eh_frame_at));
        if stock_perf {
            let [Record::UnwindingInfo(empty), Record::Shadow(shadow)] =
                [entries[0].record, entries[1].record]
            else {
                panic!("{entries:?}")
            };
            let mapped = shadow.code.len().next_multiple_of(8) as u64 + empty.mapped_size;
            assert!(mapped >= header_at + info.eh_frame_hdr.len() as u64);
            assert!(shadow.code_addr + mapped <= ADDRESS);
        }
        assert_eq!(entries.len(), if stock_perf { 4 } else { 2 });
        let table = header.table().unwrap();
        let fde = table.fde_for_address(&section, &bases, 4, EhFrame::cie_from_offset).unwrap();
        assert_eq!((fde.initial_address(), fde.len()), (0, size as u64));
        let mut context = UnwindContext::new();
        let row = fde.unwind_info_for_address(&section, &bases, &mut context, 4).unwrap();
        assert!(matches!(row.cfa(), CfaRule::RegisterAndOffset { offset: 4096..=4104, .. }));
    }
}

#[test]
fn tables_do_not_depend_on_the_functions_before() {
    let (small, large) = (Unwind::Steps(&[(4, Step::Alloc(16))]), Unwind::Steps(&[(4, Step::Alloc(32))]));
    let bad = Unwind::Steps(&[(4, Step::Free(16))]);
    // Nothing can be reserved below 0x1000, so the function there gets the plain header.
    let functions = [
        (small, 64, ADDRESS),
        (small, 64, ADDRESS + 64),
        (small, 32, ADDRESS),
        (large, 32, ADDRESS),
        (bad, 32, ADDRESS),
        (large, 32, ADDRESS),
        (large, 32, 0x1000),
        (large, 32, ADDRESS),
        (Unwind::FramePointer, 32, ADDRESS),
        (Unwind::Leaf, 32, ADDRESS),
    ];
    let last_tables = |fixture: &Fixture, function| {
        fixture.agent.log(function).ok()?;
        entries(&fixture.bytes()).iter().rev().find_map(|entry| match entry.record {
            Record::UnwindingInfo(info) => Some([info.eh_frame, info.eh_frame_hdr].concat()),
            _ => None,
        })
    };
    let shared = Fixture::new(|_| {});
    for (unwind, size, address) in functions {
        let function = Function::new("f", &CODE[..size]).at(address).unwind(unwind);
        assert_eq!(
            last_tables(&shared, function),
            last_tables(&Fixture::new(|_| {}), function),
            "{function:?}"
        );
    }
}

#[test]
fn a_move_names_the_last_address() {
    let fixture = Fixture::new(|settings| settings.stock_perf = false);
    let loaded = fixture.agent.log(Function::new("f", CODE).at(0x1000)).unwrap();
    let moved = fixture.agent.moved(loaded, 0x2000).unwrap();
    assert_eq!(fixture.agent.moved(moved, 0x2000), Ok(moved));
    fixture.agent.moved(moved, 0x3000).unwrap();
    let bytes = fixture.bytes();
    let moves = entries(&bytes).into_iter().skip(1).map(|entry| match entry.record {
        Record::Relocated(moved) => {
            (moved.code_index, moved.code_size, moved.old_code_addr, moved.new_code_addr)
        }
        other => panic!("{other:?}"),
    });
    assert!(moves.eq([(loaded.index(), 64, 0x1000, 0x2000), (loaded.index(), 64, 0x2000, 0x3000)]));
}

/// One agent moves its functions, and the other logs them again at the new addresses.
#[test]
fn for_stock_perf_moved_code_has_the_records_of_code_that_is_logged_there() {
    let log = |fixture: &Fixture, number: usize, address| {
        let (name, lines) = (format!("f{number}"), [(0, number as u32 + 1), (3, 7)]);
        let function = Function::new(&name, &CODE[..8 + number % 50]).at(address).lines("a.toy", &lines);
        fixture.agent.log(function.unwind([Unwind::Leaf, Unwind::None][number % 2])).unwrap()
    };
    let [moving, logging] = [(); 2].map(|()| Fixture::new(|_| {}));
    let mut addresses = (ADDRESS..).step_by(64);
    let mut ids = Vec::new();
    for (number, address) in (0..200).zip(&mut addresses) {
        ids.push(log(&moving, number, address));
        log(&logging, number, address);
    }
    let mut random = fastrand::Rng::with_seed(1);
    for address in addresses.take(1000) {
        let number = random.usize(..ids.len());
        ids[number] = moving.agent.moved(ids[number], address).unwrap();
        assert_eq!(ids[number], log(&logging, number, address));
    }
    let records = |fixture: &Fixture| {
        let bytes = fixture.bytes();
        let describe = |entry: Entry<'_>| match entry.record {
            Record::Relocated(_) => None,
            // Each agent has its own reserve of addresses.
            Record::Shadow(shadow) => Some(format!("shadow of {}", shadow.code_index)),
            Record::DebugInfo(info) => Some(format!("{:?}", Vec::from_iter(info.entries()))),
            other => Some(format!("{other:?}")),
        };
        Vec::from_iter(entries(&bytes).into_iter().filter_map(describe))
    };
    assert!(records(&moving) == records(&logging));
}

#[test]
fn odd_names_are_kept_or_refused() {
    let fixture = Fixture::new(|_| {});
    let long = vec![b'n'; 64 << 10];
    let kept: [&[u8]; 4] = [b"", &long, b"\xff\xfe", b"two\nlines"];
    for name in kept {
        fixture.agent.log(Function::new(name, CODE)).unwrap();
        assert!(fixture.agent.log(Function::new("a\0b", CODE)).unwrap_err().to_string().contains("NUL"));
    }
    assert!(matches!(fixture.agent.log(Function::new(&long.repeat(17), CODE)), Err(Error::Invalid(_))));
    assert_eq!(names(&fixture.bytes()), kept);
}

#[test]
fn groups_of_any_size_cross_windows_whole() {
    for background_thread in [false, true] {
        let fixture = Fixture::new(|settings| settings.background_thread = background_thread);
        let code: Vec<u8> = (0..5_000_000u32).map(|index| (index % 251) as u8 + 1).collect();
        let sizes = [1, 65_000, 700_001, code.len(), 3, 1_048_576, 2_000_003, 7];
        for size in sizes {
            fixture.agent.log(Function::new("f", &code[..size])).unwrap();
        }
        let bytes = fixture.bytes();
        let entries = entries(&bytes);
        assert_eq!(entries.len(), sizes.len());
        for (entry, size) in entries.iter().zip(sizes) {
            assert!(matches!(entry.record, Record::Load(load) if load.code == &code[..size]));
        }
    }
}

#[test]
fn a_bad_address_is_an_error_and_leaves_no_file() {
    let fixture = Fixture::new(|_| {});
    assert!(matches!(fixture.agent.log(Function::checked("f", 8, 64)), Err(Error::Unreadable { .. })));
    assert!(matches!(fixture.agent.log(Function::checked("f", usize::MAX, 64)), Err(Error::Invalid(_))));
    assert!(matches!(read_memory(8, &mut [0; 8]), Err(Error::Unreadable { .. })));
    assert!(fixture.agent.is_enabled() && fixture.dump_count() == 0);

    let mut copy = [0; 64];
    read_memory(CODE.as_ptr() as usize, &mut copy).unwrap();
    assert_eq!(copy, CODE);
}

#[allow(unsafe_code)]
fn now(arch_timestamp: bool) -> u64 {
    if !arch_timestamp {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the pointer is valid for the call.
        unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
        return time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64;
    }
    // SAFETY: each reads a counter that Linux leaves open to every process.
    unsafe {
        cfg_select! {
            target_arch = "aarch64" => {
                let ticks;
                std::arch::asm!("isb", "mrs {}, cntvct_el0", out(reg) ticks);
                ticks
            }
            _ => {
                let (low, high): (u32, u32);
                std::arch::asm!("lfence", "rdtsc", out("eax") low, out("edx") high);
                u64::from(high) << 32 | u64::from(low)
            }
        }
    }
}

#[test]
fn the_header_says_which_clock_the_records_use() {
    for arch_timestamp in [false, true] {
        let fixture = Fixture::new(|settings| settings.arch_timestamp = arch_timestamp);
        let before = now(arch_timestamp);
        fixture.agent.log(Function::new("f", CODE)).unwrap();
        let during = before..=now(arch_timestamp);
        let bytes = fixture.bytes();
        let header = *Dump::parse(&bytes).unwrap().header();
        assert_eq!(header.flags, if arch_timestamp { Header::ARCH_TIMESTAMP } else { 0 });
        assert!(during.contains(&header.timestamp) && during.contains(&entries(&bytes)[0].timestamp));
    }
}
