//! Copies what is alive in a dump into a new one.
//!
//! The agent keeps nothing for each function, so this reads the dump back. Its memory is that of [`Live`].

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use jitdump_format::{Endian, Entry, Header, Record, Writer, relocate};

use super::live::{Kept, Live};
use super::{Dump, remove};
use crate::platform::footprint::Footprint;
use crate::platform::group::Stamp;
use crate::{Error, Settings};

impl Dump {
    /// A new dump with all that still matters, if that takes at most `room` bytes. This one stays as it is.
    pub(crate) fn compacted(
        &mut self,
        room: u64,
        inherited: &Footprint,
        settings: &Settings,
        stamp: Stamp,
    ) -> Option<Self> {
        let parent = self.path()?.parent()?.parent()?.to_owned();
        let file = self.file.descriptor().ok()?;
        let (live, last_time) = scan(file, self.length, inherited).ok()?;
        if Header::SIZE as u64 + live.size() > room {
            return None;
        }
        let mut new = Self::create_in(&parent, settings, stamp).ok()?;
        if new.fill(file, &live, last_time).is_ok() {
            return Some(new);
        }
        remove(&new.close()?);
        None
    }

    fn fill(&mut self, old: &File, live: &Live<'_>, last_time: u64) -> Result<(), Error> {
        let mut group = Vec::new();
        live.in_order(Error::NO_MEMORY, |kept| {
            encode(kept, old, &mut group).map_err(|cause| self.file.error("copy records into", &cause))?;
            self.append([&group, &[], &[]])
        })?;
        live.graves().try_for_each(|grave| {
            group.clear();
            Writer::new(&mut group, Endian::NATIVE).unmapped(last_time, grave.start, grave.end - grave.start);
            self.append([&group, &[], &[]])
        })
    }
}

/// Also gives the time of the last record.
fn scan<'a>(mut file: &File, length: u64, inherited: &'a Footprint) -> io::Result<(Live<'a>, u64)> {
    /// A tree ends the process if it gets no memory. So every so many records, more than they need is tried first.
    const BATCH: u64 = 1 << 12;
    let mut offset = file.seek(SeekFrom::Start(Header::SIZE as u64))?;
    let mut reader = BufReader::with_capacity(64 << 10, file);
    let (mut live, mut record, mut time) = (Live::new(inherited), Vec::new(), 0);
    for count in 0.. {
        if offset >= length {
            break;
        } else if count % BATCH == 0 {
            let mut trial = Vec::<[u8; 512]>::new();
            trial.try_reserve_exact(BATCH as usize)?;
            std::hint::black_box(trial);
        }
        let mut prefix = [0; 8];
        reader.read_exact(&mut prefix)?;
        let [.., s0, s1, s2, s3] = prefix;
        let size = u64::from(u32::from_ne_bytes([s0, s1, s2, s3]));
        resize(&mut record, size.min(length).max(8))?;
        record[..8].copy_from_slice(&prefix);
        reader.read_exact(&mut record[8..])?;
        let entry = Entry::parse(&record, Endian::NATIVE).ok_or(io::ErrorKind::InvalidData)?;
        live.apply(offset, &entry);
        (offset, time) = (offset + size, entry.timestamp);
    }
    Ok((live, time))
}

fn encode(kept: &Kept, old: &File, group: &mut Vec<u8>) -> io::Result<()> {
    let mut read = |records: &Range<u64>| {
        resize(group, records.end - records.start).and_then(|()| old.read_exact_at(group, records.start))
    };
    match kept {
        Kept::Records(records) => read(records),
        Kept::Relocated { records, distance, time } => {
            read(records)?;
            let mut at = 0;
            // A shadow move ends the group, and is of no use at another address.
            while let Some(entry) = Entry::parse(&group[at..], Endian::NATIVE)
                .filter(|entry| !matches!(entry.record, Record::Move(_)))
            {
                let end = at + entry.size as usize;
                relocate(&mut group[at..end], Endian::NATIVE, *distance, *time)
                    .ok_or(io::ErrorKind::InvalidData)?;
                at = end;
            }
            group.truncate(at);
            Ok(())
        }
        Kept::InheritedMove { moved, time } => {
            group.clear();
            Writer::new(group, Endian::NATIVE).moved(*time, moved);
            Ok(())
        }
    }
}

fn resize(buffer: &mut Vec<u8>, size: u64) -> io::Result<()> {
    buffer.try_reserve((size as usize).saturating_sub(buffer.len()))?;
    buffer.resize(size as usize, 0);
    Ok(())
}
