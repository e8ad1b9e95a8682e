//! A FastAPI service with a slow await, a blocking call and a loop that computes.

use serde_json::Value;

use crate::{Recording, python_with_packages, row_with};

const TOTAL: usize = 0;
const AWAITING: usize = 1;
const RUNNING: usize = 2;
const BLOCKED: usize = 3;

#[test]
fn the_first_screen_has_each_endpoint_with_its_cause_and_its_time() {
    for event_loop in ["asyncio", "uvloop"] {
        let recording = Recording::of(&["--wall"], python_with_packages(), "service.py", &[event_loop, "6"]);
        let measured: Value = serde_json::from_str(&recording.output).unwrap();
        let screen = Vec::from_iter(recording.report(&[]).lines().take(24)).join("\n");
        for (endpoint, cause, column) in [
            ("orders", "query_database", AWAITING),
            ("legacy", "read_from_mainframe", BLOCKED),
            ("digest", "crunch", RUNNING),
        ] {
            let calls = format!("{endpoint} > {cause}");
            let times = row_with(&screen, &calls);
            let ratio = times[TOTAL] / measured[endpoint].as_f64().unwrap();
            assert!((0.9..1.1).contains(&ratio), "{event_loop}: {measured}\n{screen}");
            let mut others = [AWAITING, RUNNING, BLOCKED].into_iter().filter(|&other| other != column);
            assert!(others.all(|other| times[other] < times[column] / 5.0), "{event_loop}\n{screen}");
            assert!(recording.summary.contains(&calls), "{}", recording.summary);
        }
    }
}
