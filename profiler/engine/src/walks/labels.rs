//! Names the frames that run no code, such as `[task checkout]` and `[GIL]`.
//!
//! A program may give each of a million tasks a name of its own. So only the first few names of one form are kept as they
//! are, and the later ones become that form: `request-*`.

use jitperf_code::text::without_numbers;
use jitperf_sampler::Label;
use rustc_hash::{FxHashMap, FxHashSet};

const MOST_NAMES_OF_A_FORM: usize = 16;
/// Further forms become `*`.
const MOST_FORMS: usize = 256;

/// By their form, the names that are kept.
#[derive(Default)]
pub(super) struct LabelNames(FxHashMap<String, FxHashSet<String>>);

impl LabelNames {
    pub(super) fn frame_name(&mut self, label: &Label) -> String {
        if label.name.is_empty() {
            return format!("[{}]", label.kind);
        }
        format!("[{} {}]", label.kind, self.bounded(&label.name))
    }

    fn bounded(&mut self, name: &str) -> String {
        let form = without_numbers(name);
        if self.0.len() == MOST_FORMS && !self.0.contains_key(&form) {
            return "*".to_owned();
        }
        let kept = self.0.entry(form.clone()).or_default();
        if kept.len() < MOST_NAMES_OF_A_FORM {
            kept.insert(name.to_owned());
        }
        if kept.contains(name) { name.to_owned() } else { form }
    }
}

#[test]
fn names_do_not_grow_with_the_number_of_tasks() {
    let mut names = LabelNames::default();
    let mut name = |name: String| names.frame_name(&Label { id: 0, kind: "task".into(), name });
    let numbered: FxHashSet<_> = (0..1000).map(|number| name(format!("worker{number} of /a"))).collect();
    assert_eq!(numbered.len(), MOST_NAMES_OF_A_FORM + 1);
    assert!(numbered.contains("[task worker3 of /a]") && numbered.contains("[task worker* of /a]"));
    assert_eq!(without_numbers("GET f81d4fae-7dec-abcd-a765-00a0c91e6bf6"), "GET *-*-*-*-*");

    let unlike: FxHashSet<_> = (1..1000).map(|length| name("x".repeat(length))).collect();
    assert!(unlike.len() == MOST_FORMS && unlike.contains("[task *]"));
    assert_eq!(name(String::new()), "[task]");
}
