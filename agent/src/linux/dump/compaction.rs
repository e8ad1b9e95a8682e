//! Copies what is alive in a dump into a new one.
//!
//! The agent keeps nothing for each function, so this reads the dump back. Its memory is that of [`Live`].

use std::fs::File;
use std::io;

use jitdump_format::{Endian, Entry, Header, Record, Writer, relocate};

use super::live::{Kept, Live};
use super::reader::{Reader, read_range};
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
            self.append([&group, &[]])
        })?;
        live.graves().try_for_each(|grave| {
            group.clear();
            Writer::new(&mut group, Endian::NATIVE).unmapped(last_time, grave.start, grave.end - grave.start);
            self.append([&group, &[]])
        })
    }
}

/// Also gives the time of the last record.
fn scan<'a>(file: &File, length: u64, inherited: &'a Footprint) -> io::Result<(Live<'a>, u64)> {
    /// A tree ends the process if it gets no memory. So every so many records, more than they need is tried first.
    const BATCH: u64 = 1 << 12;
    let mut reader = Reader::new(file, Header::SIZE as u64..length, 64 << 10);
    let mut live = Live::new(inherited);
    let mut time = 0;
    for count in 0.. {
        if count % BATCH == 0 {
            let mut trial = Vec::<[u8; 512]>::new();
            trial.try_reserve_exact(BATCH as usize)?;
            std::hint::black_box(trial);
        }
        let Some(entry) = reader.next()? else { break };
        live.apply(&entry);
        time = entry.timestamp;
    }
    Ok((live, time))
}

fn encode(kept: &Kept, old: &File, group: &mut Vec<u8>) -> io::Result<()> {
    match kept {
        Kept::Records(records) => read_range(old, records.clone(), group),
        Kept::Relocated { records, distance, time } => {
            read_range(old, records.clone(), group)?;
            let mut at = 0;
            while let Some(entry) = Entry::parse(&group[at..], Endian::NATIVE) {
                let end = at + entry.size as usize;
                if matches!(entry.record, Record::Shadow(_)) {
                    // A shadow starts the group, and is of no use at another address.
                    group.drain(..end);
                    at = 0;
                    continue;
                }
                relocate(&mut group[at..end], Endian::NATIVE, *distance, *time)
                    .ok_or(io::ErrorKind::InvalidData)?;
                at = end;
            }
            Ok(())
        }
        Kept::InheritedMove { moved, time } => {
            group.clear();
            Writer::new(group, Endian::NATIVE).relocated(*time, moved);
            Ok(())
        }
    }
}
