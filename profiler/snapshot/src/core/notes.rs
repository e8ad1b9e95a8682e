//! What a core's notes say of its process and its threads. The layouts are those of Linux's `elfcore.h`.

use std::ops::Range;

use jitperf_code::text::printable_bytes;
use object::elf::{self, NoteType};

use crate::cpu::{RegisterLayout, word_at};
use crate::model::FatalSignal;

#[derive(Default)]
pub(super) struct Notes {
    pub(super) pid: Option<u32>,
    /// The kernel's name for the first thread. A core has no names for the others.
    pub(super) name: Option<String>,
    /// The first 80 bytes of the command line.
    pub(super) command: String,
    /// The thread that has got the fatal signal is first.
    pub(super) threads: Vec<NotedThread>,
    pub(super) signal: Option<FatalSignal>,
    pub(super) files: Vec<NotedFile>,
    pub(super) vdso: Option<u64>,
}

pub(super) struct NotedThread {
    pub(super) tid: u32,
    pub(super) registers: Vec<u8>,
    pub(super) thread_pointer: Option<u64>,
}

/// One mapping of a file.
pub(super) struct NotedFile {
    pub(super) range: Range<u64>,
    pub(super) offset: u64,
    pub(super) path: Vec<u8>,
}

impl Notes {
    /// A note that is too short for its fields is passed over.
    pub(super) fn add(&mut self, layout: &RegisterLayout, kind: NoteType, bytes: &[u8]) -> Option<()> {
        match kind {
            elf::NT_PRSTATUS => self.add_thread(layout, bytes),
            elf::NT_PRPSINFO => self.add_process(bytes),
            elf::NT_SIGINFO => self.add_fault_address(layout, bytes),
            elf::NT_FILE => self.add_files(layout.word_size, bytes),
            elf::NT_AUXV => self.add_vdso(layout.word_size, bytes),
            elf::NT_ARM_TLS => {
                self.threads.last_mut()?.thread_pointer = word_at(bytes, 0, 8);
                Some(())
            }
            _ => None,
        }
    }

    fn add_thread(&mut self, layout: &RegisterLayout, status: &[u8]) -> Option<()> {
        const SIGNAL_AT: usize = 12;
        let word = layout.word_size;
        // Two words of signal masks come before the ids, and four ids and four times before the registers.
        let tid_at = 16 + 2 * word;
        let registers_at = tid_at + 16 + 8 * word;
        let registers = status.get(registers_at..)?.get(..layout.count * word)?.to_vec();
        let number = word_at(status, SIGNAL_AT, 2)? as i32;
        // A debugger that saves a core notes the signal by which it has stopped the process.
        if self.threads.is_empty() && ![0, libc::SIGSTOP, libc::SIGINT].contains(&number) {
            self.signal = Some(FatalSignal { number, address: None });
        }
        let tid = word_at(status, tid_at, 4)? as u32;
        self.threads.push(NotedThread { tid, thread_pointer: layout.thread_pointer(&registers), registers });
        Some(())
    }

    /// The fields at the start differ among CPUs. The note ends with four ids, the name and the command.
    fn add_process(&mut self, info: &[u8]) -> Option<()> {
        let (rest, command) = info.split_last_chunk::<80>()?;
        let (rest, name) = rest.split_last_chunk::<16>()?;
        let ids = rest.last_chunk::<16>()?;
        self.pid = Some(word_at(ids, 0, 4)? as u32);
        self.name = Some(text_of(name));
        self.command = text_of(command);
        Some(())
    }

    fn add_fault_address(&mut self, layout: &RegisterLayout, info: &[u8]) -> Option<()> {
        const CODE_AT: usize = 8;
        const SENT_BY_KERNEL: i32 = 0x80;
        let signal = self.signal.as_mut().filter(|_| self.threads.len() == 1)?;
        // With any other code, the place of the address holds the sender.
        let is_fault = (1..SENT_BY_KERNEL).contains(&(word_at(info, CODE_AT, 4)? as i32));
        if is_fault && [libc::SIGSEGV, libc::SIGBUS].contains(&signal.number) {
            signal.address =
                word_at(info, (CODE_AT + 4).next_multiple_of(layout.word_size), layout.word_size);
        }
        Some(())
    }

    /// A count and a page size come first, then three words for each mapping, and then the paths.
    fn add_files(&mut self, word: usize, table: &[u8]) -> Option<()> {
        let count = usize::try_from(word_at(table, 0, word)?).ok()?;
        let page_size = word_at(table, word, word)?;
        let (entries, paths) = table.get(2 * word..)?.split_at_checked(count.checked_mul(3 * word)?)?;
        for (entry, path) in entries.chunks(3 * word).zip(paths.split(|&byte| byte == 0)) {
            let [start, end, page] = [0, 1, 2].map(|index| word_at(entry, index * word, word).unwrap_or(0));
            if start < end {
                self.files.push(NotedFile {
                    range: start..end,
                    offset: page.wrapping_mul(page_size),
                    path: path.to_vec(),
                });
            }
        }
        Some(())
    }

    fn add_vdso(&mut self, word: usize, vector: &[u8]) -> Option<()> {
        const AT_SYSINFO_EHDR: u64 = 33;
        let entry = vector.chunks(2 * word).find(|entry| word_at(entry, 0, word) == Some(AT_SYSINFO_EHDR))?;
        self.vdso = word_at(entry, word, word);
        Some(())
    }
}

fn text_of(field: &[u8]) -> String {
    printable_bytes(field.split(|&byte| byte == 0).next().unwrap_or_default()).trim_end().to_owned()
}
