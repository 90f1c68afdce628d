//! A progress bar, shown only on a terminal, and the guests' logs above it.

use std::io::Write;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use wasmill_driver::Observer;
use wasmill_job::Fault;

use crate::report::printable;

pub struct Progress {
    bar: ProgressBar,
}

/// A bar for `total` bytes on their way to or from a grid.
pub fn transfer(total: u64) -> ProgressBar {
    bar("{wide_bar:.cyan/blue} {binary_bytes} of {binary_total_bytes}, {binary_bytes_per_sec}, {eta} left", total)
}

/// Moves a bar that several transfers share, as one of them gets further than it has been.
pub fn advancing(bar: &ProgressBar) -> impl FnMut(u64) {
    let mut furthest = 0;
    move |at| {
        bar.inc(at.saturating_sub(furthest));
        furthest = furthest.max(at);
    }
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
        Progress { bar: bar("{msg:>8} {wide_bar:.cyan/blue} {percent:>3}%  {elapsed}, {eta} left", 1) }
    }
}

impl Observer for Progress {
    fn stage_started(&mut self, stage: &'static str, total: u64) {
        self.bar.update(|state| {
            state.set_pos(0);
            state.set_len(total.max(1));
        });
        self.bar.reset_eta();
        self.bar.set_message(stage);
        self.bar.force_draw();
    }

    fn advanced(&mut self, done: u64) {
        self.bar.set_position(done);
    }

    fn retrying(&mut self, fault: &Fault) {
        self.logged(&format!("warning: trying again after a task failed: {fault}\n"));
    }

    fn logged(&mut self, log: &str) {
        // A closed pipe is no reason to lose the job.
        self.bar.suspend(|| _ = std::io::stderr().write_all(printable(log).as_bytes()));
    }
}
