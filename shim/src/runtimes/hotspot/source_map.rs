//! The source map that a class may carry, in the format of JSR 45.
//!
//! Kotlin gives the code of each inline function lines beyond the end of the file, and this map says where they come from.

use std::collections::BTreeMap;
use std::sync::Arc;

/// Kotlin's name for the origin of code that it has made up.
const MADE_UP: &str = "fake.kt";

/// The map's first stratum, which is its default in all compilers.
pub(super) struct SourceMap {
    files: BTreeMap<u32, Arc<str>>,
    /// By their first line in the class.
    ranges: BTreeMap<u32, LineRange>,
}

struct LineRange {
    file: u32,
    first_line: u32,
    line_count: u32,
    /// How many lines of the class each of them has become.
    step: u32,
}

impl SourceMap {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut map = Self { files: BTreeMap::new(), ranges: BTreeMap::new() };
        let mut rows = text.strip_prefix("SMAP")?.lines().skip_while(|row| !row.starts_with("*S ")).skip(1);
        let mut section = "";
        // A range without a file has that of the range before it.
        let mut file = 0;
        while let Some(row) = rows.next().filter(|row| !row.starts_with("*S ") && *row != "*E") {
            if row.starts_with('*') {
                section = row;
            } else if section == "*F" {
                let (number, name) = row.trim_start_matches("+ ").split_once(' ')?;
                let path = if row.starts_with('+') { rows.next()? } else { name };
                // Kotlin gives the path of a class in place of the file's.
                let path =
                    path.rsplit_once('/').map_or(name.into(), |(folder, _)| format!("{folder}/{name}"));
                if name != MADE_UP {
                    map.files.insert(number.parse().ok()?, path.into());
                }
            } else if section == "*L" {
                // A row is `LINE[#FILE][,COUNT]:LINE_IN_CLASS[,STEP]`.
                let (source, in_class) = row.split_once(':')?;
                let (source, line_count) = split_number(source, ',', 1)?;
                let first_line;
                (first_line, file) = split_number(source, '#', file)?;
                let (start, step) = split_number(in_class, ',', 1)?;
                let range = LineRange { file, first_line: first_line.parse().ok()?, line_count, step };
                map.ranges.entry(start.parse().ok()?).or_insert(range);
            }
        }
        Some(map).filter(|map| !map.ranges.is_empty())
    }

    pub(super) fn origin_of(&self, line: u32) -> Option<(Arc<str>, u32)> {
        let (start, range) = self.ranges.range(..=line).next_back()?;
        let index = (line - start).checked_div(range.step).filter(|&index| index < range.line_count)?;
        Some((Arc::clone(self.files.get(&range.file)?), range.first_line.checked_add(index)?))
    }
}

/// Takes the number off the end that follows `separator`, if the text has one.
fn split_number(text: &str, separator: char, default: u32) -> Option<(&str, u32)> {
    match text.split_once(separator) {
        Some((rest, number)) => Some((rest, number.trim().parse().ok()?)),
        None => Some((text, default)),
    }
}

#[test]
fn inlined_lines_lead_to_their_files() {
    let text = "SMAP\nMain.kt\nKotlin\n*S Kotlin\n*F\n+ 1 Main.kt\napp/MainKt\n+ 2 Util.kt\nlib/UtilKt\n+ 3 fake.kt\n\
                kotlin/jvm/internal/FakeKt\n*L\n1#1,6:1\n2#2,3:7\n9:10,2\n1#3:12\n*S KotlinDebug\n*L\n3#1:7,3\n*E\n";
    for text in [text, &text.replace('\n', "\r\n")] {
        let map = SourceMap::parse(text).unwrap();
        let origins =
            [6, 8, 11, 12, 13].map(|line| map.origin_of(line).map(|(file, line)| format!("{file}:{line}")));
        let expected = [Some("app/Main.kt:6"), Some("lib/Util.kt:3"), Some("lib/Util.kt:9"), None, None];
        assert_eq!(origins.each_ref().map(Option::as_deref), expected);
    }
}
