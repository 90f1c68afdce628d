//! Accounts.

use std::collections::BTreeMap;

use wasmill_db::{Conn, Tx, columns, sql};
use wasmill_model::{Budget, Caller, Problem, Reason, User, UserChange, UserId};

use crate::{Result, groups};

/// The grid's first user, who owns `/` and `/home` and by whom a locked-out admin gets back in. It is always there.
pub const FIRST_USER: &str = "admin";

/// A row of `users`.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "see `User`")]
pub struct Account {
    pub id: UserId,
    pub name: String,
    pub admin: bool,
    pub disabled: bool,
    /// Its hash, with its salt and costs.
    pub password: Option<String>,
    pub subject: Option<String>,
    /// The user's own.
    pub budget: Option<Budget>,
}

columns!(Account { id, name, admin, disabled, password, subject, budget });

macro_rules! select {
    ($rest:literal) => {
        concat!("SELECT id, name, admin, disabled, password, subject, budget FROM users ", $rest)
    };
}

/// The account of this name, if there is one.
pub async fn find(conn: &mut Conn, name: &str) -> Result<Option<Account>> {
    Ok(conn.first(sql!(select!("WHERE name = $1"), name.to_owned())).await?)
}

/// The account of this name.
pub async fn named(conn: &mut Conn, name: &str) -> Result<Account> {
    find(conn, name).await?.ok_or_else(|| unknown(name))
}

/// The account that is linked to a subject of the single sign-on provider.
pub async fn linked(conn: &mut Conn, subject: &str) -> Result<Option<Account>> {
    Ok(conn.first(sql!(select!("WHERE subject = $1"), subject.to_owned())).await?)
}

/// Whether any admin signs in by single sign-on.
pub async fn has_linked_admin(conn: &mut Conn) -> Result<bool> {
    Ok(conn.first::<u8>(sql!("SELECT 1 FROM users WHERE admin = 1 AND subject IS NOT NULL LIMIT 1")).await?.is_some())
}

/// One account or all, by name, without their homes.
pub async fn describe(conn: &mut Conn, name: Option<&str>) -> Result<Vec<User>> {
    macro_rules! memberships {
        ($rest:literal) => {
            concat!(
                "SELECT member, groups.name, groups.budget FROM users CROSS JOIN members CROSS JOIN groups ",
                "WHERE member = users.id AND groups.id = grp ",
                $rest
            )
        };
    }
    let (accounts, memberships) = match name.map(str::to_owned) {
        Some(name) => (sql!(select!("WHERE name = $1"), name), sql!(memberships!("AND users.name = $1"), name)),
        None => (sql!(select!("ORDER BY name")), sql!(memberships!(""))),
    };
    let mut groups = BTreeMap::<UserId, Vec<(String, Option<Budget>)>>::new();
    for (member, name, budget) in conn.all(memberships).await? {
        groups.entry(member).or_default().push((name, budget));
    }
    let user = |Account { id, name, admin, disabled, password, subject, budget }| {
        let (mut groups, budgets): (Vec<_>, Vec<_>) = groups.remove(&id).unwrap_or_default().into_iter().unzip();
        groups.sort();
        let budget = budget.or(budgets.into_iter().flatten().max_by(|a, b| a.per_hour().total_cmp(&b.per_hour())));
        User { name, admin, groups, disabled, has_password: password.is_some(), subject, budget, ..User::default() }
    };
    Ok(conn.all(accounts).await?.into_iter().map(user).collect())
}

/// Makes an account, and the group of its name.
pub async fn add(tx: &mut Tx, name: &str, admin: bool) -> Result<UserId> {
    let group = groups::add(tx, name).await?;
    tx.run(sql!("INSERT INTO users (id, name, admin) VALUES ($1, $2, $3)", group, name.to_owned(), admin)).await?;
    groups::join(tx, UserId(group.0), group).await?;
    Ok(UserId(group.0))
}

/// Changes all that is asked of an account but its quota, which is its home's.
pub async fn change(tx: &mut Tx, account: &Account, change: &UserChange) -> Result<()> {
    let (admin, disabled) = (change.admin.unwrap_or(account.admin), change.disabled.unwrap_or(account.disabled));
    if account.name == FIRST_USER && !admin {
        return Err(Reason::Conflict.because("the user admin is always an admin; it can be disabled"));
    }
    if !admin || disabled {
        keep_an_admin(tx, account).await?;
    }
    let subject = change.subject.clone().unwrap_or(account.subject.clone());
    if let Some(subject) = &subject {
        if !(1..=255).contains(&subject.len()) {
            return Err(Reason::Invalid.because("a subject is 1 to 255 bytes"));
        }
        if let Some(other) = linked(tx, subject).await?.filter(|other| other.id != account.id) {
            return Err(Reason::Exists.because(format_args!("{} is linked to that subject already", other.name)));
        }
    }
    // The service that has held its keys must not come to be an admin, or the person whom it is linked to.
    if admin && !account.admin || subject.is_some() && subject != account.subject {
        let text = "UPDATE users SET provisioned = 0 WHERE id = $1 AND provisioned = 1";
        if tx.run(sql!(text, account.id)).await? > 0 {
            end_credentials(tx, account.id).await?;
        }
    }
    let text = "UPDATE users SET admin = $1, disabled = $2, subject = $3, budget = $4 WHERE id = $5";
    tx.run(sql!(text, admin, disabled, subject, change.budget.unwrap_or(account.budget), account.id)).await?;
    Ok(())
}

/// Notes if it is a provisioning service that has just given a user a way in.
pub async fn note_keeper(tx: &mut Tx, user: UserId, caller: &Caller) -> Result<()> {
    if caller.provisions().is_some() {
        tx.run(sql!("UPDATE users SET provisioned = 1 WHERE id = $1", user)).await?;
    }
    Ok(())
}

/// Notes who is disabling or enabling an account. What an admin has disabled, only an admin enables.
pub async fn lock(tx: &mut Tx, account: &Account, disabled: bool, caller: &Caller) -> Result<()> {
    if caller.admin {
        tx.run(sql!("UPDATE users SET locked = $1 WHERE id = $2", disabled, account.id)).await?;
    } else if !disabled && tx.one::<bool>(sql!("SELECT locked FROM users WHERE id = $1", account.id)).await? {
        caller.require_admin("enable a user whom an admin has disabled")?;
    }
    Ok(())
}

/// Takes away a user's password and every token, and says whether there were tokens.
pub async fn end_credentials(tx: &mut Tx, user: UserId) -> Result<bool> {
    set_password(tx, user, None).await?;
    Ok(tx.run(sql!("DELETE FROM tokens WHERE owner = $1", user)).await? > 0)
}

/// Gives or takes the admin's role as the single sign-on provider says, even from the last admin.
pub async fn set_role(tx: &mut Tx, user: UserId, admin: bool) -> Result<()> {
    tx.run(sql!("UPDATE users SET admin = $1 WHERE id = $2", admin, user)).await?;
    Ok(())
}

/// Stores the hash of a password, or with none takes it away.
pub async fn set_password(tx: &mut Tx, user: UserId, hash: Option<String>) -> Result<()> {
    tx.run(sql!("UPDATE users SET password = $1 WHERE id = $2", hash, user)).await?;
    Ok(())
}

/// Removes an account with its tokens and its group. Its number is never given to another, and stays in its other
/// groups, so that what it used can be billed to them.
pub async fn remove(tx: &mut Tx, account: &Account) -> Result<()> {
    if account.name == FIRST_USER {
        return Err(Reason::Conflict.because("the user admin cannot be removed; it can be disabled"));
    }
    keep_an_admin(tx, account).await?;
    for text in ["DELETE FROM tokens WHERE owner = $1", "DELETE FROM users WHERE id = $1"] {
        tx.run(sql!(text, account.id)).await?;
    }
    groups::remove(tx, &account.name).await
}

async fn keep_an_admin(tx: &mut Tx, leaving: &Account) -> Result<()> {
    let text = "SELECT id FROM users WHERE admin = 1 AND disabled = 0 AND id <> $1 LIMIT 1";
    if leaving.admin && !leaving.disabled && tx.first::<UserId>(sql!(text, leaving.id)).await?.is_none() {
        return Err(Reason::Conflict.because(format_args!("{} is the last admin; make another first", leaving.name)));
    }
    Ok(())
}

fn unknown(name: &str) -> Problem {
    Reason::NotFound.because(format_args!("there is no user called {name:.80?}"))
}
