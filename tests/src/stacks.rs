/// A sample as a viewer shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sample {
    /// The process.
    pub pid: u32,
    /// The time in nanoseconds.
    pub time: u64,
    /// The address of the leaf, as the viewer gives it.
    pub address: u64,
    /// The functions' names, leaf first.
    pub frames: Vec<String>,
}

impl Sample {
    /// Reads the output of `perf script --ns -F pid,time,ip,sym`.
    pub(crate) fn parse(script: &str) -> Vec<Self> {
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

    /// Whether frames whose names contain those of `chain`, leaf first, appear in that order.
    pub fn has_chain(&self, chain: &[&str]) -> bool {
        let mut frames = self.frames.iter();
        chain.iter().all(|name| frames.any(|frame| frame.contains(name)))
    }
}

/// How many samples passed a check.
#[derive(Debug, Default)]
pub struct Score {
    passed: usize,
    total: usize,
    first_failure: Option<Sample>,
}

impl Score {
    /// Checks each sample.
    pub fn of<'a>(samples: impl IntoIterator<Item = &'a Sample>, check: impl Fn(&Sample) -> bool) -> Self {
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

    /// Of the samples in `chain[0]`, those that show all of `chain`. They must be a tenth of all samples,
    /// so that a leaf without a name cannot slip through.
    #[track_caller]
    pub fn chain(samples: &[Sample], chain: &[&str]) -> Self {
        let score =
            Self::of(samples.iter().filter(|sample| sample.has(chain[0])), |sample| sample.has_chain(chain));
        assert!(
            score.total * 10 >= samples.len(),
            "{} of {} samples name {}",
            score.total,
            samples.len(),
            chain[0]
        );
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
