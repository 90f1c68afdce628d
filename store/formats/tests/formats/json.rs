//! JSON Lines.

use proptest::prelude::*;
use serde_json::Value;
use wasmill_model::format::Format::Jsonl;

use crate::{case, seeded, utf16};

#[test]
fn blank_lines_are_passed_over() {
    let text = "\n{\"a\": 1}\r\n \t\r\n { }\n\n{\"b\":[true,null,-2.5e0],\"a\":{\"\\u00e9\":\"\\n\"}}";
    let rows = [r#"{"a":1}"#, "{}", r#"{"b":[true,null,-2.5],"a":{"é":"\n"}}"#];
    for content in [text.into(), format!("\u{feff}{text}").into_bytes(), utf16(text, u16::to_le_bytes)] {
        case(Jsonl, content).gives(&rows);
    }
}

#[test]
fn numbers_keep_their_digits() {
    let numbers = "[18446744073709551615,-9223372036854775808,0.1,1.0,NaN,-Infinity]";
    case(Jsonl, format!(r#"{{"n":{numbers}}}"#)).gives(&[format!(r#"{{"n":{numbers}}}"#)]);
    case(Jsonl, r#"{"id":123456789012345678901234567890}"#).gives(&[r#"{"id":"123456789012345678901234567890"}"#]);
}

#[test]
fn a_broken_line_is_refused_with_its_number() {
    let deep = format!("{{\"a\":{}", "[".repeat(100_000));
    for (bad, cause) in [
        (&br#"{"a":1"#[..], "ends before its object does"),
        (br#"{"a":1},"#, "trailing characters at its byte 8"),
        (br#"{'a':1}"#, "not JSON"),
        (br#"[{"a":1}]"#, "opens an array"),
        (b"7", "not an object"),
        (b"{\"a\":\"\xe9\"}", "--encoding"),
        (deep.as_bytes(), "line 3"),
    ] {
        let file = case(Jsonl, [b"{\"a\":1}\n\n", bad, b"\n{}"].concat());
        file.fails(&["line 3:", cause]);
        file.columns(&["b"]).fails(&["line 3:", cause]);
    }
}

#[test]
fn a_column_that_an_object_lacks_is_null_or_its_folders() {
    let file = case(Jsonl, "{\"a\":1,\"b\":2,\"a\":3}\n{\"day\":7}").named("day=5/a");
    file.gives(&[r#"{"b":2,"a":3,"day":"5"}"#, r#"{"day":7}"#]);
    file.columns(&["day", "a"]).gives(&[r#"{"day":"5","a":3}"#, r#"{"day":7,"a":null}"#]);
}

fn any_object() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        any::<i32>().prop_map(|it| Value::from(f64::from(it) / 8.0)),
        "(?s).{0,9}".prop_map(Value::from),
    ];
    let object = |inner| prop::collection::btree_map("[ab\"\0é]{0,2}", inner, 0..4).prop_map(Value::from_iter);
    let nested = scalar.prop_recursive(3, 12, 3, move |inner| {
        prop_oneof![prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from), object(inner)]
    });
    object(nested.boxed())
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn no_size_changes_the_objects(objects in prop::collection::vec(any_object(), 0..12), split in 1u64..200, batch in 1usize..300) {
        let read = case(Jsonl, String::from_iter(objects.iter().map(|it| format!("{it}\n")))).read(split, batch).unwrap();
        prop_assert_eq!(Vec::from_iter(read.iter().map(|row| serde_json::from_slice::<Value>(row).unwrap())), objects);
    }
}
