//! Operations on tokens.

use std::collections::HashSet;
use std::net::IpAddr;
use std::time::Duration;

use wasmill_accounts::tokens::{self, Grant, Kind};
use wasmill_accounts::{groups, users};
use wasmill_job::DEFAULT_NODE_GROUP;
use wasmill_model::{
    Act, ApiToken, Caller, JoinToken, NewToken, Reason, Scope, Secret, Timestamp, TokenId, TokenInfo, TokenRequest,
    check_name,
};

use super::users::{is_managed, manage};
use super::{mutate, words};
use crate::{Coordinator, Result};

/// What a retry needs to get the same token. The secret comes from this and the caller's own, so neither the
/// database nor the caller's token is enough to work it out.
type Minted = (Secret, TokenId, Option<Timestamp>);

/// Long enough to reach someone by mail over a weekend.
const CODE_LASTS: Duration = Duration::from_secs(3 * 86_400);

impl Coordinator {
    /// Who holds this token.
    pub async fn authenticate(&self, token: &str, address: Option<IpAddr>) -> Result<Caller> {
        let token: ApiToken = token.parse().map_err(|error| Reason::Unauthenticated.because(error))?;
        Ok(Caller { address, ..tokens::authenticate(&mut self.db.read().await?, token.secret).await? })
    }

    /// The caller's API tokens and sessions, or those of all whom the caller manages.
    pub async fn tokens(&self, caller: &Caller) -> Result<Vec<TokenInfo>> {
        let queues = self.queues_now().await;
        let mut conn = self.read_as(caller, Act::ReadUsers).await?;
        if caller.provisions().is_none() {
            return tokens::list(&mut conn, (!caller.admin).then_some(caller.user)).await;
        }
        let managed =
            users::describe(&mut conn, None).await?.into_iter().filter(|user| is_managed(&queues, caller, user));
        let managed: HashSet<_> = managed.map(|user| user.name).collect();
        Ok(tokens::list(&mut conn, None).await?.into_iter().filter(|token| managed.contains(&token.user)).collect())
    }

    /// Makes an API token. One that users make for themselves lasts no longer than the API token that they ask with.
    pub async fn create_token(&self, caller: &Caller, request: TokenRequest) -> Result<NewToken> {
        let (queues, name) = (self.queues_now().await, request.user.as_deref().unwrap_or(&caller.name));
        let expires = request.seconds.map(Duration::from_secs).map(expiry).transpose()?;
        let minted =
            mutate!(self, caller, Act::ChangeUsers, format!("made a token for {name}: {}", words(&request)), |tx| {
                let (owner, expires) = match name == caller.name && caller.provisions().is_none() {
                    true => (caller.user, expires.into_iter().chain(tokens::origin(tx, caller).await?.horizon()).min()),
                    false => (manage(tx, &queues, caller, name, "make tokens for others").await?.id, expires),
                };
                users::note_keeper(tx, owner, caller).await?;
                if let Scope::Provision(group) = &request.scope {
                    caller.require_admin("make provisioning tokens")?;
                    groups::shared(tx, group).await?;
                }
                let (salt, scope, note) = (Secret::random(), request.scope.clone(), request.note.clone());
                let grant = Grant { kind: Kind::Api, owner: Some(owner), scope, note, expires };
                (salt, tokens::insert(tx, salt.derive(&caller.secret.0), grant).await?, expires)
            })?;
        Ok(self.minted(caller, minted))
    }

    /// Makes a code with which a user can sign in once, and then choose a password.
    pub async fn create_code(&self, caller: &Caller, name: &str) -> Result<NewToken> {
        let (queues, expires) = (self.queues_now().await, Some(expiry(CODE_LASTS)?));
        let minted = mutate!(self, caller, Act::ChangeUsers, format!("made a sign-in link for {name}"), |tx| {
            let (owner, salt) = (manage(tx, &queues, caller, name, "make sign-in links").await?.id, Secret::random());
            users::note_keeper(tx, owner, caller).await?;
            let grant = Grant::new(Kind::Code, Some(owner), tokens::BY_LINK, expires);
            (salt, tokens::insert(tx, salt.derive(&caller.secret.0), grant).await?, expires)
        })?;
        Ok(self.minted(caller, minted))
    }

    /// Ends a token of any kind at once: the caller's own, or that of someone whom the caller manages.
    pub async fn revoke_token(&self, caller: &Caller, id: TokenId) -> Result<()> {
        let queues = self.queues_now().await;
        let () = mutate!(self, caller, Act::ChangeUsers, format!("revoked the token {id}"), |tx| {
            let may = match tokens::holder(tx, id).await? {
                Some(Some(name)) if name == caller.name && caller.provisions().is_none() => true,
                Some(Some(name)) => manage(tx, &queues, caller, &name, "").await.is_ok(),
                other => other.is_some() && caller.admin,
            };
            if !may {
                return Err(Reason::NotFound.because(format_args!("you have no token {id} to revoke")));
            }
            tokens::revoke(tx, id).await?;
        })?;
        self.rights.send_replace(());
        Ok(())
    }

    /// Makes a token with which any number of nodes can join a node group, until it expires.
    pub async fn create_join_token(
        &self,
        caller: &Caller,
        lifetime: Duration,
        group: Option<&str>,
    ) -> Result<NewToken> {
        caller.require_admin("let nodes join")?;
        let (expires, group) = (Some(expiry(lifetime)?), group.unwrap_or(DEFAULT_NODE_GROUP));
        check_name(group)?;
        let (salt, id, expires): Minted =
            mutate!(self, caller, Act::ChangeGrid, format!("made a join token for the node group {group}"), |tx| {
                let (salt, grant) = (Secret::random(), Grant::new(Kind::Join, None, group, expires));
                (salt, tokens::insert(tx, salt.derive(&caller.secret.0), grant).await?, expires)
            })?;
        Ok(NewToken { token: self.join_token(salt.derive(&caller.secret.0)).to_string(), id, expires })
    }

    /// A join token for a node in this very process.
    pub async fn invite(&self) -> Result<JoinToken> {
        let (mut tx, secret) = (self.db.write().await?, Secret::random());
        let grant = Grant::new(Kind::Join, None, DEFAULT_NODE_GROUP, Some(expiry(Duration::from_secs(60))?));
        tokens::insert(&mut tx, secret, grant).await?;
        tx.commit().await?;
        Ok(self.join_token(secret))
    }

    fn minted(&self, caller: &Caller, (salt, id, expires): Minted) -> NewToken {
        NewToken { token: self.api_token(salt.derive(&caller.secret.0)).to_string(), id, expires }
    }

    fn join_token(&self, secret: Secret) -> JoinToken {
        JoinToken { secret, address: self.address.clone(), authority: self.authority.certificate.clone() }
    }
}

pub fn expiry(lifetime: Duration) -> Result<Timestamp> {
    // As precise as the database keeps it.
    let end = Timestamp::now().checked_add(lifetime).and_then(|end| Timestamp::from_microsecond(end.as_microsecond()));
    end.map_err(|_| Reason::Invalid.because("a token can last some centuries at most"))
}
