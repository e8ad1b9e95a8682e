//! Records that are made, and parsed again.

use super::*;

/// Layouts with and without each field of the trailer.
const LAYOUTS: [u64; 4] =
    [TIME, TID | TIME, TID | TIME | ID | CPU, TID | TIME | STREAM_ID | CPU | IDENTIFIER];

fn parsed_record(schema: &Schema, bytes: Vec<u8>) -> Record {
    schema.records(&bytes.into()).next().unwrap()
}

#[test]
fn a_mapping_comes_back_as_it_was_made() {
    let identities = [
        FileIdentity::Unknown,
        FileIdentity::Inode { major: 8, minor: 1, inode: 1 << 40 },
        FileIdentity::BuildId(vec![1; 20]),
        FileIdentity::BuildId(vec![2; 8]),
    ];
    for schema in LAYOUTS.map(schema_of) {
        for identity in &identities {
            for (executable, path) in [(true, &b"/7bytes"[..]), (false, b"/8_bytes"), (true, b"")] {
                let identity = identity.clone();
                let made =
                    Mmap { pid: 5, range: 0x1000..0x3000, file_offset: 64, executable, path, identity };
                let record = parsed_record(&schema, schema.mmap(&made, 77).bytes.to_vec());
                assert_eq!((record.time, record.bytes.len() % 8), (77, 0));
                let Event::Mmap(read) = schema.event(&record) else { panic!("not a mapping") };
                assert_eq!((read.pid, read.range, read.file_offset), (5, made.range, 64));
                assert_eq!((read.executable, read.path, read.identity), (executable, path, made.identity));
            }
        }
    }
}

#[test]
fn a_name_and_a_loss_come_back_as_they_were_made() {
    for schema in LAYOUTS.map(schema_of) {
        let comm = parsed_record(&schema, schema.comm(TASK, b"longer than the kernel's", 3).bytes.to_vec());
        let is_as_made = matches!(
            schema.event(&comm),
            Event::Comm { pid: 100, tid: 101, name: b"longer than the kernel's", is_exec: false }
        );
        assert!(is_as_made && comm.time == 3);
        let lost = parsed_record(&schema, schema.lost(12, 4).bytes.to_vec());
        assert!(matches!(schema.event(&lost), Event::Lost(12)) && lost.time == 4);
    }
}

#[test]
fn only_the_kernels_exec_is_an_exec() {
    let schema = schema_of(USUAL_FIELDS);
    let false_exec = schema.false_exec(5, b"vm", 1);
    assert!(matches!(schema.event(&false_exec), Event::Comm { is_exec: false, .. }));

    // The kernel's record differs in having no CPU mode.
    let mut bytes = false_exec.bytes.to_vec();
    bytes[record::MISC_AT] = 0;
    assert!(matches!(schema.event(&parsed_record(&schema, bytes)), Event::Comm { is_exec: true, .. }));
}

#[test]
fn a_fork_names_both_pids_before_both_tids() {
    let schema = schema_of(USUAL_FIELDS);
    let body = [1u32, 2, 3, 4].map(u32::to_le_bytes).concat();
    let fork = parsed_record(&schema, record_of(kind::FORK, &body));
    assert!(matches!(
        schema.event(&fork),
        Event::Fork { child: Task { pid: 1, tid: 3 }, parent: Task { pid: 2, tid: 4 }, inherits: true }
    ));
    let exit = parsed_record(&schema, record_of(kind::EXIT, &body));
    assert!(matches!(schema.event(&exit), Event::Exit(Task { pid: 1, tid: 3 })));
}

#[test]
fn a_sample_is_read_by_the_event_that_its_id_names() {
    // Each case has the fields of two events, and the body of a sample of the second.
    let cases = [
        ([IDENTIFIER | TIME, IDENTIFIER | IP | TIME | PERIOD], [9, 0x1234, 50, 60]),
        ([IP | TIME | ID, IP | TIME | ID | PERIOD], [0x1234, 50, 9, 60]),
    ];
    for ([first, second], body) in cases {
        let schema = Schema::new(vec![attr_of(first, &[7]), attr_of(second, &[8, 9])]).unwrap();
        let record = parsed_record(&schema, record_of(kind::SAMPLE, &bytes_of(&body)));
        let Event::Sample(sample) = schema.event(&record) else { panic!("not a sample") };
        assert_eq!((sample.event, sample.time, sample.period), (1, 50, 60));
    }
}

#[test]
fn a_deferred_chain_has_the_cookie_and_the_thread_of_its_sample() {
    const DEFERRED: u64 = -640i64 as u64;
    let schema = schema_of(USUAL_FIELDS);
    let mut bytes = Vec::new();
    let chain = [CONTEXT_KERNEL, 0xf00, DEFERRED, 42];
    SampleBuilder::new(&schema.attrs()[0], TASK, 1).call_chain(&chain).write(&mut bytes);
    let sample = schema.attrs()[0].parse_sample(&bytes).unwrap();
    assert_eq!(sample.deferred_cookie(), Some(42));
    assert!(sample.chain().eq([(Mode::Other, 0xf00)]));

    let body = bytes_of(&[42, 3, CONTEXT_USER, 0x10, 0x20, 101 << 32 | 100, 2]);
    let record = parsed_record(&schema, record_of(kind::CALLCHAIN_DEFERRED, &body));
    let Event::DeferredChain(deferred) = schema.event(&record) else { panic!("not a chain") };
    assert_eq!((deferred.pid, deferred.tid, deferred.cookie), (100, 101, 42));
    assert!(deferred.addresses().eq([0x10, 0x20]));
}

#[test]
fn every_verdict_survives_in_a_resolved_sample() {
    let attr = attr_of(USUAL_FIELDS | REGS_USER | STACK_USER, &[]);
    let mut raw = Vec::new();
    SampleBuilder::new(&attr, TASK, 1).write(&mut raw);
    for (is_whole, is_cut) in [(true, false), (false, true), (false, false)] {
        for (by_frame_pointer, is_inferred) in [(false, false), (true, false), (false, true), (true, true)] {
            let verdict = Some(Verdict { is_whole, is_cut, by_frame_pointer, is_inferred });
            let mut resolved = Vec::new();
            attr.parse_sample(&raw).unwrap().write_resolved(&[1], None, verdict, &mut resolved);
            assert_eq!(attr.resolved().parse_sample(&resolved).unwrap().verdict, verdict);
        }
    }
}

#[test]
fn a_sample_that_lacks_any_of_its_bytes_is_malformed() {
    let schema = schema_of(USUAL_FIELDS | REGS_USER | STACK_USER);
    let user = UserState { is_32_bit: false, mask: 0b10, registers: &[[1; 8]], stack: &[2; 24] };
    let mut whole = Vec::new();
    SampleBuilder::new(&schema.attrs()[0], TASK, 1).call_chain(&[3, 4]).user_state(user).write(&mut whole);
    let body = &whole[record::HEADER_SIZE..];
    for size in 0..=body.len() {
        let record = parsed_record(&schema, record_of(kind::SAMPLE, &body[..size]));
        assert_eq!(
            matches!(schema.event(&record), Event::MalformedSample),
            size < body.len(),
            "{size} bytes"
        );
    }
}
