//! Turns what a user typed into paths and entries of a grid.

use std::sync::OnceLock;

use anyhow::bail;
use wasmill_api::{Client, Error, ListQuery, MAX_PAGE};
use wasmill_model::{Entry, GridPath, Kind, Page, Reason};

pub struct Remote {
    pub client: Client,
    home: OnceLock<GridPath>,
}

impl Remote {
    pub fn new(client: Client) -> Remote {
        Remote { client, home: OnceLock::new() }
    }

    pub fn path(&self, text: &str) -> anyhow::Result<GridPath> {
        // An unset variable in a script must not come to mean the whole home.
        if text.is_empty() {
            bail!("a path is empty; write . for your home");
        }
        if wasmill_files::s3::is_s3(text.as_ref()) {
            bail!("a path on the grid is needed here; S3 can only be where `fs put` copies from, or `fs get` to");
        }
        if text.starts_with('/') {
            return Ok(text.parse()?);
        }
        if self.home.get().is_none() {
            _ = self.home.set(GridPath::home(&self.client.me()?.name));
        }
        Ok(self.home.wait().join(text)?)
    }

    pub fn find(&self, path: &GridPath) -> anyhow::Result<Option<Entry>> {
        match self.client.stat(path) {
            Err(error) if error.reason() == Some(Reason::NotFound) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    /// Hands over each page of a listing in turn.
    pub fn pages(
        &self,
        path: &GridPath,
        recursive: bool,
        mut each: impl FnMut(Page) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        // The first is small, so that something shows at once.
        let mut query = ListQuery { recursive, after: None, limit: None };
        loop {
            let mut page = self.client.list(path, &query)?;
            let next = page.next.take();
            each(page)?;
            let Some(next) = next else { return Ok(()) };
            (query.after, query.limit) = (Some(next.parse()?), Some(MAX_PAGE / 2));
        }
    }

    /// A whole listing, or an error if the user may not see all of it.
    pub fn all(&self, path: &GridPath, recursive: bool) -> anyhow::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        self.pages(path, recursive, |mut page| {
            page.denied.first().map_or(Ok(()), |folder| Err(denied(folder)))?;
            entries.append(&mut page.entries);
            Ok(())
        })?;
        Ok(entries)
    }

    /// What a path matches, since it does not exist as it stands.
    pub fn matches(&self, glob: &GridPath) -> anyhow::Result<Vec<Entry>> {
        let entries = self.all(glob, false)?;
        // It has been made in the meantime, and this is what is in it.
        if entries.is_empty()
            || entries.iter().any(|entry| entry.path.within(glob).is_some_and(|rest| !rest.is_empty()))
        {
            return Err(Error::from(Reason::NotFound.because(format_args!("nothing matches {glob}"))).into());
        }
        Ok(entries)
    }

    /// The entries that these paths and globs stand for.
    pub fn expand(&self, texts: &[String]) -> anyhow::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for text in texts {
            let path = self.path(text)?;
            let mut found = self.find(&path)?.map_or_else(|| self.matches(&path), |entry| Ok(vec![entry]))?;
            found.retain(|entry| entry.kind == Kind::Folder || !text.ends_with('/'));
            if found.is_empty() {
                bail!("{text} ends with /, and is not a folder");
            }
            entries.append(&mut found);
        }
        Ok(entries)
    }

    /// Acts on each of those, once all are known to exist. The deepest come first, since `**` matches folders too.
    pub fn each(&self, texts: &[String], act: impl Fn(&Entry) -> Result<Entry, Error>) -> anyhow::Result<Vec<Entry>> {
        let mut entries = self.expand(texts)?;
        entries.sort_by(|a, b| b.path.cmp(&a.path));
        entries.dedup_by_key(|entry| entry.id);
        let mut done = entries.iter().map(act).collect::<Result<Vec<_>, _>>()?;
        done.reverse();
        Ok(done)
    }
}

pub fn denied(folder: &GridPath) -> anyhow::Error {
    Error::from(Reason::Forbidden.because(format_args!("permission denied: you may not list {folder}"))).into()
}
