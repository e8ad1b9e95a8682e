//! Keeps each process's runtimes in a pprof file. They are comments, which pprof hides since they start with `#`.

use std::collections::BTreeSet;

use jitperf_runtimes::RuntimeId;

/// Says that the comments list every runtime, so that a process without one has none.
const HEADING: &str = "# jitperf runtimes";
const ENTRY_PREFIX: &str = "# jitperf runtime ";

pub(super) fn comments(runtimes: impl Iterator<Item = (u32, RuntimeId)>) -> Vec<String> {
    let mut comments = vec![HEADING.to_owned()];
    comments.extend(runtimes.map(|(pid, runtime)| format!("{ENTRY_PREFIX}{pid} {}", runtime.as_str())));
    comments
}

/// Each pid with each of its runtimes. `None` for a file that does not list them, such as those of jitperf 0.2.0.
pub(super) fn in_comments(comments: &[&str]) -> Option<BTreeSet<(u32, RuntimeId)>> {
    let parse = |comment: &&str| {
        let (pid, id) = comment.strip_prefix(ENTRY_PREFIX)?.split_once(' ')?;
        Some((pid.parse().ok()?, jitperf_runtimes::with_id(id)?.id()))
    };
    comments.contains(&HEADING).then(|| comments.iter().filter_map(parse).collect())
}
