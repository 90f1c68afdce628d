//! Counts how often each word occurs.

use wasmill_sdk::{Combiner, Emitter, Job, Line, Result};

fn map(line: Line, out: &mut Emitter) -> Result {
    for word in line.words() {
        out.emit(word, 1);
    }
    Ok(())
}

wasmill_sdk::job!(Job::map(map).combiner(Combiner::Sum));

#[test]
fn counts_words() -> Result {
    let outcome = wasmill_sdk::testing::Test::new(job()).input("to be or\nnot\tto  be").run()?;
    assert_eq!(outcome.output, "be\t2\nnot\t1\nor\t1\nto\t2\n");
    Ok(())
}
