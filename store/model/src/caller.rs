//! Who is asking, and how much of their rights the request carries.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use crate::{GroupId, Hash, Problem, Reason, Secret, UserId};

/// The user behind one request. Every operation takes one, and decides by it.
#[derive(Clone, Debug)]
pub struct Caller {
    /// Who it is.
    pub user: UserId,
    /// The user's name.
    pub name: String,
    /// Whether permissions do not bind the user.
    pub admin: bool,
    /// The user's groups.
    pub groups: Vec<GroupId>,
    /// Their names.
    pub group_names: Vec<String>,
    /// What its token is good for.
    pub scope: Scope,
    /// What the request proved itself with.
    pub secret: Secret,
    /// Where it came from.
    pub address: Option<IpAddr>,
    /// Present if the request may be one that was made before.
    pub retry: Option<Retry>,
    /// Whether the request has waited for its turn at the database already.
    pub has_turn: bool,
}

/// Makes a mutation take effect once, however often it is sent.
#[derive(Clone, Debug)]
pub struct Retry {
    /// The caller's name for the request.
    pub key: String,
    /// Of what it asks, so that a key used for something else is noticed.
    pub digest: Hash,
}

/// What a token is good for. All but the last only narrow what its user may do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Scope {
    /// All that its user may do.
    #[default]
    All,
    /// Files and jobs.
    Jobs,
    /// Files.
    Files,
    /// Looking, at anything.
    Read,
    /// The users of this group, their tokens, quotas and usage, and nothing else.
    Provision(String),
}

/// The kinds of operation, as scopes tell them apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "`Caller::may` says it")]
pub enum Act {
    ReadSelf,
    ReadFiles,
    ChangeFiles,
    ReadJobs,
    ChangeJobs,
    SteerJobs,
    ReadUsage,
    ReadUsers,
    ChangeUsers,
    ReadGrid,
    ChangeGrid,
}

impl Caller {
    /// A user with no token and no groups, for what the grid does by itself.
    pub fn grid_as(user: UserId, name: &str) -> Caller {
        let (groups, group_names, scope, address, retry, has_turn) = Default::default();
        Caller {
            user,
            name: name.into(),
            admin: true,
            groups,
            group_names,
            scope,
            secret: Secret::random(),
            address,
            retry,
            has_turn,
        }
    }

    /// The same, for a request whose body has this digest. A key that comes again with another body is a mistake,
    /// and that body must not be dropped in silence.
    pub fn sending(&self, body: Hash) -> Caller {
        let retry =
            self.retry.clone().map(|retry| Retry { digest: crate::pieces::prefix(retry.digest, [body]), ..retry });
        Caller { retry, ..self.clone() }
    }

    /// The same, for a body with a password in it, which the digest that is stored must not help to guess.
    pub fn confiding(&self) -> Caller {
        self.sending(self.secret.derive(b"confiding").hash())
    }

    /// Refuses all but admins. `action` completes "only an admin may".
    pub fn require_admin(&self, action: &str) -> Result<(), Problem> {
        if self.admin { Ok(()) } else { Err(Reason::Forbidden.because(format_args!("only an admin may {action}"))) }
    }

    /// Refuses what the token's scope does not cover.
    pub fn may(&self, act: Act) -> Result<(), Problem> {
        let (scope, is) = (&self.scope, |allowed: &[Scope]| allowed.contains(&self.scope));
        let provisions = matches!(scope, Scope::Provision(_));
        let (is_covered, action) = match act {
            Act::ReadSelf => (true, ""),
            Act::ReadFiles => (!provisions, "read files"),
            Act::ChangeFiles => (is(&[Scope::Jobs, Scope::Files]), "change files"),
            Act::ReadJobs => (is(&[Scope::Jobs, Scope::Read]), "see jobs and queues"),
            Act::ChangeJobs | Act::SteerJobs => (is(&[Scope::Jobs]), "submit or change jobs"),
            Act::ReadUsage => (!is(&[Scope::Files]), "see usage"),
            Act::ReadUsers => (provisions || is(&[Scope::Read]), "see users and tokens"),
            Act::ChangeUsers => (provisions, "change users and tokens"),
            Act::ReadGrid => (is(&[Scope::Read]), "see how the grid is run"),
            Act::ChangeGrid => (false, "change how the grid is run"),
        };
        match is_covered || *scope == Scope::All {
            true => Ok(()),
            false => Err(Reason::Forbidden.because(format_args!("a token with the scope `{scope}` cannot {action}"))),
        }
    }

    /// The group whose users the token is for, if it is such a token.
    pub fn provisions(&self) -> Option<&str> {
        if let Scope::Provision(group) = &self.scope { Some(group) } else { None }
    }
}

impl FromStr for Scope {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Scope, Self::Err> {
        let text = text.trim().to_lowercase();
        let plain = [Scope::All, Scope::Jobs, Scope::Files, Scope::Read].into_iter().find(|it| it.to_string() == text);
        let scope = plain.or_else(|| Some(Scope::Provision(text.strip_prefix("provision:")?.into())));
        scope.ok_or("expected all, jobs, files, read or provision:GROUP")
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Scope::All => f.write_str("all"),
            Scope::Jobs => f.write_str("jobs"),
            Scope::Files => f.write_str("files"),
            Scope::Read => f.write_str("read"),
            Scope::Provision(group) => write!(f, "provision:{group}"),
        }
    }
}

crate::stored_as_spelled!(Scope);
