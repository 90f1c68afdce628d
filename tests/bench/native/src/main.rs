//! Times word count's map tasks in the sandbox, and with the example's own source compiled natively.
//!
//! Both run on one thread, through the same reader, combiner and partitioner, and write nowhere.
//! Usage: `wasmill-bench-native WORDCOUNT.wasm TEXT`. Prints one line of JSON.

#[path = "../../../../guest-sdk/examples/wordcount/src/lib.rs"]
mod wordcount;

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, ensure};
use wasmill_abi::{Batch, Header};
use wasmill_engine::{Engine, Purpose, Supplies};
use wasmill_formats::Extent;
use wasmill_job::{
    Buffers, Combiner, ENGINE_VERSION, Fault, LimitOverrides, Native, Partitioning, Program, Settings, Shuffle, Split,
    Task, Work,
};
use wasmill_model::{Blob, FileRef, Hash, InputFile};
use wasmill_sandbox::{Module, Sandbox, Sink, Source};
use wasmill_sdk::testing::{self, Channel};

/// As the driver chooses for 500 MB.
const SPLIT_BYTES: u64 = 16 << 20;
const BUCKETS: u32 = 256;
const ROUNDS: usize = 5;

struct Files {
    module: Module,
    text: Extent,
}

/// What the sandbox is to a guest, less its checks and charges.
struct Direct<'a> {
    source: &'a mut dyn Source,
    sink: &'a mut dyn Sink,
    offered: bool,
}

fn main() -> anyhow::Result<()> {
    let [wasm, text] = [1, 2].map(|index| std::env::args().nth(index).context("usage: WORDCOUNT.wasm TEXT"));
    let (wasm, text) = (fs::read(wasm?)?, File::open(text?)?);
    let (sandbox, mut code) = (Sandbox::new()?, tempfile::tempfile()?);
    code.write_all(&wasmill_sandbox::compile("wordcount", &wasm, false)?)?;
    #[allow(unsafe_code)]
    // SAFETY: the file has no name, and holds what `compile` returned.
    let module = unsafe { sandbox.load("wordcount", code) }?;
    let len = text.metadata()?.len();
    let files = Files { module, text: Extent { file: std::rc::Rc::new(text), range: 0..len } };

    let mut natively = |source: &mut dyn Source, sink: &mut dyn Sink| {
        let mut direct = Direct { source, sink, offered: false };
        testing::call(&wordcount::job(), wasmill_sdk::Function::Map, &mut direct)
            .map_err(|error| Fault::Grid(error.to_string()))
    };
    let (mut engine, mut rounds) = (Engine::default(), [(0.0, 0.0); ROUNDS]);
    for (sandboxed, native) in &mut rounds {
        for task in tasks(blake3::hash(&wasm), len) {
            let start = Instant::now();
            let first = engine.run(&task, &files)?;
            let middle = Instant::now();
            let second = engine.run_with(&task, &files, Some(&mut natively))?;
            *sandboxed += (middle - start).as_secs_f64();
            *native += middle.elapsed().as_secs_f64();
            ensure!(first.outcome == second.outcome, "the two maps gave different segments");
        }
    }
    rounds.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
    let (sandboxed, native) = rounds[ROUNDS / 2];
    println!(r#"{{"sandboxed": {sandboxed}, "native": {native}}}"#);
    Ok(())
}

fn tasks(hash: Hash, len: u64) -> impl Iterator<Item = Task> {
    let file = FileRef { location: "text".into(), len, version: [0; 2] };
    let map = Program::new(Blob { file: file.clone(), hash });
    let file = Split::whole(InputFile { input: 0, path: "text".into(), file }, &Default::default());
    let shuffle =
        Arc::new(Shuffle { combiner: Some(Combiner::Native(Native::Sum)), partitioning: Partitioning::Hash(BUCKETS) });
    let (params, side_files, buffers) = (Default::default(), Vec::new(), Buffers::default());
    let settings = Arc::new(Settings {
        engine: ENGINE_VERSION,
        params,
        side_files,
        seed: 0,
        time: 0,
        skip_bad_records: 0,
        reading: Default::default(),
        writing: Default::default(),
        buffers,
        hadoop: None,
        job: None,
    });
    (0..len).step_by(SPLIT_BYTES as usize).map(move |start| {
        let splits = vec![Split { range: start..len.min(start + SPLIT_BYTES), ..file.clone() }];
        let work = Work::Map { map: Some(map.clone()), splits, first: 0, shuffle: Some(shuffle.clone()) };
        Task { settings: settings.clone(), limits: LimitOverrides::default().for_task(SPLIT_BYTES, 0, &work), work }
    })
}

impl Supplies for Files {
    fn module(&self, _: Hash) -> Result<Module, Fault> {
        Ok(self.module.clone())
    }

    fn side_files(&self) -> Option<&Path> {
        None
    }

    fn input(&self, _: usize) -> Result<Extent, Fault> {
        Ok(self.text.clone())
    }

    fn segments(&self, from: usize) -> Result<Vec<Extent>, Fault> {
        Err(Fault::SegmentLost(from as u32))
    }

    fn create(&self, _: Purpose) -> Result<File, Fault> {
        Ok(File::create("/dev/null")?)
    }

    fn advanced(&self, _: u64) {}
}

impl Channel for Direct<'_> {
    fn read(&mut self, buffer: &mut [u8], header: &mut Header) -> usize {
        if !self.offered && !self.source.advance().expect("the text can be read") {
            return 0;
        }
        let (batch, origin) = (self.source.batch(), self.source.origin());
        let size = batch.delivered_size(origin);
        self.offered = size > buffer.len();
        if !self.offered {
            *header = batch.deliver(origin, buffer);
        }
        size
    }

    fn emit(&mut self, batch: Batch, _: &str) {
        self.sink.accept(batch).expect("counts can be summed");
    }
}
