//! A progress bar, shown only on a terminal, and the guests' logs above it.

use std::io::Write;
use std::sync::mpsc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use wasmill_driver::{Finished, Observer};
use wasmill_job::{Fault, NodeId, Summary};

use crate::report::printable;

pub struct Progress {
    bar: ProgressBar,
    stage: String,
}

/// A bar for `total` bytes on their way to or from a grid.
pub fn transfer(total: u64) -> ProgressBar {
    bar("{wide_bar:.cyan/blue} {binary_bytes} of {binary_total_bytes}, {binary_bytes_per_sec}, {eta} left", total)
}

/// Says why, if `work` takes long enough to look stuck.
pub fn if_slow<T>(reason: &'static str, work: impl FnOnce() -> T) -> T {
    let (_working, done) = mpsc::channel::<()>();
    std::thread::spawn(move || {
        if done.recv_timeout(Duration::from_secs(3)) == Err(mpsc::RecvTimeoutError::Timeout) {
            eprintln!("{reason}");
        }
    });
    work()
}

pub fn bar(template: &str, total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template(template);
    let bar = ProgressBar::new(total).with_style(style.expect("the template is valid").progress_chars("━╸─"));
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar.with_finish(ProgressFinish::AndClear)
}

impl Progress {
    pub fn new() -> Progress {
        Progress {
            bar: bar("{msg:>8} {wide_bar:.cyan/blue} {percent:>3}%  {elapsed}, {eta} left", 1),
            stage: String::new(),
        }
    }

    pub fn is_hidden(&self) -> bool {
        self.bar.is_hidden()
    }

    pub fn say(&self, line: &str) {
        self.bar.suspend(|| _ = writeln!(std::io::stderr(), "{line}"));
    }

    pub fn show(&mut self, progress: &wasmill_job::Progress) {
        if self.stage != progress.stage || self.bar.position() > progress.done {
            self.stage.clone_from(&progress.stage);
            self.bar.update(|state| {
                state.set_pos(progress.done);
                state.set_len(progress.total.max(1));
            });
            self.bar.reset_eta();
            self.bar.set_message(self.stage.clone());
            self.bar.force_draw();
        }
        self.bar.set_position(progress.done);
    }

    fn print(&self, text: &str) {
        // A closed pipe is no reason to lose the job.
        self.bar.suspend(|| _ = std::io::stderr().write_all(printable(text).as_bytes()));
    }
}

impl Observer for Progress {
    fn advanced(&mut self, progress: &wasmill_job::Progress, _: &Summary) {
        self.show(progress);
    }

    fn finished(&mut self, _: u32, name: &'static str, task: &Finished) {
        // Other tasks only prepare, and a sample reads records that a map will read again.
        if matches!(name, "map" | "reduce") && !task.report.log.is_empty() {
            self.print(&task.report.log);
        }
    }

    fn retrying(&mut self, _: &str, _: u32, _: NodeId, fault: &Fault) {
        self.print(&format!("warning: trying again after a task failed: {fault}\n"));
    }
}
