//! Reads every record of a dump. Records must lie within it, in order, and be found again by their offset.
#![no_main]

use jitdump_format::{Dump, Record};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(dump) = Dump::parse(bytes) else { return };
    let mut end = 0;
    for entry in dump.records() {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                assert!(!error.to_string().is_empty());
                continue;
            }
        };
        assert!(entry.offset >= end);
        end = entry.offset + u64::from(entry.size);
        assert!(end <= bytes.len() as u64);
        assert_eq!(dump.record_at(entry.offset).as_ref(), Some(&entry));
        if let Record::DebugInfo(info) = entry.record {
            assert!(info.entries().count() as u64 <= info.nr_entry());
            _ = info.inline_info().map(|inlines| inlines.read(u64::MAX));
        }
    }
});
