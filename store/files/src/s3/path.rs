//! `s3://bucket/key`. A path names a bucket and a key within it, and can never name a server.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use wasmill_model::FileRef;

use super::{Error, Result};

/// The second is how Hadoop writes the first.
const SCHEMES: [&str; 2] = ["s3://", "s3a://"];
/// S3's own limit.
const MAX_KEY_BYTES: usize = 1024;

/// An object, a prefix that is used as a folder, or a glob.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct S3Path {
    bucket: String,
    /// With no `/` at either end. It is empty for the whole bucket.
    key: String,
}

/// Whether this is meant as a path on S3, be it a valid one or not.
pub fn is_s3(path: &Path) -> bool {
    scheme_of(path.as_os_str().as_encoded_bytes()).is_some()
}

/// Whether this file was found on S3.
pub fn is_object(file: &FileRef) -> bool {
    scheme_of(&file.location).is_some()
}

/// Refuses a module or a side file on S3.
pub fn refuse_as_program(path: &Path) -> Result<()> {
    S3Path::of(path)?.map_or(Ok(()), |path| Err(Error::NotData(path)))
}

impl S3Path {
    /// `None` if it is not meant as a path on S3.
    pub fn of(path: &Path) -> Result<Option<S3Path>> {
        let parse = || path.to_str().ok_or_else(|| bad(&path.to_string_lossy(), "it is not UTF-8"))?.parse();
        is_s3(path).then(parse).transpose()
    }

    /// All of a bucket.
    pub fn root(bucket: &str) -> Result<S3Path> {
        let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
        let is_name = (3..=63).contains(&bucket.len())
            && bucket.bytes().take(1).all(is_plain)
            && bucket.bytes().all(|byte| is_plain(byte) || b".-_".contains(&byte));
        let cause = "a bucket's name is 3 to 63 lower-case letters, digits, `.`, `-` or `_`, and not an address";
        let root = S3Path { bucket: bucket.into(), key: String::new() };
        if is_name { Ok(root) } else { Err(bad(&root.to_string(), cause)) }
    }

    /// The bucket's name.
    pub fn bucket(&self) -> &str {
        &self.bucket
    }

    /// The rest.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The path of something beneath it.
    pub fn join(&self, relative: &str) -> Result<S3Path> {
        let joined = self.at(format!("{}{relative}", self.prefix()));
        match object_store::path::Path::parse(&joined.key) {
            _ if joined.key.len() > MAX_KEY_BYTES => Err(bad(&joined.to_string(), "a key has 1,024 bytes at most")),
            Ok(parsed) if parsed.as_ref() == joined.key => Ok(joined),
            _ => Err(bad(&joined.to_string(), ODD_KEY)),
        }
    }

    /// Whether either is, or holds, the other.
    pub fn overlaps(&self, other: &S3Path) -> bool {
        let (ours, theirs) = (self.prefix(), other.prefix());
        self.bucket == other.bucket && (ours.starts_with(&theirs) || theirs.starts_with(&ours))
    }

    /// What the keys beneath it start with.
    pub(super) fn prefix(&self) -> String {
        if self.key.is_empty() { String::new() } else { format!("{}/", self.key) }
    }

    /// A key of the same bucket that is known to be valid.
    pub(super) fn at(&self, key: impl Into<String>) -> S3Path {
        S3Path { bucket: self.bucket.clone(), key: key.into() }
    }

    pub(super) fn location(&self) -> Result<object_store::path::Path> {
        object_store::path::Path::parse(&self.key).map_err(|_| bad(&self.to_string(), ODD_KEY))
    }
}

pub(super) const ODD_KEY: &str = "a key cannot have a control character, or a name that is empty, `.` or `..`";

impl FromStr for S3Path {
    type Err = Error;

    fn from_str(text: &str) -> Result<S3Path> {
        let scheme = scheme_of(text.as_bytes()).ok_or_else(|| bad(text, "it does not start with s3://"))?;
        let rest = &text[scheme.len()..];
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        // Hadoop once took keys in this place, and they must not be repeated in a message.
        if rest.split_once('@').is_some_and(|_| bucket.contains([':', '@'])) {
            return Err(bad("s3://…@…", "a path cannot hold keys or an address"));
        }
        S3Path::root(bucket)?.join(key.strip_suffix('/').unwrap_or(key))
    }
}

impl fmt::Display for S3Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s3://{}{}{}", self.bucket, if self.key.is_empty() { "" } else { "/" }, self.key)
    }
}

fn scheme_of(path: &[u8]) -> Option<&'static str> {
    SCHEMES
        .into_iter()
        .find(|scheme| path.get(..scheme.len()).is_some_and(|it| it.eq_ignore_ascii_case(scheme.as_bytes())))
}

pub(super) fn bad(path: &str, cause: impl ToString) -> Error {
    Error::BadPath { path: path.into(), cause: cause.to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_names_only_a_bucket_and_a_key() {
        let parsed = |text: &str| text.parse::<S3Path>().map(|path| path.to_string()).ok();
        assert_eq!(parsed("S3A://logs/a b/é=%2F?#/").as_deref(), Some("s3://logs/a b/é=%2F?#"));
        assert_eq!(parsed("s3://logs/").as_deref(), Some("s3://logs"));
        for text in
            ["s3://", "s3://../a", "s3://host:9000/a", "s3://a?b=c", "s3://logs/../b", "s3://logs//a", "s3://logs/\n"]
        {
            assert_eq!(parsed(text), None, "{text}");
        }
        assert!(!"s3://id:hush/hush@logs/a".parse::<S3Path>().unwrap_err().to_string().contains("hush"));
    }

    #[test]
    fn paths_overlap_by_whole_names() {
        let overlap = |a: &str, b: &str| a.parse::<S3Path>().unwrap().overlaps(&b.parse().unwrap());
        assert!(overlap("s3://logs", "s3://logs/a") && overlap("s3://logs/a/b", "s3://logs/a/"));
        assert!(!overlap("s3://logs/a", "s3://logs/ab") && !overlap("s3://logs/a", "s3://other/a"));
    }
}
