//! Recordings that are made up in the test, written, damaged and read back.

mod damage;
mod events;
mod files;
mod ordering;

use std::io::Read;
use std::path::Path;

use bytes::Bytes;

use crate::attr::field::*;
use crate::*;

const TASK: Task = Task { pid: 100, tid: 101 };
const USUAL_FIELDS: u64 = IP | TID | TIME | PERIOD | CALLCHAIN;

fn bytes_of(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// An event whose other records end in a trailer.
fn attr_of(sample_type: u64, ids: &[u64]) -> Attr {
    const SIZE: u64 = 112;
    const SAMPLE_ID_ALL: u64 = 1 << 18;
    const REGISTER_MASK: u64 = 0b1011;
    let words = [SIZE << 32, 0, 0, sample_type, 0, SAMPLE_ID_ALL, 0, 0, 0, 0, REGISTER_MASK, 0, 0, 0];
    Attr::new(&bytes_of(&words), ids.to_vec())
}

fn schema_of(sample_type: u64) -> Schema {
    Schema::new(vec![attr_of(sample_type, &[7])]).unwrap()
}

fn features_of(schema: &Schema) -> Features {
    let host = Host {
        name: b"host",
        os_release: b"6.1.0",
        arch: b"x86_64",
        possible_cpus: 4,
        online_cpus: 2,
        command_line: vec![b"jitperf".to_vec(), b"record".to_vec()],
        wall_time: 5000,
        monotonic_time: 2000,
    };
    let names: Vec<String> = (0..schema.attrs().len()).map(|index| format!("event-{index}")).collect();
    Features::new(&host, schema, &names)
}

/// A sample of the first event, whose address is its time.
fn sample_at(schema: &Schema, time: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    SampleBuilder::new(&schema.attrs()[0], TASK, time)
        .ip(time)
        .call_chain(&[CONTEXT_USER, time])
        .write(&mut bytes);
    bytes
}

/// A record with no trailer.
fn record_of(kind: u32, body: &[u8]) -> Vec<u8> {
    make::record(kind, 0, |out| out.extend(body))
}

/// A few records of each kind that `jitperf record` writes.
fn mixed_records(schema: &Schema) -> Vec<Vec<u8>> {
    let identity = FileIdentity::BuildId(vec![0xab; 20]);
    let mmap = Mmap {
        pid: TASK.pid,
        range: 0x1000..0x3000,
        file_offset: 0,
        executable: true,
        path: b"/vm",
        identity,
    };
    vec![
        schema.comm(TASK, b"vm", 1).bytes.to_vec(),
        schema.mmap(&mmap, 2).bytes.to_vec(),
        sample_at(schema, 3),
        schema.lost(9, 4).bytes.to_vec(),
        sample_at(schema, 5),
    ]
}

/// The bytes of a file that [`Writer`] has made.
fn file_of(schema: &Schema, records: &[Vec<u8>]) -> Vec<u8> {
    let mut file = tempfile::tempfile().unwrap();
    let features = features_of(schema);
    let mut writer = Writer::new(file.try_clone().unwrap(), schema, &features).unwrap();
    writer.append(records.iter().map(Vec::as_slice), &features).unwrap();
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).unwrap();
    bytes
}

/// What perf writes to a pipe.
fn pipe_of(schema: &Schema, records: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = [MAGIC, &bytes_of(&[16])].concat();
    for attr in schema.attrs() {
        bytes.extend(record_of(kind::HEADER_ATTR, &[attr.bytes.clone(), bytes_of(&attr.ids)].concat()));
    }
    for (&number, feature) in &features_of(schema).0 {
        bytes
            .extend(record_of(kind::HEADER_FEATURE, &[bytes_of(&[number.into()]), feature.clone()].concat()));
    }
    bytes.extend(records.concat());
    bytes
}

/// Compresses the records as one stream, and cuts that into records of `kind` with `piece_size` bytes each.
fn compressed(records: &[Vec<u8>], kind: u32, piece_size: usize) -> Vec<Vec<u8>> {
    let packed = zstd::encode_all(&records.concat()[..], 1).unwrap();
    let wrap = |piece: &[u8]| {
        if kind == kind::COMPRESSED {
            return record_of(kind, piece);
        }
        let mut body = [&bytes_of(&[piece.len() as u64]), piece].concat();
        body.resize(body.len().next_multiple_of(8), 0);
        record_of(kind, &body)
    };
    packed.chunks(piece_size).map(wrap).collect()
}

fn parse(file: &[u8]) -> Result<Recording, Error> {
    Recording::parse(Path::new("perf.data"), Bytes::copy_from_slice(file))
}

/// What the first pass over a recording finds.
struct Scanned {
    records: Vec<Vec<u8>>,
    damage: Vec<Damage>,
}

fn scan(recording: &Recording) -> Scanned {
    let mut records = Vec::new();
    let order = recording.scan(|_| {}, |record| records.push(record.bytes.to_vec()));
    Scanned { records, damage: order.damage.iter().map(|file| file.damage).collect() }
}
