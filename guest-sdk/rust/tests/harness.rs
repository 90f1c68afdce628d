//! A test run offers a job all that a real one does.

use wasmill_sdk::testing::Test;
use wasmill_sdk::{Emitter, Job, Key, Line, Result, Values, count, log, param, side_file};

fn map(line: Line, out: &mut Emitter) -> Result {
    if line.is_first() {
        log(format_args!("header of {}", line.path()));
        return Ok(());
    }
    let [key, value] = line.columns(b',')?;
    match value.parse::<u32>()? {
        0 => out.emit_to("zeros", key, ()),
        value => out.emit(key, value * param("scale")?.unwrap_or(1)),
    }
    Ok(())
}

fn reduce(key: Key, values: &mut Values, out: &mut Emitter) -> Result {
    count("keys", 1);
    out.emit(key, (values.iter::<u32>().sum::<u32>(), side_file("unit")?));
    Ok(())
}

fn job() -> Job {
    Job::map(map).reduce(reduce).reducers(2).partition(|key, _| Ok(u32::from(key.decode::<&str>()? == "a")))
}

#[test]
fn a_job_gets_its_parameters_files_counters_and_outputs() -> Result {
    let test = Test::new(job()).input_named("x.csv", "k,v\r\na,1\rb,2\nc,0\na,3").param("scale", 10);
    let outcome = test.side_file("unit", "kg").run()?;
    assert_eq!(outcome.output, "b\t20\tkg\na\t40\tkg\n");
    assert_eq!((outcome.named["zeros"].as_str(), outcome.counters["keys"]), ("c\n", 2));
    assert_eq!(outcome.log, "header of x.csv\n");
    Ok(())
}

#[test]
fn a_functions_error_is_returned() {
    let error = Test::new(job()).input("k,v\na,x").run().unwrap_err();
    assert_eq!(error.to_string(), "\"x\" is not a valid u32");
}
