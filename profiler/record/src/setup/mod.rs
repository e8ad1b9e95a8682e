//! Switches on each runtime's support for profilers, in a command and in all that it starts.

pub(crate) mod crashes;
mod environment;
mod leftovers;
mod nameless;
mod platforms;
pub(crate) mod shim;
mod switches;
mod watchers;

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use anyhow::{Context, Result};
use jitperf_runtimes::Condition;
use tempfile::TempDir;

use self::environment::Environment;
pub(crate) use self::leftovers::Leftovers;
use self::leftovers::PrivateDirectory;
pub(crate) use self::watchers::Watchers;
use crate::wrapper::wait_for_end;
use crate::{Messages, RecordOptions, directories};

/// How long to wait for descendants that are about to end with the program.
const WAIT_FOR_DESCENDANTS: Duration = Duration::from_millis(300);

/// A private directory for dumps, which is removed when this is dropped.
pub(crate) struct Setup {
    directory: TempDir,
    created: SystemTime,
}

impl Setup {
    /// Makes the directory, and the command with the switches in its environment.
    pub(crate) fn new(options: &RecordOptions, messages: &mut Messages) -> Result<(Self, Command)> {
        let directory = directories::create().context("cannot make a temporary directory")?;
        let shim = shim::find(directory.path())?;
        let shim = prepare(directory.path(), shim)
            .with_context(|| format!("cannot fill {}", directory.path().display()))?;
        if shim.is_none() {
            messages.warn("there is no preload library, so only runtimes that log by themselves get names");
        }
        let mut environment = Environment::new(directory.path());
        for switch in switches::all() {
            if switch.when.iter().all(|condition| holds(condition, options, shim.is_some())) {
                let value = switch.value.replace("{helpers}", &directory.path().to_string_lossy());
                environment
                    .add(switch.variable, &value.replace("{shim}", shim.as_deref().unwrap_or_default()));
            }
        }
        if options.verbose {
            environment.describe(messages);
        }
        let created = fs::metadata(directory.path())?.modified()?;
        let command = environment.command(&options.command);
        Ok((Self { directory, created }, command))
    }

    pub(crate) fn watchers(&self) -> Watchers {
        Watchers { leftovers: self.leftovers(), ..Watchers::default() }
    }

    fn leftovers(&self) -> Leftovers {
        Leftovers::new(PrivateDirectory { path: self.directory.path().to_owned(), created: self.created })
    }

    /// Removes the directory, and what the unfinished processes leave. With `has_kept_dumps`, the directory stays. If
    /// it has to stay for another reason, returns a message that says why.
    pub(crate) fn remove(mut self, mut leftovers: Leftovers, has_kept_dumps: bool) -> Option<String> {
        let unfinished = std::mem::take(&mut leftovers.survivors);
        let mut survivors = unfinished.keys().copied().collect();
        wait_for_end(&mut survivors, WAIT_FOR_DESCENDANTS);
        for target in unfinished.values().filter(|target| !survivors.contains(&target.pid)) {
            leftovers.remove_those_of(target);
        }
        self.directory.disable_cleanup(has_kept_dumps);
        // A survivor may be about to make its dump, and Bun aborts if it cannot.
        let pid = survivors.first()?;
        let directory = self.directory.keep().display().to_string();
        Some(format!(
            "process {pid} is still running and may need {directory}; `jitperf clean` removes that later"
        ))
    }
}

fn holds(condition: &Condition, options: &RecordOptions, has_shim: bool) -> bool {
    match condition {
        Condition::Preloaded => has_shim,
        Condition::Live => options.is_live,
        Condition::NoInlining => !options.keep_inlining,
        Condition::Without(variables) => variables.iter().all(|name| std::env::var_os(name).is_none()),
    }
}

/// Opens the private directory to the program. Returns the entry for `LD_PRELOAD`, which has no way to quote a path.
fn prepare(directory: &Path, shim: Option<PathBuf>) -> io::Result<Option<String>> {
    // Root's descendants may become other users, who then need a place for their dumps as in /tmp.
    let mode = if rustix::process::geteuid().is_root() { 0o1733 } else { 0o711 };
    fs::set_permissions(directory, Permissions::from_mode(mode))?;
    let Some(mut shim) = shim else { return Ok(None) };
    if !directories::is_plain(&shim) {
        let link = directory.join(shim::NAME);
        std::os::unix::fs::symlink(&shim, &link)?;
        shim = link;
    }
    if shim::is_carried() {
        shim = platforms::entry_for(&shim)?;
    }
    Ok(Some(shim.to_string_lossy().into_owned()))
}
