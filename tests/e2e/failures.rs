//! A failure names its file, its record and its function.

use crate::site::{Site, assert_mentions, lines};

#[test]
fn a_panic_gives_its_message_line_and_stack() {
    // Far into the file, past the first split and the first batch.
    let site = Site::new();
    site.write("in/a", "fine\n");
    site.write("in/b", lines(500_000, |number| if number == 444_443 { "panic\r".into() } else { "fine\r".into() }));
    for flags in ["", "--order total --reducers 4000"] {
        let message = site.fail(&format!(":obey {flags}"));
        assert_mentions(&message, &["in/b, line 444444: the map function failed: panicked at src/lib.rs:"]);
        assert_mentions(&message, &["the sky fell on 7", "record: \"panic\"", "stack:  probe::explode"]);
    }
}

#[test]
fn a_panic_while_the_job_is_put_together_has_its_message() {
    assert_mentions(&Site::with_input("").fail(":unknown"), &["there is no job \"unknown\""]);
}

#[test]
fn an_error_from_a_question_mark_reaches_the_user() {
    let message = Site::with_input("a\nerror\n").fail(":obey");
    assert_mentions(&message, &["in, line 2: the map function failed: \"error\" is not a valid u8"]);
    let message = Site::with_input("u1,17\n").fail("@sessions");
    assert_mentions(&message, &["in, line 1", "expected 2 fields separated by '\\t', and found 1"]);
}

#[test]
fn a_failure_after_the_map_names_its_key() {
    let site = Site::with_input("a\t1\nb\t1\nc\tx\n");
    assert_mentions(&site.fail(":failing-reduce"), &["key \"b\": the reduce function failed: b is not allowed"]);
    assert_mentions(&site.fail(":failing-combine"), &["key \"b\": the combine function failed: b is not allowed"]);
    assert_mentions(&site.fail(":own-sum --combiner none"), &["key \"c\"", "\"x\" is not a valid i64"]);
}

#[test]
fn a_reduce_that_has_read_past_its_group_still_names_its_key() {
    // The group is the task's last, or ends a batch, or lies on either side of that.
    assert_mentions(&Site::with_input("a\nb\n").fail(":failing-reduce"), &["key \"b\""]);
    for before in 1022..1026 {
        let site = Site::with_input(format!("{}b\nc\n", "a\n".repeat(before)));
        assert_mentions(&site.fail(":failing-reduce"), &["key \"b\""]);
    }
}

#[test]
fn a_combiners_exit_is_not_taken_for_its_mappers() {
    let site = Site::with_input("a\n".repeat(400_000));
    let exiting = r#"(module (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
        (memory (export "memory") 1) (func (export "combine") (call $exit (i32.const 0))))"#;
    site.write("exit.wasm", wat::parse_str(exiting).unwrap());
    let message = site.fail("@stream --param MODE=cat --combiner exit.wasm");
    assert_mentions(&message, &["the combine function exited with status 0"]);
}

#[test]
fn far_into_a_file_lines_are_counted_from_an_offset() {
    use std::os::unix::fs::FileExt;
    // Sparse, with a line of zeros every 100 MiB.
    let site = Site::with_input("");
    let file = std::fs::File::options().write(true).open(site.path("in")).unwrap();
    (1..22).for_each(|line| file.write_all_at(b"\n", line * (100 << 20)).unwrap());
    file.write_all_at(b"\npanic\n", 2176 << 20).unwrap();
    assert_mentions(&site.fail(":obey --reducers 0"), &["in, line 1 from byte 2281701377"]);
}

#[test]
fn a_failure_can_be_had_as_json() {
    let output = Site::with_input("a\npanic\n").command(":obey --json").output().unwrap();
    let told: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &told["failure"]["function"]), (Some(1), &"map".into()));
    assert_eq!(told["failure"]["place"]["first_line"], 2);
}

#[test]
fn a_tenants_text_cannot_drive_the_terminal() {
    let site = Site::with_input("chatter\n");
    let log = String::from_utf8(site.succeed(":obey").stderr).unwrap();
    assert!(log.contains("line 99 \\u{1b}[2J") && !log.contains('\x1b'), "{log}");
}
