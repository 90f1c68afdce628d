//! What `--where` asks of a partition.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::fmt;
use std::str::FromStr;

/// Those that begin as another does come first.
const COMPARISONS: [(&str, &[Ordering]); 8] = [
    ("!=", &[Less, Greater]),
    ("<>", &[Less, Greater]),
    ("<=", &[Less, Equal]),
    (">=", &[Greater, Equal]),
    ("==", &[Equal]),
    ("=", &[Equal]),
    ("<", &[Less]),
    (">", &[Greater]),
];

/// A partition's key, a comparison and one or more values: `year>=2030`, or `country=fr,de`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    /// What stands before `=` in a folder's name.
    pub key: String,
    passes: &'static [Ordering],
    /// Each with whether it was in quotes, which makes it text.
    values: Vec<(String, bool)>,
    text: String,
}

impl Condition {
    /// Whether a folder of this value is to be read. Two numbers are compared as numbers, and all else as text.
    pub fn admits(&self, value: &[u8]) -> bool {
        let is_equality = self.passes.contains(&Less) == self.passes.contains(&Greater);
        // `1.10` is another version than `1.1`.
        let is_text = |other: &str| is_equality && other.contains('.');
        let passes = |(other, is_quoted): &(String, bool)| {
            let as_numbers = compare_numbers(value, other).filter(|_| !is_quoted && !is_text(other));
            self.passes.contains(&as_numbers.unwrap_or_else(|| as_time(value).cmp(as_time(other.as_bytes()))))
        };
        if self.passes.contains(&Equal) { self.values.iter().any(passes) } else { self.values.iter().all(passes) }
    }
}

fn compare_numbers(value: &[u8], other: &str) -> Option<Ordering> {
    let both = [str::from_utf8(value).ok()?, other];
    // Not `1e5` or `nan`, which are likelier to be names.
    both.iter().all(|it| it.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'.'))).then_some(())?;
    match both.map(str::parse::<i128>) {
        [Ok(a), Ok(b)] => Some(a.cmp(&b)),
        _ => both[0].parse::<f64>().ok()?.partial_cmp(&both[1].parse().ok()?),
    }
}

/// Text, with a `T` in place of a space that follows a date.
fn as_time(text: &[u8]) -> impl Iterator<Item = u8> {
    let has_space = matches!(text, [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, b' ', ..]);
    text.iter().enumerate().map(move |(at, &byte)| if has_space && at == 10 { b'T' } else { byte })
}

impl FromStr for Condition {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const USAGE: &str = "expected one comparison, such as year=2030, 'day>=2030-01-15' or country=fr,de; \
                             repeat --where for more, and put a value that has a comma or a comparison in quotes";
        let is_sign = |c| matches!(c, '=' | '<' | '>' | '!');
        let (key, rest) = text.split_at(text.find(is_sign).ok_or(USAGE)?);
        let (sign, passes) = COMPARISONS.into_iter().find(|(sign, _)| rest.starts_with(sign)).ok_or(USAGE)?;
        let (mut rest, mut values) = (Some(&rest[sign.len()..]), Vec::new());
        while let Some(next) = rest.map(str::trim) {
            let (value, after) = match next.chars().next() {
                Some(quote @ ('\'' | '"')) => next[1..].split_once(quote).ok_or(USAGE)?,
                _ => Some(next.split_at(next.find(',').unwrap_or(next.len())))
                    .map(|(value, after)| (value.trim(), after))
                    .filter(|(value, _)| !value.is_empty() && !value.contains(is_sign))
                    .ok_or(USAGE)?,
            };
            values.push((value.to_owned(), next.starts_with(['\'', '"'])));
            rest = (!after.is_empty()).then(|| after.trim_start().strip_prefix(',').ok_or(USAGE)).transpose()?;
        }
        let takes_many = passes.contains(&Less) == passes.contains(&Greater);
        if key.trim().is_empty() || values.len() > 1 && !takes_many {
            return Err(USAGE);
        }
        Ok(Condition { key: key.trim().to_owned(), passes, values, text: text.to_owned() })
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conditions_compare_numbers_as_numbers_and_the_rest_as_text() {
        let check = |condition: &str, expected: &[&str]| {
            let condition: Condition = condition.parse().unwrap();
            let values = ["9", "09", "10", "1e1", "a,b", "fr"];
            assert_eq!(Vec::from_iter(values.into_iter().filter(|it| condition.admits(it.as_bytes()))), expected);
        };
        check("k=9", &["9", "09"]);
        check("k='9'", &["9"]);
        assert!(!"v=1.10".parse::<Condition>().unwrap().admits(b"1.1"));
        assert!("h>=2030-01-01T00:00".parse::<Condition>().unwrap().admits(b"2030-01-01 05:00"));
        check("k < 10", &["9", "09"]);
        check("k>=b", &["fr"]);
        check("k == 'a,b' , fr", &["a,b", "fr"]);
        check("k!=9,10,fr", &["1e1", "a,b"]);
    }

    #[test]
    fn what_is_not_one_comparison_is_refused() {
        for text in ["year", "=1", "a=", "a=1 and b=2", "a<1,2", "a='x", "a=>1", "a='x'y"] {
            assert!(text.parse::<Condition>().is_err(), "{text}");
        }
    }
}
