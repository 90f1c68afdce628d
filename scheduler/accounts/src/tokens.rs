//! API tokens and join tokens. Only their hashes are stored.

use wasmill_db::{Conn, Tx, sql};
use wasmill_model::{Caller, GroupId, Reason, Secret, Timestamp, TokenId, TokenInfo, UserId};

use crate::{Result, user_id};

/// Who holds this secret.
pub async fn authenticate(conn: &mut Conn, secret: Secret) -> Result<Caller> {
    let text = "SELECT users.id, name, admin, grp, expires FROM tokens CROSS JOIN users CROSS JOIN members
        WHERE hash = $1 AND users.id = owner AND member = owner";
    let rows: Vec<(UserId, String, bool, GroupId, Option<Timestamp>)> = conn.all(sql!(text, secret.hash())).await?;
    let groups = rows.iter().map(|row| row.3).collect();
    match rows.into_iter().next() {
        None => Err(Reason::Unauthenticated.because("this grid does not know the token; it may have been revoked")),
        Some((.., Some(expires))) if expires <= Timestamp::now() => {
            Err(Reason::Unauthenticated.because("the token has expired"))
        }
        Some((user, name, admin, ..)) => Ok(Caller { user, name, admin, groups, secret, retry: None }),
    }
}

/// Fails if a caller has lost any right since the request began, which with a long body may be a while ago.
pub async fn reaffirm(tx: &mut Tx, caller: &Caller) -> Result<()> {
    let now = authenticate(tx, caller.secret).await?;
    if caller.admin && !now.admin || !caller.groups.iter().all(|group| now.groups.contains(group)) {
        return Err(Reason::Forbidden.because("you lost a role or a group while the request was under way"));
    }
    Ok(())
}

/// Whether this secret is that of a join token which is still valid.
pub async fn admits_node(conn: &mut Conn, secret: Secret) -> Result<bool> {
    let text = "SELECT id FROM tokens WHERE hash = $1 AND owner IS NULL AND expires > $2";
    Ok(conn.first::<TokenId>(sql!(text, secret.hash(), Timestamp::now())).await?.is_some())
}

/// Makes a secret sign in as `user`. Users may do so for themselves, for no longer than their own token lasts.
pub async fn grant(
    tx: &mut Tx,
    caller: &Caller,
    user: &str,
    secret: Secret,
    expires: Option<Timestamp>,
) -> Result<(TokenId, Option<Timestamp>)> {
    let mut expires = expires;
    if user == caller.name {
        let own: Option<Timestamp> =
            tx.one(sql!("SELECT expires FROM tokens WHERE hash = $1", caller.secret.hash())).await?;
        expires = expires.into_iter().chain(own).min();
    } else {
        caller.require_admin("make tokens for others")?;
    }
    let owner = user_id(tx, user).await?;
    Ok((insert(tx, Some(owner), secret, expires).await?, expires))
}

/// Stores a token. One with no owner lets nodes join.
pub async fn insert(tx: &mut Tx, owner: Option<UserId>, secret: Secret, expires: Option<Timestamp>) -> Result<TokenId> {
    let id = TokenId(tx.new_ids(1));
    tx.run(sql!("DELETE FROM tokens WHERE owner IS NULL AND expires < $1", tx.now)).await?;
    tx.run(sql!("INSERT INTO tokens VALUES ($1, $2, $3, $4, $5)", secret.hash(), id, owner, tx.now, expires)).await?;
    Ok(id)
}

/// The caller's API tokens. An admin sees everyone's.
pub async fn list(conn: &mut Conn, caller: &Caller) -> Result<Vec<TokenInfo>> {
    let text = "SELECT tokens.id, name, created, expires FROM tokens JOIN users ON users.id = owner
        WHERE owner = $1 OR $2 = 1 ORDER BY tokens.id";
    let rows = conn.all(sql!(text, caller.user, caller.admin)).await?;
    Ok(rows.into_iter().map(|(id, user, created, expires)| TokenInfo { id, user, created, expires }).collect())
}

/// Ends a token at once: the caller's own, or for an admin any.
pub async fn revoke(tx: &mut Tx, caller: &Caller, id: TokenId) -> Result<()> {
    match tx
        .run(sql!("DELETE FROM tokens WHERE id = $1 AND (owner = $2 OR $3 = 1)", id, caller.user, caller.admin))
        .await?
    {
        0 => Err(Reason::NotFound.because(format_args!("you have no token {id} to revoke"))),
        _ => Ok(()),
    }
}

/// A user as a caller, for what a job of that user's does later. It has no token.
pub async fn acting_as(conn: &mut Conn, user: UserId) -> Result<Caller> {
    let (name, admin) = conn.one(sql!("SELECT name, admin FROM users WHERE id = $1", user)).await?;
    let groups = conn.all(sql!("SELECT grp FROM members WHERE member = $1", user)).await?;
    Ok(Caller { user, name, admin, groups, secret: Secret::random(), retry: None })
}
