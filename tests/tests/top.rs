//! `jitperf top`, in a terminal that tmux provides and without one.

use std::fs;

use jitperf_tests::{Background, Run, Scratch, built, process_status, wait_for};

/// A tmux server of the test's own.
struct Terminal<'a>(&'a Scratch);

impl<'a> Terminal<'a> {
    /// A missing tmux must fail here, and not again when the terminal is dropped.
    fn new(scratch: &'a Scratch) -> Self {
        scratch.command("tmux").arg("-V").succeed();
        Self(scratch)
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        let mut command = self.0.command("tmux");
        command
            .env_remove("TMUX")
            .env("SHELL", "/bin/sh")
            .args(["-u", "-f", "/dev/null", "-S"])
            .arg(self.0.path("tmux"));
        String::from_utf8(command.args(arguments).finish().stdout).unwrap()
    }

    /// Presses keys, and waits for a screen.
    #[track_caller]
    fn after(&self, keys: &[&str], is_expected: impl Fn(&str) -> bool) -> String {
        self.tmux(&[&["send-keys"], keys].concat());
        wait_for(|| Some(self.tmux(&["capture-pane", "-p"])).filter(|screen| is_expected(screen)))
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        eprintln!("{}", self.tmux(&["capture-pane", "-p"]));
        self.tmux(&["kill-server"]);
    }
}

fn samples(screen: &str) -> u64 {
    screen.split(" samples").next().and_then(|text| text.rsplit(' ').next()?.parse().ok()).unwrap_or(0)
}

fn row(screen: &str, index: usize) -> &str {
    screen.lines().nth(2 + index).unwrap_or_default()
}

#[test]
fn the_keys_choose_open_pause_reset_and_quit() {
    let scratch = Scratch::new();
    let program = "console.log('hello'); function hot() { let x = 1; for (let i = 0; i < 1e5; i++) x = (x * 31 + i) % 1000003; return x; }
        function caller() { return hot() + 1; } for (;;) caller();";
    fs::write(scratch.path("app.js"), program).unwrap();
    let top = built("jitperf").display().to_string();
    let script = format!(
        "stty -g >before; '{top}' top -F 499 --interval 200ms -- node app.js; echo status $?; stty -g >after; cat"
    );
    let terminal = Terminal::new(&scratch);
    terminal.tmux(&["new-session", "-d", "-x", "110", "-y", "50", &script]);

    let screen =
        terminal.after(&[], |screen| row(screen, 0).contains(" hot  (app.js:1)") && samples(screen) > 500);
    assert!(!screen.contains("hello"));
    terminal.after(&["Enter"], |screen| {
        screen.starts_with("Callers of hot") && row(screen, 0).contains("caller")
    });
    terminal.after(&["Left", "a"], |screen| row(screen, 0).contains("JS:*hot"));
    terminal.after(&["a", "s"], |screen| screen.contains(" hot  (") && !row(screen, 0).contains(" hot  ("));

    let paused = terminal
        .after(&["s", "p"], |screen| screen.starts_with("PAUSED") && row(screen, 0).contains(" hot  ("));
    std::thread::sleep(std::time::Duration::from_millis(600));
    assert_eq!(terminal.after(&[], |_| true), paused);
    let second = row(&paused, 1)[34..].split("  ").next().unwrap();
    terminal.after(&["Down", "Enter"], |screen| screen.contains(&format!("Callers of {second}")));
    terminal.after(&["Left", "p"], |screen| !screen.contains("PAUSED") && samples(screen) > samples(&paused));
    terminal.after(&["r"], |screen| (1..samples(&paused)).contains(&samples(screen)));

    let end = terminal.after(&["q"], |screen| screen.contains("status 0"));
    assert!(end.starts_with("hello") && end.contains(" hot  (") && !end.contains("q quit"), "{end}");
    let settings =
        wait_for(|| fs::read_to_string(scratch.path("after")).ok().filter(|text| !text.is_empty()));
    assert_eq!(settings, fs::read_to_string(scratch.path("before")).unwrap());
}

#[test]
fn it_ends_with_its_terminal() {
    let scratch = Scratch::new();
    let terminal = Terminal::new(&scratch);
    terminal.tmux(&[
        "new-session",
        "-d",
        &format!("echo $$ >pid; exec '{}' top -- sleep 100", built("jitperf").display()),
    ]);
    terminal.after(&[], |screen| screen.contains("q quit"));
    drop(terminal);
    let pid = fs::read_to_string(scratch.path("pid")).unwrap().trim().parse().unwrap();
    wait_for(|| process_status(pid).is_none_or(|fields| fields[0] == "Z").then_some(()));
}

#[test]
fn without_a_terminal_it_prints_a_table_for_each_interval() {
    let scratch = Scratch::new();
    let vm = Background::start(scratch.command(built("example-vm")).args(["--rounds", "100000000"]));
    jitperf_tests::let_run(vm.pid());
    let tables =
        scratch.jitperf(&["top", "--interval", "0.5", "-d", "2", "-p", &vm.pid().to_string()]).succeed();
    assert!(tables.matches("jit      toy::squeeze").count() >= 2 && !tables.contains('\x1b'), "{tables}");
}
