//! Operations on users, groups and tokens.

use std::time::Duration;

use wasmill_accounts::{self as accounts, tokens};
use wasmill_model::{
    ApiToken, Caller, Group, JoinToken, NewToken, Reason, Secret, Timestamp, TokenId, TokenInfo, User,
};

use super::mutate;
use crate::{Coordinator, Result};

/// What a retry needs to get the same token. The secret comes from this and the caller's own, so neither the
/// database nor the caller's token is enough to work it out.
type Minted = (Secret, TokenId, Option<Timestamp>);

impl Coordinator {
    /// Who holds this token.
    pub async fn authenticate(&self, token: &str) -> Result<Caller> {
        let token: ApiToken = token.parse().map_err(|error| Reason::Unauthenticated.because(error))?;
        tokens::authenticate(&mut self.db.read().await?, token.secret).await
    }

    /// The caller's own account.
    pub async fn me(&self, caller: &Caller) -> Result<User> {
        accounts::me(&mut self.db.read().await?, caller).await
    }

    /// Every account.
    pub async fn users(&self, caller: &Caller) -> Result<Vec<User>> {
        accounts::users(&mut self.db.read().await?, caller).await
    }

    /// Makes an account with a private home.
    pub async fn add_user(&self, caller: &Caller, mut user: User) -> Result<User> {
        mutate!(self, caller, |tx| {
            let id = accounts::add_user(tx, caller, &user).await?;
            wasmill_catalog::add_home(tx, id, &user.name).await?;
            user.groups.push(user.name.clone());
            user.groups.sort();
            user.groups.dedup();
            user
        })
    }

    /// Every group.
    pub async fn groups(&self, caller: &Caller) -> Result<Vec<Group>> {
        accounts::groups(&mut self.db.read().await?, caller).await
    }

    /// Makes a group.
    pub async fn add_group(&self, caller: &Caller, group: Group) -> Result<Group> {
        mutate!(self, caller, |tx| accounts::add_group(tx, caller, &group).await.map(|()| group)?)
    }

    /// Puts a user in a group, or takes one out.
    pub async fn set_member(&self, caller: &Caller, group: &str, user: &str, is_member: bool) -> Result<()> {
        mutate!(self, caller, |tx| accounts::set_member(tx, caller, group, user, is_member).await?)
    }

    /// The API tokens that the caller may see.
    pub async fn tokens(&self, caller: &Caller) -> Result<Vec<TokenInfo>> {
        tokens::list(&mut self.db.read().await?, caller).await
    }

    /// Makes an API token, for the caller unless `user` says otherwise.
    pub async fn create_token(
        &self,
        caller: &Caller,
        user: Option<&str>,
        lifetime: Option<Duration>,
    ) -> Result<NewToken> {
        let expires = lifetime.map(expiry).transpose()?;
        let (salt, id, expires): Minted = mutate!(self, caller, |tx| {
            let (salt, user) = (Secret::random(), user.unwrap_or(&caller.name));
            let (id, expires) = tokens::grant(tx, caller, user, salt.derive(&caller.secret.0), expires).await?;
            (salt, id, expires)
        })?;
        Ok(NewToken { token: self.api_token(salt.derive(&caller.secret.0)).to_string(), id, expires })
    }

    /// Ends a token of either kind.
    pub async fn revoke_token(&self, caller: &Caller, id: TokenId) -> Result<()> {
        mutate!(self, caller, |tx| tokens::revoke(tx, caller, id).await?)
    }

    /// Makes a token with which any number of nodes can join, until it expires.
    pub async fn create_join_token(&self, caller: &Caller, lifetime: Duration) -> Result<NewToken> {
        caller.require_admin("let nodes join")?;
        let expires = Some(expiry(lifetime)?);
        let (salt, id, expires): Minted = mutate!(self, caller, |tx| {
            let salt = Secret::random();
            (salt, tokens::insert(tx, None, salt.derive(&caller.secret.0), expires).await?, expires)
        })?;
        Ok(NewToken { token: self.join_token(salt.derive(&caller.secret.0)).to_string(), id, expires })
    }

    /// A join token for a node in this very process.
    pub async fn invite(&self) -> Result<JoinToken> {
        let (mut tx, secret) = (self.db.write().await?, Secret::random());
        tokens::insert(&mut tx, None, secret, Some(expiry(Duration::from_secs(60))?)).await?;
        tx.commit().await?;
        Ok(self.join_token(secret))
    }

    fn join_token(&self, secret: Secret) -> JoinToken {
        JoinToken { secret, address: self.address.clone(), authority: self.authority.certificate.clone() }
    }
}

fn expiry(lifetime: Duration) -> Result<Timestamp> {
    // As precise as the database keeps it.
    let end = Timestamp::now().checked_add(lifetime).and_then(|end| Timestamp::from_microsecond(end.as_microsecond()));
    end.map_err(|_| Reason::Invalid.because("that lifetime is too long"))
}
