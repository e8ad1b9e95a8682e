//! Seeded dumps, whole and damaged.

use fastrand::Rng;
use jitdump_format::{
    DebugEntry, Dump, Endian, Entry, ErrorKind, Header, Load, Logging, Move, Record, UnwindingInfo, Writer,
};

const EH_FRAME: &[u8] = b"\x0c\0\0\0\0\0\0\0\x01zR\0\x01\x78\x10\0\0\0\0\0";
const EH_FRAME_HDR: &[u8] = b"\x01\x1b\x03\x3b\xe8\xff\xff\xff\0\0\0\0";

/// A dump of `groups` functions, with every kind of record.
fn dump(random: &mut Rng, endian: Endian, groups: u64) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new(), endian);
    writer.header(&Header::new(62, 1234, 5));
    for index in 0..groups {
        let (time, code_addr) = (1_000_000_007 * (index + 1), 0x7f00_0000_1000 + 0x100 * index);
        let code: Vec<u8> = (0..random.usize(1..80)).map(|_| random.u8(1..)).collect();
        let name = format!("function {index}");
        let entries = (0..random.u32(1..4)).map(|row| DebugEntry {
            code_addr: code_addr + u64::from(row),
            line: row + 1,
            discrim: 0,
            file: b"a.c",
        });
        writer.debug_info(time, code_addr, entries);
        writer.unwinding_info(
            time,
            &UnwindingInfo { mapped_size: 0, eh_frame: EH_FRAME, eh_frame_hdr: EH_FRAME_HDR },
        );
        writer.load(
            time,
            &Load {
                pid: 1234,
                tid: 9,
                vma: code_addr,
                code_addr,
                code_index: index,
                name: name.as_bytes(),
                code: &code,
            },
        );
        let (new_code_addr, code_size) = (code_addr + 0x10_0000, code.len() as u64);
        writer.moved(
            time,
            &Move {
                pid: 1234,
                tid: 9,
                vma: new_code_addr,
                old_code_addr: code_addr,
                new_code_addr,
                code_size,
                code_index: index,
            },
        );
    }
    writer.into_inner()
}

fn read(bytes: &[u8]) -> (Vec<Entry<'_>>, Vec<jitdump_format::Error>) {
    let records = Dump::parse(bytes).unwrap().records();
    (records.clone().flatten().collect(), records.filter_map(Result::err).collect())
}

fn end(entry: &Entry<'_>) -> usize {
    entry.offset as usize + entry.size as usize
}

#[test]
fn a_load_has_the_bytes_that_the_specification_gives() {
    let bytes = [
        &b"JiTD\0\0\0\x01\0\0\0\x28\0\0\0\x16\0\0\0\0\0\0\0\x07"[..],
        &[0; 16],
        b"\0\0\0\0\0\0\0\x3c\0\0\0\0\0\0\0\x09\0\0\0\x07\0\0\0\x08",
        [0x1000u64, 0x1000, 2, 3].map(u64::to_be_bytes).as_flattened(),
        b"f\0\x07\xfe\0\0\0\x03\0\0\0\x10\0\0\0\0\0\0\0\x0a",
    ]
    .concat();
    let load =
        Load { pid: 7, tid: 8, vma: 0x1000, code_addr: 0x1000, code_index: 3, name: b"f", code: b"\x07\xfe" };
    let mut writer = Writer::new(Vec::new(), Endian::Big);
    writer.header(&Header::new(22, 7, 0));
    writer.load(9, &load);
    writer.close(10);
    assert_eq!(writer.into_inner(), bytes);
    assert_eq!(
        read(&bytes).0.iter().map(|entry| entry.record).collect::<Vec<_>>(),
        [Record::Load(load), Record::Close]
    );
}

#[test]
fn both_byte_orders_read_alike() {
    let [little, big] = [Endian::Little, Endian::Big].map(|endian| dump(&mut Rng::with_seed(1), endian, 20));
    let ((little, no_errors), (big, _)) = (read(&little), read(&big));
    assert_eq!((little.len(), big.len(), no_errors.len()), (80, 80, 0));
    for (little, big) in little.iter().zip(&big) {
        match (little.record, big.record) {
            (Record::DebugInfo(little), Record::DebugInfo(big)) => {
                assert!(little.entries().eq(big.entries()) && big.entries().count() > 0)
            }
            _ => assert_eq!(little, big),
        }
    }
}

#[test]
fn unwind_data_is_read_in_either_order() {
    let mut bytes = dump(&mut Rng::with_seed(2), Endian::Little, 1);
    let expected = Record::UnwindingInfo(UnwindingInfo {
        mapped_size: 0,
        eh_frame: EH_FRAME,
        eh_frame_hdr: EH_FRAME_HDR,
    });
    let entry = read(&bytes).0[1];
    assert_eq!(entry.record, expected);
    let data = entry.offset as usize + 40..end(&entry);
    bytes[data].rotate_left(EH_FRAME.len());
    assert_eq!(read(&bytes).0[1].record, expected);
}

#[test]
fn a_cut_at_any_offset_leaves_every_whole_record() {
    let bytes = dump(&mut Rng::with_seed(3), Endian::Little, 6);
    let all = read(&bytes).0;
    assert!(
        (0..Header::SIZE).all(|cut| Dump::parse(&bytes[..cut]).unwrap_err().kind == ErrorKind::ShortHeader)
    );
    for cut in Header::SIZE..bytes.len() {
        let whole: Vec<_> = all.iter().copied().filter(|entry| end(entry) <= cut).collect();
        let torn_at = whole.last().map_or(Header::SIZE, end);
        let (entries, errors) = read(&bytes[..cut]);
        assert_eq!(entries, whole);
        let errors: Vec<_> = errors.iter().map(|error| (error.offset as usize, error.kind)).collect();
        // The first bytes of a load are zeros, like the unused end of a mapped dump.
        let looks_unused = bytes[torn_at..cut].iter().all(|&byte| byte == 0);
        assert_eq!(
            errors,
            if looks_unused { vec![] } else { vec![(torn_at, ErrorKind::Truncated)] },
            "cut at {cut}"
        );
    }
}

#[test]
fn whole_records_on_both_sides_of_repeated_bytes_are_recovered() {
    let mut random = Rng::with_seed(4);
    let bytes = dump(&mut random, Endian::Little, 12);
    let all = read(&bytes).0;
    for _ in 0..3000 {
        let cut = random.usize(Header::SIZE..bytes.len());
        let resume = random.usize(..=cut);
        let spliced = [&bytes[..cut], &bytes[resume..]].concat();
        let found = read(&spliced).0;
        let before = all.iter().filter(|entry| end(entry) <= cut).map(|entry| (entry.offset as usize, entry));
        let after = all
            .iter()
            .filter(|entry| entry.offset as usize >= resume)
            .map(|entry| (entry.offset as usize + cut - resume, entry));
        for (offset, entry) in before.chain(after) {
            assert!(
                found.iter().any(|found| (found.offset as usize, found.record) == (offset, entry.record)),
                "{cut}, {resume}: {entry:?}"
            );
        }
    }
}

#[test]
fn a_mapped_dump_ends_quietly_before_its_unfinished_group() {
    let mut bytes = dump(&mut Rng::with_seed(5), Endian::Little, 3);
    let last_group = read(&bytes).0[8].offset as usize;
    bytes.resize(bytes.len() + 4096, 0);
    assert_eq!((read(&bytes).0.len(), read(&bytes).1), (12, vec![]));
    bytes[last_group..][..8].fill(0);
    assert_eq!((read(&bytes).0.len(), read(&bytes).1), (8, vec![]));
}

#[test]
fn the_last_record_before_an_unfinished_group_is_not_torn_by_bytes_that_look_like_a_record() {
    let one_group = dump(&mut Rng::with_seed(5), Endian::Little, 1);
    let mut writer = Writer::new(Vec::new(), Endian::Little);
    writer.header(&Header::new(62, 1234, 5));
    let code = &one_group[Header::SIZE..];
    writer.load(
        7,
        &Load { pid: 1234, tid: 9, vma: 0x1000, code_addr: 0x1000, code_index: 0, name: b"f", code },
    );
    let mut bytes = writer.into_inner();
    bytes.extend(b"\x02\0\0\0\0\0\0\0\x08");
    bytes.resize(bytes.len() + 4096, 0);
    assert_eq!((read(&bytes).0.len(), read(&bytes).1), (1, vec![]));
}

#[test]
fn any_damage_accounts_for_each_byte_once() {
    let mut random = Rng::with_seed(6);
    for _ in 0..3000 {
        let mut bytes = dump(&mut random, Endian::Little, 4);
        for _ in 0..random.usize(1..20) {
            let at = random.usize(Header::SIZE..bytes.len());
            bytes[at] = [0, 0xff, random.u8(..)][random.usize(..3)];
        }
        let mut offset = Header::SIZE as u64;
        for item in Dump::parse(&bytes).unwrap().records() {
            let (start, size) = item.map_or_else(
                |error| (error.offset, error.skipped),
                |entry| (entry.offset, entry.size.into()),
            );
            assert!(start == offset && size > 0);
            offset += size;
            if let Ok(Entry { record: Record::DebugInfo(info), .. }) = item {
                assert!(info.entries().count() as u64 <= info.nr_entry());
            }
        }
        assert!(offset <= bytes.len() as u64);
    }
}

#[test]
fn marks_are_debug_records_without_entries() {
    use Logging::*;
    let changes = [Paused, Resumed, Woken, Replaying, Slept, SizeCap, WriteFailed, Continued];
    for endian in [Endian::Little, Endian::Big] {
        let mut writer = Writer::new(Vec::new(), endian);
        writer.header(&Header::new(62, 7, 0));
        writer.freed(1, 0x1000, 24);
        writer.unmapped(2, 0x2000, 1 << 40);
        changes.iter().for_each(|&change| writer.logging(3, change));
        let mut bytes = writer.into_inner();
        let records: Vec<_> = read(&bytes).0.iter().map(|entry| entry.record).collect();
        let [Record::Freed(freed), Record::Unmapped(unmapped), ref rest @ ..] = records[..] else {
            panic!("{records:?}")
        };
        assert_eq!(
            [freed.address, freed.size, unmapped.address, unmapped.size],
            [0x1000, 24, 0x2000, 1 << 40]
        );
        assert_eq!(rest, changes.map(Record::Logging));

        // This is how a later release's mark reads, and how these read to any other reader.
        bytes[Header::SIZE + Logging::SIZE - 1] = b'?';
        assert!(matches!(read(&bytes).0[0].record, Record::DebugInfo(info) if info.nr_entry() == 0));
    }
}
