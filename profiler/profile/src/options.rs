use std::path::PathBuf;

/// How to read a recording. Start from `Options::default()`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Dumps and perf maps to use in place of, or besides, those that the recording names.
    pub dumps: Vec<PathBuf>,
    /// A directory that stands for `/` of the recorded machine.
    pub symfs: Option<PathBuf>,
    /// Leaves registers and stack copies in the samples, for perf to unwind.
    pub keep_stacks: bool,
    /// Called now and then with the current step and how much of it is done, from 0 to 1.
    pub progress: Option<fn(&str, f64)>,
}
