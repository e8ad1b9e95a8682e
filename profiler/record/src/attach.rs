//! Finds the threads of processes that are already running.

use anyhow::{Context, Result};

use crate::{Progress, procfs};

/// The processes to sample: those asked for, and the descendants that they have now.
pub(crate) fn processes(wanted: &[u32], progress: &mut Progress) -> Result<Vec<u32>> {
    let process = |&id: &u32| procfs::process_of(id).with_context(|| format!("there is no process {id}"));
    let wanted = wanted.iter().map(process).collect::<Result<Vec<_>>>()?;
    let is_barred =
        |pid| procfs::mappings(pid).is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied);
    let (barred, open): (Vec<u32>, _) =
        procfs::family(&wanted).into_iter().partition(|&pid| !wanted.contains(&pid) && is_barred(pid));
    if !barred.is_empty() && !wanted.iter().any(|&pid| is_barred(pid)) {
        progress.warn(format_args!("the child processes {barred:?} are left out; sampling them takes sudo"));
    }
    Ok(open)
}

pub(crate) fn threads(processes: &[u32]) -> Vec<u32> {
    processes.iter().flat_map(|&pid| procfs::threads(pid).unwrap_or_default()).collect()
}
