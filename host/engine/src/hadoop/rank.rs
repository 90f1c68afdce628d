//! `KeyFieldBasedComparator` as an encoding, so that the sorter compares only bytes.
//!
//! A key is shuffled as its *rank*, then itself, then the rank's length as a big-endian `u32`. No rank is the start of
//! another. So keys that the comparator holds equal, which Hadoop leaves in any order, are in the order of their bytes.

use wasmill_abi::{Batch, BatchBuffer, Entry, Kind, MAX_RECORD_BYTES, Malformed, Span};
use wasmill_job::Fault;
use wasmill_job::hadoop::KeyFields;
use wasmill_sandbox::{Sink, Source, malformed};

use super::fields::stretch;

const BATCH_BYTES: usize = 128 << 10;
const LENGTH_BYTES: usize = 4;

/// What opens the rank of a stretch. Any text is as a positive number is.
const MISSING: u8 = 0;
const NEGATIVE: u8 = 1;
const ZERO: u8 = 2;
const POSITIVE: u8 = 3;

/// Puts each key's rank before it.
pub struct Ranked<'a> {
    fields: &'a KeyFields,
    next: &'a mut dyn Sink,
    out: BatchBuffer,
}

/// Takes the ranks off again.
pub struct Unranked<'a> {
    sorted: &'a mut dyn Source,
    entries: Vec<[u8; Entry::SIZE]>,
}

/// The key within a ranked one.
#[inline(always)]
pub fn unranked(ranked: &[u8]) -> &[u8] {
    let (both, len) = ranked.split_last_chunk().unwrap_or((&[], &[0; LENGTH_BYTES]));
    both.get(u32::from_be_bytes(*len) as usize..).unwrap_or_default()
}

impl<'a> Ranked<'a> {
    pub fn new(fields: &'a KeyFields, next: &'a mut dyn Sink) -> Self {
        Ranked { fields, next, out: BatchBuffer::default() }
    }
}

impl Sink for Ranked<'_> {
    fn accept(&mut self, batch: Batch) -> Result<(), Fault> {
        for (index, entry) in batch.iter().enumerate() {
            let (start, out) = (self.out.bytes.len(), &mut self.out.bytes);
            push_rank(self.fields, batch.field(entry.key).bytes, out)?;
            let len = (out.len() - start) as u32;
            entry.key.append(batch.bytes, out);
            out.extend(len.to_be_bytes());
            let (key, value) =
                (Span::new(start, out.len() - start, Kind::Bytes), Span { at: out.len() as u32, ..entry.value });
            entry.value.append(batch.bytes, out);
            let is_full = out.len() >= BATCH_BYTES;
            self.out.entries.push(Entry { key, value, continues: false }.encode());
            if is_full || index + 1 == batch.entries.len() {
                self.next.accept(self.out.batch())?;
                self.out.clear();
            }
        }
        Ok(())
    }
}

impl<'a> Unranked<'a> {
    pub fn new(sorted: &'a mut dyn Source) -> Self {
        Unranked { sorted, entries: Vec::new() }
    }
}

impl Source for Unranked<'_> {
    fn advance(&mut self) -> Result<bool, Fault> {
        self.entries.clear();
        if !self.sorted.advance()? {
            return Ok(false);
        }
        let batch = self.sorted.batch();
        self.entries.extend(batch.iter().map(|entry| {
            let len = unranked(batch.field(entry.key).bytes).len();
            let at = entry.key.at as usize + entry.key.size().saturating_sub(len + LENGTH_BYTES);
            Entry { key: Span::new(at, len, Kind::Bytes), ..entry }.encode()
        }));
        Ok(true)
    }

    fn batch(&self) -> Batch<'_> {
        Batch { entries: &self.entries, ..self.sorted.batch() }
    }
}

fn push_rank(fields: &KeyFields, key: &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
    let before = out.len();
    for spec in &fields.specs {
        let start = out.len();
        match stretch(key, &fields.separator, spec) {
            None => out.push(MISSING),
            Some(text) if spec.is_numeric => push_number(text, out),
            Some(text) => push_text(text, out),
        }
        if spec.is_reversed {
            invert(&mut out[start..]);
        }
        if out.len() - before + key.len() > MAX_RECORD_BYTES {
            return Err(malformed(Malformed(
                "a key and the fields that it is sorted by are above the limit of 128 MiB",
            )));
        }
    }
    Ok(())
}

/// Ends with 0, and so has `1 1` for each 0 and `1 2` for each 1.
fn push_text(text: &[u8], out: &mut Vec<u8>) {
    out.push(POSITIVE);
    for piece in text.split_inclusive(|&byte| byte < 2) {
        out.extend_from_slice(piece);
        if let Some(low) = out.pop_if(|last| *last < 2) {
            out.extend([1, low + 1]);
        }
    }
    out.push(0);
}

/// The decimal that a text starts with, to any precision: its sign, how many digits are before the point, and all of them.
fn push_number(text: &[u8], out: &mut Vec<u8>) {
    fn digits(text: &[u8]) -> &[u8] {
        &text[..text.iter().take_while(|byte| byte.is_ascii_digit()).count()]
    }
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let rest = &unsigned[unsigned.iter().take_while(|&&byte| byte == b'0').count()..];
    let whole = digits(rest);
    let fraction = rest[whole.len()..].strip_prefix(b".").map(digits).unwrap_or_default();
    let fraction = &fraction[..fraction.iter().rposition(|&byte| byte != b'0').map_or(0, |last| last + 1)];
    if whole.is_empty() && fraction.is_empty() {
        return out.push(ZERO);
    }
    let is_negative = unsigned.len() < text.len();
    out.push(if is_negative { NEGATIVE } else { POSITIVE });
    let start = out.len();
    out.push(whole.len().min(255) as u8);
    if whole.len() >= 255 {
        out.extend((whole.len() as u32).to_be_bytes());
    }
    out.extend(whole.iter().chain(fraction).chain(&[0]));
    if is_negative {
        invert(&mut out[start..]);
    }
}

fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use wasmill_job::hadoop::KeySpec;

    use super::*;

    fn rank(options: &str, key: impl AsRef<[u8]>) -> Vec<u8> {
        let (fields, mut out) =
            (KeyFields { separator: ",".into(), specs: KeySpec::parse_all(options).unwrap() }, vec![]);
        push_rank(&fields, key.as_ref(), &mut out).unwrap();
        out
    }

    #[test]
    fn a_number_is_the_decimal_that_a_field_starts_with() {
        let long = ["9".repeat(254), "1".repeat(255), "1".repeat(256)];
        let rising =
            ["", "-10", "-9.5", "-9", "-.1", "0", ".05", ".5", "1", "1.01", "9", "10", &long[0], &long[1], &long[2]];
        assert!(rising.map(|key| rank("-n", key)).is_sorted_by(|a, b| a < b));
        for (a, b) in [("abc", "0"), ("1e3", "1"), ("-0.0", "0"), ("007.50", "7.5"), (" 5", "0"), ("+5", "0")] {
            assert_eq!(rank("-n", a), rank("-n", b), "{a}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn ranks_sort_as_their_fields_do(keys in [("[\0\x01\x02a]{0,3}", -999i32..999), ("[\0\x01\x02a]{0,3}", -999i32..999)]) {
            let ranks = |options| keys.clone().map(|(text, tenths)| rank(options, format!("{text},{}", f64::from(tenths) / 10.0)));
            let ([a, b], [(a_text, a_number), (b_text, b_number)]) = (ranks("-k1,1r -k2,2n"), &keys);
            prop_assert_eq!(a.cmp(&b), b_text.cmp(a_text).then(a_number.cmp(b_number)));
            let [a, b] = ranks("-k2,2nr -k1,1");
            prop_assert_eq!(a.cmp(&b), b_number.cmp(a_number).then(a_text.cmp(b_text)));
        }
    }
}
