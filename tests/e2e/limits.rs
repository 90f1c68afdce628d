//! Guests that never stop, and the flags that bound them.

use std::time::{Duration, Instant};

use crate::site::{Site, assert_mentions};

/// Under the default limits, on a kilobyte whose third line is `order`.
fn check_ends(job: &str, order: &str, phrases: &[&str]) {
    let site = Site::with_input(format!("one\ntwo\n{order}\n{}", "more\n".repeat(200)));
    site.write("side", "");
    let module = job.starts_with("(module").then(|| site.write("job.wasm", wat::parse_str(job).unwrap()));
    let started = Instant::now();
    let message = site.fail(&format!("{} --file side", module.map_or(job, |()| "job.wasm")));
    assert!(started.elapsed() < Duration::from_secs(10), "{order} took {:?}", started.elapsed());
    assert_mentions(&message, phrases);
}

#[test]
fn a_loop_runs_out_of_fuel() {
    check_ends(":obey", "loop", &["in, line 3: the map function used all its 2.0G of fuel", "--fuel"]);
    for body in [
        "",
        "(memory.fill (i32.const 0) (i32.const 1) (i32.const 65536))",
        "(drop (memory.grow (i32.const 0)))",
        "(drop (memory.grow (i32.const 1)))",
        "(drop (table.grow (ref.null func) (i32.const 0)))",
    ] {
        let module =
            format!(r#"(module (memory 1 1) (table 1 funcref) (func (export "_start") (loop {body} (br 0))))"#);
        check_ends(&module, body, &["--fuel"]);
    }
}

#[test]
fn sleep_takes_no_real_time_but_burns_fuel() {
    check_ends("@stream --param MODE=obey", "sleep", &["in, lines 1 to", "--fuel"]);
}

#[test]
fn calls_to_the_host_burn_fuel() {
    check_ends("@stream --param MODE=obey", "stat", &["--fuel"]);
    check_ends("@stream --param MODE=obey", "open", &["more than 250 files open"]);
    let long_path = r#"(module
        (import "wasi_snapshot_preview1" "path_unlink_file" (func $unlink (param i32 i32 i32) (result i32)))
        (memory (export "memory") 2000)
        (func (export "_start") (loop (drop (call $unlink (i32.const 3) (i32.const 0) (i32.const 100000000))) (br 0))))"#;
    check_ends(long_path, "", &["--fuel"]);
    check_ends(":obey", "log", &["--fuel", "raise --max-log"]);
}

#[test]
fn recursion_overflows_the_stack() {
    check_ends(":obey", "recurse", &["in, line 3: the map function overflowed its stack", "probe::descend"]);
    check_ends(":obey", "recurse with arrays", &["in, line 3", "overflowed the stack in its own memory"]);
}

#[test]
fn allocation_meets_the_quota() {
    check_ends(":obey", "allocate", &["in, line 3", "of memory; raise --memory"]);
    let memories = r#"(module (memory 5000) (memory 5000) (func (export "_start")))"#;
    check_ends(memories, "", &["--memory"]);
    check_ends(r#"(module (table 100000000 funcref) (func (export "_start")))"#, "", &["--memory"]);
}

#[test]
fn writing_meets_a_cap() {
    check_ends(":obey --reducers 0", "write big", &["in, line 3", "raise --max-output"]);
    check_ends(":obey", "write big", &["in, line 3", "raise --max-scratch"]);
    check_ends("@stream --param MODE=obey", "write big", &["raise --max-scratch"]);
    check_ends("@stream --param MODE=obey", "unending line", &["longer than the limit of 128 MiB"]);
    // Small records cost more fuel than disk.
    check_ends(":obey", "write", &["in, line 3", "raise --fuel"]);
    check_ends(":obey --combiner count", "write", &["raise --fuel"]);
    check_ends("@stream --param MODE=obey", "write", &["raise --fuel"]);
    check_ends(":obey", "counters", &["more than 1000 counters; raise --max-counters"]);
    check_ends(":obey", "outputs", &["more than 256 named outputs"]);
}

#[test]
fn each_limit_has_a_flag_that_its_error_names() {
    let site = Site::with_input("a\t1\nb\t2\n");
    for (flag, low, high) in [
        ("--fuel", "1000", "1G"),
        ("--memory", "100KB", "64MB"),
        ("--max-output", "5", "1KB"),
        ("--max-scratch", "5", "1KB"),
        ("--max-counters", "1", "2"),
    ] {
        assert_mentions(&site.fail(&format!(":list {flag} {low} -o other")), &[&format!("raise {flag}")]);
        assert_eq!(site.run(&format!(":list {flag} {high}")), "a\t1\nb\t2\n");
    }
    assert_mentions(&site.fail(":list --memory 1000TB -o other"), &["no node has more", "lower --memory"]);
}

#[test]
fn the_default_fuel_covers_a_slow_start_for_each_file() {
    let site = Site::new();
    (0..20).for_each(|number| site.write(format!("in/{number}"), "line"));
    let slow = r#"(module (func (export "_start") (local i32)
        (loop (br_if 0 (i32.ne (local.tee 0 (i32.add (local.get 0) (i32.const 1))) (i32.const 30000000))))))"#;
    site.write("slow.wasm", wat::parse_str(slow).unwrap());
    assert!(site.summary("slow.wasm")["fuel"].as_u64() > Some(4_000_000_000));
}

#[test]
fn a_long_log_is_cut_and_the_job_goes_on() {
    let log = String::from_utf8(Site::with_input("chatter").succeed(":obey --max-log 30").stderr).unwrap();
    assert_mentions(&log, &["line 1 ", "were dropped; raise --max-log"]);
    assert!(!log.contains("line 2"));
}

#[test]
fn a_timeout_is_retried_and_then_names_its_flag() {
    let message = Site::with_input("loop").fail(":obey --fuel 1000T --timeout 500ms");
    assert_mentions(&message, &["warning: trying again", "map task failed 4 times: in: ", "500ms; raise --timeout"]);
}
