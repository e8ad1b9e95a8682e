//! The dumps that processes have announced by mapping them.

use std::path::PathBuf;

use jitperf_code::DumpReader;
use jitperf_perf_data::Attr;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::location::LogLocation;
use super::{LogSearch, WholeDump};
use crate::recorded::survey::AddressSpace;
use crate::{Backing, Problem};

pub(super) struct DumpMarker {
    pub(super) owner: AddressSpace,
    /// The path of the dump, as the process knew it.
    pub(super) path: PathBuf,
    /// The pid in the dump's name. It is not the recording's pid if the process had a pid namespace.
    pub(super) named_pid: u32,
    /// `None` if the dump was mapped before the recording.
    pub(super) time: Option<u64>,
    /// `None` if the dump cannot be found.
    pub(super) location: Option<LogLocation>,
}

impl LogSearch<'_> {
    /// The first marker of each dump in each address space.
    pub(super) fn markers(&self) -> Vec<DumpMarker> {
        let mut markers = Vec::new();
        let mut seen = FxHashSet::default();
        for marker in &self.survey.markers {
            let mapping = &self.survey.mappings[marker.mapping];
            let Backing::Marker(named_pid) = mapping.backing else { continue };
            // A program that only reads a dump maps it too, but not to execute.
            let is_writer = mapping.executable || named_pid == mapping.pid;
            let owner = self.survey.address_space_of(mapping);
            if is_writer && seen.insert((owner, &marker.path)) {
                markers.push(DumpMarker {
                    owner,
                    path: marker.path.clone(),
                    named_pid,
                    time: if mapping.time == 0 { None } else { Some(mapping.time) },
                    location: LogLocation::find(&marker.path, mapping.pid, self.roots),
                });
            }
        }
        markers
    }

    pub(super) fn add_marked(&mut self, markers: &[DumpMarker]) {
        let machine = self.machine;
        let read = |marker: &DumpMarker| Some(read_dump(marker.location.as_ref()?, machine));
        let dumps: Vec<_> = markers.par_iter().map(read).collect();
        let is_converted = self.recording.schema.attrs().iter().any(Attr::is_resolved);
        for (marker, dump) in markers.iter().zip(dumps) {
            match dump {
                Some(Ok(dump)) => self.add_dump(dump, marker.owner, marker.time, &marker.path),
                Some(Err(finding)) => self.found.findings.push(finding.map(Problem::Log)),
                // A conversion that needed nothing from the dump is complete without it.
                None if is_converted => {}
                None => self.report(&marker.path, Problem::MissingDump { pid: marker.owner.pid }),
            }
        }
    }
}

fn read_dump(location: &LogLocation, machine: u16) -> Result<WholeDump, jitperf_code::Finding> {
    match location.open() {
        Ok(file) => DumpReader::whole_in(&location.path, &file, machine).map(WholeDump::from),
        Err(error) => {
            Err(jitperf_code::Finding::new(&location.path, None, jitperf_code::Problem::Unreadable(error)))
        }
    }
}
