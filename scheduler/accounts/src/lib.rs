//! Users, groups and tokens. Knows nothing of what they give access to.

pub mod tokens;

use std::collections::BTreeMap;

use wasmill_db::{Conn, Tx, sql};
use wasmill_model::{Caller, Group, GroupId, Problem, Reason, User, UserId};

/// What the functions here return.
pub type Result<T> = std::result::Result<T, Problem>;

const MAX_NAME_BYTES: usize = 64;

/// Makes the grid's first user, if it has none, and returns that user's id either way.
pub async fn first_user(tx: &mut Tx, name: &str) -> Result<(UserId, bool)> {
    match tx.first(sql!("SELECT id FROM users WHERE name = $1", name.to_owned())).await? {
        Some(id) => Ok((id, false)),
        None => Ok((insert_user(tx, name, true).await?, true)),
    }
}

/// Makes an account, and any of its groups that are new.
pub async fn add_user(tx: &mut Tx, caller: &Caller, user: &User) -> Result<UserId> {
    caller.require_admin("add users")?;
    let id = insert_user(tx, &user.name, user.admin).await?;
    for name in &user.groups {
        let group = match find_group(tx, name).await? {
            Some(group) => group,
            None => insert_group(tx, name).await?,
        };
        join(tx, id, group).await?;
    }
    Ok(id)
}

/// Makes a group.
pub async fn add_group(tx: &mut Tx, caller: &Caller, group: &Group) -> Result<()> {
    caller.require_admin("add groups")?;
    let id = insert_group(tx, &group.name).await?;
    for name in &group.members {
        let user = user_id(tx, name).await?;
        join(tx, user, id).await?;
    }
    Ok(())
}

/// Puts a user in a group, or takes one out. It holds from the user's next request.
pub async fn set_member(tx: &mut Tx, caller: &Caller, group: &str, user: &str, is_member: bool) -> Result<()> {
    caller.require_admin("change groups")?;
    let (group, user) = (group_id(tx, group).await?, user_id(tx, user).await?);
    if is_member {
        return join(tx, user, group).await;
    }
    if group.0 == user.0 {
        return Err(Reason::Invalid.because("a user cannot leave the group of the user's own name"));
    }
    tx.run(sql!("DELETE FROM members WHERE member = $1 AND grp = $2", user, group)).await?;
    Ok(())
}

/// The caller's own account.
pub async fn me(conn: &mut Conn, caller: &Caller) -> Result<User> {
    let groups =
        conn.all_among(|| sql!("SELECT name FROM groups WHERE id IN (..) ORDER BY name"), &caller.groups).await?;
    Ok(User { name: caller.name.clone(), admin: caller.admin, groups })
}

/// Every account.
pub async fn users(conn: &mut Conn, caller: &Caller) -> Result<Vec<User>> {
    caller.require_admin("list users")?;
    let text = "SELECT users.name, admin, groups.name FROM users JOIN members ON member = users.id
        JOIN groups ON groups.id = grp ORDER BY users.name, groups.name";
    let rows: Vec<(String, bool, String)> = conn.all(sql!(text)).await?;
    let user = |rows: &[(String, bool, String)]| User {
        name: rows[0].0.clone(),
        admin: rows[0].1,
        groups: rows.iter().map(|row| row.2.clone()).collect(),
    };
    Ok(rows.chunk_by(|a, b| a.0 == b.0).map(user).collect())
}

/// Every group.
pub async fn groups(conn: &mut Conn, caller: &Caller) -> Result<Vec<Group>> {
    caller.require_admin("list groups")?;
    let names = conn.all::<String>(sql!("SELECT name FROM groups")).await?;
    let mut groups: BTreeMap<_, _> = names.into_iter().map(|name| (name, Vec::new())).collect();
    for user in users(conn, caller).await? {
        user.groups.into_iter().for_each(|group| groups.entry(group).or_default().push(user.name.clone()));
    }
    Ok(groups.into_iter().map(|(name, members)| Group { name, members }).collect())
}

/// The user of this name.
pub async fn user_id(conn: &mut Conn, name: &str) -> Result<UserId> {
    let id = conn.first(sql!("SELECT id FROM users WHERE name = $1", name.to_owned())).await?;
    id.ok_or_else(|| Reason::NotFound.because(format_args!("there is no user called {name:?}")))
}

/// The group of this name.
pub async fn group_id(conn: &mut Conn, name: &str) -> Result<GroupId> {
    let id = find_group(conn, name).await?;
    id.ok_or_else(|| Reason::NotFound.because(format_args!("there is no group called {name:?}")))
}

async fn find_group(conn: &mut Conn, name: &str) -> Result<Option<GroupId>> {
    Ok(conn.first(sql!("SELECT id FROM groups WHERE name = $1", name.to_owned())).await?)
}

async fn insert_user(tx: &mut Tx, name: &str, admin: bool) -> Result<UserId> {
    let group = insert_group(tx, name).await?;
    tx.run(sql!("INSERT INTO users VALUES ($1, $2, $3)", group, name.to_owned(), admin)).await?;
    join(tx, UserId(group.0), group).await?;
    Ok(UserId(group.0))
}

async fn insert_group(tx: &mut Tx, name: &str) -> Result<GroupId> {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    if name.len() > MAX_NAME_BYTES
        || !name.starts_with(is_plain)
        || !name.chars().all(|c| is_plain(c) || "._-".contains(c))
    {
        return Err(Reason::Invalid.because(format_args!(
            "{name:.80?} cannot be a name: use up to {MAX_NAME_BYTES} lower-case letters and digits, with `.`, `_` or `-` after the first"
        )));
    }
    if find_group(tx, name).await?.is_some() {
        return Err(Reason::Exists.because(format_args!("there is already a user or a group called {name:?}")));
    }
    let id = GroupId(tx.new_ids(1));
    tx.run(sql!("INSERT INTO groups VALUES ($1, $2)", id, name.to_owned())).await?;
    Ok(id)
}

async fn join(tx: &mut Tx, user: UserId, group: GroupId) -> Result<()> {
    tx.run(sql!("INSERT INTO members VALUES ($1, $2) ON CONFLICT DO NOTHING", user, group)).await?;
    Ok(())
}
