//! Turns what a user typed into paths and entries of a grid.

use anyhow::bail;
use wasmill_api::{Client, Error};
use wasmill_model::{Entry, GridPath, Kind};

pub struct Remote {
    pub client: Client,
}

impl Remote {
    pub fn path(&self, text: &str) -> anyhow::Result<GridPath> {
        Ok(self.client.path(on_grid(text)?)?)
    }

    /// The entries that these paths and globs stand for.
    pub fn expand(&self, texts: &[String]) -> anyhow::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for text in texts {
            let mut found = self.client.expand(&self.path(text)?)?;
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

pub fn on_grid(text: &str) -> anyhow::Result<&str> {
    if wasmill_files::s3::is_s3(text.as_ref()) {
        bail!("a path on the grid is needed here; S3 can only be where `fs put` copies from, or `fs get` to");
    }
    Ok(text)
}
