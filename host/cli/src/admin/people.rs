//! `wasmill admin user`, `group` and `token`.

use clap::{Args, Subcommand};
use wasmill_api::{Client, PasswordChange, RemoveUserQuery};
use wasmill_model::{Budget, Group, GroupChange, NewUser, Quota, Scope, Size, TokenId, TokenRequest, User, UserChange};

use crate::login::{ask_password, choose_password};
use crate::show::{self, Out, or_dash};

#[derive(Subcommand)]
pub enum Users {
    /// Make an account, with a private /home/NAME
    Add {
        name: String,
        /// A group to be in, which is made if it is new; may be repeated
        #[arg(long, value_delimiter = ',')]
        group: Vec<String>,
        /// Let the user run the grid, and read and change all that is in it
        #[arg(long)]
        admin: bool,
        /// Ask for a password, or read it from standard input
        #[arg(long)]
        password: bool,
        #[command(flatten)]
        limits: Limits,
    },
    /// Change a user's role, quota or budget
    Set {
        name: String,
        /// Whether the user runs the grid
        #[arg(long, value_name = "BOOL")]
        admin: Option<bool>,
        /// Link the account to this subject of the single sign-on provider; "" unlinks it
        #[arg(long)]
        subject: Option<String>,
        #[command(flatten)]
        limits: Limits,
    },
    /// Set a password, which is asked for or read from standard input. Every user may set their own
    #[command(alias = "passwd")]
    Password {
        /// Whose [default: yours]
        name: Option<String>,
        /// Take it away instead
        #[arg(long)]
        clear: bool,
    },
    /// Print a link with which a user can sign in once, within three days, and choose a password
    Link { name: String },
    /// End a user's access and jobs at once. Nothing is deleted
    Disable { name: String },
    /// Let a disabled user back in
    Enable { name: String },
    /// Remove an account, with its tokens and its trash. Its files stay
    #[command(alias = "remove")]
    Rm {
        name: String,
        /// Erase the user's files, jobs, logs and compiled modules too, for good
        #[arg(long)]
        purge: bool,
    },
    /// List the users
    Ls,
}

#[derive(Subcommand)]
pub enum Groups {
    /// Make a group, with these users in it
    Add {
        name: String,
        users: Vec<String>,
        #[command(flatten)]
        limits: Limits,
    },
    /// Change the quota and the budget that each member has by default
    Set {
        name: String,
        #[command(flatten)]
        limits: Limits,
    },
    /// Put a user in a group
    Join { group: String, user: String },
    /// Take a user out of a group
    Leave { group: String, user: String },
    /// Remove a group. Its members and their files stay
    #[command(alias = "remove")]
    Rm { name: String },
    /// List the groups
    Ls,
}

#[derive(Subcommand)]
pub enum Tokens {
    /// Print a new token. It cannot be had again
    Create {
        /// Whom it is for [default: you]
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
        /// How long it lasts, such as 90d [default: until it is revoked]
        #[arg(long, value_name = "TIME")]
        expires: Option<humantime::Duration>,
        /// What it is good for: all, jobs (and files), files, read, or provision:GROUP
        #[arg(long, default_value = "all")]
        scope: Scope,
        /// To remember it by
        #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
        note: String,
    },
    /// List the tokens and sessions
    Ls,
    /// End a token at once
    Revoke { id: u64 },
}

#[derive(Args)]
pub struct Limits {
    /// The most that a user's home may hold, such as 500GiB
    #[arg(long, value_name = "SIZE")]
    quota: Option<Size>,
    /// The most files and folders in a user's home
    #[arg(long, value_name = "N")]
    names: Option<u64>,
    /// The fuel that a user may burn, such as 5T/day
    #[arg(long, value_name = "FUEL/PERIOD")]
    budget: Option<Budget>,
    /// Lift a group's limit, or give a user the groups' default again
    #[arg(long, value_name = "LIMIT", value_parser = ["quota", "budget"], value_delimiter = ',')]
    unset: Vec<String>,
}

impl Limits {
    /// What is to become of a quota, if anything.
    fn quota(&self, before: impl FnOnce() -> anyhow::Result<Quota>) -> anyhow::Result<Option<Option<Quota>>> {
        let is_unset = self.unset.iter().any(|it| it == "quota");
        if self.quota.is_none() && self.names.is_none() {
            return Ok(is_unset.then_some(None));
        }
        let before = if is_unset { Quota::default() } else { before()? };
        Ok(Some(Some(Quota {
            bytes: self.quota.map(|size| size.0).or(before.bytes),
            names: self.names.or(before.names),
        })))
    }

    fn first_quota(&self) -> Quota {
        Quota { bytes: self.quota.map(|size| size.0), names: self.names }
    }

    fn budget(&self) -> Option<Option<Budget>> {
        self.budget.map(Some).or(self.unset.iter().any(|it| it == "budget").then_some(None))
    }
}

impl Users {
    pub fn run(self, client: &Client, out: &Out) -> anyhow::Result<()> {
        let disable = |name: &str, disabled| {
            client.change_user(name, &UserChange { disabled: Some(disabled), ..Default::default() })
        };
        match self {
            Users::Add { name, group, admin, password, limits } => {
                let (password, quota) = (password.then(choose_password).transpose()?, Some(limits.first_quota()));
                let user =
                    client.add_user(&NewUser { name, admin, groups: group, password, quota, budget: limits.budget })?;
                out.one(&user, |User { name, has_password, .. }| match has_password {
                    true => format!("Added {name}"),
                    false => format!(
                        "Added {name}. Make a sign-in link with `wasmill admin user link {name}`, \
                         or a token with `wasmill admin token create --user {name}`"
                    ),
                })
            }
            Users::Set { name, admin, subject, limits } => {
                let (quota, budget) = (limits.quota(|| Ok(client.user(&name)?.quota))?, limits.budget());
                let subject = subject.map(|subject| Some(subject).filter(|subject| !subject.is_empty()));
                out.quiet(&client.change_user(&name, &UserChange { admin, subject, quota, budget, disabled: None })?)
            }
            Users::Password { name, clear } => {
                let me = client.me()?;
                let name = name.unwrap_or(me.name.clone());
                let must_know = name == me.name && me.has_password && !me.admin;
                let current = must_know
                    .then(|| ask_password("Current password (none, if you signed in by a link): "))
                    .transpose()?;
                out.done(client.set_password(
                    &name,
                    &PasswordChange { password: (!clear).then(choose_password).transpose()?, current },
                ))
            }
            Users::Link { name } => out.one(&client.create_link(&name)?, |link| link.url.clone()),
            Users::Disable { name } => out.quiet(&disable(&name, true)?),
            Users::Enable { name } => out.quiet(&disable(&name, false)?),
            Users::Rm { name, purge } => {
                client.remove_user(&name, &RemoveUserQuery { purge })?;
                out.one(&serde_json::Map::new(), |_| match purge {
                    true => format!("Removed {name}. What the user stored is being erased, and the audit log will say when it is gone"),
                    false => format!("Removed {name}. The files stay, in /home/{name}"),
                })
            }
            Users::Ls => out.table(&client.users()?, "NAME ROLE SIGN-IN HOME QUOTA BUDGET GROUPS", &[3, 4], |user| {
                let ways =
                    [(user.has_password, "password"), (user.subject.is_some(), "sso")].into_iter().filter(|it| it.0);
                let ways = Some(Vec::from_iter(ways.map(|it| it.1)).join(",")).filter(|ways| !ways.is_empty());
                vec![
                    user.name.clone(),
                    if user.admin { "admin" } else { "user" }.into(),
                    if user.disabled { "disabled".into() } else { or_dash(ways) },
                    Size(user.home_bytes).to_string(),
                    or_dash(user.quota.bytes.map(Size)),
                    or_dash(user.budget),
                    Vec::from_iter(user.groups.iter().filter(|it| **it != user.name).cloned()).join(","),
                ]
            }),
        }
    }
}

impl Groups {
    pub fn run(self, client: &Client, out: &Out) -> anyhow::Result<()> {
        match self {
            Groups::Add { name, users, limits } => out.quiet(&client.add_group(&Group {
                name,
                members: users,
                quota: limits.first_quota(),
                budget: limits.budget,
            })?),
            Groups::Set { name, limits } => {
                let before = || Ok(client.groups()?.into_iter().find(|it| it.name == name).unwrap_or_default().quota);
                let change = GroupChange {
                    quota: limits.quota(before)?.map(Option::unwrap_or_default),
                    budget: limits.budget(),
                };
                out.quiet(&client.change_group(&name, &change)?)
            }
            Groups::Join { group, user } => out.done(client.set_member(&group, &user, true)),
            Groups::Leave { group, user } => out.done(client.set_member(&group, &user, false)),
            Groups::Rm { name } => out.done(client.remove_group(&name)),
            Groups::Ls => out.table(&client.groups()?, "NAME QUOTA NAMES BUDGET MEMBERS", &[1, 2], |it| {
                let (bytes, names) = (or_dash(it.quota.bytes.map(Size)), or_dash(it.quota.names));
                vec![it.name.clone(), bytes, names, or_dash(it.budget), it.members.join(",")]
            }),
        }
    }
}

impl Tokens {
    pub fn run(self, client: &Client, out: &Out) -> anyhow::Result<()> {
        match self {
            Tokens::Create { user, expires, scope, note } => {
                let request = TokenRequest { user, seconds: expires.map(|time| time.as_secs()), scope, note };
                out.one(&client.create_token(&request)?, |made| made.token.clone())
            }
            Tokens::Ls => out.table(&client.tokens()?, "ID USER SCOPE CREATED EXPIRES NOTE", &[0], |it| {
                let expires = it.expires.map_or("never".into(), show::time);
                vec![
                    it.id.to_string(),
                    it.user.clone(),
                    it.scope.to_string(),
                    show::time(it.created),
                    expires,
                    it.note.clone(),
                ]
            }),
            Tokens::Revoke { id } => out.done(client.revoke_token(TokenId(id))),
        }
    }
}
