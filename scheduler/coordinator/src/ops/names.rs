//! Operations on names alone.

use wasmill_accounts::{groups, users};
use wasmill_catalog::{self as catalog, Attributes, Existing, Listing, trash};
use wasmill_model::{Act, Caller, Change, Entry, EntryId, GridPath, Page, Quota, QuotaUse, Reason, Trashed};

use super::{mutate, words};
use crate::{Coordinator, Result};

impl Coordinator {
    /// The entry at `path`.
    pub async fn stat(&self, caller: &Caller, path: &GridPath) -> Result<Entry> {
        Ok(catalog::stat(&mut *self.read_as(caller, Act::ReadFiles).await?, caller, path).await?)
    }

    /// A page of what is in a folder, or of what a glob matches.
    pub async fn list(&self, caller: &Caller, path: &GridPath, listing: &Listing) -> Result<Page> {
        Ok(catalog::list(&mut *self.read_as(caller, Act::ReadFiles).await?, caller, path, listing).await?)
    }

    /// Makes a folder and any above it, unless it is there.
    pub async fn make_folder(&self, caller: &Caller, path: &GridPath) -> Result<Entry> {
        mutate!(self, caller, Act::ChangeFiles, format!("made the folder {path}"), |tx| {
            catalog::create(tx, caller, vec![(path.clone(), None)], Existing::Refuse).await?;
            catalog::stat(tx, caller, path).await?
        })
    }

    /// Moves an entry, all at once.
    pub async fn rename(&self, caller: &Caller, from: &GridPath, to: &GridPath, overwrite: bool) -> Result<Entry> {
        mutate!(self, caller, Act::ChangeFiles, format!("moved {from} to {to}"), |tx| {
            catalog::rename(tx, caller, from, to, overwrite).await?;
            catalog::stat(tx, caller, to).await?
        })
    }

    /// Copies an entry, all at once, without copying any data.
    pub async fn copy(&self, caller: &Caller, from: &GridPath, to: &GridPath, overwrite: bool) -> Result<Entry> {
        mutate!(self, caller, Act::ChangeFiles, format!("copied {from} to {to}"), |tx| {
            catalog::copy(tx, caller, from, to, overwrite).await?;
            catalog::stat(tx, caller, to).await?
        })
    }

    /// Moves an entry to the caller's trash, or removes it for good, and returns it as it was.
    pub async fn remove(&self, caller: &Caller, path: &GridPath, recursive: bool, purge: bool) -> Result<Entry> {
        mutate!(
            self,
            caller,
            Act::ChangeFiles,
            format!("removed {path}{}", if purge { " for good" } else { "" }),
            |tx| {
                let entry = catalog::stat(tx, caller, path).await?;
                trash::remove(tx, caller, path, recursive, purge).await?;
                entry
            }
        )
    }

    /// Brings back from the caller's trash what was at `path`.
    pub async fn restore(&self, caller: &Caller, path: &GridPath, id: Option<EntryId>, to: &GridPath) -> Result<Entry> {
        mutate!(self, caller, Act::ChangeFiles, format!("restored {path} to {to}"), |tx| {
            trash::restore(tx, caller, path, id, to).await?;
            catalog::stat(tx, caller, to).await?
        })
    }

    /// A page of the caller's trash.
    pub async fn trash(&self, caller: &Caller, after: EntryId, limit: u32) -> Result<Vec<Trashed>> {
        Ok(trash::list(&mut *self.read_as(caller, Act::ReadFiles).await?, caller, after, limit).await?)
    }

    /// Removes all of the caller's trash for good.
    pub async fn empty_trash(&self, caller: &Caller) -> Result<()> {
        mutate!(self, caller, Act::ChangeFiles, "emptied the trash", |tx| trash::empty(tx, caller).await?)
    }

    /// Changes an entry's mode, owner, group or replicas.
    pub async fn change(&self, caller: &Caller, path: &GridPath, change: Change) -> Result<Entry> {
        let told = format!("changed {path}: {}", words(&change));
        let Change { mode, owner, group, replicas, recursive } = change;
        if recursive && mode.is_none() && owner.is_none() && group.is_none() && replicas.is_none() {
            return Err(Reason::Invalid.because("give the mode, owner or group that all beneath it is to have"));
        }
        mutate!(self, caller, Act::ChangeFiles, told, |tx| {
            let mut attributes = Attributes { mode, owner: None, group: None, replicas, recursive };
            if let Some(name) = owner {
                attributes.owner = Some(users::named(tx, &name).await?.id);
            }
            if let Some(name) = group {
                attributes.group = Some(groups::named(tx, &name).await?);
            }
            catalog::change(tx, caller, path, &attributes).await?;
            catalog::stat(tx, caller, path).await?
        })
    }

    /// Sets a folder's quota.
    pub async fn set_quota(&self, caller: &Caller, path: &GridPath, quota: Quota) -> Result<Entry> {
        mutate!(self, caller, Act::ChangeGrid, format!("set the quota of {path}: {}", words(&quota)), |tx| {
            catalog::set_quota(tx, caller, path, quota).await?;
            catalog::stat(tx, caller, path).await?
        })
    }

    /// Every quota, and how much of it is used.
    pub async fn quotas(&self, caller: &Caller) -> Result<Vec<QuotaUse>> {
        Ok(catalog::quotas(&mut *self.read_as(caller, Act::ReadGrid).await?, caller).await?)
    }
}
