//! Signing in and out: by password, by a one-time code, or by single sign-on.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use wasmill_accounts::audit::{self, Actor};
use wasmill_accounts::sso::{Identity, Provider};
use wasmill_accounts::tokens::{self, Grant, Kind};
use wasmill_accounts::{groups, passwords, users};
use wasmill_blocks::blocking;
use wasmill_db::Tx;
use wasmill_model::{Act, ApiToken, AuditKind, Caller, NewToken, Password, Reason, Secret, UserChange, UserId};

use super::tokens::expiry;
use super::users::manage;
use super::{mutate, whole};
use crate::gate::Held;
use crate::{Coordinator, Result};

/// Where the provider sends the browser back to.
pub const SSO_CALLBACK: &str = "/api/v1/sso/callback";
/// Time to carry a code from the browser to a terminal.
const HANDOVER: Duration = Duration::from_secs(300);
const BY_SSO: &str = "single sign-on";

impl Coordinator {
    /// Begins a session for whoever knows a user's password.
    pub async fn sign_in(&self, name: &str, password: Password, address: Option<IpAddr>) -> Result<NewToken> {
        let name = &name.trim().to_lowercase();
        let account = users::find(&mut self.db.read().await?, name).await?;
        // What is typed as a name is often a password, so only a real one goes in the audit log.
        let actor = Actor(account.as_ref().map(|it| it.name.clone()), address);
        let attempt = async {
            let stored = account.and_then(|account| account.password);
            self.check_password(name, password, stored.clone(), address).await?;
            let mut tx = self.db.write().await?;
            let account = users::find(&mut tx, name).await?.filter(|account| account.password == stored);
            let user = account.ok_or_else(|| Reason::Unauthenticated.because("the password has just been changed"))?.id;
            self.begin(tx, Kind::Session, user, "password", address).await
        };
        let outcome = attempt.await;
        if let Err(problem) = &outcome {
            self.refused(actor, "sign-in by password", problem).await;
        }
        outcome
    }

    /// Begins a session for whoever has a one-time code.
    pub async fn redeem(&self, code: &str, address: Option<IpAddr>) -> Result<NewToken> {
        let spent = || Reason::Unauthenticated.because("that link or code has been used, has expired, or is not whole");
        let attempt = async {
            let code = code.parse::<ApiToken>().map_err(|_| spent())?;
            // Anyone may try, so only a real code gets a turn at writing.
            tokens::is_known(&mut self.db.read().await?, code.secret, Kind::Code)
                .await?
                .then_some(())
                .ok_or_else(spent)?;
            let mut tx = self.db.write().await?;
            let (user, how) = tokens::redeem(&mut tx, code.secret).await?.ok_or_else(spent)?;
            self.begin(tx, Kind::Session, user, &how, address).await
        };
        let outcome = attempt.await;
        if let Err(problem) = &outcome {
            self.refused(Actor(None, address), "sign-in by link", problem).await;
        }
        outcome
    }

    /// Ends the caller's session. An API token is left as it is.
    pub async fn sign_out(&self, caller: &Caller) -> Result<()> {
        if tokens::is_known(&mut *self.read_as(caller, Act::ReadSelf).await?, caller.secret, Kind::Session).await? {
            let mut tx = self.write_as(caller, Act::ReadSelf).await?;
            tokens::end_session(&mut tx, caller).await?;
            tx.commit().await?;
            self.rights.send_replace(());
        }
        Ok(())
    }

    /// Sets a user's password or takes it away, and ends the user's other sessions.
    pub async fn set_password(
        &self,
        caller: &Caller,
        name: &str,
        new: Option<Password>,
        current: Option<Password>,
    ) -> Result<()> {
        let (queues, is_own) =
            (self.queues_now().await, name == caller.name && !caller.admin && caller.provisions().is_none());
        let mut conn = self.read_as(caller, Act::ChangeUsers).await?;
        let (account, origin) = match is_own {
            true => (users::named(&mut conn, name).await?, Some(tokens::origin(&mut conn, caller).await?)),
            false => (manage(&mut conn, &queues, caller, name, "set the passwords of others").await?, None),
        };
        drop(conn);
        let forbid = |detail: &str| Err(Reason::Forbidden.because(detail));
        match (origin.filter(|origin| !origin.is_by_link()), account.password, current) {
            (None, ..) => {}
            (_, None, _) if account.subject.is_some() => {
                return forbid("you sign in by single sign-on, so you have no password");
            }
            (Some(origin), None, _) if origin.horizon().is_some() => {
                return forbid("a token that expires cannot set a password");
            }
            (_, None, _) => {}
            (_, _, None) => return forbid("give your current password too"),
            (_, stored, Some(current)) => {
                let checked = self.check_password(name, current, stored, caller.address).await;
                checked.or_else(|it| {
                    if it.reason == Reason::TooMany { Err(it) } else { forbid("the current password is wrong") }
                })?
            }
        }
        let (hash, caller) = (self.hash_password(caller, new).await?, &caller.confiding());
        let told = format!("{} the password of {name}", if hash.is_some() { "set" } else { "took away" });
        let () = mutate!(self, caller, Act::ChangeUsers, told, |tx| {
            users::set_password(tx, account.id, hash).await?;
            users::note_keeper(tx, account.id, caller).await?;
            tokens::end_sessions(tx, account.id, caller).await?;
        })?;
        self.rights.send_replace(());
        Ok(())
    }

    /// Whether the grid has a single sign-on provider.
    pub fn has_sso(&self) -> bool {
        self.sso.is_some()
    }

    /// Where to send a browser to sign in. It must bring this secret back.
    pub async fn begin_sso(&self, secret: Secret) -> Result<String> {
        let (provider, back_to, secret) = self.sso_for(secret)?;
        blocking(move || provider.begin(secret, &back_to)).await
    }

    /// Begins a session for whomever the provider vouches for, or `as_code` gives a one-time code for one.
    pub async fn finish_sso(
        self: &Arc<Self>,
        secret: Secret,
        (state, code): (String, String),
        as_code: bool,
        address: Option<IpAddr>,
    ) -> Result<NewToken> {
        let (provider, back_to, secret) = self.sso_for(secret)?;
        self.gate.guess(&state, address)?;
        let identity = blocking({
            let state = state.clone();
            move || provider.finish(secret, &back_to, &state, &code)
        });
        let (identity, grid) = (identity.await?, self.clone());
        self.gate.guessed_right(&state, address);
        whole(async move {
            let mut tx = grid.db.write().await?;
            let outcome = match enrol(&mut tx, &identity).await? {
                Some(user) => {
                    grid.begin(tx, if as_code { Kind::Code } else { Kind::Session }, user, BY_SSO, address).await
                }
                None => {
                    tx.commit().await?;
                    let name = identity.name.unwrap_or(identity.subject);
                    Err(Reason::Forbidden.because(format_args!("{name} is in no group that may use this grid")))
                }
            };
            grid.rights_changed().await.and(outcome)
        })
        .await
    }

    /// A link that signs the first admin in, for whoever can read this process's output, until some admin has signed in.
    pub async fn first_link(&self) -> Result<Option<String>> {
        let mut tx = self.db.write().await?;
        let admin = users::named(&mut tx, users::FIRST_USER).await?;
        if admin.disabled || admin.password.is_some() || self.has_sso() && users::has_linked_admin(&mut tx).await? {
            return Ok(None);
        }
        let (secret, expires) = (Secret::random(), Some(expiry(Duration::from_secs(3600))?));
        tokens::insert(&mut tx, secret, Grant::new(Kind::Code, Some(admin.id), tokens::BY_LINK, expires)).await?;
        tx.commit().await?;
        Ok(Some(self.link(&self.api_token(secret).to_string())))
    }

    /// The address at which a one-time code signs its user in to the console.
    pub fn link(&self, code: &str) -> String {
        format!("{}/sign-in?code={code}", self.url)
    }

    pub(super) async fn hash_password(&self, caller: &Caller, password: Option<Password>) -> Result<Option<String>> {
        let Some(password) = password else { return Ok(None) };
        let turn = (self.gate.hold(caller, Held::Password).await?, self.hashing.clone().acquire_owned().await);
        blocking(move || (passwords::hash(&password).map(Some), turn).0).await
    }

    async fn check_password(
        &self,
        name: &str,
        password: Password,
        stored: Option<String>,
        address: Option<IpAddr>,
    ) -> Result<()> {
        self.gate.guess(name, address)?;
        let turn = self.hashing.clone().acquire_owned().await;
        if !blocking(move || (passwords::verify(&password, stored.as_deref()), turn).0).await {
            return Err(Reason::Unauthenticated.because("the name or the password is wrong"));
        }
        self.gate.guessed_right(name, address);
        Ok(())
    }

    async fn begin(
        &self,
        mut tx: Tx,
        kind: Kind,
        user: UserId,
        how: &str,
        address: Option<IpAddr>,
    ) -> Result<NewToken> {
        let (name, secret, now) = (tokens::acting_as(&mut tx, user).await?.name, Secret::random(), tx.now);
        let expires = Some(expiry(if kind == Kind::Code { HANDOVER } else { self.periods.session_lifetime })?);
        let id = tokens::insert(&mut tx, secret, Grant::new(kind, Some(user), how, expires)).await?;
        if kind == Kind::Session {
            audit::record(&mut tx, now, AuditKind::SignIn, Actor(Some(name), address), &format!("signed in by {how}"))
                .await?;
        }
        tx.commit().await?;
        Ok(NewToken { token: self.api_token(secret).to_string(), id, expires })
    }

    fn sso_for(&self, secret: Secret) -> Result<(Arc<Provider>, String, Secret)> {
        let provider = self.sso.clone().ok_or_else(|| Reason::NotFound.because("this grid has no single sign-on"))?;
        Ok((provider, format!("{}{SSO_CALLBACK}", self.url), self.nodes.derive(&secret.0)))
    }
}

/// Finds or makes the account, and brings it in line with what the provider says. None, if that is not to be let in.
async fn enrol(tx: &mut Tx, identity: &Identity) -> Result<Option<UserId>> {
    let (account, mut changes) = match users::linked(tx, &identity.subject).await? {
        Some(account) => (account, Vec::new()),
        None if !identity.is_welcome() => return Ok(None),
        None => {
            // A name is whatever its owner typed at the provider, so it never claims an account that is there.
            let name = identity.name.clone()?;
            if groups::find(tx, &name).await?.is_some() {
                let advice = format!(
                    "an admin can link it with `wasmill admin user set {name} --subject {:?}`",
                    identity.subject
                );
                return Err(Reason::Forbidden
                    .because(format_args!("the name {name} is taken here; if that account is yours, {advice}")));
            }
            super::users::add(tx, &name, false).await?;
            (users::named(tx, &name).await?, vec!["added".to_owned()])
        }
    };
    let admin = identity.admin.filter(|&admin| admin != account.admin && account.name != users::FIRST_USER);
    changes.extend(admin.map(|admin| if admin { "made an admin" } else { "no longer an admin" }.to_owned()));
    users::set_role(tx, account.id, admin.unwrap_or(account.admin)).await?;
    let account = users::named(tx, &account.name).await?;
    users::change(tx, &account, &UserChange { subject: Some(Some(identity.subject.clone())), ..UserChange::default() })
        .await?;
    let before = users::describe(tx, Some(&account.name)).await?.pop().unwrap_or_default().groups;
    for (group, is_member) in identity.groups.iter().filter(|(group, is_member)| before.contains(group) != *is_member) {
        groups::ensure(tx, group).await?;
        super::groups::set_member(tx, group, &account.name, *is_member).await?;
        changes.push(format!("{} {group}", if *is_member { "put in" } else { "taken out of" }));
    }
    if !identity.is_welcome() && users::end_credentials(tx, account.id).await? {
        changes.push("left without tokens".into());
    }
    if !changes.is_empty() {
        let (now, told) = (tx.now, format!("by {BY_SSO}, {} was {}", account.name, changes.join(", ")));
        audit::record(tx, now, AuditKind::Change, Actor(Some(account.name), None), &told).await?;
    }
    Ok(identity.is_welcome().then_some(account.id))
}
