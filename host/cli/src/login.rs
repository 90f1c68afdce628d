//! Which grid a command talks to, and as whom.

use std::collections::BTreeMap;
use std::io::{ErrorKind, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use clap::Args;
use serde::{Deserialize, Serialize};
use serde_json::json;
use wasmill_api::{Client, Error, SignIn, Trust};
use wasmill_model::{ApiToken, Password, Reason};

use crate::show::Out;

const DEFAULT_URL: &str = "http://127.0.0.1:7420";
const FORMAT: u32 = 1;

#[derive(Args)]
pub struct Login {
    /// The grid's address, such as https://grid.example.com:7420, or a sign-in link
    url: String,
    /// Sign in as this user, with a password that is asked for or read from standard input
    #[arg(long, short, value_name = "NAME")]
    user: Option<String>,
    /// Sign in by single sign-on, in a browser on any machine
    #[arg(long, conflicts_with = "user")]
    sso: bool,
    /// Sign in with an API token [default: asked for, or read from standard input]
    #[arg(long, env = "WASMILL_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// With --user, trust the grid that has this ca.pem. A token or a link says that itself
    #[arg(long, value_name = "FILE", requires = "user")]
    ca: Option<PathBuf>,
    /// Print the account, or the error, as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Grid")]
pub struct Access {
    /// Print the result, or the error, as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// The grid's address [default: that of the last `wasmill login`]
    #[arg(long, env = "WASMILL_URL", global = true)]
    url: Option<String>,
    /// An API token [default: the one from `wasmill login` for that address]
    #[arg(long, env = "WASMILL_TOKEN", hide_env_values = true, global = true)]
    token: Option<String>,
    /// How long to keep trying when the grid fails in the middle of a command
    #[arg(long, value_name = "TIME", env = "WASMILL_RETRY_FOR", default_value = "30s", global = true)]
    retry_for: humantime::Duration,
}

/// The file of this user's tokens. A token is only ever sent to the address that it was saved for.
#[derive(Serialize, Deserialize)]
pub struct Logins {
    format: u32,
    current: Option<String>,
    tokens: BTreeMap<String, String>,
}

impl Login {
    pub fn run(self) -> anyhow::Result<()> {
        let (url, code) =
            self.url.split_once("/sign-in?code=").map_or((&*self.url, None), |it| (it.0, Some(it.1.to_owned())));
        let url = plain(url);
        let code = if self.sso {
            eprintln!("Open {url}/api/v1/sso/start?code=true in a browser, and sign in there.");
            Some(ask_password("The code that it then shows: ")?.0)
        } else {
            code
        };
        let token = match (code, self.user, self.token) {
            (Some(code), ..) => {
                let trust = Trust::Stranger(code.parse::<ApiToken>().ok().map(|code| code.pin));
                Client::new(&url, trust, Duration::ZERO)?
                    .sign_in(&SignIn { code: Some(code), ..SignIn::default() })?
                    .token
            }
            (_, Some(user), _) => sign_in(&url, user, self.ca)?,
            (.., Some(token)) => token,
            _ => ask_password("Token (or run again with --user NAME or --sso): ")?.0,
        };
        let user = connect(&url, &token, Duration::ZERO)?.me()?;
        Logins::save(&url, token.trim())?;
        Out::new(self.json)
            .one(&json!({ "url": url, "user": user }), |_| format!("Signed in to {url} as {}", user.name))
    }
}

impl Access {
    pub fn client(&self) -> anyhow::Result<Client> {
        let (url, token) = self.choose()?;
        connect(&url, &token, *self.retry_for)
    }

    pub fn log_out(&self) -> anyhow::Result<()> {
        let (url, token) = self.choose()?;
        Logins::change(|logins| logins.tokens.retain(|_, saved| *saved != token))?;
        match connect(&url, &token, Duration::ZERO)?.sign_out() {
            Err(error) if error.reason() == Some(Reason::Unauthenticated) => Out::new(self.json).done(Ok(())),
            outcome => Out::new(self.json).done(outcome),
        }
    }

    /// The address and the token.
    fn choose(&self) -> anyhow::Result<(String, String)> {
        // A script whose lookup failed must not go on as whoever signed in last.
        if let Some((name, _)) =
            [("URL", &self.url), ("TOKEN", &self.token)].into_iter().find(|it| it.1.as_deref() == Some(""))
        {
            bail!("--{} or WASMILL_{name} is empty", name.to_lowercase());
        }
        Ok(match (self.url.as_deref().map(plain), self.token.clone()) {
            (Some(url), Some(token)) => (url, token),
            (url, token) => {
                let is_named = url.is_some();
                let mut logins = Logins::load()?;
                let url = url.or(logins.current).unwrap_or(DEFAULT_URL.into());
                let advice = || {
                    format!(
                        "you are not signed in to {url}; run `wasmill login URL`, or set WASMILL_URL and WASMILL_TOKEN"
                    )
                };
                let saved = logins.tokens.remove(&url);
                let grid = |token: &Option<String>| Some(token.as_ref()?.parse::<ApiToken>().ok()?.pin);
                if !is_named && grid(&token).zip(grid(&saved)).is_some_and(|(given, saved)| given != saved) {
                    bail!("the token is not for the grid at {url}; say where its own is with --url or WASMILL_URL");
                }
                let token = token.or(saved).with_context(advice)?;
                (url, token)
            }
        })
    }
}

impl Logins {
    /// Makes this the grid that commands talk to.
    pub fn save(url: &str, token: &str) -> anyhow::Result<()> {
        Logins::change(|logins| {
            logins.current = Some(url.into());
            logins.tokens.insert(url.into(), token.into());
        })
    }

    fn change(change: impl FnOnce(&mut Logins)) -> anyhow::Result<()> {
        let (mut logins, path) = (Logins::load()?, Logins::path()?);
        change(&mut logins);
        let text = toml::to_string(&logins)?;
        let write = || {
            path.parent()
                .map_or(Ok(()), std::fs::create_dir_all)
                .and_then(|()| wasmill_files::replace(&path, text.as_bytes()))
        };
        write().with_context(|| path.display().to_string())
    }

    fn load() -> anyhow::Result<Logins> {
        let path = Logins::path()?;
        let logins: Logins = match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Logins { format: FORMAT, current: None, tokens: BTreeMap::new() }
            }
            read => read
                .map_err(anyhow::Error::from)
                .and_then(|text| Ok(toml::from_str(&text)?))
                .with_context(|| path.display().to_string())?,
        };
        if logins.format != FORMAT {
            bail!("{} is from a newer Wasmill", path.display());
        }
        Ok(logins)
    }

    fn path() -> anyhow::Result<PathBuf> {
        Ok(dirs::config_dir().context("this user has no home to keep a login in")?.join("wasmill/logins.toml"))
    }
}

/// From the terminal without showing it, or else the next line of standard input.
pub fn ask_password(prompt: &str) -> anyhow::Result<Password> {
    Ok(Password(match std::io::stdin().is_terminal() {
        true => rpassword::prompt_password(prompt)?,
        false => {
            std::io::stdin().lines().next().context("standard input ended before the secret that it was to give")??
        }
    }))
}

pub fn choose_password() -> anyhow::Result<Password> {
    let password = ask_password("New password: ")?;
    if std::io::stdin().is_terminal() && ask_password("The same again: ")?.0 != password.0 {
        bail!("the two passwords differ");
    }
    Ok(password)
}

fn sign_in(url: &str, user: String, ca: Option<PathBuf>) -> anyhow::Result<String> {
    let trust = match ca {
        Some(path) => {
            let pem = std::fs::read(&path).with_context(|| path.display().to_string())?;
            Trust::authority(&pem).with_context(|| format!("{} is not a certificate in PEM", path.display()))?
        }
        None => {
            Trust::Stranger(Logins::load()?.tokens.get(url).and_then(|old| Some(old.parse::<ApiToken>().ok()?.pin)))
        }
    };
    let client = Client::new(url, trust, Duration::ZERO)?;
    match client.sign_in(&SignIn { user: Some(user), password: Some(ask_password("Password: ")?), code: None }) {
        Err(error @ Error::Untrusted { .. }) => {
            bail!("{error}; give the grid's ca.pem with --ca, or sign in once by a link")
        }
        session => Ok(session?.token),
    }
}

fn connect(url: &str, token: &str, patience: Duration) -> anyhow::Result<Client> {
    Ok(Client::new(url, Trust::Token(token.parse().map_err(|error| anyhow!("{error}"))?), patience)?)
}

fn plain(url: &str) -> String {
    url.trim().trim_end_matches('/').to_owned()
}
