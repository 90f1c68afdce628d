//! Keys sort as their types do, and come back as they went.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Debug;

use proptest::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use wasmill_abi::{Field, text};
use wasmill_sdk::tagged::Writer;
use wasmill_sdk::{Encode, FromValue, Serde, SortedBy, Value};

#[derive(Clone, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
enum Event {
    Zero,
    Wrapped(i32),
    Pair(String, bool),
    Named { tags: Vec<u16>, by_name: BTreeMap<String, Option<i8>> },
}

struct Vector<'a>(&'a Json);

impl Encode for Vector<'_> {
    fn encode(&self, out: &mut Writer) {
        match self.0 {
            Json::Null => ().encode(out),
            Json::Bool(value) => value.encode(out),
            Json::Number(number) if number.is_u64() => number.as_u64().encode(out),
            Json::Number(number) => number.as_i64().encode(out),
            Json::String(value) => value.encode(out),
            Json::Array(items) => items.iter().map(Vector).collect::<Vec<_>>().encode(out),
            Json::Object(object) if let Some(item) = object.get("r") => Reverse(Vector(item)).encode(out),
            Json::Object(object) if let Some(item) = object.get("o") => {
                wasmill_sdk::object! { "o" => Vector(item) }.encode(out)
            }
            Json::Object(float) => float["f"].as_str().unwrap().parse::<f64>().unwrap().encode(out),
        }
    }
}

fn written(write: impl Fn(&mut Writer)) -> Vec<u8> {
    let mut buffer = vec![0; 1 << 16];
    let mut writer = Writer::new(&mut buffer, 0);
    write(&mut writer);
    assert!(writer.fits());
    let len = writer.at();
    buffer[..len].to_vec()
}

fn check<T: Encode + for<'a> FromValue<'a> + PartialOrd + Debug>(a: T, b: T) {
    let key = |key: &T| written(|out| key.encode(out));
    assert_eq!(key(&a).partial_cmp(&key(&b)), a.partial_cmp(&b), "{a:?} and {b:?}");
    assert_eq!(T::from_value(Field::tagged(&key(&a))).unwrap(), a);
    assert_eq!(T::from_value(Field::tagged(&written(|out| _ = b.encode_value(out)))).unwrap(), b);
}

fn event() -> impl Strategy<Value = Serde<Event>> {
    let named =
        (prop::collection::vec(0u16..300, 0..3), prop::collection::btree_map("[a\0]?", any::<Option<i8>>(), 0..3));
    let event = prop_oneof![
        Just(Event::Zero),
        any::<i32>().prop_map(Event::Wrapped),
        ("[ab\0]{0,2}", any::<bool>()).prop_map(|(text, flag)| Event::Pair(text, flag)),
        named.prop_map(|(tags, by_name)| Event::Named { tags, by_name }),
    ];
    event.prop_map(Serde)
}

#[test]
fn the_vectors_hold() {
    let mut before = Vec::new();
    for line in include_str!("../../abi/vectors.tsv").lines().filter(|line| !line.starts_with('#')) {
        let [json, hex, expected] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let (bytes, mut printed) = (written(|out| Vector(&json.parse().unwrap()).encode(out)), Vec::new());
        assert_eq!(bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>(), hex, "{json}");
        text::push_field(Field::tagged(&bytes), &mut printed).unwrap();
        assert_eq!(printed, expected.replace("\\t", "\t").replace("\\0", "\0").as_bytes());
        assert!(before < bytes, "{json} is out of order");
        before = bytes;
    }
}

#[test]
fn another_type_is_refused_by_name() {
    let key = written(|out| (300, "a").encode(out));
    let refusal = |error: wasmill_sdk::Error| error.to_string();
    assert_eq!(
        refusal(<(u8, &str)>::from_value(Field::tagged(&key)).unwrap_err()),
        "expected u8, and found the integer 300"
    );
    assert_eq!(
        refusal(<(u16,)>::from_value(Field::tagged(&key)).unwrap_err()),
        "expected the end of the tuple, and found text"
    );
}

#[test]
#[should_panic = "cannot be told from `None`"]
fn an_option_that_would_not_come_back_is_refused() {
    written(|out| Serde(Some(None::<u8>)).encode(out));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn numbers_sort_naturally(a: (i64, u64, f64, f32), b: (i64, u64, f64, f32), shift in 0u32..64) {
        check(a.0 >> shift, b.0 >> shift);
        check(a.1 >> shift, b.1 >> shift);
        check(a.2, b.2);
        check(Reverse(a.0 >> shift), Reverse(b.0 >> shift));
        check(a.3, b.3);
    }

    #[test]
    fn tuples_sort_by_each_field_in_turn(
        [a, b] in prop::array::uniform2(("[a\0é]{0,2}", prop::collection::vec(prop_oneof![Just(0u8), Just(255)], 0..3), prop::option::of(-2i8..2))),
    ) {
        check(a.clone(), b.clone());
        check(Reverse(a.clone()), Reverse(b.clone()));
        check((Reverse(a.0.repeat(30)), a.1, Reverse(a.2)), (Reverse(b.0.repeat(30)), b.1, Reverse(b.2)));
    }

    #[test]
    fn serde_types_sort_as_derived(a in event(), b in event()) {
        check(a, b);
    }

    #[test]
    fn a_secondary_key_of_any_length_comes_back(secondary in "[a\0]{0,70}", value: (u8, String)) {
        let sent = SortedBy(secondary, value);
        let bytes = written(|out| _ = sent.encode_value(out));
        prop_assert_eq!(SortedBy::from_value(Field { bytes: &bytes, kind: wasmill_abi::Kind::Sorted }).unwrap(), sent);
    }
}
