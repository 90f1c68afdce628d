//! The SIMD helpers against the standard library.

use proptest::prelude::*;
use wasmill_sdk::Text;

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn words_and_fields_split_as_split_does(line in "([aé]{0,70}[ \t,]{0,2}){0,5}", after in "[a \t,]{0,80}") {
        // As in a batch, where other lines follow.
        let joined = format!("{line}\n{after}");
        let [text] = Text::new(&joined).columns(b'\n').unwrap();
        let words = line.split([' ', '\t']).filter(|word| !word.is_empty());
        prop_assert_eq!(text.words().collect::<Vec<_>>(), words.collect::<Vec<_>>());
        prop_assert_eq!(text.fields(b',').collect::<Vec<_>>(), line.split(',').collect::<Vec<_>>());
        let columns = text.columns::<3>(b',').ok().map(Vec::from);
        let expected: Vec<_> = line.split(',').take(3).map(Text::new).collect();
        prop_assert_eq!(columns, (expected.len() == 3).then_some(expected));
    }

    #[test]
    fn searches_stop_at_the_end_of_the_text(line in "[ab ]{0,150}", after in "[ab]{0,80}", wanted in "[ab]{0,5},?") {
        let joined = format!("{line},{after}");
        let [text] = Text::new(&joined).columns(b',').unwrap();
        let found = [text.contains(&wanted), text.starts_with(&wanted), text.ends_with(&wanted)];
        prop_assert_eq!(found, [line.contains(&wanted), line.starts_with(&wanted), line.ends_with(&wanted)]);
        prop_assert_eq!((text.trim(), text.is_blank()), (Text::new(line.trim()), line.trim().is_empty()));
    }

    #[test]
    fn numbers_parse_as_from_str_does(number in " ?[-+]?[0-9]{0,21}[x.:/]? ?", after in "[0-9]{0,20}") {
        let joined = format!("{number},{after}");
        let [text] = Text::new(&joined).columns(b',').unwrap();
        prop_assert_eq!(text.parse::<u64>().ok(), number.trim().parse().ok());
        prop_assert_eq!(text.parse::<i64>().ok(), number.trim().parse().ok());
        prop_assert_eq!(text.parse::<u8>().ok(), number.trim().parse().ok());
        prop_assert_eq!(text.parse::<f64>().ok(), number.trim().parse().ok());
    }
}
