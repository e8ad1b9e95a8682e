//! The manual's commands work, and its links lead somewhere.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use jitperf_tests::{Chain, Run, Scratch, ShownSample, built, project};

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(project("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.chain(["README.md", "examples/README.md"].map(project));
    pages
        .filter(|path| path.extension().unwrap() == "md")
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

fn shell_blocks(page: &str) -> impl Iterator<Item = &str> {
    page.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap())
}

#[test]
fn the_page_on_converting_runs_from_top_to_bottom() {
    let scratch = Scratch::new();
    fs::write(scratch.path("app.js"), "let x = 0; for (let i = 0; i < 1e8; i++) x ^= i;").unwrap();
    symlink(built("jitperf"), scratch.path("jitperf")).unwrap();
    let page = fs::read_to_string(project("docs/commands.md")).unwrap();
    // `check` may well find a fault in a real run, such as stacks that are cut short.
    let script =
        shell_blocks(&page).collect::<String>().replace("check perf.data", "check perf.data || test $? = 1");
    let printed = scratch.command("sh").args(["-ec", &format!("PATH=$PWD:$PATH\n{script}")]).succeed();
    assert!(printed.contains("app.js:1") && printed.contains("jitperf equals"), "{printed:.2000}");
}

#[test]
fn the_demo_ends_with_the_table_and_leaves_whole_stacks_and_a_flame_graph() {
    let scratch = Scratch::new();
    // All is built by now. A second build with other features would replace files under the other tests.
    symlink("/bin/true", scratch.path("cargo")).unwrap();
    let printed =
        scratch.command("sh").args(["-c", "PATH=$PWD:$PATH; $0"]).arg(project("scripts/demo")).succeed();
    let (table, paths) = printed.rsplit_once("\n\n").unwrap();
    assert!(table.contains("jit      toy::mix") && paths.contains("flame graph: perf.data.svg"), "{printed}");
    let stacks = scratch.jitperf(&["report", "--format", "folded"]).succeed();
    Chain::new(&["toy::mix", "toy::block", "toy::checksum"])
        .score(&ShownSample::from_folded(&stacks))
        .require(100.0, "demo");
    assert!(fs::read_to_string(scratch.path("perf.data.svg")).unwrap().contains("toy::"));
}

#[test]
fn every_flag_in_a_command_exists() {
    let scratch = Scratch::new();
    let mut checked = 0;
    for (path, page) in pages() {
        for line in shell_blocks(&page).flat_map(str::lines) {
            let mut words = line.split_whitespace().skip_while(|word| !word.ends_with("jitperf")).skip(1);
            let Some(command) =
                words.next().filter(|_| !line.contains("-m jitperf") && !line.contains("jitperf)"))
            else {
                continue;
            };
            let help = scratch.jitperf(&[command, "--help"]).succeed();
            assert!(help.contains("Examples:"), "{command} has no examples");
            for flag in words
                .take_while(|word| !["--", "#", "|", "&&"].contains(word))
                .filter(|word| word.starts_with('-'))
            {
                assert!(help.contains(&format!(" {flag}")), "{path:?}: {line}");
                checked += 1;
            }
        }
    }
    assert!(checked > 20);
}

#[test]
fn every_link_and_every_named_source_file_exists() {
    for (path, page) in pages() {
        for link in page.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap()) {
            assert!(
                link.contains("://") || path.with_file_name(link).exists() || link.is_empty(),
                "{path:?}: {link}"
            );
        }
        let in_backticks = page.split('`').skip(1).step_by(2);
        in_backticks
            .filter(|text| text.contains("/src/") && text.ends_with(".rs") && !text.contains(' '))
            .for_each(|file| drop(project(file)));
    }
}
