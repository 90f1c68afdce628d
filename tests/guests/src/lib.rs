//! Many jobs in one module, chosen by `--param job=NAME`.

use std::collections::HashMap;
use std::hint::black_box;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};
use wasmill_sdk::{
    Combiner, Emitter, Job, Key, Line, Map, Result, Row, Serde, SortedBy, Text, Values, count, log, now, object, param,
    random, side_file,
};

wasmill_sdk::job!(choose(&param::<String>("job").ok().flatten().unwrap_or_default()));

fn choose(name: &str) -> Job {
    match name {
        "pairs" => Job::map(pairs),
        "list" => Job::map(pairs).reduce(list),
        "sorted-list" => Job::map(sorted_pairs).reduce(list),
        "own-sum" => Job::map(pairs).combine(sum).reduce(sum),
        "renaming-sum" => Job::map(pairs).combine(sum_in_lower_case).reduce(sum),
        "float-sum" => Job::map(floats).combiner(Combiner::Sum),
        "own-float-sum" => Job::map(floats).combine(float_sum).reduce(float_sum),
        "random-keys" => Job::map(random_keys).reduce(list_with_random),
        "slow" => Job::map_with(Slow::load).reduce(slow_list),
        "by-length" => Job::map(pairs).partition(|key, parts| Ok(key.decode::<&[u8]>()?.len() as u32 % parts)),
        "bad-partition" => Job::map(pairs).partition(|_, parts| Ok(parts)),
        "typed" => Job::map(typed).reduce(typed_again),
        "numbers" => Job::map(|line, out| line.parse::<u32>().map(|number| out.emit(number, 1))).reduce(sum),
        "origin" => Job::map(origin).map_only(),
        "length" => Job::map(length).map_only(),
        "count-values" => Job::map(pairs).reduce(count_values),
        "named" => Job::map(route).reduce(route_again),
        "lookup" => Job::map_with(Lookup::load).reduce(with_side_file),
        "world" => Job::map(world).map_only(),
        "echo" => Job::map(echo),
        "obey" => Job::map(obey),
        "row-ids" => Job::map_rows(|row, out| row.get::<u32>("id").map(|id| out.emit(id, row))),
        "row-structs" => Job::map_rows(row_structs).map_only(),
        "days" => Job::map(days).map_only(),
        "failing-reduce" => Job::map(pairs).reduce(fail_on_b),
        "failing-combine" => Job::map(pairs).combine(fail_on_b),
        _ => panic!("there is no job {name:?}"),
    }
}

fn pairs(line: Line, out: &mut Emitter) -> Result {
    count("lines", 1);
    match line.iter().position(|&byte| byte == b'\t') {
        Some(tab) => out.emit(&line[..tab], &line[tab + 1..]),
        None => out.emit(line, ()),
    }
    Ok(())
}

#[derive(Deserialize)]
struct Person {
    name: String,
    age: Option<u8>,
    #[serde(default)]
    scores: std::collections::BTreeMap<String, f64>,
}

fn row_structs(row: Row, out: &mut Emitter) -> Result {
    let Person { name, age, scores } = row.deserialize()?;
    let best = object! { "score" => scores.values().copied().reduce(f64::max) };
    out.emit(object! { "name" => name }, object! { "next_age" => age.map(|age| age + 1), "best" => best });
    Ok(())
}

fn days(line: Line, out: &mut Emitter) -> Result {
    out.emit(line, line.partition("day"));
    Ok(())
}

fn sorted_pairs(line: Line, out: &mut Emitter) -> Result {
    let [key, value] = line.columns(b'\t')?;
    out.emit(key, SortedBy(value.parse::<i64>()? % 5, value));
    Ok(())
}

fn list(key: Key, values: &mut Values, out: &mut Emitter) -> Result {
    count("groups", 1);
    out.emit(key, values.iter::<Vec<u8>>().collect::<Vec<_>>());
    Ok(())
}

fn sum(key: Key, values: &mut Values, out: &mut Emitter) -> Result {
    out.emit(key, values.iter::<i64>().sum::<i64>());
    Ok(())
}

fn sum_in_lower_case(key: Key, values: &mut Values, out: &mut Emitter) -> Result {
    out.emit(key.decode::<&str>()?.to_lowercase(), values.iter::<i64>().sum::<i64>());
    Ok(())
}

fn floats(line: Line, out: &mut Emitter) -> Result {
    let [key, value] = line.columns(b'\t')?;
    out.emit(key, 1.0 / (value.parse::<f64>()? + 0.3));
    Ok(())
}

fn float_sum(key: Key, values: &mut Values, out: &mut Emitter) -> Result {
    out.emit(key, values.iter::<f64>().sum::<f64>());
    Ok(())
}

fn random_keys(line: Line, out: &mut Emitter) -> Result {
    count("lines", 1);
    out.emit(random() % 50, line);
    Ok(())
}

fn list_with_random(key: Key, values: &mut Values, out: &mut Emitter) -> Result {
    let draw = random();
    while let Some(value) = values.next::<Text>() {
        out.emit(key, (draw, value));
    }
    Ok(())
}

/// Random keys at a chosen pace, with values that end in the side file `suffix`, if there is one.
struct Slow {
    turns: u64,
    suffix: Vec<u8>,
}

impl Slow {
    fn load() -> Result<Slow> {
        Ok(Slow { turns: param("map-turns")?.unwrap_or(0), suffix: side_file("suffix").unwrap_or_default() })
    }
}

impl Map for Slow {
    fn map(&mut self, line: Line, out: &mut Emitter) -> Result {
        spin(self.turns);
        count("lines", 1);
        out.emit(random() % 50, [line.as_bytes(), &self.suffix].concat());
        Ok(())
    }
}

fn slow_list(key: Key, values: &mut Values, out: &mut Emitter) -> Result {
    spin(param("reduce-turns")?.unwrap_or(0));
    list_with_random(key, values, out)
}

fn spin(turns: u64) {
    (0..turns).for_each(|turn| _ = black_box(turn));
}

#[derive(Serialize, Deserialize)]
enum Level {
    Low,
    High { by: u8 },
}

#[derive(Serialize, Deserialize)]
struct Reading {
    level: Level,
    note: Option<String>,
}

fn typed(line: Line, out: &mut Emitter) -> Result {
    let [name, whole, float] = line.columns(b' ')?;
    let whole = whole.parse::<i64>()?;
    let level = if whole < 0 { Level::Low } else { Level::High { by: 2 } };
    out.emit((name, whole, float.parse::<f64>()?), Serde(Reading { level, note: Some(name.to_string()) }));
    Ok(())
}

fn typed_again(key: Key, values: &mut Values, out: &mut Emitter) -> Result {
    let key: (String, i64, f64) = key.decode()?;
    values.iter::<Serde<Reading>>().for_each(|reading| out.emit(&key, reading));
    Ok(())
}

fn origin(line: Line, out: &mut Emitter) -> Result {
    out.emit((line.input(), line.path(), line.is_first()), line);
    Ok(())
}

fn length(line: Line, out: &mut Emitter) -> Result {
    out.emit(line.len(), ());
    Ok(())
}

fn count_values(key: Key, values: &mut Values, out: &mut Emitter) -> Result {
    let mut bytes = 0;
    while let Some(value) = values.next::<&[u8]>() {
        bytes += value.len();
    }
    out.emit(key, bytes);
    Ok(())
}

/// `>name text` goes to the output `name`.
fn route(line: Line, out: &mut Emitter) -> Result {
    match line.to_str()?.strip_prefix('>').and_then(|rest| rest.split_once(' ')) {
        Some((output, text)) => out.emit_to(output, text, ()),
        None => out.emit(line, ()),
    }
    Ok(())
}

fn route_again(key: Key, values: &mut Values, out: &mut Emitter) -> Result {
    match values.count() {
        1 => out.emit(key, ()),
        times => out.emit_to("repeated", key, times),
    }
    Ok(())
}

struct Lookup {
    names: HashMap<String, String>,
    missed: u32,
}

impl Lookup {
    fn load() -> Result<Lookup> {
        let text = String::from_utf8(side_file(&param::<String>("table")?.ok_or("no table")?)?)?;
        let names = text.lines().filter_map(|line| line.split_once('=')).map(|(id, name)| (id.into(), name.into()));
        log(format_args!("the map sees the reduce's file: {}", side_file("suffix").is_ok()));
        Ok(Lookup { names: names.collect(), missed: 0 })
    }
}

impl Map for Lookup {
    fn map(&mut self, line: Line, out: &mut Emitter) -> Result {
        match self.names.get(line.to_str()?) {
            Some(name) => out.emit(name, ()),
            None => self.missed += 1,
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Emitter) -> Result {
        out.emit(format!("missed {}", self.missed), ());
        Ok(())
    }
}

fn with_side_file(key: Key, _: &mut Values, out: &mut Emitter) -> Result {
    out.emit(key, side_file("suffix")?);
    Ok(())
}

fn world(_: Line, out: &mut Emitter) -> Result {
    let nan = (black_box(0.0f64) / black_box(0.0)).to_bits();
    out.emit(now().duration_since(UNIX_EPOCH)?.as_secs(), (random(), format!("{nan:x}")));
    Ok(())
}

/// Puts the line wherever a job can put text.
fn echo(line: Line, out: &mut Emitter) -> Result {
    log(line.to_str()?);
    count(line.to_str()?, 1);
    out.emit(line, ());
    Ok(())
}

/// Does what the line says.
fn obey(line: Line, out: &mut Emitter) -> Result {
    match line.as_bytes() {
        b"panic" => explode(),
        b"error" => _ = line.parse::<u8>()?,
        b"loop" => while black_box(true) {},
        b"recurse" => _ = descend(0),
        b"allocate" => loop {
            black_box(vec![1u8; 1 << 20].leak());
        },
        b"write" => (0u64..u64::MAX).for_each(|number| out.emit(number, line)),
        b"write big" => (0u64..u64::MAX).for_each(|number| out.emit(number, [b'x'; 1000])),
        b"log" => loop {
            log("the same line, over and over");
        },
        b"counters" => (0..u64::MAX).for_each(|number| count(&number.to_string(), 1)),
        b"outputs" => (0..u64::MAX).for_each(|number| out.emit_to(&number.to_string(), line, ())),
        b"large counts" => (0..3).for_each(|_| count("large", i64::MAX)),
        b"chatter" => (0..100).for_each(|number| log(format_args!("line {number} \x1b[2J"))),
        b"two lines" => out.emit(line, "one\ntwo"),
        b"recurse with arrays" => _ = descend_with_arrays(0),
        b"huge" => out.emit(line, vec![b'x'; 3 << 20]),
        [0, ..] => {}
        _ => out.emit(line, ()),
    }
    Ok(())
}

#[inline(never)]
fn explode() {
    panic!("the sky fell on {}", black_box(7));
}

#[inline(never)]
fn descend(depth: u64) -> u64 {
    if depth == u64::MAX { 0 } else { descend(depth + 1).rotate_left(3) ^ depth }
}

#[inline(never)]
fn descend_with_arrays(depth: u64) -> u64 {
    let frame = black_box([depth; 64]);
    if depth == u64::MAX { 0 } else { descend_with_arrays(depth + 1).rotate_left(3) ^ black_box(&frame)[7] }
}

fn fail_on_b(key: Key, values: &mut Values, _: &mut Emitter) -> Result {
    values.count();
    if key.decode::<&str>()? == "b" { Err("b is not allowed".into()) } else { Ok(()) }
}
