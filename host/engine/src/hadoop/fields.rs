//! Finds the stretches of a key that `-k` names, and hashes keys as Hadoop's partitioners do.

use wasmill_job::hadoop::{KeySpec, Rules};

use super::rank::unranked;

/// The part of a key, as it is on its way to the shuffle.
#[inline]
pub fn part(rules: &Rules, key: &[u8], parts: u32) -> u32 {
    let key = if rules.comparator.is_some() { unranked(key) } else { key };
    let hash = match &rules.partitioner {
        None => hash(1, key),
        // This class makes a Java string of the key first.
        Some(fields) => {
            let text = String::from_utf8_lossy(key);
            let stretches = fields.specs.iter().filter_map(|spec| stretch(text.as_bytes(), &fields.separator, spec));
            match fields.specs.is_empty() {
                true => text.encode_utf16().fold(0, |hash, unit| step(hash, unit.into())),
                false => stretches.fold(0, hash),
            }
        }
    };
    (hash & i32::MAX).cast_unsigned() % parts
}

/// `None` if the key ends before the stretch starts. One may run on past the end of its field.
#[inline]
pub fn stretch<'a>(key: &'a [u8], separator: &[u8], spec: &KeySpec) -> Option<&'a [u8]> {
    let end_of = |start: usize| {
        let rest = &key[start..];
        // Keys are short, so a plain search beats setting up a clever one.
        let found = match separator {
            [byte] => rest.iter().position(|it| it == byte),
            _ => memchr::memmem::find(rest, separator),
        };
        found.map(|at| start + at)
    };
    let start_of = |field: u32| (1..field).try_fold(0, |start, _| Some(end_of(start)? + separator.len()));
    let start = Some(start_of(spec.start.0)? + spec.start.1 as usize - 1).filter(|&start| start < key.len())?;
    let end = match spec.end {
        (0, _) => None,
        (field, 0) => start_of(field).and_then(end_of),
        (field, byte) => start_of(field).map(|start| start + byte as usize),
    };
    Some(&key[start..end.unwrap_or(key.len()).clamp(start, key.len())])
}

fn hash(start: i32, bytes: &[u8]) -> i32 {
    bytes.iter().fold(start, |hash, byte| step(hash, byte.cast_signed().into()))
}

fn step(hash: i32, next: i32) -> i32 {
    hash.wrapping_mul(31).wrapping_add(next)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_that_of_hadoops_text() {
        assert_eq!(["a", "hello", "é"].map(|key| hash(1, key.as_bytes())), [128, 127_791_473, -1017]);
    }

    #[test]
    fn a_stretch_is_counted_from_one_and_may_be_missing() {
        for (options, expected) in [
            ("-k2,2", Some("cde")),
            ("-k2", Some("cde..f.")),
            ("-k1.2,2.1", Some("b.c")),
            ("-k1.4,1.5", Some("cd")),
            ("-k3,3", Some("")),
            ("-k2,1", Some("")),
            ("-k4,9", Some("f.")),
            ("-k5,5", None),
            ("-k6", None),
        ] {
            let spec = KeySpec::parse_all(options).unwrap()[0];
            assert_eq!(stretch(b"ab.cde..f.", b".", &spec), expected.map(str::as_bytes), "{options}");
        }
    }
}
