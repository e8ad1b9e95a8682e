//! The flame graph, used in Chromium and in Firefox. The scenarios are in `tests/programs/flame_graph`.

use jitperf_tests::{Run, Scratch, built, project, tool};

const SLEEPER: &str = "import time
def call_backend(): time.sleep(0.1)
for _ in range(8): call_backend(); sum(range(500000))";

/// Runs the scenarios of one file in each browser.
#[track_caller]
fn browse(scratch: &Scratch, scenarios: &str) {
    for browser in ["chromium", "firefox"] {
        let mut node = scratch.command(tool("node-24/bin/node"));
        node.env("NODE_PATH", tool("puppeteer/node_modules")).env("JITPERF", built("jitperf"));
        node.arg(project("tests/programs/flame_graph/browse.js")).args([browser, scenarios]).succeed();
    }
}

#[test]
fn the_address_the_search_and_the_switches_lead_through_a_graph() {
    browse(&Scratch::new(), "navigation");
}

#[test]
fn waiting_time_and_comparisons_have_their_measured_figures() {
    browse(&Scratch::new(), "figures");
}

#[test]
fn the_graphs_of_real_programs_work_and_their_names_stay_text() {
    let scratch = Scratch::new();
    let mut django = scratch.jitperf(&["record", "-o", "django.data", "--"]);
    django.arg(tool("django/bin/python")).arg(project("tests/workloads/django_site.py")).arg("2").succeed();

    let include = format!("-I{}", project("capi/include").display());
    let program = scratch.compile("tests/programs/awkward_names.c", &[&include, "-pthread"]);
    scratch.jitperf(&["record", "--user-only", "-o", "awkward.data", "--"]).arg(program).succeed();

    let mut sleeper = scratch.jitperf(&["record", "--wall", "-o", "wall.data", "--"]);
    sleeper.arg(tool("python-3.13/bin/python3")).args(["-c", SLEEPER]).succeed();
    browse(&scratch, "recordings");
}
