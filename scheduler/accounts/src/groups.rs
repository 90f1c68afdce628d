//! Groups, who is in them, and the defaults that they give their members.

use std::collections::BTreeMap;

use wasmill_db::{Conn, Tx, sql};
use wasmill_model::{Group, GroupChange, GroupId, Quota, Reason, Scope, UserId, check_name};

use crate::{Result, users};

/// The group of this name, if there is one. Each user has one.
pub async fn find(conn: &mut Conn, name: &str) -> Result<Option<GroupId>> {
    Ok(conn.first(sql!("SELECT id FROM groups WHERE name = $1", name.to_owned())).await?)
}

/// The group of this name.
pub async fn named(conn: &mut Conn, name: &str) -> Result<GroupId> {
    let id = find(conn, name).await?;
    id.ok_or_else(|| Reason::NotFound.because(format_args!("there is no user or group called {name:.80?}")))
}

/// The group of this name, unless it is a user's own. Whoever was in that would get all that is shared with the user.
pub async fn shared(conn: &mut Conn, name: &str) -> Result<GroupId> {
    match users::find(conn, name).await? {
        Some(_) => {
            Err(Reason::Invalid.because(format_args!("{name} is a user, and a user's own group has no other members")))
        }
        None => named(conn, name).await,
    }
}

/// The same, and made if it is new.
pub async fn ensure(tx: &mut Tx, name: &str) -> Result<GroupId> {
    if find(tx, name).await?.is_some() { shared(tx, name).await } else { add(tx, name).await }
}

/// Every group that is not a user's own, by name.
pub async fn describe(conn: &mut Conn) -> Result<Vec<Group>> {
    let text = "SELECT name, quota_bytes, quota_names, budget FROM groups WHERE id NOT IN (SELECT id FROM users)";
    let rows = conn.all(sql!(text)).await?;
    let group = |(name, bytes, names, budget): (String, _, _, _)| {
        (name.clone(), Group { name, members: Vec::new(), quota: Quota { bytes, names }, budget })
    };
    let mut groups: BTreeMap<_, _> = rows.into_iter().map(group).collect();
    for user in users::describe(conn, None).await? {
        user.groups
            .into_iter()
            .for_each(|name| _ = groups.entry(name).and_modify(|it| it.members.push(user.name.clone())));
    }
    Ok(groups.into_values().collect())
}

/// Makes a group.
pub async fn add(tx: &mut Tx, name: &str) -> Result<GroupId> {
    check_name(name)?;
    if find(tx, name).await?.is_some() {
        return Err(Reason::Exists.because(format_args!("there is already a user or a group called {name:?}")));
    }
    let id = GroupId(tx.new_ids(1));
    tx.run(sql!("INSERT INTO groups (id, name) VALUES ($1, $2)", id, name.to_owned())).await?;
    Ok(id)
}

/// Changes its defaults.
pub async fn change(tx: &mut Tx, group: GroupId, change: &GroupChange) -> Result<()> {
    if let Some(Quota { bytes, names }) = change.quota {
        tx.run(sql!("UPDATE groups SET quota_bytes = $1, quota_names = $2 WHERE id = $3", bytes, names, group)).await?;
    }
    if let Some(budget) = change.budget {
        tx.run(sql!("UPDATE groups SET budget = $1 WHERE id = $2", budget, group)).await?;
    }
    Ok(())
}

/// Removes a group, with its grants and the tokens that provision it.
pub async fn remove(tx: &mut Tx, name: &str) -> Result<()> {
    let group = shared(tx, name).await?;
    tx.run(sql!("DELETE FROM tokens WHERE scope = $1", Scope::Provision(name.into()))).await?;
    tx.run(sql!("DELETE FROM members WHERE grp = $1", group)).await?;
    tx.run(sql!("DELETE FROM bucket_grants WHERE grp = $1", group)).await?;
    tx.run(sql!("DELETE FROM groups WHERE id = $1", group)).await?;
    Ok(())
}

/// Puts a user in a group. It holds from the user's next request.
pub async fn join(tx: &mut Tx, user: UserId, group: GroupId) -> Result<()> {
    tx.run(sql!("INSERT INTO members VALUES ($1, $2) ON CONFLICT DO NOTHING", user, group)).await?;
    Ok(())
}

/// Takes a user out, and says whether the user was in it.
pub async fn leave(tx: &mut Tx, user: UserId, group: GroupId) -> Result<bool> {
    Ok(tx.run(sql!("DELETE FROM members WHERE member = $1 AND grp = $2", user, group)).await? > 0)
}

/// Who is in it.
pub async fn members(conn: &mut Conn, group: GroupId) -> Result<Vec<(UserId, String)>> {
    Ok(conn.all(sql!("SELECT id, name FROM members CROSS JOIN users WHERE grp = $1 AND id = member", group)).await?)
}

/// Of each limit, the largest that any of a user's groups gives.
pub async fn default_quota(conn: &mut Conn, user: UserId) -> Result<Quota> {
    let text =
        "SELECT MAX(quota_bytes), MAX(quota_names) FROM members CROSS JOIN groups WHERE member = $1 AND id = grp";
    let (bytes, names) = conn.one(sql!(text, user)).await?;
    Ok(Quota { bytes, names })
}
