//! Hashing, compressing and transporting a file with the libraries alone, each by itself and on all cores.

use std::fs::{self, File};
use std::hint::black_box;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::time::Instant;

use rayon::prelude::*;
use serde_json::{Value, json};
use wasmill_blocks::FRAME_BYTES;
use zstd::bulk::{Compressor, Decompressor};

use crate::{ROUNDS, median};

pub fn measure(path: &Path) -> anyhow::Result<Value> {
    let content = fs::read(path)?;
    let frames = || content.par_chunks(FRAME_BYTES);
    let packed: Vec<_> = frames().map(|frame| zstd::bulk::compress(frame, 1)).collect::<Result<_, _>>()?;
    let scratch = || vec![0; 2 * FRAME_BYTES];
    let hash = timed(|| frames().try_for_each(|frame| black_box((blake3::hash(frame), Ok(()))).1))?;
    let compress = timed(|| {
        let start = || (Compressor::new(1).expect("1 is a level"), scratch());
        frames().try_for_each_init(start, |(zstd, to), frame| zstd.compress_to_buffer(frame, &mut to[..]).map(drop))
    })?;
    let decompress = timed(|| {
        let start = || (Decompressor::default(), scratch());
        packed
            .par_iter()
            .try_for_each_init(start, |(zstd, to), frame| zstd.decompress_to_buffer(frame, &mut to[..]).map(drop))
    })?;
    Ok(json!({ "hash": hash, "compress": compress, "decompress": decompress, "transport": timed(|| send(path))? }))
}

/// From the page cache, over TCP on loopback, to nowhere.
fn send(path: &Path) -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let sender = TcpStream::connect(listener.local_addr()?)?;
    let (receiver, file) = (listener.accept()?.0, File::open(path)?);
    let sending = std::thread::spawn(move || pump(file, sender));
    pump(receiver, io::sink())?;
    sending.join().expect("it does not panic")
}

fn pump(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 256 << 10];
    while let count @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..count])?;
    }
    Ok(())
}

fn timed(work: impl Fn() -> io::Result<()>) -> io::Result<f64> {
    let once = |_| {
        let started = Instant::now();
        work().map(|()| started.elapsed().as_secs_f64())
    };
    (0..ROUNDS).map(once).collect::<Result<_, _>>().map(median)
}
