//! Operations on users.

use std::collections::HashMap;
use std::sync::Arc;

use wasmill_accounts::users::{self, Account};
use wasmill_accounts::{groups, tokens};
use wasmill_catalog::homes;
use wasmill_core::{Applicant, Queues};
use wasmill_db::{Conn, Tx, sql};
use wasmill_model::{Act, Caller, NewUser, Quota, Reason, User, UserChange, UserId};

use super::{mutate, whole, words};
use crate::{Coordinator, Result};

impl Coordinator {
    /// The caller's own account.
    pub async fn me(&self, caller: &Caller) -> Result<User> {
        describe_one(&mut *self.read_as(caller, Act::ReadSelf).await?, &caller.name).await
    }

    /// Every account that the caller manages.
    pub async fn users(&self, caller: &Caller) -> Result<Vec<User>> {
        caller.provisions().map_or_else(|| caller.require_admin("list users"), |_| Ok(()))?;
        let queues = self.queues_now().await;
        let mut all = describe(&mut *self.read_as(caller, Act::ReadUsers).await?, None).await?;
        all.retain(|user| caller.admin || is_managed(&queues, caller, user));
        Ok(all)
    }

    /// One of those.
    pub async fn user(&self, caller: &Caller, name: &str) -> Result<User> {
        let queues = self.queues_now().await;
        let mut conn = self.read_as(caller, Act::ReadUsers).await?;
        manage(&mut conn, &queues, caller, name, "look at users").await?;
        describe_one(&mut conn, name).await
    }

    /// Makes an account with a private home.
    pub async fn add_user(&self, caller: &Caller, mut user: NewUser) -> Result<User> {
        caller.may(Act::ChangeUsers)?;
        match caller.provisions() {
            Some(group) if !user.admin && user.groups.iter().all(|it| it == group) => user.groups = vec![group.into()],
            Some(_) => {
                return Err(Reason::Forbidden.because("a provisioning token adds only plain users of its own group"));
            }
            None => caller.require_admin("add users")?,
        }
        let password = self.hash_password(caller, user.password.take()).await?;
        let (caller, change) = (&caller.confiding(), UserChange { budget: Some(user.budget), ..UserChange::default() });
        mutate!(self, caller, Act::ChangeUsers, format!("added the user {}", words(&user)), |tx| {
            let id = add(tx, &user.name, user.admin).await?;
            for name in user.groups.iter().filter(|name| **name != user.name) {
                let group = groups::ensure(tx, name).await?;
                groups::join(tx, id, group).await?;
            }
            let (account, usual) = (users::named(tx, &user.name).await?, groups::default_quota(tx, id).await?);
            users::change(tx, &account, &change).await?;
            users::set_password(tx, id, password).await?;
            users::note_keeper(tx, id, caller).await?;
            let own = user.quota.unwrap_or_default();
            let quota = Quota { bytes: own.bytes.or(usual.bytes), names: own.names.or(usual.names) };
            homes::set_quota(tx, &user.name, quota).await?;
            describe_one(tx, &user.name).await?
        })
    }

    /// Changes an account. It holds at once, also for the user's jobs and for requests that are under way.
    pub async fn change_user(self: &Arc<Self>, caller: &Caller, name: &str, change: UserChange) -> Result<User> {
        let (grid, caller, name) = (self.clone(), caller.clone(), name.to_owned());
        whole(async move {
            let (caller, queues) = (&caller, grid.queues_now().await);
            let user = mutate!(
                grid,
                caller,
                Act::ChangeUsers,
                format!("changed the user {name}: {}", words(&change)),
                |tx| {
                    let account = manage(tx, &queues, caller, &name, "change users").await?;
                    if change.admin == Some(true) || change.subject.is_some() {
                        caller.require_admin("make admins, or link accounts")?;
                    }
                    if let Some(disabled) = change.disabled {
                        users::lock(tx, &account, disabled, caller).await?;
                    }
                    users::change(tx, &account, &change).await?;
                    if let Some(quota) = change.quota {
                        let usual = groups::default_quota(tx, account.id).await?;
                        homes::set_quota(tx, &name, quota.unwrap_or(usual)).await?;
                    }
                    if change.disabled == Some(true) {
                        tokens::end_sessions(tx, account.id, caller).await?;
                    }
                    describe_one(tx, &name).await?
                }
            )?;
            grid.rights_changed().await.map(|()| user)
        })
        .await
    }

    /// Removes an account, its tokens and its trash. With `purge` all else of the user's is then erased too,
    /// also if the account was removed before.
    pub async fn remove_user(self: &Arc<Self>, caller: &Caller, name: &str, purge: bool) -> Result<()> {
        caller.may(Act::ChangeUsers)?;
        caller.provisions().map_or_else(|| caller.require_admin("remove users"), |_| Ok(()))?;
        let (grid, (caller, turn), name) = (self.clone(), self.in_turn(caller).await?, name.to_owned());
        whole(async move {
            let (caller, _turn, mut sharing, mut revised) = (&caller, turn, grid.sharing.write().await, None);
            let told = format!("removed the user {name}{}", if purge { ", with all that the user stored" } else { "" });
            let () = mutate!(grid, caller, Act::ChangeUsers, told, |tx| {
                let late = sql!("UPDATE former_users SET purged_to = 0 WHERE name = $1", name);
                if !(purge && caller.admin && users::find(tx, &name).await?.is_none() && tx.run(late).await? > 0) {
                    let account = manage(tx, &sharing.queues, caller, &name, "remove users").await?;
                    if account.id == caller.user {
                        return Err(Reason::Conflict.because("you cannot remove yourself; ask another admin"));
                    }
                    remove(tx, &account, purge).await?;
                    revised = sharing.without(tx, &name).await?;
                }
            })?;
            revised.into_iter().for_each(|revised| grid.adopt_policy(&mut sharing, revised));
            drop(sharing);
            grid.rights_changed().await
        })
        .await
    }
}

/// The account of this name, if the caller manages it. `action` completes "only an admin may".
pub async fn manage(conn: &mut Conn, queues: &Queues, caller: &Caller, name: &str, action: &str) -> Result<Account> {
    match caller.provisions() {
        None => caller.require_admin(action)?,
        Some(_) if users::describe(conn, Some(name)).await?.iter().any(|user| is_managed(queues, caller, user)) => {}
        Some(group) => {
            return Err(Reason::Forbidden.because(format_args!("{name:.80?} is no plain user of the group {group}")));
        }
    }
    users::named(conn, name).await
}

/// A provisioning token manages only those who are in its group and no other, and who have no role of their own,
/// since whoever can make a user's tokens has all of that user's rights.
pub fn is_managed(queues: &Queues, caller: &Caller, user: &User) -> bool {
    let own = Applicant { names: std::slice::from_ref(&user.name), is_admin: user.admin };
    caller.provisions().is_some_and(|group| user.groups.iter().filter(|name| **name != user.name).eq([group]))
        && user.name != caller.name
        && !queues.ids().any(|queue| queues.may_administer(queue, own))
}

/// An account and its home, in no group yet.
pub async fn add(tx: &mut Tx, name: &str, admin: bool) -> Result<UserId> {
    let id = users::add(tx, name, admin).await?;
    homes::add(tx, id, name).await?;
    Ok(id)
}

async fn remove(tx: &mut Tx, account: &Account, purge: bool) -> Result<()> {
    users::remove(tx, account).await?;
    homes::close(tx, account.id, &account.name).await?;
    let (heir, purged_to) = (users::named(tx, users::FIRST_USER).await?.id, purge.then_some(0_u8));
    tx.run(sql!("INSERT INTO former_users VALUES ($1, $2, $3, $4)", account.id, account.name, heir, purged_to)).await?;
    Ok(())
}

async fn describe(conn: &mut Conn, name: Option<&str>) -> Result<Vec<User>> {
    let homes = homes::list(conn, name).await?.into_iter().map(|(name, bytes, quota)| (name, (bytes, quota)));
    let (homes, mut all) = (HashMap::<_, _>::from_iter(homes), users::describe(conn, name).await?);
    all.iter_mut().for_each(|user| (user.home_bytes, user.quota) = homes.get(&user.name).copied().unwrap_or_default());
    Ok(all)
}

async fn describe_one(conn: &mut Conn, name: &str) -> Result<User> {
    describe(conn, Some(name))
        .await?
        .pop()
        .ok_or_else(|| Reason::NotFound.because(format_args!("{name} has been removed")))
}
