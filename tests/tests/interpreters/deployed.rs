//! The built-in runtimes as they are deployed: with threads, embedded, behind a server, and in versions that we do not know.

use std::fs;

use jitperf_tests::{Background, Run, Scratch, wait_for};

use crate::{Recorded, installed, program};

#[test]
fn each_ruby_thread_has_its_own_frames() {
    for ruby in ["ruby".into(), installed("ruby")] {
        let command = [ruby.into_os_string(), program("threads.rb").into(), "1.5".into()];
        let recorded = Recorded::of(&Scratch::new(), &["--wall"], &command);
        recorded.require(0, &["sleeper", "block in sleeper", "nap"]);
        let threads_with = |name| {
            let samples = recorded.samples.iter().filter(|sample| sample.has(name));
            std::collections::BTreeSet::from_iter(samples.map(|sample| sample.thread))
        };
        let threads = ["rb::first_work", "rb::second_work", "rb::nap"].map(threads_with);
        assert!(threads.iter().all(|threads| threads.len() == 1), "{threads:?}");
        assert!(threads[0] != threads[1] && threads[1] != threads[2] && threads[0] != threads[2]);
    }
}

#[test]
fn an_embedded_lua_has_its_frames_among_the_hosts() {
    let scratch = Scratch::new();
    let host = scratch.compile(
        "tests/programs/interpreters/embed_lua.c",
        &["-pthread", "-I/usr/include/lua5.4", "-llua5.4"],
    );
    let recorded = Recorded::of(&scratch, &[], &[host]);
    recorded.require(25, &["host_calls", "called", "native_sort", "call_compare", "compare", "work"]);
    recorded.require(25, &["host_resumes", "resumed", "work"]);
    assert_eq!(
        [recorded.count(&["host_calls", "resumed"]), recorded.count(&["host_resumes", "called"])],
        [0, 0]
    );
}

#[test]
fn a_function_without_a_name_is_called_by_its_file_and_line() {
    let cases = [
        ("lua5.4", "app.lua", "\npcall(function() for i = 1, 6e7 do end end)", "<app.lua:2>"),
        ("php", "app.php", "<?php\n(function () { for ($i = 0; $i < 6e7; $i++); })();", "<app.php:2>"),
    ];
    for (interpreter, file, source, name) in cases {
        let scratch = Scratch::new();
        fs::write(scratch.path(file), source).unwrap();
        Recorded::of(&scratch, &[], &[interpreter, file]).require(50, &[name]);
    }
}

/// Without opcache, each request compiles its script to the addresses that the last request's had.
#[test]
fn php_fpms_workers_have_the_functions_of_each_request() {
    let scratch = Scratch::new();
    let socket = scratch.path("socket");
    let settings = format!(
        "[global]\nerror_log = /dev/stderr\n[pool]\nlisten = {}\npm = static\npm.max_children = 2\n",
        socket.display()
    );
    fs::write(scratch.path("fpm.conf"), settings).unwrap();
    for name in ["one", "two"] {
        let source = format!(
            "<?php function {name}() {{ for ($i = 0; $i < 1e7; $i++); }}\n{name}(); echo 'from {name}';"
        );
        fs::write(scratch.path(format!("{name}.php")), source).unwrap();
    }
    let server = ["record", "--", "/usr/sbin/php-fpm8.2", "-n", "-F", "-R", "-y", "fpm.conf"];
    scratch.command("php").arg("-v").succeed();
    let recorder = Background::start(&mut scratch.jitperf(&server));
    wait_for(|| socket.exists().then_some(()));
    for name in ["one", "two", "two", "one", "one", "two"].repeat(3) {
        let mut request = scratch.command("cgi-fcgi");
        request.args(["-bind", "-connect"]).arg(&socket).env("REQUEST_METHOD", "GET");
        let answer = request.env("SCRIPT_FILENAME", scratch.path(format!("{name}.php"))).succeed();
        assert!(answer.ends_with(&format!("from {name}")), "{answer}");
    }
    recorder.signal("QUIT");
    let recorded = Recorded::read(&scratch, String::from_utf8(recorder.finish().stderr).unwrap());
    recorded.require(20, &["{main}", "one"]);
    recorded.require(20, &["{main}", "two"]);
    assert!(recorded.samples.iter().all(|sample| !(sample.has("one.php") && sample.has("two.php"))));
}

#[test]
fn an_unknown_version_gets_native_stacks_and_a_warning() {
    let command = [installed("lua-5.5").into_os_string(), program("calls.lua").into(), "3000".into()];
    let recorded = Recorded::of(&Scratch::new(), &[], &command);
    assert!(recorded.summary.contains("gets no Lua frames: it is version 5.5."), "{}", recorded.summary);
    assert!(recorded.calls().is_empty());
    recorded.require(90, &["main", "luaV_execute"]);
}

#[test]
fn rdoc_prints_what_it_prints_alone() {
    let scratch = Scratch::new();
    let rdoc = "require 'rdoc'; text = File.read(RDoc::Markup::Parser.instance_method(:parse).source_location[0]); \
                puts Array.new(60) { RDoc::Markup::ToHtml.new(RDoc::Options.new).convert(text).size }.uniq";
    let recorded = Recorded::of(&scratch, &[], &["ruby", "-e", rdoc]);
    recorded.require(30, &["<main>", "convert"]);
    recorded.require_no_warning();
}

#[test]
fn luacheck_prints_what_it_prints_alone() {
    let modules = "LUA_PATH=;;/usr/share/lua/5.1/?.lua;/usr/share/lua/5.1/?/init.lua";
    let command = [
        "env",
        modules,
        "lua5.4",
        "/usr/bin/luacheck",
        "--no-cache",
        "--only",
        "0",
        "--",
        "/usr/share/lua/5.1/luacheck",
    ];
    let recorded = Recorded::of(&Scratch::new(), &[], &command);
    recorded.require(10, &["main chunk", "parser.parse", "lexer.next_token"]);
    recorded.require_no_warning();
}

#[test]
fn symfony_prints_what_it_prints_alone() {
    let scratch = Scratch::new();
    fs::copy(program("symfony.php"), scratch.path("index.php")).unwrap();
    let recorded = Recorded::of(&scratch, &[], &["sh", "-c", "for run in $(seq 20); do php index.php; done"]);
    recorded.require(5, &["{main}", r"Symfony\Component\HttpKernel\Kernel::handle", "Shop::listProducts"]);
}

#[test]
fn a_lua_function_gets_no_name_from_a_namesake_of_its_file() {
    let scratch = Scratch::new();
    let source = |name: &str| {
        format!("local function {name}()\n  for _ = 1, 5e7 do end\nend\nassert(require('move'))\n{name}()\n")
    };
    fs::create_dir(scratch.path("elsewhere")).unwrap();
    fs::write(scratch.path("job.lua"), source("real")).unwrap();
    fs::write(scratch.path("elsewhere/job.lua"), source("impostor")).unwrap();
    fs::write(
        scratch.path("move.c"),
        "int chdir(char *); int luaopen_move() { return chdir(\"elsewhere\"); }",
    )
    .unwrap();
    scratch.command("gcc").args(["-shared", "-fPIC", "-o", "move.so", "move.c"]).succeed();
    let recorded = Recorded::of(&scratch, &[], &["sh", "-c", "lua5.4 job.lua"]);
    // The function has no name while the two directories disagree, and its own once the process has ended.
    let (nameless, named) = (recorded.count(&["<job.lua:1>"]), recorded.count(&["real"]));
    assert!(2 * (nameless + named) > recorded.samples.len(), "{}", recorded.summary);
    assert_eq!(recorded.count(&["impostor"]), 0);
}
