//! `wasmill run`.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use anyhow::Context;
use clap::Args;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use wasmill_driver::{Session, Tuning};
use wasmill_job::Job;

use crate::languages::{self, bundle::Bundles, interpreters::Workshop};
use crate::local::{self, LocalGrid, Machine};
use crate::progress::Progress;
use crate::report;

#[derive(Args)]
pub struct Run {
    /// Print the summary, or the error, as JSON
    #[arg(long)]
    pub json: bool,

    #[command(flatten)]
    pub job: Job,

    /// Tasks to run at once [default: all cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024), help_heading = "This machine")]
    cores: Option<u32>,

    /// Where to keep the shuffle [default: beside the output, or for S3 the temporary folder]
    #[arg(long, value_name = "DIR", env = "WASMILL_SCRATCH", help_heading = "This machine")]
    scratch: Option<PathBuf>,

    /// Where to keep compiled modules, interpreters and packages [default: the user's cache folder]
    #[arg(long, value_name = "DIR", env = "WASMILL_CACHE", help_heading = "This machine")]
    cache: Option<PathBuf>,
}

impl Run {
    pub fn run(mut self, job_file: Option<&Path>) -> anyhow::Result<()> {
        let cache = self.cache.clone().or_else(languages::cache);
        let bundles = Bundles::make(&mut self.job, cache.as_deref())?;
        let machine = self.machine(cache)?;
        let started = Instant::now();
        let (dispatcher, session) = local::scheduler();
        let signal = stop_on_signal(session.clone())?;
        let output = self.job.output.as_deref().context("a job needs an --output")?;

        let grid = LocalGrid::start(machine, dispatcher, output, self.job.overwrite)?;
        bundles.sources.iter().map(PathBuf::as_path).chain(job_file).try_for_each(|path| grid.store.protect(path))?;
        let summary = grid.run((&self.job, Tuning::default()), &session, grid.link(), &mut Progress::new());
        if !grid.node.is_confined() {
            eprintln!("warning: this system lacks Landlock or seccomp, so only WebAssembly's own sandbox held the job");
        }
        drop((grid, bundles));

        // Dying of the signal, and not merely exiting, is what makes a calling script stop too.
        if let (Err(_), Some(&signal)) = (&summary, signal.get()) {
            eprintln!("stopped; nothing was written");
            signal_hook::low_level::emulate_default_handler(signal)?;
        }
        report::success(&self.job, output, &summary?, started.elapsed(), self.json)
    }

    fn machine(&self, cache: Option<PathBuf>) -> anyhow::Result<Machine> {
        let program = local::own_program()?;
        let interpreters = Workshop { cache: cache.clone() }.supply(&self.job)?;
        let (cores, scratch) = (self.cores.unwrap_or_else(local::all_cores), self.scratch.clone());
        Ok(Machine { program, cores, scratch, cache: cache.map(|cache| cache.join("modules")), interpreters })
    }
}

/// Returns where the signal will be noted. A second one ends the process at once.
fn stop_on_signal(session: Session) -> std::io::Result<Arc<OnceLock<i32>>> {
    let (mut signals, first) = (
        Signals::new([SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal)))?,
        Arc::new(OnceLock::new()),
    );
    let noted = first.clone();
    std::thread::spawn(move || {
        for signal in &mut signals {
            if noted.set(signal).is_err() {
                _ = signal_hook::low_level::emulate_default_handler(signal);
            }
            session.stop();
        }
    });
    Ok(first)
}

/// As `nohup` leaves a hang-up, which must then not stop the job.
#[allow(unsafe_code)]
fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only writes to it.
    signal == SIGHUP
        && unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
        }
}
