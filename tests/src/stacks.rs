//! Samples as perf, Hotspot and `jitperf report` show them.

/// The name that every viewer gives to a frame which it cannot name.
pub(crate) const UNKNOWN: &str = "[unknown]";
const UNSAMPLED: &str = jitperf_stacks::Frame::UNSAMPLED;

/// A sample as a viewer shows it. A number that the viewer does not show is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ShownSample {
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// The time in nanoseconds.
    pub time: u64,
    /// The address of the leaf, as the viewer gives it.
    pub address: u64,
    /// The file in which the viewer has found the leaf, if the viewer says so.
    pub leaf_file: Option<String>,
    /// The functions' names, leaf first.
    pub frames: Vec<String>,
}

impl ShownSample {
    /// The argument of `perf script --ns -F` for output that [`ShownSample::parse`] can read.
    pub const FIELDS: &str = "pid,tid,time,ip,sym,dso";

    /// Reads the output of `perf script`. A sample's frames follow its heading, either on the same line or on
    /// lines that start with a tab.
    pub fn parse(script: &str) -> Vec<Self> {
        let mut samples: Vec<Self> = Vec::new();
        for mut line in script.lines() {
            if let Some((sample, rest)) = Self::parse_heading(line) {
                samples.push(sample);
                line = rest;
            }
            if let Some(sample) = samples.last_mut() {
                sample.add_frame(line.trim());
            }
        }
        samples.retain(|sample| !sample.is_unsampled_time());
        samples
    }

    /// Whether this stands for CPU time without a sample, as on a busy machine. perf shows such a record with no frame.
    fn is_unsampled_time(&self) -> bool {
        self.frames == [UNSAMPLED]
            || (self.address == 0 && self.time != 0 && self.frames.iter().all(|frame| frame == UNKNOWN))
    }

    /// Reads `PID/TID SECONDS:`, and also returns the rest of the line.
    fn parse_heading(line: &str) -> Option<(Self, &str)> {
        if line.starts_with('\t') {
            return None;
        }
        let (heading, rest) = line.split_once(':')?;
        let (ids, seconds) = heading.trim().split_once(' ')?;
        let (pid, tid) = ids.split_once('/')?;
        let sample = Self {
            // perf prints -1 for an id that the recording lacks.
            pid: pid.parse().unwrap_or(0),
            tid: tid.parse().unwrap_or(0),
            time: seconds.trim().replace('.', "").parse().ok()?,
            ..Self::default()
        };
        Some((sample, rest))
    }

    /// Reads `ADDRESS NAME (FILE)`. Both the name and the file may have parentheses of their own.
    fn add_frame(&mut self, line: &str) {
        let Some((address, rest)) = line.split_once(' ') else { return };
        let file_start = [" (/", " ([", " (inlined)"].iter().filter_map(|start| rest.rfind(start)).max();
        let file_start = file_start.or_else(|| rest.rfind(" (")).unwrap_or(rest.len());
        let (name, file) = rest.split_at(file_start);
        if self.frames.is_empty() {
            self.address = u64::from_str_radix(address, 16).unwrap_or(0);
            self.leaf_file =
                file.strip_prefix(" (").and_then(|file| file.strip_suffix(')')).map(str::to_owned);
        }
        self.frames.push(name.trim().to_owned());
    }

    /// Reads `root;…;leaf COUNT` lines.
    pub fn from_folded(folded: &str) -> Vec<Self> {
        let mut samples = Vec::new();
        for line in folded.lines() {
            let (stack, count) = line.rsplit_once(' ').expect("a count");
            let sample = Self { frames: stack.rsplit(';').map(str::to_owned).collect(), ..Self::default() };
            samples.extend(std::iter::repeat_n(sample, count.parse().expect("a count")));
        }
        samples.retain(|sample| !sample.is_unsampled_time());
        samples
    }

    /// Whether some frame's name contains `name`.
    pub fn has(&self, name: &str) -> bool {
        self.frames.iter().any(|frame| frame.contains(name))
    }

    /// Whether the leaf has no name and lies in no file, as JIT code does that has lost its name. Nameless code
    /// in a stripped binary or in the kernel does not count.
    pub fn has_nameless_jit_leaf(&self) -> bool {
        const KERNEL_START: u64 = 1 << 63;
        let is_in_binary = self.leaf_file.as_deref().is_some_and(|file| !stands_for_jit_code(file));
        self.frames.first().is_some_and(|leaf| leaf == UNKNOWN)
            && !is_in_binary
            && self.address < KERNEL_START
    }

    /// Whether the stack ends where the kernel starts a process or a thread.
    pub fn reaches_root(&self) -> bool {
        const ROOTS: [&str; 7] =
            ["_start", "clone", "clone3", "__clone", "__clone3", "__GI___clone", "__GI___clone3"];
        let Some(outermost_named) = self.frames.iter().rposition(|frame| !frame.starts_with('[')) else {
            return false;
        };
        let name = self.frames[outermost_named].as_str();
        let nameless_beyond = self.frames.len() - 1 - outermost_named;
        // libunwind adds a frame with no address, and the linker may have stripped `_start` of its name.
        (ROOTS.contains(&name) && nameless_beyond <= 1)
            || (name.starts_with("__libc_start_main") && nameless_beyond == 1)
    }
}

/// Whether a viewer gives this path for generated code: a stand-in for no file, a perf map, or a converter's ELF file.
fn stands_for_jit_code(path: &str) -> bool {
    const NAME_STARTS: [&str; 6] = [UNKNOWN, "anon", "[heap]", "perf-", "jit-", "jitted-"];
    let name = path.rsplit('/').next().unwrap_or(path);
    name.is_empty() || NAME_STARTS.iter().any(|start| name.starts_with(start))
}

/// Whether a summary warns of anything but CPU time without a sample, which depends on how busy the machine is.
pub fn has_warning(summary: &str) -> bool {
    summary.lines().any(|line| line.starts_with("warning") && !line.contains(UNSAMPLED))
}
