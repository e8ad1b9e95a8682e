//! The GNU assemblers and readelf, as the judges of our rules.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use jitperf_cfi::eh_frame::{Pointers, Program, Writer};
use jitperf_cfi::{Cpu, Rules};
use object::{Object, ObjectSection};
use tempfile::TempDir;

pub(crate) const CODE_ADDRESS: u64 = 0x40_0000;

/// An ELF file in a directory of its own.
pub(crate) struct Elf {
    cpu: Cpu,
    directory: TempDir,
}

/// One row as readelf prints it: the rule of the CFA and of each register that has one.
pub(crate) type Row = BTreeMap<String, String>;

impl Elf {
    pub(crate) fn assemble(cpu: Cpu, source: &str) -> Self {
        let elf = Self { cpu, directory: TempDir::new().unwrap() };
        fs::write(elf.directory.path().join("source.s"), format!("{source}\n")).unwrap();
        elf.run("as source.s -o elf");
        elf
    }

    pub(crate) fn link(cpu: Cpu, source: &str) -> Self {
        let elf = Self::assemble(cpu, source);
        elf.run(&format!("ld elf -Ttext={CODE_ADDRESS:#x} -e {CODE_ADDRESS:#x} -o linked"));
        fs::rename(elf.directory.path().join("linked"), elf.directory.path().join("elf")).unwrap();
        elf
    }

    /// A file whose `.eh_frame` holds `data`, which is in the assembler's words, and lies at `address`.
    pub(crate) fn with_table(cpu: Cpu, data: &str, address: u64) -> Self {
        let elf = Self::assemble(cpu, &format!(".section .eh_frame, \"a\"\n{data}"));
        elf.run(&format!("objcopy --change-section-address .eh_frame={address:#x} elf"));
        elf
    }

    /// A file whose `.eh_frame` is our encoding of `rules`.
    pub(crate) fn with_rules(cpu: Cpu, rules: &Rules, address: u64, size: usize, pointers: Pointers) -> Self {
        const TABLE_ADDRESS: u64 = 0x50_0000;
        let (mut instructions, mut table) = (Vec::new(), Vec::new());
        let mut program = Program::new(cpu, &mut instructions);
        rules.rows().iter().for_each(|(range, frame)| program.row(range.clone(), frame));
        program.finish(size as u32);
        let mut writer = Writer::new(&mut table, cpu, TABLE_ADDRESS, pointers, false);
        writer.fde(address, size as u32, &instructions);
        writer.finish();
        let data: String = table.iter().map(|byte| format!(".byte {byte}\n")).collect();
        Self::with_table(cpu, &data, TABLE_ADDRESS)
    }

    pub(crate) fn run(&self, line: &str) -> String {
        let target = match self.cpu {
            Cpu::X86_64 => "x86_64",
            Cpu::Aarch64 => "aarch64",
            _ => "i686",
        };
        let mut words = line.split(' ');
        let mut command = Command::new(format!("{target}-linux-gnu-{}", words.next().unwrap()));
        let output = command.args(words).current_dir(&self.directory).output();
        let output = output.unwrap_or_else(|error| panic!("{command:?}: {error}: run scripts/install-tools"));
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && complaint.is_empty(), "{command:?}: {complaint}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// A section's bytes and address.
    pub(crate) fn section(&self, name: &str) -> (Vec<u8>, u64) {
        let bytes = fs::read(self.directory.path().join("elf")).unwrap();
        let file = object::File::parse(&*bytes).unwrap();
        let section = file.section_by_name(name).unwrap();
        (section.data().unwrap().to_vec(), section.address())
    }

    /// What readelf makes of the `.eh_frame`: each row by its first address.
    pub(crate) fn rows(&self) -> BTreeMap<u64, Row> {
        let mut rows = BTreeMap::new();
        let (mut columns, mut initial, mut in_cie) = (Vec::new(), Row::new(), false);
        let hex = |text: &str| u64::from_str_radix(text, 16).unwrap();
        for line in self.run("readelf --wide --debug-dump=frames-interp elf").lines() {
            // A rule such as `r3 (rbx)` has a space inside.
            let words: Vec<_> = line.split_whitespace().filter(|word| !word.starts_with('(')).collect();
            match words[..] {
                [] | ["Contents", ..] | [_, "ZERO", _] => {}
                [_, _, _, "CIE", ..] => in_cie = true,
                [_, _, _, "FDE", _, range] => {
                    in_cie = false;
                    rows.insert(hex(range[3..].split_once("..").unwrap().0), initial.clone());
                }
                ["LOC", ref names @ ..] => columns = names.iter().map(|name| name.to_string()).collect(),
                [address, ref rules @ ..] => {
                    let row = columns.iter().cloned().zip(rules.iter().map(|rule| rule.to_string()));
                    let row = row.filter(|(_, rule)| rule != "u" && rule != "s").collect();
                    if in_cie {
                        initial = row;
                    } else {
                        rows.insert(hex(address), row);
                    }
                }
            }
        }
        rows
    }
}

/// Fails unless both tables give the same row at each of the addresses.
#[track_caller]
pub(crate) fn assert_same_rows(ours: &Elf, theirs: &Elf, addresses: impl IntoIterator<Item = u64>) {
    let tables = [ours.rows(), theirs.rows()];
    for address in addresses {
        let [our_row, their_row] =
            tables.each_ref().map(|rows| rows.range(..=address).next_back().unwrap().1);
        assert_eq!(our_row, their_row, "{:?}, at {address:#x}", ours.cpu);
    }
}
