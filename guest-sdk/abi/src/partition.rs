//! Folders named `key=value`, as Hive, Spark and DuckDB write them.

use std::borrow::Cow;

/// Stands for a null.
pub const NO_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";

/// The key and the value, unless that is null, of each such folder in a file's path.
pub fn of(path: &[u8]) -> impl DoubleEndedIterator<Item = (Cow<'_, [u8]>, Option<Cow<'_, [u8]>>)> {
    let folders = &path[..path.iter().rposition(|&byte| byte == b'/').unwrap_or(0)];
    folders.split(|&byte| byte == b'/').filter_map(|folder| {
        let (key, value) = folder.split_at(folder.iter().position(|&byte| byte == b'=').filter(|&at| at > 0)?);
        Some((unescape(key), (&value[1..] != NO_VALUE.as_bytes()).then(|| unescape(&value[1..]))))
    })
}

/// The value of the innermost folder with this key, in any letter case.
pub fn find<'a>(path: &'a [u8], key: &[u8]) -> Option<Option<Cow<'a, [u8]>>> {
    of(path).rfind(|(other, _)| other.eq_ignore_ascii_case(key)).map(|(_, value)| value)
}

/// A `%` that no two hexadecimal digits follow stands for itself.
fn unescape(mut text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'%') {
        return Cow::Borrowed(text);
    }
    let (digit, mut plain) = (|byte: u8| char::from(byte).to_digit(16), Vec::new());
    while let Some(&byte) = text.split_off_first() {
        match (byte, text) {
            (b'%', [high, low, rest @ ..]) if let Some((high, low)) = digit(*high).zip(digit(*low)) => {
                plain.push((high << 4 | low) as u8);
                text = rest;
            }
            _ => plain.push(byte),
        }
    }
    Cow::Owned(plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_folders_with_a_key_are_partitions() {
        let path = b"logs/a=1/=x/b=c%2Fd=5%/n=__HIVE_DEFAULT_PARTITION__/A=/e=file";
        let text = |bytes: Cow<[u8]>| String::from_utf8(bytes.into()).unwrap();
        let found = Vec::from_iter(of(path).map(|(key, value)| format!("{} {:?}", text(key), value.map(text))));
        assert_eq!(found, ["a Some(\"1\")", "b Some(\"c/d=5%\")", "n None", "A Some(\"\")"]);
        assert_eq!((find(path, b"a"), find(path, b"e")), (Some(Some(b"".into())), None));
    }
}
