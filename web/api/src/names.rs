//! Turns text into paths, and pages into whole listings.

use wasmill_model::{Entry, GridPath, Problem, Reason};

use crate::{Client, Error};

type Result<T> = std::result::Result<T, Error>;

impl Client {
    /// The path that this text means. One that does not start with `/` is in the user's home.
    pub fn path(&self, text: &str) -> Result<GridPath> {
        // An unset variable in a script must not come to mean the whole home.
        if text.is_empty() {
            return Err(Reason::Invalid.because("a path is empty; write . for your home").into());
        }
        if text.starts_with('/') {
            return Ok(text.parse().map_err(Problem::from)?);
        }
        if self.home.get().is_none() {
            _ = self.home.set(GridPath::home(&self.me()?.name));
        }
        Ok(self.home.wait().join(text).map_err(Problem::from)?)
    }

    /// What is at this path, if anything.
    pub fn find(&self, path: &GridPath) -> Result<Option<Entry>> {
        match self.stat(path) {
            Err(error) if error.reason() == Some(Reason::NotFound) => Ok(None),
            found => found.map(Some),
        }
    }
}
