//! Runs a job through the library, with sizes and faults that no flag gives.

use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;

use wasmill::local::{LocalGrid, Machine};
use wasmill_driver::{Dispatch, Error, Node, Observer, Reporter, Tuning};
use wasmill_job::{AttemptId, Fault, Job, Summary, Task, Work};
use wasmill_node::Link;

use crate::site::{CACHE, PROGRAM, Site, guest};

/// What happens as an attempt starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    /// It fails at once.
    Refusal,
    /// Its executor is killed, perhaps after it has written everything.
    Kill,
    /// If it reads segments, a segment is deleted.
    LostSegment,
    /// If it reads segments, a segment is cut short.
    CutSegment,
    /// If it reads segments, every byte after the first run's header is changed in one segment.
    DamagedSegment,
}

pub struct Silent;

impl Observer for Silent {}

struct Unreliable<F> {
    link: Link,
    reporter: Reporter,
    before_start: Mutex<F>,
}

pub fn machine(cores: u32) -> Machine {
    Machine {
        program: PROGRAM.into(),
        cores,
        scratch: None,
        cache: Some(PathBuf::from(CACHE).join("modules")),
        interpreters: Default::default(),
    }
}

/// One of the probe's jobs, from `in` to `out`.
pub fn probe_job(site: &Site, name: &str) -> Job {
    Job {
        module: Some(guest("probe")),
        input: vec![site.path("in")],
        output: Some(site.path("out")),
        param: vec![format!("job={name}").parse().unwrap()],
        ..Job::default()
    }
}

/// `before_start` sees every attempt's task, and may choose a mishap for it.
pub fn run(
    site: &Site,
    job: &Job,
    (tuning, cores): (Tuning, u32),
    mut before_start: impl FnMut(&Task) -> Option<Mishap> + Send + 'static,
) -> Result<Summary, Error> {
    let (dispatcher, session) = wasmill::local::scheduler();
    let grid = LocalGrid::start(machine(cores), dispatcher.clone(), &site.path("out"), true)?;
    let root = site.path("");
    let before_start = Mutex::new(move |task: &Task| {
        let mishap = before_start(task)?;
        let index = if let Work::Reduce(it) = &task.work { it.buckets.start as usize % it.segments.len() } else { 0 };
        if let Some((_, hash)) = task.segment(index) {
            let segment = format!("{hash}.segment");
            fs::read_dir(&root).unwrap().for_each(|folder| harm(folder.unwrap().path().join(&segment), mishap));
        }
        Some(mishap)
    });
    let link = Unreliable { link: grid.link(), reporter: dispatcher.reporter(), before_start };
    grid.run((job, tuning), &session, link, &mut Silent)
}

fn harm(segment: PathBuf, mishap: Mishap) {
    let Ok(mut bytes) = fs::read(&segment) else { return };
    match mishap {
        Mishap::LostSegment => return fs::remove_file(segment).unwrap(),
        Mishap::CutSegment => _ = bytes.pop(),
        Mishap::DamagedSegment => bytes.iter_mut().skip(24).for_each(|byte| *byte = byte.wrapping_add(1)),
        Mishap::Refusal | Mishap::Kill => return,
    }
    fs::write(segment, bytes).unwrap();
}

impl<F: FnMut(&Task) -> Option<Mishap> + Send> Node for Unreliable<F> {
    fn start(&self, dispatch: Dispatch) {
        let (attempt, mishap) = (dispatch.attempt, self.before_start.lock().unwrap()(&dispatch.task));
        if mishap == Some(Mishap::Refusal) {
            return self.reporter.ended(attempt, Err(Fault::Grid("refused".into())));
        }
        self.link.start(dispatch);
        if mishap == Some(Mishap::Kill) {
            // After a delay that differs from one attempt to the next, to strike at every stage of the work.
            let link = self.link.clone();
            std::thread::spawn(move || {
                std::thread::sleep(std::time::Duration::from_micros(attempt.0 * 377 % 3000));
                link.cancel(attempt);
            });
        }
    }

    fn cancel(&self, attempt: AttemptId) {
        self.link.cancel(attempt);
    }
}
