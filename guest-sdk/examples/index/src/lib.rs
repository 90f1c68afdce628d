//! An inverted index: each word, then the files that hold it.
//!
//! Paths are relative to their inputs, so those of any input after the first start with its number.

use std::collections::HashSet;

use wasmill_sdk::{Emitter, Job, Key, Line, Map, Result, Sorted, Values};

/// Remembers the words of the file in hand, so that each is emitted once.
#[derive(Default)]
struct NewWords {
    file: (usize, Vec<u8>),
    name: Vec<u8>,
    seen: HashSet<Vec<u8>>,
}

impl Map for NewWords {
    fn map(&mut self, line: Line, out: &mut Emitter) -> Result {
        if line.input() != self.file.0 || line.path() != self.file.1.as_slice() {
            let number = if line.input() == 0 { String::new() } else { format!("{}:", line.input()) };
            let (file, name) = ((line.input(), line.path().to_vec()), [number.as_bytes(), &line.path()].concat());
            *self = NewWords { file, name, seen: HashSet::new() };
        }
        for word in line.words() {
            if !self.seen.contains(word.as_bytes()) {
                self.seen.insert(word.to_vec());
                out.emit(word, Sorted(&self.name));
            }
        }
        Ok(())
    }
}

fn reduce(word: Key, paths: &mut Values, out: &mut Emitter) -> Result {
    let mut paths: Vec<Vec<u8>> = paths.iter().collect();
    // A large file is read by several tasks, and each reports its words.
    paths.dedup();
    out.emit(word, paths);
    Ok(())
}

wasmill_sdk::job!(Job::map_with(|| Ok(NewWords::default())).reduce(reduce));

#[test]
fn lists_each_file_once() -> Result {
    let test = wasmill_sdk::testing::Test::new(job()).input_named("b.txt", "x y\nx").input_named("b.txt", "y");
    assert_eq!(test.run()?.output, "x\tb.txt\ny\t1:b.txt\tb.txt\n");
    Ok(())
}
