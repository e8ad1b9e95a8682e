//! Takes the input as the body of a JITDebugInfo2 record. Data that passes the checks must give bounded stacks
//! and an ELF file.
#![no_main]

use jitdump_format::{Dump, Endian, Header, Inlines, Record, Writer};
use jitperf_genelf::{ElfFunction, ElfTarget, InlineFrame, LayoutStyle};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let mut writer = Writer::new(Vec::new(), Endian::Little);
    writer.header(&Header::new(62, 1, 0));
    let size = 16 + body.len() as u32;
    let bytes = [&writer.into_inner(), &b"TMP1"[..], &size.to_le_bytes(), &[0; 8], body].concat();
    let Some(Record::InlineInfo(info)) = Dump::parse(&bytes).unwrap().record_at(40).map(|entry| entry.record)
    else {
        return;
    };
    let code = [0x90; 256];
    let inlines = match info.read(code.len() as u64) {
        Ok(inlines) => inlines,
        Err(error) => return assert!(!error.to_string().is_empty()),
    };
    let mut tree = jitperf_genelf::InlineTree::default();
    for (offset, frames) in inlines.rows() {
        assert!(frames.clone().count() <= Inlines::MAX_FRAMES && frames.clone().eq(inlines.at(offset)));
        let frames = frames.map(|frame| {
            InlineFrame::new(
                String::from_utf8_lossy(frame.name),
                String::from_utf8_lossy(frame.file),
                frame.line,
            )
        });
        tree.push(offset, frames);
    }
    let function = ElfFunction::new("f", &code).inlines(&tree);
    jitperf_genelf::write(ElfTarget::new(62, false), &[function], LayoutStyle::Ordinary).unwrap();
});
