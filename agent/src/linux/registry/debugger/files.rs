//! Decides which functions share an ELF file.
//!
//! A function may run as soon as it is logged, so it gets a file of its own at once. But a debugger's time grows faster
//! than the number of files, so single files are merged into small ones, and those into large ones. A file cannot
//! change, so a function's end costs a new file for the others. A large one is then cut into small ones again, since
//! its other functions are likely to follow.

use std::collections::BTreeMap;
use std::ops::Range;

use super::description::{Description, write_elf};
use super::interface::ListedFile;
use crate::Error;
use crate::platform::registry::overlap::last_overlapping;

/// So many files of one size make one of the next size.
const MERGED: usize = 16;

#[derive(Clone, Copy, PartialEq)]
enum Size {
    Single,
    Small,
    Large,
}

/// Numbers rise with time, so the first file of a size is the oldest.
#[derive(Clone, Copy)]
struct FileId {
    size: Size,
    number: u64,
}

struct File {
    /// The starts of its functions, in ascending order.
    members: Vec<u64>,
    _listed: ListedFile,
}

struct Member {
    description: Description,
    file: FileId,
}

#[derive(Default)]
pub(super) struct Files {
    /// By their start.
    functions: BTreeMap<u64, Box<Member>>,
    /// For each [`Size`], the files by their number.
    files: [BTreeMap<u64, File>; 3],
    last_number: u64,
}

impl Files {
    pub(super) fn add(&mut self, description: Description) -> Result<(), Error> {
        let code = description.code.clone();
        while let Some((_, old)) = last_overlapping(&self.functions, &code, |old| old.description.code.end) {
            // A replay logs functions again, which should not cost them their breakpoints for a moment.
            if old.description == description {
                return Ok(());
            }
            self.remove(&old.description.code.clone())?;
        }
        // No file has the number 0. `list` gives the function its real one.
        let file = FileId { size: Size::Single, number: 0 };
        self.functions.insert(code.start, Box::new(Member { description, file }));
        self.list(Size::Single, vec![code.start])?;
        self.merge_if_due()
    }

    /// Takes out the function that has exactly these addresses. A debugger must forget it at once, or it might write a
    /// breakpoint into whatever comes there next.
    pub(super) fn remove(&mut self, code: &Range<u64>) -> Result<Option<Description>, Error> {
        if self.functions.get(&code.start).is_none_or(|member| member.description.code != *code) {
            return Ok(None);
        }
        let Some(member) = self.functions.remove(&code.start) else { return Ok(None) };
        let mut others = self.unlist(member.file);
        others.retain(|&start| start != code.start);
        for part in others.chunks(MERGED) {
            self.list(Size::Small, part.to_vec())?;
        }
        self.merge_if_due()?;
        Ok(Some(member.description))
    }

    fn merge_if_due(&mut self) -> Result<(), Error> {
        /// The pieces of a large file that has just been cut should not be merged again at once.
        const SMALL_FILES_KEPT: usize = 2 * MERGED;
        if self.files[Size::Single as usize].len() >= MERGED {
            self.merge_oldest(Size::Single, Size::Small)?;
        }
        while self.files[Size::Small as usize].len() >= SMALL_FILES_KEPT + MERGED {
            self.merge_oldest(Size::Small, Size::Large)?;
        }
        Ok(())
    }

    /// The old files go first: LLDB loses a function that has been in two files at a time.
    fn merge_oldest(&mut self, from: Size, to: Size) -> Result<(), Error> {
        let numbers: Vec<_> = self.files[from as usize].keys().copied().take(MERGED).collect();
        let mut members = Vec::new();
        for number in numbers {
            members.append(&mut self.unlist(FileId { size: from, number }));
        }
        members.sort_unstable();
        self.list(to, members)
    }

    fn list(&mut self, size: Size, members: Vec<u64>) -> Result<(), Error> {
        let descriptions: Vec<_> = members.iter().map(|start| &self.functions[start].description).collect();
        let listed = ListedFile::new(write_elf(&descriptions)?);
        self.last_number += 1;
        let id = FileId { size, number: self.last_number };
        for start in &members {
            if let Some(member) = self.functions.get_mut(start) {
                member.file = id;
            }
        }
        self.files[size as usize].insert(id.number, File { members, _listed: listed });
        Ok(())
    }

    /// Takes a file from the debugger, and gives its members.
    fn unlist(&mut self, id: FileId) -> Vec<u64> {
        self.files[id.size as usize].remove(&id.number).map(|file| file.members).unwrap_or_default()
    }
}
