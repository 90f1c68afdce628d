//! Turns an object, a prefix or a glob into files, by the rules that local folders have.

use std::collections::HashSet;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::{ObjectMeta, ObjectStoreExt};
use wasmill_model::{FileRef, InputFile, NameGlob};

use super::bucket::call;
use super::path::bad;
use super::read::version;
use super::{Bucket, Error, Result, S3Path};

/// Empty objects that are asked about at once.
const PROBES_AT_ONCE: usize = 16;
/// Hadoop's older connectors mark a folder with an empty object whose name ends so.
const HADOOP_MARKER: &str = "_$folder$";

/// What to do with names that start with `.` or `_`.
#[derive(Clone, Copy, PartialEq)]
pub enum Hidden {
    /// As a job does.
    Skip,
    /// As a copy does.
    Keep,
}

/// What a path stands for.
#[derive(Debug, Default)]
pub struct Found {
    /// Each with its path relative to what was named, and in the order of those paths' bytes.
    pub files: Vec<(String, FileRef)>,
    /// How many files and folders were skipped.
    pub hidden: u64,
    /// Whether it named one object exactly.
    pub is_object: bool,
}

/// The names of a glob from its first special one on. `**` has no matcher.
struct Pattern(Vec<(String, Option<NameGlob>)>);

impl Bucket {
    /// Looks at `most` objects at most. A path that exists is taken as it stands, whatever characters it holds.
    pub async fn find(&self, path: &S3Path, hidden: Hidden, most: usize) -> Result<Found> {
        let (mut base, mut pattern) = (path.prefix(), Pattern(Vec::new()));
        let mut objects = self.objects(path, &base, most).await?;
        if objects.is_empty()
            && let Some(file) = self.stat(path).await?
        {
            let name = path.key().rsplit('/').next().unwrap_or_default();
            return Ok(Found { files: vec![(name.into(), file)], hidden: 0, is_object: true });
        }
        if let Some(special) = path.key().find(NameGlob::SPECIAL).filter(|_| objects.is_empty()) {
            let fixed = &path.key()[..special];
            base = fixed[..fixed.rfind('/').map_or(0, |slash| slash + 1)].to_owned();
            pattern = Pattern::new(&path.key()[base.len()..]).map_err(|cause| bad(&path.to_string(), cause))?;
            objects = self.objects(path, fixed, most).await?;
        }
        let root = path.clone();
        // Millions of names take seconds, which other tasks of the runtime must not wait for.
        let chosen = tokio::task::spawn_blocking(move || choose(&root, &base, &pattern, objects, hidden));
        let mut found = chosen.await.map_err(std::io::Error::other)?;
        self.drop_markers(&mut found.files).await?;
        if found.files.is_empty() { Err(Error::NoMatch(path.clone())) } else { Ok(found) }
    }

    /// The object of just this key, if there is one.
    pub async fn stat(&self, path: &S3Path) -> Result<Option<FileRef>> {
        let location = path.location()?;
        if location.is_root() {
            return Ok(None);
        }
        match call(path, || self.store.head(&location)).await {
            Err(Error::Refused { status: 404, .. }) => Ok(None),
            found => Ok(Some(file_ref(path, &found?))),
        }
    }

    /// All whose keys start so, in no set order. A folder's marker comes without its last `/`.
    pub(super) async fn objects(&self, path: &S3Path, prefix: &str, most: usize) -> Result<Vec<ObjectMeta>> {
        let (mut objects, mut page_token) = (Vec::new(), None);
        loop {
            let options = PaginatedListOptions { page_token, ..PaginatedListOptions::default() };
            let page = call(path, || self.store.list_paginated(Some(prefix), options.clone())).await?;
            objects.extend(page.result.objects.into_iter().filter(|it| it.location.as_ref().starts_with(prefix)));
            if objects.len() > most {
                return Err(Error::TooMany { path: path.clone(), most });
            }
            page_token = page.page_token.filter(|token| !token.is_empty());
            if page_token.is_none() {
                return Ok(objects);
            }
        }
    }

    /// The library gives the marker `a/` as an empty object `a`. If nothing is beneath it, only S3 can tell which.
    pub(super) async fn drop_markers(&self, files: &mut Vec<(String, FileRef)>) -> Result<()> {
        let is_parent = |name: &str| {
            let prefix = format!("{name}/");
            files.get(files.partition_point(|file| file.0 < prefix)).is_some_and(|file| file.0.starts_with(&prefix))
        };
        let empty = files.iter().enumerate().filter(|(_, (_, file))| file.len == 0);
        let empty: Vec<_> = empty.map(|(at, (name, file))| (at, is_parent(name), file.location.to_string())).collect();
        let probes = stream::iter(empty).map(|(at, is_parent, location)| async move {
            let is_marker =
                is_parent || location.ends_with(HADOOP_MARKER) || self.stat(&location.parse()?).await?.is_none();
            Ok::<_, Error>(is_marker.then_some(at))
        });
        let markers: HashSet<_> = probes.buffer_unordered(PROBES_AT_ONCE).try_collect().await?;
        let mut places = 0..;
        files.retain(|_| !markers.contains(&places.next()));
        Ok(())
    }
}

impl Found {
    /// As the input at this position of a job, which must not write where it reads.
    pub fn into_input(self, input: u32, named: &S3Path, output: Option<&S3Path>) -> Result<Vec<InputFile>> {
        if let Some(output) = output {
            let prefix = format!("{output}/");
            if output.overlaps(named) || self.files.iter().any(|(_, file)| file.location.starts_with(prefix.as_bytes()))
            {
                return Err(Error::Overlap { output: output.clone(), input: named.clone() });
            }
        }
        Ok(self.files.into_iter().map(|(path, file)| InputFile { input, path: path.into(), file }).collect())
    }
}

impl Pattern {
    fn new(text: &str) -> std::result::Result<Pattern, String> {
        let part = |part: &str| Ok((part.into(), (part != "**").then(|| NameGlob::new(part)).transpose()?));
        text.split('/').map(part).collect::<std::result::Result<_, _>>().map(Pattern)
    }

    /// How many of a key's first names it matches, at the most.
    fn reach(&self, names: &[&str]) -> Option<usize> {
        // Whether the parts so far can match just so many names.
        let mut ends = vec![false; names.len() + 1];
        ends[0] = true;
        for (text, glob) in &self.0 {
            let Some(glob) = glob else {
                (0..names.len())
                    .for_each(|at| ends[at + 1] |= ends[at] && at + 1 < names.len() && !is_hidden(names[at]));
                continue;
            };
            for (at, name) in names.iter().enumerate().rev() {
                // As in a shell, only a pattern that starts as a hidden name does can match one.
                let is_seen = !is_hidden(name) || name.as_bytes().first() == text.as_bytes().first();
                ends[at + 1] = ends[at] && is_seen && (name == text || glob.is_match(name));
            }
            ends[0] = false;
        }
        ends.iter().rposition(|&can| can)
    }
}

/// What the pattern matches beneath `base`, with all that is beneath that.
fn choose(root: &S3Path, base: &str, pattern: &Pattern, objects: Vec<ObjectMeta>, hidden: Hidden) -> Found {
    let (mut files, mut skipped) = (Vec::new(), HashSet::new());
    for object in objects {
        let relative = &object.location.as_ref()[base.len()..];
        let names: Vec<_> = relative.split('/').collect();
        let Some(matched) = pattern.reach(&names) else { continue };
        match (matched..names.len()).find(|&at| hidden == Hidden::Skip && is_hidden(names[at])) {
            Some(at) => _ = skipped.insert(names[..=at].join("/")),
            None => files.push((relative.to_owned(), file_ref(root, &object))),
        }
    }
    files.sort_unstable_by(|a, b| (&a.0, b.1.len).cmp(&(&b.0, a.1.len)));
    files.dedup_by(|next, kept| next.0 == kept.0);
    Found { files, hidden: skipped.len() as u64, is_object: false }
}

pub(super) fn file_ref(root: &S3Path, object: &ObjectMeta) -> FileRef {
    FileRef {
        location: root.at(object.location.as_ref()).to_string().into(),
        len: object.size,
        version: version(object),
    }
}

fn is_hidden(name: &str) -> bool {
    name.starts_with(['.', '_'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_reaches_as_far_as_in_a_shell() {
        let reach = |glob, key: &str| Pattern::new(glob).unwrap().reach(&Vec::from_iter(key.split('/')));
        assert_eq!(reach("*.txt", "a.txt"), Some(1));
        assert_eq!(reach("*.txt", "a/b.txt"), None);
        assert_eq!(reach("day=*", "day=1/_hidden/b"), Some(1));
        assert_eq!(reach("**/*.txt", "a.txt"), Some(1));
        assert_eq!(reach("**/*.txt", "a/b/c.txt"), Some(3));
        assert_eq!(reach("**/*.txt", "a/_b/c.txt"), None);
        assert_eq!([reach("*", "_a"), reach("_*", "_a")], [None, Some(1)]);
        assert_eq!(reach("r[1]/*", "r[1]/a"), Some(2));
    }
}
