//! The languages whose jobs are source, and run on an interpreter.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// A language that has an interpreter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Language {
    Python,
    JavaScript,
}

impl Language {
    /// All of them.
    pub const ALL: [Language; 2] = [Language::Python, Language::JavaScript];

    /// The language of a module that is a script, by its name. TypeScript's is that which tells it to be bundled.
    pub fn of(module: &Path) -> Option<Language> {
        match &*module.extension()?.to_str()?.to_ascii_lowercase() {
            "py" | "zip" | "pyz" => Some(Language::Python),
            "js" | "mjs" | "cjs" | "ts" | "mts" => Some(Language::JavaScript),
            _ => None,
        }
    }

    /// Whether a module is a zip of Python's files.
    pub fn is_bundle(module: &Path) -> bool {
        module.extension().is_some_and(|ending| ["zip", "pyz"].iter().any(|it| ending.eq_ignore_ascii_case(it)))
    }
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
