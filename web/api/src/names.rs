//! Turns text into paths, and pages into whole listings.

use wasmill_model::{Entry, GridPath, Page, Problem, Reason};

use crate::{Client, Error, ListQuery, MAX_PAGE, Result};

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
        Ok(self.home()?.join(text).map_err(Problem::from)?)
    }

    /// The user's own folder.
    pub fn home(&self) -> Result<&GridPath> {
        if self.home.get().is_none() {
            _ = self.home.set(GridPath::home(&self.me()?.name));
        }
        Ok(self.home.wait())
    }

    /// What is at this path, if anything.
    pub fn find(&self, path: &GridPath) -> Result<Option<Entry>> {
        match self.stat(path) {
            Err(error) if error.reason() == Some(Reason::NotFound) => Ok(None),
            found => found.map(Some),
        }
    }

    /// The pages of a folder or a glob, each fetched when it is needed.
    pub fn pages(&self, path: &GridPath, recursive: bool) -> impl Iterator<Item = Result<Page>> + use<'_> {
        let path = path.clone();
        paged(move |after: Option<String>| {
            // The first is small, so that something shows at once.
            let limit = after.is_some().then_some(MAX_PAGE / 2);
            let after = after.map(|after| after.parse()).transpose().map_err(Problem::from)?;
            let page = self.list(&path, &ListQuery { recursive, after, limit })?;
            Ok((page.next.clone(), [page]))
        })
    }

    /// A whole listing, or an error if the user may not see all of it.
    pub fn all(&self, path: &GridPath, recursive: bool) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for page in self.pages(path, recursive) {
            let mut page = page?;
            page.denied.first().map_or(Ok(()), |folder| Err(Error::denied(folder)))?;
            entries.append(&mut page.entries);
        }
        Ok(entries)
    }

    /// What is at a path, or else what it matches as a glob.
    pub fn expand(&self, path: &GridPath) -> Result<Vec<Entry>> {
        self.find(path)?.map_or_else(|| self.matches(path), |entry| Ok(vec![entry]))
    }

    /// What a path matches, since it does not exist as it stands.
    pub(crate) fn matches(&self, glob: &GridPath) -> Result<Vec<Entry>> {
        let entries = self.all(glob, false)?;
        // It has been made in the meantime, and this is what is in it.
        if entries.is_empty()
            || entries.iter().any(|entry| entry.path.within(glob).is_some_and(|rest| !rest.is_empty()))
        {
            return Err(Reason::NotFound.because(format_args!("nothing matches {glob}")).into());
        }
        Ok(entries)
    }
}

/// The items of all pages. `fetch` gives the page after a cursor, with the next one. An error is the last item.
pub fn paged<C, T, I: IntoIterator<Item = T>>(
    mut fetch: impl FnMut(Option<C>) -> Result<(Option<C>, I)>,
) -> impl Iterator<Item = Result<T>> {
    let mut cursor = Some(None);
    let pages = std::iter::from_fn(move || {
        Some(match fetch(cursor.take()?) {
            Ok((next, items)) => {
                cursor = next.map(Some);
                items.into_iter().map(Ok).collect()
            }
            Err(error) => vec![Err(error)],
        })
    });
    pages.flatten()
}
