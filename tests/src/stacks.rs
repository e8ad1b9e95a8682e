/// A sample as a viewer shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShownSample {
    /// The process.
    pub pid: u32,
    /// The time in nanoseconds.
    pub time: u64,
    /// The address of the leaf, as the viewer gives it.
    pub address: u64,
    /// The functions' names, leaf first.
    pub frames: Vec<String>,
}

impl ShownSample {
    /// Reads the output of `perf script --ns -F pid,time,ip,sym`.
    pub fn parse(script: &str) -> Vec<Self> {
        let mut samples: Vec<Self> = Vec::new();
        for mut line in script.lines() {
            if let Some((sample, rest)) = Self::heading(line) {
                samples.push(sample);
                line = rest;
            }
            if let (Some((address, name)), Some(sample)) = (line.trim().split_once(' '), samples.last_mut()) {
                if sample.frames.is_empty() {
                    sample.address = u64::from_str_radix(address, 16).unwrap_or(0);
                }
                sample.frames.push(name.trim().to_owned());
            }
        }
        samples
    }

    fn heading(line: &str) -> Option<(Self, &str)> {
        let (heading, rest) = line.split_once(':').filter(|_| !line.starts_with('\t'))?;
        let (pid, time) = heading.trim().split_once(' ')?;
        let time = time.trim().replace('.', "").parse().ok()?;
        Some((Self { pid: pid.parse().unwrap_or(0), time, address: 0, frames: Vec::new() }, rest))
    }

    /// Reads `root;…;leaf COUNT` lines.
    pub fn from_folded(folded: &str) -> Vec<Self> {
        let samples = folded.lines().flat_map(|line| {
            let (stack, count) = line.rsplit_once(' ').expect("a count");
            let frames = stack.rsplit(';').map(str::to_owned).collect();
            std::iter::repeat_n(Self { pid: 0, time: 0, address: 0, frames }, count.parse().expect("a count"))
        });
        samples.collect()
    }

    /// Whether some frame's name contains `name`.
    pub fn has(&self, name: &str) -> bool {
        self.frames.iter().any(|frame| frame.contains(name))
    }

    /// Whether the stack ends where the kernel starts a process or a thread.
    pub fn reaches_root(&self) -> bool {
        const ROOTS: [&str; 7] =
            ["_start", "clone", "clone3", "__clone", "__clone3", "__GI___clone", "__GI___clone3"];
        // libunwind adds a frame with no address, and the linker may have stripped `_start` of its name.
        let named = self
            .frames
            .iter()
            .rposition(|frame| !frame.starts_with('['))
            .map(|at| (&*self.frames[at], self.frames.len() - at));
        named.is_some_and(|(name, from_end)| {
            (ROOTS.contains(&name) && from_end <= 2)
                || (name.starts_with("__libc_start_main") && from_end == 2)
        })
    }
}

/// How many samples passed a check.
#[derive(Debug, Default)]
pub struct Score {
    passed: usize,
    total: usize,
    first_failure: Option<ShownSample>,
}

impl Score {
    /// Checks each sample.
    pub fn of<'a>(
        samples: impl IntoIterator<Item = &'a ShownSample>,
        check: impl Fn(&ShownSample) -> bool,
    ) -> Self {
        let mut score = Self::default();
        for sample in samples {
            score.total += 1;
            if check(sample) {
                score.passed += 1;
            } else {
                score.first_failure.get_or_insert_with(|| sample.clone());
            }
        }
        score
    }

    /// The share that passed, from 0 to 100.
    pub fn percent(&self) -> f64 {
        100.0 * self.passed as f64 / self.total as f64
    }

    /// Fails the test unless there were enough samples, and at least `percent` of them passed.
    #[track_caller]
    pub fn require(&self, percent: f64, case: impl std::fmt::Debug) {
        println!("{case:?}: {} of {} samples", self.passed, self.total);
        assert!(self.total >= 20 && self.percent() >= percent, "{case:?}: wanted {percent}%, got {self:#?}");
    }
}
