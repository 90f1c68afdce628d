//! The options of `KeyFieldBasedPartitioner` and `KeyFieldBasedComparator`, which are like those of `sort`.

use serde::{Deserialize, Serialize};
use wasmill_model::BString;

/// Each is looked for in every key, and nobody pays fuel for that.
const MAX_SPECS: usize = 64;
const EXPECTED: &str = "expected -n, -r or -kFIELD[.CHARACTER][nr][,FIELD[.CHARACTER][nr]], counted from 1";

/// Some stretches of a key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyFields {
    /// What lies between its fields. Never empty.
    pub separator: BString,
    /// The stretches, in order of importance.
    pub specs: Vec<KeySpec>,
}

/// One `-k`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeySpec {
    /// A field and a byte of it, each from 1.
    pub start: (u32, u32),
    /// The same, of the last byte. Field 0 is the end of the key, and byte 0 the end of the field.
    pub end: (u32, u32),
    /// Whether it is compared as a number.
    pub is_numeric: bool,
    /// Whether larger comes first.
    pub is_reversed: bool,
}

impl KeySpec {
    pub(super) const WHOLE: KeySpec = KeySpec { start: (1, 1), end: (0, 0), is_numeric: false, is_reversed: false };

    /// A bare `-n` or `-r` bears on each `-k` that has neither, or if there is no `-k` on the whole key.
    pub fn parse_all(options: &str) -> Result<Vec<KeySpec>, &'static str> {
        let (mut specs, mut bare, mut words) = (Vec::new(), KeySpec::WHOLE, options.split_whitespace());
        while let Some(word) = words.next() {
            match word.strip_prefix("-k") {
                Some("") => specs.push(words.next().and_then(KeySpec::parse).ok_or(EXPECTED)?),
                Some(spec) => specs.push(KeySpec::parse(spec).ok_or(EXPECTED)?),
                None if matches!(word, "-n" | "-r" | "-nr") => bare.take_letters(word),
                None => return Err(EXPECTED),
            }
        }
        for spec in specs.iter_mut().filter(|spec| !spec.is_numeric && !spec.is_reversed) {
            (spec.is_numeric, spec.is_reversed) = (bare.is_numeric, bare.is_reversed);
        }
        specs.extend((specs.is_empty() && !options.is_empty()).then_some(bare));
        if specs.len() > MAX_SPECS { Err("there can be at most 64 of -k") } else { Ok(specs) }
    }

    fn parse(text: &str) -> Option<KeySpec> {
        let place = |text: &str, byte| {
            let text = text.trim_end_matches(['n', 'r']);
            let (field, byte) = text.split_once('.').unwrap_or((text, byte));
            field.parse().ok().zip(byte.parse().ok())
        };
        let (start, end) = text.split_once(',').unwrap_or((text, "0"));
        let mut spec = KeySpec { start: place(start, "1")?, end: place(end, "0")?, ..KeySpec::WHOLE };
        spec.take_letters(text);
        (spec.start.0 > 0 && spec.start.1 > 0).then_some(spec)
    }

    fn take_letters(&mut self, text: &str) {
        self.is_numeric |= text.contains('n');
        self.is_reversed |= text.contains('r');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_read_as_sort_reads_them() {
        let spec = |start, end, is_numeric, is_reversed| KeySpec { start, end, is_numeric, is_reversed };
        assert_eq!(
            KeySpec::parse_all("-k2.3n,4.5r -r -k 1").unwrap(),
            [spec((2, 3), (4, 5), true, true), spec((1, 1), (0, 0), false, true)]
        );
        assert_eq!(KeySpec::parse_all("-nr").unwrap(), [spec((1, 1), (0, 0), true, true)]);
        for wrong in ["-k", "-k0", "-k1.0", "-k1,", "-k1g", "k1", "-t,", "-k1,2,3"] {
            assert!(KeySpec::parse_all(wrong).is_err(), "{wrong}");
        }
    }
}
