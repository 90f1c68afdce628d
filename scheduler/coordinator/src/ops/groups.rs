//! Operations on groups.

use std::sync::Arc;

use wasmill_accounts::{groups, users};
use wasmill_catalog::homes;
use wasmill_db::{Conn, Tx};
use wasmill_model::{Act, Caller, Group, GroupChange, Quota, Reason, UserId};

use super::{mutate, whole, words};
use crate::{Coordinator, Result};

/// What some users' groups gave them before a change. A home's limit that is the default goes on being the default.
pub struct Defaults(Vec<(UserId, String, Quota)>);

impl Coordinator {
    /// Every group, but for the one that each user has.
    pub async fn groups(&self, caller: &Caller) -> Result<Vec<Group>> {
        caller.require_admin("list groups")?;
        groups::describe(&mut *self.read_as(caller, Act::ReadGrid).await?).await
    }

    /// Makes a group.
    pub async fn add_group(&self, caller: &Caller, group: Group) -> Result<Group> {
        caller.require_admin("add groups")?;
        let group = mutate!(self, caller, Act::ChangeGrid, format!("added the group {}", words(&group)), |tx| {
            let id = groups::add(tx, &group.name).await?;
            groups::change(tx, id, &GroupChange { quota: Some(group.quota), budget: Some(group.budget) }).await?;
            for name in &group.members {
                set_member(tx, &group.name, name, true).await?;
            }
            group
        })?;
        self.rights_changed().await.map(|()| group)
    }

    /// Changes what a group gives its members by default.
    pub async fn change_group(&self, caller: &Caller, name: &str, change: GroupChange) -> Result<Group> {
        caller.require_admin("change groups")?;
        let group =
            mutate!(self, caller, Act::ChangeGrid, format!("changed the group {name}: {}", words(&change)), |tx| {
                let id = groups::shared(tx, name).await?;
                let members = groups::members(tx, id).await?;
                let defaults = Defaults::of(tx, members).await?;
                groups::change(tx, id, &change).await?;
                defaults.follow(tx).await?;
                groups::describe(tx).await?.into_iter().find(|group| group.name == name).unwrap_or_default()
            })?;
        self.rights_changed().await.map(|()| group)
    }

    /// Removes a group, and takes it off every access list. Its members and their files stay.
    pub async fn remove_group(self: &Arc<Self>, caller: &Caller, name: &str) -> Result<()> {
        caller.require_admin("remove groups")?;
        let (grid, caller, name) = (self.clone(), caller.clone(), name.to_owned());
        whole(async move {
            let (mut sharing, mut revised) = (grid.sharing.write().await, None);
            let () = mutate!(grid, &caller, Act::ChangeGrid, format!("removed the group {name}"), |tx| {
                let id = groups::shared(tx, &name).await?;
                let members = groups::members(tx, id).await?;
                let defaults = Defaults::of(tx, members).await?;
                groups::remove(tx, &name).await?;
                defaults.follow(tx).await?;
                revised = sharing.without(tx, &name).await?;
            })?;
            revised.into_iter().for_each(|revised| grid.adopt_policy(&mut sharing, revised));
            drop(sharing);
            grid.rights_changed().await
        })
        .await
    }

    /// Puts a user in a group, or takes one out.
    pub async fn set_member(&self, caller: &Caller, group: &str, user: &str, is_member: bool) -> Result<()> {
        caller.require_admin("change groups")?;
        let told = if is_member {
            format!("put {user} in the group {group}")
        } else {
            format!("took {user} out of the group {group}")
        };
        let () = mutate!(self, caller, Act::ChangeGrid, told, |tx| {
            if !set_member(tx, group, user, is_member).await? {
                return Err(Reason::NotFound.because(format_args!("{user} is not in the group {group}")));
            }
        })?;
        self.rights_changed().await
    }
}

/// False if the user was to leave, and was not in it.
pub async fn set_member(tx: &mut Tx, group: &str, user: &str, is_member: bool) -> Result<bool> {
    let (group, user) = (groups::shared(tx, group).await?, users::named(tx, user).await?);
    let defaults = Defaults::of(tx, vec![(user.id, user.name)]).await?;
    let was_due = match is_member {
        true => groups::join(tx, user.id, group).await.map(|()| true)?,
        false => groups::leave(tx, user.id, group).await?,
    };
    defaults.follow(tx).await.map(|()| was_due)
}

impl Defaults {
    async fn of(conn: &mut Conn, users: Vec<(UserId, String)>) -> Result<Defaults> {
        let mut all = Vec::new();
        for (id, name) in users {
            all.push((id, name, groups::default_quota(conn, id).await?));
        }
        Ok(Defaults(all))
    }

    async fn follow(self, tx: &mut Tx) -> Result<()> {
        for (id, name, before) in self.0 {
            let after = groups::default_quota(tx, id).await?;
            if after != before
                && let Some((.., own)) = homes::list(tx, Some(&name)).await?.pop()
            {
                let follow =
                    |limit: fn(Quota) -> Option<u64>| limit(if limit(own) == limit(before) { after } else { own });
                homes::set_quota(tx, &name, Quota { bytes: follow(|it| it.bytes), names: follow(|it| it.names) })
                    .await?;
            }
        }
        Ok(())
    }
}
