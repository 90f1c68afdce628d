//! Modules that cannot be run, or that break the ABI.

use crate::site::{Site, assert_mentions, guest};

fn check(module: impl AsRef<[u8]>, flags: &str, phrases: &[&str]) {
    let site = Site::with_input("a\nb\n");
    site.write("bad.wasm", module);
    assert_mentions(&site.fail(&format!("bad.wasm {flags}")), phrases);
}

fn check_text(text: &str, phrases: &[&str]) {
    check(wat::parse_str(text).unwrap(), "", phrases);
}

/// A map that emits `count` entries from address 64, over the bytes from address 0.
fn emitting(len: u32, count: u32, entry: [u32; 4], bytes: &str) -> Vec<u8> {
    let entry: String = entry.map(u32::to_le_bytes).as_flattened().iter().map(|byte| format!("\\{byte:02x}")).collect();
    wat::parse_str(format!(
        r#"(module
            (import "wasmill_v1" "emit" (func $emit (param i32 i32 i32 i32 i32 i32)))
            (memory (export "memory") 1)
            (data (i32.const 0) "{bytes}") (data (i32.const 64) "{entry}")
            (func (export "map")
                (call $emit (i32.const 0) (i32.const {len}) (i32.const 64) (i32.const {count}) (i32.const 0) (i32.const 0))))"#
    ))
    .unwrap()
}

#[test]
fn a_file_that_is_not_webassembly_is_refused() {
    check("#!/bin/sh\n", "", &["bad.wasm is not a WebAssembly module"]);
    check("", "", &["bad.wasm is not a WebAssembly module"]);
    check(&std::fs::read(guest("sort")).unwrap()[..5000], "", &["bad.wasm is not valid WebAssembly"]);
    check(b"\0asm\x0d\0\x01\0", "", &["bad.wasm is a WebAssembly component"]);
    assert_mentions(&Site::with_input("").fail("missing.wasm"), &["missing.wasm: No such file"]);
}

#[test]
fn a_missing_export_is_named() {
    check_text("(module)", &["bad.wasm exports neither `map`", "`_start`"]);
    check_text(r#"(module (func (export "reduce")))"#, &["bad.wasm does not export a `map` function"]);
    check_text(r#"(module (func (export "map") (param i32)))"#, &["`map` that is not a function with no parameters"]);
    let no_memory = r#"(module (import "wasmill_v1" "fail" (func (param i32 i32))) (func (export "map")))"#;
    check_text(no_memory, &["does not export its `memory`"]);
    assert_mentions(
        &Site::with_input("").fail("@sort --reducer @wordcount"),
        &["wordcount.wasm does not export a `reduce`"],
    );
}

#[test]
fn an_unknown_import_is_named() {
    let importing =
        |import: &str| format!(r#"(module (import {import}) (memory (export "memory") 1) (func (export "map")))"#);
    check_text(&importing(r#""env" "system" (func)"#), &["bad.wasm imports `system` from `env`"]);
    check_text(&importing(r#""wasmill_v9" "read" (func)"#), &["built for the ABI wasmill_v9"]);
    check_text(&importing(r#""wasmill_v1" "read" (func)"#), &["bad.wasm", "incompatible import type", "read"]);
}

#[test]
fn a_module_written_by_hand_runs() {
    let site = Site::with_input("");
    site.write("hand.wasm", emitting(4, 1, [0, 2 << 2 | 1, 2, 2 << 2 | 2], "hi\\15\\07"));
    assert_eq!(site.run("hand.wasm"), "hi\t7\n");
}

#[test]
fn a_malformed_batch_is_refused() {
    let key = 1 << 2 | 1;
    for (module, rule) in [
        (emitting(70_000, 1, [0, key, 0, 0], ""), "outside the module's memory"),
        (emitting(4, u32::MAX, [0, key, 0, 0], ""), "outside the module's memory"),
        (emitting(4, 1, [4, key, 0, 0], ""), "points outside the batch"),
        (emitting(4, 1, [0, key, u32::MAX, key], ""), "points outside the batch"),
        (emitting(4, 1, [0, 0, 0, 0], ""), "neither bytes nor tagged"),
        (emitting(4, 1, [0, 1 << 2 | 2, 0, 0], "\\77"), "unknown tag"),
        (emitting(4, 1, [0, key, 0, 1 << 2 | 3], "\\7c"), "wrong header"),
    ] {
        for flags in ["", "--reducers 0"] {
            check(&module, flags, &["malformed batch", rule]);
        }
    }
}

#[test]
fn a_trap_at_start_up_is_the_tenants() {
    check_text(r#"(module (func $boom unreachable) (start $boom) (func (export "map")))"#, &["trapped", "boom"]);
    let outside = r#"(module (memory 1) (data (i32.const 70000) "x") (func (export "map")))"#;
    check_text(outside, &["the map function trapped: out of bounds memory access"]);
}
