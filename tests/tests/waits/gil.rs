//! Waits for the GIL, and its holder.

use jitperf_stacks::State;

use crate::{Recording, python, row_with, seconds};

#[test]
fn the_share_of_waiting_for_the_gil_and_its_holder_are_true() {
    // Debian's interpreter is stripped.
    for interpreter in ["/usr/bin/python3".into(), python("3.9"), python("3.12"), python("3.15")] {
        let recording = Recording::of(&["--wall"], &interpreter, "gil.py", &["3"]);
        let report = recording.report(&[]);
        let context = format!("{}: {}{report}", interpreter.display(), recording.output);

        let samples = State::OF_THREADS.map(|state| recording.samples(state)).concat();
        let contending = Vec::from_iter(samples.iter().filter(|sample| sample.has("py::contend")));
        let waits =
            contending.iter().copied().filter(|sample| &*sample.frames.last().unwrap().function == "[GIL]");
        let share = seconds(waits) / seconds(contending.iter().copied());
        assert!((share - recording.output.trim().parse::<f64>().unwrap()).abs() < 0.05, "{share}, {context}");

        let holds = recording.samples(State::Holding);
        let by_hog = seconds(holds.iter().filter(|sample| sample.has("py::hog")));
        assert!(by_hog > 0.85 * seconds(&holds), "{context}");
        assert!(row_with(&report, "[GIL]  hog")[0] > 0.5, "{context}");
        let threads = recording.report(&["--by", "thread"]);
        assert!(
            threads.lines().any(|row| row.contains("contend") && row.contains("blocked for locks")),
            "{threads}"
        );
    }
}
