//! Lists a folder, a tree or a glob, a page at a time. The cursor is a path, so a page costs the same anywhere.

use std::collections::VecDeque;

use wasmill_db::{Conn, sql};
use wasmill_model::{Caller, EntryId, GridPath, Page};

use crate::glob::{Pattern, Reached};
use crate::record::{self, Chain, READ, Record, SEARCH, select};
use crate::{Error, Result};

/// A page of a glob ends after so many names, even if none of them matched.
const MAX_EXAMINED: usize = 50_000;
/// A query counts as so many names.
const QUERY_COST: usize = 20;

/// Which page of what.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// Whether to list all that is beneath each folder too.
    pub recursive: bool,
    /// Where the page before ended.
    pub after: Option<GridPath>,
    /// The last path of interest.
    pub until: Option<GridPath>,
    /// The most entries in the page.
    pub limit: usize,
    /// Whether the files are going to be read. Those that the caller may not read are then denied.
    pub to_read: bool,
    /// Whether to pass over the names that a job does.
    pub is_input: bool,
}

/// A folder that the walk is in.
struct Level {
    id: EntryId,
    path: GridPath,
    replicas: u8,
    reached: Reached,
    /// The least name that has not been fetched, unless all have.
    from: Option<Vec<u8>>,
    fetched: VecDeque<Record>,
}

/// A page of what `path` stands for: a file itself, what is in a folder, or else what it matches as a glob.
pub async fn list(conn: &mut Conn, caller: &Caller, path: &GridPath, listing: &Listing) -> Result<Page> {
    Ok(page(conn, caller, path, listing).await?.0)
}

/// The same, and how many names in the folders of an input were passed over.
pub async fn page(conn: &mut Conn, caller: &Caller, path: &GridPath, listing: &Listing) -> Result<(Page, u64)> {
    let chain = Chain::resolve(conn, caller, path).await?;
    let (top, base) = (chain.deepest(), chain.path_at(chain.records.len() - 1));
    let rest = || path.names().skip(chain.records.len() - 1);
    let pattern = match chain.found() {
        Some(file) if !file.is_folder => {
            file.access.require(caller, if listing.to_read { READ } else { 0 }, "read", path)?;
            return Ok((Page { entries: vec![chain.entry(conn, caller).await?], ..Page::default() }, 0));
        }
        Some(_) => Pattern::children(listing.recursive, listing.is_input),
        None if !rest().next().is_some_and(Pattern::is_glob) => return Err(Error::NotFound(path.clone())),
        None => Pattern::parse(rest(), listing.recursive, listing.is_input)
            .map_err(|cause| Error::BadGlob { path: path.clone(), cause })?,
    };
    top.access.require(caller, READ | SEARCH, "list", &base)?;

    // The names that lead to where the page before ended. They are entered again, but not reported again.
    let mut resuming: VecDeque<_> = match &listing.after {
        Some(after) if after.within(&base).is_some() => after.names().skip(chain.records.len() - 1).collect(),
        Some(after) => return Err(Error::Invalid(format!("a listing of {path} cannot go on after {after}"))),
        None => VecDeque::new(),
    };
    let mut levels = vec![Level::new(top, base, chain.replicas(), pattern.start(), resuming.front())];
    let (mut page, mut found, mut examined) = (Page::default(), Vec::new(), 0);
    let (mut last, mut hidden) = (None::<GridPath>, 0);
    while let Some(level) = levels.last_mut() {
        if level.fetched.is_empty() {
            let wanted = if chain.found().is_some() { listing.limit - found.len() + 2 } else { 1024 };
            examined += QUERY_COST * usize::from(level.fetch(conn, &pattern, wanted).await?);
        }
        let Some(record) = level.fetched.pop_front() else {
            resuming.clear();
            levels.pop();
            continue;
        };
        let is_old = resuming.pop_front() == Some(&record.name);
        let (here, reached) =
            (level.path.child(&record.name), pattern.step(&level.reached, &record.name, record.is_folder));
        let replicas = record.replicas.unwrap_or(level.replicas);
        if listing.until.as_ref().is_some_and(|until| here.names().gt(until.names())) {
            break;
        }
        if !is_old && last.is_some() && (found.len() + page.denied.len() >= listing.limit || examined >= MAX_EXAMINED) {
            page.next = last.map(|last| last.to_string());
            break;
        }
        hidden += u64::from(!is_old && pattern.hides(&record.name) && pattern.takes_all(&level.reached));
        let enters = record.names() > 0 && pattern.goes_on(&reached);
        let is_denied = match record.is_folder {
            true => enters && !record.access.allows(caller, READ | SEARCH),
            false => listing.to_read && pattern.matches(&reached) && !record.access.allows(caller, READ),
        };
        if !is_old || !enters || is_denied {
            resuming.clear();
        }
        if enters && !is_denied {
            levels.push(Level::new(&record, here.clone(), replicas, reached.clone(), resuming.front()));
        }
        if !is_old {
            examined += 1;
            page.denied.extend(is_denied.then(|| here.clone()));
            if pattern.matches(&reached) && (record.is_folder || !is_denied) {
                found.push((here.clone(), record, replicas));
            }
            last = Some(here);
        }
    }
    let is_whole = listing.after.is_none() && listing.until.is_none() && page.next.is_none();
    if is_whole && chain.found().is_none() && found.is_empty() && page.denied.is_empty() {
        return Err(Error::NoMatch(path.clone()));
    }
    page.entries = record::describe(conn, caller, found).await?;
    Ok((page, hidden))
}

impl Level {
    fn new(folder: &Record, path: GridPath, replicas: u8, reached: Reached, from: Option<&&str>) -> Level {
        let from = Some(from.map(|name| name.as_bytes().to_vec()).unwrap_or_default());
        Level { id: folder.id, path, replicas, reached, from, fetched: VecDeque::new() }
    }

    /// Says whether there was anything left to ask for.
    async fn fetch(&mut self, conn: &mut Conn, pattern: &Pattern, limit: usize) -> Result<bool> {
        let Some(from) = self.from.take() else { return Ok(false) };
        let prefix = pattern.prefix(&self.reached).as_bytes();
        // No UTF-8 holds the byte 255, and no name the byte 0.
        let (from, to) = (from.max(prefix.to_vec()), [prefix, &[255]].concat());
        let text = select!("WHERE parent = $1 AND name >= $2 AND name < $3 ORDER BY name LIMIT $4");
        self.fetched = conn.all(sql!(text, self.id, from, to, limit as u64)).await?.into();
        self.from = self.fetched.get(limit - 1).map(|last| [last.name.as_bytes(), &[0]].concat());
        Ok(true)
    }
}
