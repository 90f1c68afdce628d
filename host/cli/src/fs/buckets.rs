//! `fs put` from S3 and `fs get` to it. The grid does the copying, with the keys that an admin has given it.

use std::path::Path;

use anyhow::Context;
use wasmill_model::{BucketCopy, Created};

use super::content::{explain, watcher};
use super::remote::Remote;

/// Returns the name of the copy.
pub fn put(remote: &Remote, from: &Path, path: &str, overwrite: bool) -> anyhow::Result<(String, Created)> {
    let whole = remote.path(path)?;
    let to = format!("{whole}{}", if path.ends_with('/') && whole.split().is_some() { "/" } else { "" });
    let done = remote.client.import(&BucketCopy { from: text(from)?, to, overwrite }, &mut watcher());
    Ok((whole.to_string(), done.map_err(|error| explain(error, from))?))
}

/// Returns the name of the copy.
pub fn get(remote: &Remote, path: &str, to: &Path, overwrite: bool) -> anyhow::Result<(String, Created)> {
    let copy = BucketCopy { from: remote.path(path)?.to_string(), to: text(to)?, overwrite };
    let done = remote.client.export(&copy, &mut watcher())?;
    Ok((copy.to, done))
}

fn text(path: &Path) -> anyhow::Result<String> {
    Ok(path.to_str().with_context(|| format!("{} is not UTF-8, as keys on S3 must be", path.display()))?.into())
}
