//! Runs one very large job through the real driver and dispatcher, on nodes that answer at once.
//!
//! Unlike the rest of this crate it uses threads and the real clock, since it measures time and memory.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};

use wasmill_driver::{
    Capacity, Dispatch, Dispatcher, Driver, Error, Finished, Node, Observer, Place, Reporter, Tuning,
};
use wasmill_files::{Listing, Namespace};
use wasmill_job::{
    AttemptId, DEFAULT_NODE_GROUP, Job, Manifest, ModuleKind, Outcome, Part, Report, Summary, Task, Work,
};
use wasmill_model::{Blob, FileRef, InputFile, NodeId, Size, Staged};

use crate::dice::Dice;

const NODES: u32 = 400;
const NODES_IN_RACK: u32 = 20;
const CAPACITY: Capacity = Capacity { cores: 8, memory: Size::mib(64 << 10) };
const SPLIT: u64 = 128 << 20;
/// Real tasks take seconds, so few reports await the driver at once. These nodes must be held back to that.
const REPORTS_IN_FLIGHT: usize = 256;

/// One input file of this length, and nowhere to write.
struct OneFile(u64);

struct InstantNode(Sender<Dispatch>);

/// Lets one more report be sent for each that the driver takes.
struct Pacer(Receiver<()>);

/// Runs a job of this shape to its commit.
pub fn run(maps: u32, reducers: u32) -> Result<Summary, Error> {
    let (dispatcher, (orders, ordered)) = (Dispatcher::start(), mpsc::channel());
    let ((sent, taken), reporter) = (mpsc::sync_channel(REPORTS_IN_FLIGHT), dispatcher.reporter());
    std::thread::spawn(move || answer(&ordered, &sent, &reporter));
    let join = |id| dispatcher.add_node(place(id), CAPACITY, DEFAULT_NODE_GROUP, InstantNode(orders.clone()));
    let _members: Vec<_> = (0..NODES).map(join).collect();

    let job = Job {
        module: Some("job.wasm".into()),
        input: vec!["input".into()],
        reducers: Some(reducers),
        ..Job::default()
    };
    let (session, store) =
        (dispatcher.session(Default::default(), Default::default()), OneFile(u64::from(maps) * SPLIT));
    let driver =
        Driver { session: &session, store: &store, tuning: Tuning { split: Some(SPLIT), ..Tuning::default() } };
    let summary = driver.run(&job, &mut Pacer(taken));
    dispatcher.stop();
    summary
}

fn answer(orders: &Receiver<Dispatch>, sent: &SyncSender<()>, reporter: &Reporter) {
    for order in orders.iter().take_while(|_| sent.send(()).is_ok()) {
        reporter.ended(order.attempt, Ok(report(&order)));
    }
}

fn report(order: &Dispatch) -> Report {
    let mut report = Report::default();
    match &order.task.work {
        Work::Inspect(_) => report.outcome = Outcome::Inspected(Manifest::new(ModuleKind::Stream)),
        Work::Map { shuffle: Some(shuffle), .. } => {
            let buckets = shuffle.partitioning.buckets();
            report.outcome = Outcome::Shuffled(vec![SPLIT / u64::from(buckets); buckets as usize]);
            report.digest = Dice::new(order.index.into()).roll();
        }
        work => {
            if let Work::Reduce(reduce) = work {
                let sources = order.sources.as_ref().map(|sources| sources.len());
                assert_eq!(sources, Some(reduce.segments.len()), "a reduce must be told where every segment is");
            }
            report.parts.push(Part { output: String::new(), staged: Staged(order.index.to_string().into()) });
        }
    }
    report
}

fn place(node: u32) -> Place {
    Place(NodeId(node), (node / NODES_IN_RACK).into())
}

impl Namespace for OneFile {
    fn list(&self, _: &[PathBuf]) -> Result<Listing, wasmill_files::Error> {
        let file = FileRef { location: "input".into(), len: self.0, version: [0; 2] };
        Ok(Listing { files: vec![InputFile { input: 0, path: "input".into(), file }], hidden: 0 })
    }

    fn blob(&self, _: &Path) -> Result<Blob, wasmill_files::Error> {
        Ok(Blob { file: FileRef { location: "job.wasm".into(), len: 0, version: [0; 2] }, hash: blake3::hash(b"") })
    }

    fn interpreter(&self, language: wasmill_model::Language) -> Result<Blob, wasmill_files::Error> {
        Err(wasmill_files::Error::NoInterpreter(language))
    }

    fn commit(&self, _: &[(String, Staged)], go_on: &dyn Fn() -> bool) -> Result<bool, wasmill_files::Error> {
        Ok(go_on())
    }
}

impl Node for InstantNode {
    fn start(&self, dispatch: Dispatch) {
        _ = self.0.send(dispatch);
    }

    fn cancel(&self, _: AttemptId) {}
}

impl Observer for Pacer {
    fn finished(&mut self, _: u32, _: &'static str, _: &Finished) {
        _ = self.0.recv();
    }

    /// Three replicas of each split, anywhere.
    fn places(&mut self, tasks: &[Arc<Task>]) -> Vec<Vec<Place>> {
        let mut dice = Dice::new(0);
        let replicas = |task: &Arc<Task>| if task.splits().is_empty() { 0..0 } else { 0..3 };
        tasks.iter().map(|task| replicas(task).map(|_| place(dice.index(NODES as usize) as u32)).collect()).collect()
    }
}
