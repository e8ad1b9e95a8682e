//! Round trips through each form of a recording.

use std::fs::{self, File};
use std::io::Write;

use super::*;

#[track_caller]
fn require_whole(recording: &Recording, records: &[Vec<u8>]) {
    let scanned = scan(recording);
    assert_eq!(scanned.damage, []);
    assert!(scanned.records == records, "{} records for {}", scanned.records.len(), records.len());
}

#[test]
fn a_file_and_a_pipe_give_back_their_events_features_and_records() {
    let attrs = vec![attr_of(USUAL_FIELDS | IDENTIFIER, &[7, 8]), attr_of(IP | TIME | IDENTIFIER, &[9])];
    let schema = Schema::new(attrs).unwrap();
    let mut records = mixed_records(&schema);
    records.push(record_of(200, b"unknown!"));
    for file in [file_of(&schema, &records), pipe_of(&schema, &records)] {
        let recording = parse(&file).unwrap();
        require_whole(&recording, &records);
        assert_eq!(recording.schema.attrs().len(), 2);
        for (read, written) in recording.schema.attrs().iter().zip(schema.attrs()) {
            assert_eq!((&read.bytes, &read.ids), (&written.bytes, &written.ids));
        }
        let features = &recording.features;
        assert_eq!((features.arch(), features.os_release()), (Some("x86_64"), Some("6.1.0")));
        assert_eq!(features.epoch_offset(), Some(3000));
        assert_eq!(Vec::from_iter(features.event_names()), [b"event-0", b"event-1"]);
    }
}

#[test]
fn the_file_is_a_whole_recording_after_every_step() {
    let schema = schema_of(USUAL_FIELDS);
    let records = mixed_records(&schema);
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut features = features_of(&schema);
    let mut writer = Writer::new(file.reopen().unwrap(), &schema, &features).unwrap();
    for (count, record) in records.iter().enumerate() {
        let recording = Recording::open(file.path()).unwrap();
        require_whole(&recording, &records[..count]);
        assert_eq!(recording.features.build_ids().count(), count);
        assert!(recording.features.is_of_a_failed_run());
        features.add_build_id(&BuildId { path: b"/vm", id: &[count as u8; 16] });
        writer.append([&record[..]].into_iter(), &features).unwrap();
    }

    features.note_success();
    writer.append(std::iter::empty(), &features).unwrap();
    let recording = Recording::open(file.path()).unwrap();
    require_whole(&recording, &records);
    assert!(!recording.features.is_of_a_failed_run());
    let last = recording.features.build_ids().last().unwrap();
    assert_eq!((last.path, last.id), (&b"/vm"[..], &[4; 16][..]));
}

#[test]
fn the_writer_stops_if_another_program_has_written_to_its_file() {
    let schema = schema_of(USUAL_FIELDS);
    let features = features_of(&schema);
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = Writer::new(file.reopen().unwrap(), &schema, &features).unwrap();
    File::options().append(true).open(file.path()).unwrap().write_all(b"theirs").unwrap();
    assert!(writer.append([&sample_at(&schema, 1)[..]].into_iter(), &features).is_err());
    assert!(fs::read(file.path()).unwrap().ends_with(b"theirs"));
}

#[test]
fn trace_data_stays_with_its_record() {
    let schema = schema_of(USUAL_FIELDS);
    let trace = [record_of(kind::AUXTRACE, &bytes_of(&[16, 0, 0, 0, 0])), vec![0xff; 16]].concat();
    let records = [trace, sample_at(&schema, 1)];
    require_whole(&parse(&file_of(&schema, &records)).unwrap(), &records);
}

#[test]
fn compressed_records_may_be_cut_at_any_byte() {
    let schema = schema_of(USUAL_FIELDS);
    let records = mixed_records(&schema);
    for kind in [kind::COMPRESSED, kind::COMPRESSED2] {
        for piece_size in [1, 2, 7, 8, 33, 60_000] {
            require_whole(
                &parse(&pipe_of(&schema, &compressed(&records, kind, piece_size))).unwrap(),
                &records,
            );
        }
    }
}

#[test]
fn one_compressed_record_may_hold_megabytes() {
    let schema = schema_of(USUAL_FIELDS);
    let records = vec![record_of(200, &[0; 50_000]); 50];
    let packed = compressed(&records, kind::COMPRESSED, 60_000);
    assert_eq!(packed.len(), 1);
    require_whole(&parse(&pipe_of(&schema, &packed)).unwrap(), &records);
}
