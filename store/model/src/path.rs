//! Paths in a grid's store.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// An absolute path, with no empty, `.` or `..` name in it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(example = "/home/ada/logs")]
pub struct GridPath(String);

/// Why text is no path.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum BadPath {
    #[error("the path {0:?} must start with /")]
    Relative(String),
    #[error("the path {0:?} holds `..` or a zero byte, which no path on a grid may")]
    Forbidden(String),
    #[error("a name of {0} bytes is too long; the most is {most}", most = GridPath::MAX_NAME_BYTES)]
    LongName(usize),
    #[error("a path of {0} bytes is too long; the most is {most}", most = GridPath::MAX_BYTES)]
    Long(usize),
    #[error("a path of {0} names is too deep; the most is {most}", most = GridPath::MAX_DEPTH)]
    Deep(usize),
}

impl GridPath {
    /// As on Linux, so that every tree fits in both directions.
    pub const MAX_BYTES: usize = 4096;
    /// As on Linux.
    pub const MAX_NAME_BYTES: usize = 255;
    /// Each name costs a query, and each write updates every folder above it.
    pub const MAX_DEPTH: usize = 256;

    /// `/`.
    pub fn root() -> GridPath {
        GridPath("/".into())
    }

    /// The folder that a user starts with.
    pub fn home(user: &str) -> GridPath {
        GridPath(format!("/home/{user}"))
    }

    /// The path as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The names in it, from the top.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.split('/').filter(|name| !name.is_empty())
    }

    /// Its last name. That of the root is empty.
    pub fn name(&self) -> &str {
        self.names().last().unwrap_or_default()
    }

    /// Itself, and then each folder above it.
    pub fn ancestors(&self) -> impl Iterator<Item = GridPath> + use<> {
        std::iter::successors(Some(self.clone()), |path| Some(path.split()?.0))
    }

    /// Its folder and its last name. The root has neither.
    pub fn split(&self) -> Option<(GridPath, &str)> {
        let (folder, name) = self.0.rsplit_once('/').filter(|(_, name)| !name.is_empty())?;
        Some((if folder.is_empty() { GridPath::root() } else { GridPath(folder.into()) }, name))
    }

    /// This path and then `relative`, which cannot lead out of it.
    pub fn join(&self, relative: &str) -> Result<GridPath, BadPath> {
        format!("{}/{relative}", self.0.trim_end_matches('/')).parse()
    }

    /// The path of a name that is known to be in this folder.
    pub fn child(&self, name: &str) -> GridPath {
        GridPath([self.0.trim_end_matches('/'), name].join("/"))
    }

    /// What follows `base`, if this is `base` or lies within it.
    pub fn within(&self, base: &GridPath) -> Option<&str> {
        let rest = self.0.strip_prefix(base.0.trim_end_matches('/'))?;
        if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
    }
}

impl FromStr for GridPath {
    type Err = BadPath;

    fn from_str(text: &str) -> Result<GridPath, BadPath> {
        if text.len() > GridPath::MAX_BYTES {
            return Err(BadPath::Long(text.len()));
        }
        if !text.starts_with('/') {
            return Err(BadPath::Relative(text.into()));
        }
        let (mut path, mut depth) = (String::with_capacity(text.len()), 0);
        for name in text.split('/').filter(|name| !matches!(*name, "" | ".")) {
            if name == ".." || name.contains('\0') {
                return Err(BadPath::Forbidden(text.into()));
            }
            if name.len() > GridPath::MAX_NAME_BYTES {
                return Err(BadPath::LongName(name.len()));
            }
            path.extend(["/", name]);
            depth += 1;
        }
        match depth {
            0 => Ok(GridPath::root()),
            1..=GridPath::MAX_DEPTH => Ok(GridPath(path)),
            _ => Err(BadPath::Deep(depth)),
        }
    }
}

impl TryFrom<String> for GridPath {
    type Error = BadPath;

    fn try_from(text: String) -> Result<GridPath, BadPath> {
        text.parse()
    }
}

impl fmt::Display for GridPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> GridPath {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_of_one_path_are_equal() {
        for text in ["/a/b", "/a/b/", "//a//b", "/./a/./b/."] {
            assert_eq!(path(text).as_str(), "/a/b");
        }
        assert_eq!(path("//."), GridPath::root());
    }

    #[test]
    fn joining_never_leads_out() {
        assert_eq!(path("/a").join("/etc/b"), Ok(path("/a/etc/b")));
        assert!(matches!(path("/a").join("b/../.."), Err(BadPath::Forbidden(_))));
    }

    #[test]
    fn a_longer_name_is_not_within() {
        assert_eq!(path("/a/b").within(&path("/a")), Some("b"));
        assert_eq!(path("/a/b").within(&path("/")), Some("a/b"));
        assert_eq!(path("/a").within(&path("/a")), Some(""));
        assert_eq!(path("/ab").within(&path("/a")), None);
    }
}
