//! Recordings that are cut off or changed at each offset.

use super::*;

#[test]
fn a_file_that_is_cut_at_any_offset_keeps_its_whole_records_and_says_so() {
    let schema = schema_of(USUAL_FIELDS);
    let records = mixed_records(&schema);
    let file = file_of(&schema, &records);
    let data = parse(&file).unwrap().streams[0].data.clone();
    let first_record_at = data.end - records.concat().len();
    for size in 0..file.len() {
        let Ok(recording) = parse(&file[..size]) else {
            assert!(size < data.start, "a file of {size} bytes was refused");
            continue;
        };
        let fits = |count: &usize| first_record_at + records[..*count].concat().len() <= size;
        let whole = (1..=records.len()).take_while(fits).count();
        let scanned = scan(&recording);
        assert_eq!(scanned.records, records[..whole], "{size} bytes");
        assert_eq!(scanned.damage.first(), Some(&Damage::Unfinished), "{size} bytes");
    }
}

#[test]
fn a_killed_perf_leaves_records_but_no_size() {
    const DATA_SIZE_AT: usize = 48;
    let schema = schema_of(USUAL_FIELDS);
    let records = mixed_records(&schema);
    let mut file = file_of(&schema, &records);
    file.truncate(parse(&file).unwrap().streams[0].data.end);
    file[DATA_SIZE_AT..][..8].fill(0);
    let scanned = scan(&parse(&file).unwrap());
    assert_eq!((scanned.records, scanned.damage), (records, vec![Damage::Unfinished]));
}

#[test]
fn a_record_with_an_impossible_size_ends_the_data() {
    let schema = schema_of(USUAL_FIELDS);
    for size in [0, 7, u16::MAX] {
        let mut records = mixed_records(&schema);
        records[2][record::SIZE_AT..][..2].copy_from_slice(&size.to_le_bytes());
        let scanned = scan(&parse(&pipe_of(&schema, &records)).unwrap());
        assert_eq!(scanned.records, records[..2]);
        assert_eq!(scanned.damage, [Damage::Record { skipped: records[2..].concat().len() as u64 }]);
    }
}

#[test]
fn compressed_data_that_is_garbage_or_ends_inside_a_record_is_damage() {
    let schema = schema_of(USUAL_FIELDS);
    let sample = sample_at(&schema, 1);
    let garbage = vec![sample.clone(), record_of(kind::COMPRESSED, b"not zstd")];
    let torn = compressed(&[sample.clone(), sample[..20].to_vec()], kind::COMPRESSED, 60_000);
    for records in [garbage, torn] {
        let scanned = scan(&parse(&pipe_of(&schema, &records)).unwrap());
        assert_eq!(scanned.records, std::slice::from_ref(&sample));
        assert_eq!(scanned.damage, [Damage::Compressed { skipped: records.last().unwrap().len() as u64 }]);
    }
}

#[test]
fn a_file_that_is_no_recording_is_refused_with_the_reason() {
    let cases: [(&[u8], &str); 4] = [
        (b"", "empty"),
        (b"2ELIFREP........", "big-endian"),
        (b"\x7fELF............", "not a perf recording"),
        (b"PERFILE2\x10\0\0\0\0\0\0\0", "no events"),
    ];
    for (file, reason) in cases {
        let message = parse(file).err().unwrap().fault.to_string();
        assert!(message.contains(reason), "{message}");
    }
}

/// Nothing may panic, both passes must agree, and the records before the changed byte must survive.
#[test]
fn a_changed_byte_at_any_offset_spares_the_records_before_it() {
    let schema = schema_of(USUAL_FIELDS | REGS_USER | STACK_USER);
    let records = mixed_records(&schema);
    for file in [file_of(&schema, &records), pipe_of(&schema, &records)] {
        let first_record_at = parse(&file).unwrap().streams[0].data.end - records.concat().len();
        for offset in 0..file.len() {
            for value in [0, 0xff, file[offset] ^ 0x10] {
                let mut changed = file.clone();
                changed[offset] = value;
                let Ok(recording) = parse(&changed) else {
                    assert!(offset < first_record_at, "{value} at {offset} got the file refused");
                    continue;
                };
                let read = read_everything(&recording);
                let is_spared = |count: &usize| first_record_at + records[..*count].concat().len() <= offset;
                let spared = (1..=records.len()).take_while(is_spared).count();
                assert!(read.starts_with(&records[..spared]), "{value} at {offset}");
            }
        }
    }
}

/// Makes both passes, and parses every record and feature.
fn read_everything(recording: &Recording) -> Vec<Vec<u8>> {
    let features = &recording.features;
    std::hint::black_box((features.arch(), features.epoch_offset(), features.event_names().count()));
    let order = recording.scan(|_| {}, |_| {});
    let mut read = Vec::new();
    let visit = |records: &mut dyn Iterator<Item = Record>, _| {
        for record in records {
            std::hint::black_box(recording.schema.event(&record));
            read.push(record.bytes.to_vec());
        }
        Ok::<_, ()>(())
    };
    recording.rounds(&order, |_| {}, visit).unwrap();
    assert_eq!(read, scan(recording).records);
    read
}
