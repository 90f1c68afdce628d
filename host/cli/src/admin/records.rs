//! `wasmill admin usage`, `budgets`, `audit` and `recover`.

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use clap::Args;
use wasmill_api::{AuditQuery, Client, UsageQuery, usage_csv};
use wasmill_coordinator::Coordinator;
use wasmill_model::{AuditKind, Fuel, Size};

use crate::show::{self, Out, gather, or_dash};

/// A coordinator looks for the request twice a second.
const RECOVERY_TIME: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct Usage {
    /// The first day, in UTC [default: the first of the month]
    #[arg(long, value_name = "DATE")]
    from: Option<String>,
    /// The last day [default: today]
    #[arg(long, value_name = "DATE")]
    to: Option<String>,
    /// Only that of this user, or of the users in this group
    #[arg(long, alias = "group", value_name = "NAME")]
    user: Option<String>,
    /// Only that in this queue and beneath it
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// Any of day, user and queue, with commas between
    #[arg(long, value_name = "PARTS", default_value = "user")]
    by: String,
    /// Print it as CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

#[derive(Args)]
pub struct Audit {
    /// Only what this user did
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Only sign-in, refusal or change
    #[arg(long)]
    kind: Option<AuditKind>,
    /// The most to list
    #[arg(long, short = 'n', value_name = "N", default_value = "50")]
    limit: usize,
}

#[derive(Args)]
pub struct Recover {
    /// The coordinator's folder [default: that of `wasmill up`]
    #[arg(long, env = "WASMILL_DIR")]
    dir: Option<PathBuf>,
}

impl Usage {
    pub fn run(self, client: &Client, out: &Out) -> anyhow::Result<()> {
        let Usage { from, to, user, queue, by, csv } = self;
        let rows = client.usage(&UsageQuery { from, to, user, queue, by: Some(by), format: None })?;
        if csv {
            return std::io::stdout().write_all(&usage_csv(&rows)).map_err(show::closed);
        }
        out.table(&rows, "DAY USER QUEUE FUEL CORE-SECONDS GIB-SECONDS STORED", &[3, 4, 5, 6], |row| {
            let names = [&row.day, &row.user, &row.queue].map(|name| or_dash(name.as_ref()));
            let (fuel, stored) = (Fuel(row.fuel.try_into().unwrap_or(u64::MAX)), or_dash(row.stored_bytes.map(Size)));
            let figures = [
                format!("{fuel:#}"),
                format!("{:.1}", row.core_seconds),
                format!("{:.1}", row.memory_gib_seconds),
                stored,
            ];
            [&names[..], &figures].concat()
        })
    }
}

pub fn budgets(client: &Client, out: &Out) -> anyhow::Result<()> {
    out.table(&client.budgets()?, "USER QUEUE SPENT OF RESETS", &[2, 3], |it| {
        let spent = format!("{:#}", Fuel(it.spent));
        vec![or_dash(it.user.as_ref()), or_dash(it.queue.as_ref()), spent, it.budget.to_string(), show::time(it.resets)]
    })
}

impl Audit {
    pub fn run(self, client: &Client, out: &Out) -> anyhow::Result<()> {
        let lines =
            gather(self.limit, |after| client.audit(&AuditQuery { user: self.user.clone(), kind: self.kind, after }))?;
        out.table(&lines, "TIME KIND USER FROM WHAT", &[], |it| {
            let (user, address) = (or_dash(it.user.as_ref()), or_dash(it.address.as_ref()));
            vec![format!("{:.0}", it.at), it.kind.to_string(), user, address, it.detail.clone()]
        })
    }
}

impl Recover {
    pub fn run(self, out: &Out) -> anyhow::Result<()> {
        let dir = crate::daemon::folder_or_own(self.dir)?;
        let (request, started) = (dir.join(Coordinator::RECOVERY_FILE), Instant::now());
        std::fs::metadata(dir.join(Coordinator::AUTHORITY_FILE))
            .and_then(|_| std::fs::write(&request, ""))
            .with_context(|| format!("{} is not a coordinator's folder that you may write in", dir.display()))?;
        while request.exists() {
            if started.elapsed() > RECOVERY_TIME {
                std::fs::remove_file(&request)?;
                bail!("no coordinator is running in {}; start it, and ask again", dir.display());
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        let token = std::fs::read_to_string(dir.join(Coordinator::TOKEN_FILE))?;
        out.one(&serde_json::json!({ "token": token.trim() }), |_| token.trim().into())
    }
}
