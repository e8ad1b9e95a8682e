//! Inline data in both its forms, sound and not.

use jitdump_format::{
    DebugEntry, DebugInfoWriter, Dump, Endian, Header, InlineError, InlineInfo, InlineTable, Inlines,
    Position, Record, Writer,
};

const NONE: u32 = u32::MAX;
const CODE_SIZE: u64 = 64;
const STRINGS: &str = "outer\0a.js\0middle\0inner\0";
/// The caller, the name, the file, the function's first line and column, the line and the column.
const POSITIONS: [[u32; 7]; 4] = [
    [3, 2, 1, 20, 9, 21, 5],
    [0, 3, NONE, 30, 9, 31, 0],
    [NONE, 0, 1, 10, 9, 11, 0],
    [NONE, 0, 1, 10, 9, 12, 7],
];

fn header(endian: Endian) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new(), endian);
    writer.header(&Header::new(62, 7, 0));
    writer.into_inner()
}

/// A dump of one JITDebugInfo2 record, put together without our writer.
fn extension(rows: &[[u32; 2]], positions: &[[u32; 7]], strings: &str) -> Vec<u8> {
    let counts = [0x1000, rows.len(), positions.len(), strings.matches('\0').count()];
    let fields = rows.as_flattened().iter().chain(positions.as_flattened());
    let body: Vec<u8> = (counts.iter().flat_map(|&count| (count as u64).to_le_bytes()))
        .chain(fields.flat_map(|field| field.to_le_bytes()))
        .chain(strings.bytes())
        .collect();
    [&header(Endian::Little), &b"TMP1"[..], &(16 + body.len() as u32).to_le_bytes(), &[1; 8], &body].concat()
}

fn only_info(bytes: &[u8]) -> InlineInfo<'_> {
    match Dump::parse(bytes).unwrap().records().next().unwrap().unwrap().record {
        Record::InlineInfo(info) => info,
        Record::DebugInfo(info) => info.inline_info().unwrap(),
        other => panic!("{other:?}"),
    }
}

fn stack(inlines: &Inlines<'_>, offset: u32) -> String {
    let frames = inlines.at(offset).map(|frame| {
        let (name, file) = (frame.name.escape_ascii(), frame.file.escape_ascii());
        format!("{name}@{} {file}:{}:{}", frame.first_line, frame.line, frame.column)
    });
    frames.collect::<Vec<_>>().join(" < ")
}

#[test]
fn the_extensions_record_gives_a_stack_for_each_offset() {
    let bytes = extension(&[[4, 2], [8, 3], [8, 1], [20, NONE]], &POSITIONS, STRINGS);
    let inlines = only_info(&bytes).read(CODE_SIZE).unwrap();
    let deepest = "inner@30 :31:0 < middle@20 a.js:21:5 < outer@10 a.js:12:7";
    assert_eq!(only_info(&bytes).code_addr(), 0x1000);
    assert_eq!(
        [3, 4, 8, 19, 20].map(|offset| stack(&inlines, offset)),
        ["", "outer@10 a.js:11:0", deepest, deepest, ""]
    );
    assert!(inlines.rows().map(|(offset, frames)| (offset, frames.count())).eq([(4, 1), (8, 3), (20, 0)]));
}

#[test]
fn the_tail_of_a_debug_record_leaves_its_entries_alone() {
    for endian in [Endian::Little, Endian::Big] {
        let mut table = InlineTable::default();
        let [outer, file, inner, again] =
            ["outer", "a.js", "inner", "a.js"].map(|text| table.string(text.as_bytes()).unwrap());
        let call = Position { caller: NONE, name: outer, file, first_line: 1, line: 2, column: 3 };
        let caller = table.position(call).unwrap();
        let leaf = table.position(Position { caller, name: inner, file: again, line: 9, ..call }).unwrap();
        table.row(0, leaf).unwrap();
        assert_eq!(file, again);

        let entry = DebugEntry { code_addr: 0x1000, line: 9, discrim: 3, file: b"a.js" };
        let mut bytes = header(endian);
        let mut record = DebugInfoWriter::new(&mut bytes, endian, 1, 0x1000);
        record.entry(&entry);
        record.inlines(0x1000, &table);
        record.finish();

        let inlines = only_info(&bytes).read(CODE_SIZE).unwrap();
        assert_eq!(stack(&inlines, 5), "inner@1 a.js:9:3 < outer@1 a.js:2:3");
        // A tail that claims to be larger than the record.
        let size_at = bytes.len() - 12;
        bytes[size_at..][..4].fill(0x7f);
        assert_eq!(only_info(&bytes).read(CODE_SIZE), Err(InlineError::Truncated));
        let Record::DebugInfo(info) = Dump::parse(&bytes).unwrap().record_at(40).unwrap().record else {
            panic!()
        };
        assert!(info.entries().eq([entry]) && !info.has_garbled_names());
    }
}

#[test]
fn each_kind_of_fault_has_its_error() {
    let error = |rows: &[[u32; 2]], positions: &[[u32; 7]]| {
        only_info(&extension(rows, positions, STRINGS)).read(CODE_SIZE).err()
    };
    let called_by = |caller| [caller, 0, 1, 0, 0, 1, 0];
    assert_eq!(error(&[[65, 0]], &POSITIONS), Some(InlineError::OutsideCode(65)));
    assert_eq!(error(&[[8, 0], [4, 0]], &POSITIONS), Some(InlineError::Unordered(4)));
    assert_eq!(error(&[[0, 4]], &POSITIONS), Some(InlineError::NoSuchPosition(4)));
    assert_eq!(error(&[], &[called_by(7)]), Some(InlineError::NoSuchPosition(7)));
    assert_eq!(error(&[], &[[NONE, NONE, 1, 0, 0, 1, 0]]), Some(InlineError::NoSuchString(NONE)));
    assert_eq!(error(&[], &[[NONE, 0, 4, 0, 0, 1, 0]]), Some(InlineError::NoSuchString(4)));
    assert_eq!(error(&[], &[1, 2, 1].map(called_by)), Some(InlineError::Cycle(1)));

    for (frames, expected) in
        [(256, None), (257, Some(InlineError::TooDeep)), (100_000, Some(InlineError::TooDeep))]
    {
        let callers_first: Vec<_> = [NONE].into_iter().chain(0..frames - 1).map(called_by).collect();
        let callers_last: Vec<_> = (1..frames).chain([NONE]).map(called_by).collect();
        assert_eq!([error(&[], &callers_first), error(&[], &callers_last)], [expected; 2]);
    }
    // Each count in turn is huge.
    for count_at in [64, 72, 80] {
        let mut bytes = extension(&[[0, 0]], &POSITIONS, STRINGS);
        bytes[count_at..][..8].fill(0xff);
        assert_eq!(only_info(&bytes).read(CODE_SIZE), Err(InlineError::Truncated));
    }
}
