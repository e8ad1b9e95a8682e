//! What may make it unsafe to give a process a timer.

/// Two facts from a process's `status` file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Confinement {
    /// Whether a debugger or another tracer would see each signal.
    pub is_traced: bool,
    /// A filter may kill the process for a call of ours, and there is no way to ask it. Only the filters that the
    /// recorder has too are known to allow the calls. Before Linux 5.9, this is 0 or 1.
    pub seccomp_filters: u64,
}

impl Confinement {
    pub fn parse(status: &[u8]) -> Self {
        let number = |name: &[u8]| {
            let value = status.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(name))?;
            str::from_utf8(value).ok()?.trim().parse::<u64>().ok()
        };
        let has_seccomp = number(b"Seccomp:").is_some_and(|mode| mode != 0);
        Self {
            is_traced: number(b"TracerPid:").is_some_and(|pid| pid != 0),
            seccomp_filters: number(b"Seccomp_filters:").unwrap_or(0).max(has_seccomp.into()),
        }
    }
}

#[test]
fn old_and_new_kernels_tell_of_filters() {
    let new = Confinement::parse(b"Name:\t\xff\nTracerPid:\t7\nSeccomp:\t2\nSeccomp_filters:\t3\n");
    assert_eq!(new, Confinement { is_traced: true, seccomp_filters: 3 });
    let old = Confinement::parse(b"TracerPid:\t0\nSeccomp:\t2\n");
    assert_eq!(old, Confinement { is_traced: false, seccomp_filters: 1 });
    assert_eq!(Confinement::parse(b"Seccomp:\t0\n"), Confinement::default());
}
