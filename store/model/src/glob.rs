//! One name's part of a glob, with the meaning that a shell gives it.

use globset::GlobBuilder;
use regex_automata::meta::Regex;

/// Matches names, a character at a time.
#[derive(Clone, Debug)]
pub struct NameGlob(Regex);

impl NameGlob {
    /// With any of these, a name may be a glob.
    pub const SPECIAL: [char; 5] = ['*', '?', '[', '{', '\\'];

    /// Says what is wrong with `text`, if it is no glob.
    pub fn new(text: &str) -> Result<NameGlob, String> {
        let glob = GlobBuilder::new(text).backslash_escape(true).empty_alternates(true).build();
        let glob = glob.map_err(|error| error.kind().to_string())?;
        // The library's expression is over bytes, where `?` would take half of an `é`.
        let (mut rest, mut over_characters) = (glob.regex().trim_start_matches("(?-u)").as_bytes(), b"(?s)".to_vec());
        while !rest.is_empty() {
            let (len, byte) = match rest {
                [b'\\', b'x', high, low, ..] => (4, data_encoding::HEXLOWER.decode(&[*high, *low]).ok()),
                [b'\\', _, ..] => (2, None),
                _ => (1, None),
            };
            over_characters.extend(byte.as_deref().filter(|byte| !byte.is_ascii()).unwrap_or(&rest[..len]));
            rest = &rest[len..];
        }
        Regex::new(&String::from_utf8_lossy(&over_characters)).map(NameGlob).map_err(|error| error.to_string())
    }

    /// Whether it matches all of `name`.
    pub fn is_match(&self, name: &str) -> bool {
        self.0.is_match(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_match_characters_and_empty_choices() {
        let names = ["é.log", "a.log", "a.log.1", "β", r"\xc3", "x\ny"];
        let check = |glob, expected: &[&str]| {
            let glob = NameGlob::new(glob).unwrap();
            assert_eq!(Vec::from_iter(names.into_iter().filter(|name| glob.is_match(name))), expected);
        };
        check("?.log", &["é.log", "a.log"]);
        check("[!a].log", &["é.log"]);
        check("[α-ω]", &["β"]);
        check("a.log{,.1}", &["a.log", "a.log.1"]);
        check(r"\\xc3", &[r"\xc3"]);
        check("x*", &["x\ny"]);
    }
}
