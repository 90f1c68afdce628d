//! API tokens, sessions, one-time codes and join tokens. Only their hashes are stored.

use wasmill_db::{Conn, Tx, columns, sql};
use wasmill_model::{Caller, GroupId, Reason, Scope, Secret, Timestamp, TokenId, TokenInfo, UserId};

use crate::Result;

/// Of one user, sessions included. More than anyone keeps track of.
const MAX_TOKENS: u64 = 1000;
const MAX_NOTE_BYTES: usize = 200;

/// The note of a one-time code that an admin has made, and of the session that it begins.
pub const BY_LINK: &str = "link";

/// What a secret is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Requests, for as long as its maker said.
    Api,
    /// Requests, by someone who has signed in.
    Session,
    /// Beginning one session.
    Code,
    /// Enrolling nodes. It has no owner, and its note is their node group.
    Join,
}

/// A token to store.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "see `TokenInfo`")]
pub struct Grant {
    pub kind: Kind,
    pub owner: Option<UserId>,
    pub scope: Scope,
    pub note: String,
    pub expires: Option<Timestamp>,
}

/// How a caller came by a token.
pub struct Origin {
    kind: u8,
    note: String,
    expires: Option<Timestamp>,
}

columns!(Origin { kind, note, expires });

impl Grant {
    /// With all its owner's rights.
    pub fn new(kind: Kind, owner: Option<UserId>, note: &str, expires: Option<Timestamp>) -> Grant {
        Grant { kind, owner, scope: Scope::All, note: note.into(), expires }
    }
}

impl Origin {
    /// When it ends, if it is an API token. A session sets no such bound on what its user may grant.
    pub fn horizon(&self) -> Option<Timestamp> {
        self.expires.filter(|_| self.kind == Kind::Api as u8)
    }

    /// Whether an admin has vouched for its holder, who may then choose a password without knowing the old one.
    pub fn is_by_link(&self) -> bool {
        self.kind == Kind::Session as u8 && self.note == BY_LINK
    }
}

struct Holder {
    user: UserId,
    name: String,
    admin: bool,
    disabled: bool,
    group: GroupId,
    group_name: String,
}

columns!(Holder { user, name, admin, disabled, group, group_name });

/// Who holds this secret.
pub async fn authenticate(conn: &mut Conn, secret: Secret) -> Result<Caller> {
    let text = "SELECT users.id, users.name, admin, disabled, grp, groups.name, scope, expires
        FROM tokens CROSS JOIN users CROSS JOIN members CROSS JOIN groups
        WHERE hash = $1 AND kind < $2 AND users.id = owner AND member = owner AND groups.id = grp";
    let rows: Vec<(Holder, Scope, Option<Timestamp>)> = conn.all(sql!(text, secret.hash(), Kind::Code as u8)).await?;
    let Some((_, scope, expires)) = rows.first() else {
        return Err(Reason::Unauthenticated.because("this grid does not know the token; it may have been revoked"));
    };
    if expires.is_some_and(|expires| expires <= Timestamp::now()) {
        return Err(Reason::Unauthenticated.because(format_args!("the token of {} has expired", rows[0].0.name)));
    }
    let (scope, caller) = (scope.clone(), caller(rows.into_iter().map(|row| row.0).collect())?);
    Ok(Caller { admin: caller.admin && !matches!(scope, Scope::Provision(_)), scope, secret, ..caller })
}

/// A user as a caller, for what a job of that user's does later. It has no token.
pub async fn acting_as(conn: &mut Conn, user: UserId) -> Result<Caller> {
    let text =
        "SELECT users.id, users.name, admin, disabled, grp, groups.name FROM users CROSS JOIN members CROSS JOIN groups
        WHERE users.id = $1 AND member = $1 AND groups.id = grp";
    caller(conn.all(sql!(text, user)).await?)
}

/// Fails if a caller has lost any right since the request began, which with a long body may be a while ago.
pub async fn reaffirm(conn: &mut Conn, caller: &Caller) -> Result<()> {
    let now = authenticate(conn, caller.secret).await?;
    if caller.admin && !now.admin || !caller.groups.iter().all(|group| now.groups.contains(group)) {
        return Err(Reason::Forbidden.because("you lost a role or a group while the request was under way"));
    }
    Ok(())
}

/// The node group that this secret lets nodes join, if it is a join token which is still valid.
pub async fn admits_node(conn: &mut Conn, secret: Secret) -> Result<Option<String>> {
    let text = "SELECT note FROM tokens WHERE hash = $1 AND kind = $2 AND expires > $3";
    Ok(conn.first(sql!(text, secret.hash(), Kind::Join as u8, Timestamp::now())).await?)
}

/// Whether this is the secret of a token of this kind.
pub async fn is_known(conn: &mut Conn, secret: Secret, kind: Kind) -> Result<bool> {
    Ok(conn
        .first::<u8>(sql!("SELECT 1 FROM tokens WHERE hash = $1 AND kind = $2", secret.hash(), kind as u8))
        .await?
        .is_some())
}

/// Uses up a one-time code, and returns whose it was and its note.
pub async fn redeem(tx: &mut Tx, secret: Secret) -> Result<Option<(UserId, String)>> {
    let text = "DELETE FROM tokens WHERE hash = $1 AND kind = $2 AND expires > $3 RETURNING owner, note";
    let now = tx.now;
    Ok(tx.first(sql!(text, secret.hash(), Kind::Code as u8, now)).await?)
}

/// How the caller came by the token.
pub async fn origin(conn: &mut Conn, caller: &Caller) -> Result<Origin> {
    let row = conn.first(sql!("SELECT kind, note, expires FROM tokens WHERE hash = $1", caller.secret.hash())).await?;
    row.ok_or_else(|| Reason::Unauthenticated.because("the token has been revoked"))
}

/// Stores a token. A user with too many loses those that have expired or else the oldest session, or is refused.
pub async fn insert(
    tx: &mut Tx,
    secret: Secret,
    Grant { kind, owner, scope, note, expires }: Grant,
) -> Result<TokenId> {
    if note.len() > MAX_NOTE_BYTES {
        return Err(Reason::TooLarge.because(format_args!("a token's note can be {MAX_NOTE_BYTES} bytes at most")));
    }
    let (id, now) = (TokenId(tx.new_ids(1)), tx.now);
    if tx.one::<u64>(sql!("SELECT COUNT(*) FROM tokens WHERE owner = $1", owner)).await? >= MAX_TOKENS {
        let expired = sql!("DELETE FROM tokens WHERE owner = $1 AND expires <= $2", owner, now);
        let text = "DELETE FROM tokens WHERE id = (SELECT MIN(id) FROM tokens WHERE owner = $1 AND kind <> $2)";
        if tx.run(expired).await? == 0 && tx.run(sql!(text, owner, Kind::Api as u8)).await? == 0 && kind == Kind::Api {
            return Err(Reason::TooLarge.because(format_args!("a user can have {MAX_TOKENS} tokens; revoke some")));
        }
    }
    let text = "INSERT INTO tokens VALUES ($1, $2, $3, $4, $5, $6, $7, $8)";
    tx.run(sql!(text, secret.hash(), id, kind as u8, owner, scope, note, now, expires)).await?;
    Ok(id)
}

/// One user's API tokens and sessions, or everyone's.
pub async fn list(conn: &mut Conn, owner: Option<UserId>) -> Result<Vec<TokenInfo>> {
    let text = "SELECT tokens.id, name, scope, note, created, expires FROM tokens CROSS JOIN users
        WHERE owner BETWEEN $1 AND $2 AND kind < $3 AND users.id = owner ORDER BY tokens.id";
    let owners = owner.map_or((0, u64::MAX), |owner| (owner.0, owner.0));
    let rows = conn.all(sql!(text, owners, Kind::Code as u8)).await?;
    let info = |((id, user, scope), (note, created, expires))| TokenInfo { id, user, scope, note, created, expires };
    Ok(rows.into_iter().map(info).collect())
}

/// The name of a token's user. A join token has none.
pub async fn holder(conn: &mut Conn, id: TokenId) -> Result<Option<Option<String>>> {
    Ok(conn.first(sql!("SELECT name FROM tokens LEFT JOIN users ON users.id = owner WHERE tokens.id = $1", id)).await?)
}

/// Ends a token at once.
pub async fn revoke(tx: &mut Tx, id: TokenId) -> Result<()> {
    tx.run(sql!("DELETE FROM tokens WHERE id = $1", id)).await?;
    Ok(())
}

/// Ends the caller's session, if it is one.
pub async fn end_session(tx: &mut Tx, caller: &Caller) -> Result<()> {
    tx.run(sql!("DELETE FROM tokens WHERE hash = $1 AND kind = $2", caller.secret.hash(), Kind::Session as u8)).await?;
    Ok(())
}

/// Ends a user's sessions and codes, but for the caller's own.
pub async fn end_sessions(tx: &mut Tx, user: UserId, caller: &Caller) -> Result<()> {
    let text = "DELETE FROM tokens WHERE owner = $1 AND kind <> $2 AND hash <> $3";
    tx.run(sql!(text, user, Kind::Api as u8, caller.secret.hash())).await?;
    Ok(())
}

/// Forgets some tokens that expired before `cutoff`, and says whether there were any.
pub async fn expire(tx: &mut Tx, cutoff: Timestamp) -> Result<bool> {
    let text = "DELETE FROM tokens WHERE id IN (SELECT id FROM tokens WHERE expires < $1 LIMIT 1024)";
    Ok(tx.run(sql!(text, cutoff)).await? > 0)
}

fn caller(rows: Vec<Holder>) -> Result<Caller> {
    let Some(Holder { user, name, admin, disabled, .. }) = rows.first() else {
        return Err(Reason::Unauthenticated.because("its user has been removed"));
    };
    if *disabled {
        return Err(Reason::Unauthenticated.because(format_args!("the user {name} is disabled")));
    }
    let (groups, group_names) = rows.iter().map(|row| (row.group, row.group_name.clone())).unzip();
    Ok(Caller { admin: *admin, groups, group_names, ..Caller::grid_as(*user, name) })
}
