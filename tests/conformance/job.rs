//! The conformance suite's jobs in Rust. `README.md` says what each does.

use std::cmp::Reverse;

use wasmill_sdk::{
    Combiner, Emitter, Job, Key, Line, Map, Order, Reduce, Result, Row, Serde, Sorted, SortedBy, Text, Values, count,
    log, object, param, side_file,
};

wasmill_sdk::job!(choose(&param::<String>("case").ok().flatten().unwrap_or_default()));

fn choose(case: &str) -> Job {
    match case {
        "words" => Job::map(words).combiner(Combiner::Sum),
        "combine" => Job::map(words).combine(counted_sum).reduce(sum),
        "stream" => Job::map(numbered).reduce(first_or_all),
        "pairs" => Job::map(pairs).reduce(pairs_as_keys),
        "secondary" => Job::map(clicks).reduce(each_click),
        "keys" => Job::map(keys),
        "values" => Job::map(values).reduce(changed_values),
        "stages" => Job::map_with(Sieve::set_up).reduce_with(Totals::set_up),
        "origin" => Job::map(origin).map_only(),
        "fields" => Job::map_rows(fields).map_only(),
        "rows" => Job::map_rows(whole_row).map_only(),
        "partition" => Job::map(number).reducers(3).partition(|key, parts| Ok(key.decode::<u32>()? % parts)),
        "total" => Job::map(number).reducers(3).order(Order::Total),
        "fail" => Job::map(failing_map).reduce(failing_reduce),
        _ => panic!("there is no case {case:?}"),
    }
}

fn words(line: Line, out: &mut Emitter) -> Result {
    line.words().for_each(|word| out.emit(word, 1));
    Ok(())
}

fn sum(key: Key, values: &mut Values, out: &mut Emitter) -> Result {
    out.emit(key, values.iter::<i64>().sum::<i64>());
    Ok(())
}

fn counted_sum(key: Key, values: &mut Values, out: &mut Emitter) -> Result {
    count("combined", 1);
    sum(key, values, out)
}

fn numbered(line: Line, out: &mut Emitter) -> Result {
    let [key, number] = line.columns(b'\t')?;
    out.emit(key, number.parse::<i64>()?);
    Ok(())
}

fn first_or_all(key: Key, values: &mut Values, out: &mut Emitter) -> Result {
    match key.decode()? {
        "first" => out.emit(key, values.next::<i64>()),
        _ => out.emit(key, values.iter::<i64>().fold((0, 0), |(count, sum), value| (count + 1, sum + value))),
    }
    Ok(())
}

fn pairs(line: Line, out: &mut Emitter) -> Result {
    match line.columns(b'\t') {
        Ok([key, value]) => out.emit(key, value),
        Err(_) => out.emit(line, ()),
    }
    Ok(())
}

fn pairs_as_keys(key: Key, values: &mut Values, out: &mut Emitter) -> Result {
    while let Some(value) = values.next::<Option<Text>>() {
        match value {
            Some(value) => out.emit((key, value), ()),
            None => out.emit(key, ()),
        }
    }
    Ok(())
}

fn clicks(line: Line, out: &mut Emitter) -> Result {
    let [user, time, page] = line.columns(b'\t')?;
    let time = time.parse::<i64>()?;
    out.emit(user, SortedBy(Reverse(time), page));
    out.emit("times", Sorted(time));
    Ok(())
}

fn each_click(key: Key, values: &mut Values, out: &mut Emitter) -> Result {
    match key.decode()? {
        "times" => values.iter::<i64>().for_each(|time| out.emit(key, time)),
        _ => values.iter::<String>().for_each(|page| out.emit(key, page)),
    }
    Ok(())
}

fn keys(_: Line, out: &mut Emitter) -> Result {
    out.emit("b", 0);
    out.emit(Reverse(1), 1);
    out.emit(u64::MAX, 2);
    out.emit(10, 3);
    out.emit(9, 4);
    out.emit(i64::MIN, 5);
    out.emit(0.5, 6);
    out.emit(-1.5, 7);
    out.emit(true, 8);
    out.emit(false, 9);
    out.emit(("a", 10), 10);
    out.emit(("a", 9), 11);
    out.emit(("a", (1, ())), 12);
    out.emit(object! { "n" => 1, "s" => "x" }, 13);
    out.emit(Reverse(2), 14);
    out.emit((), 15);
    out.emit(-1, 16);
    out.emit((Reverse("a"), 1), 17);
    Ok(())
}

fn values(_: Line, out: &mut Emitter) -> Result {
    out.emit(("k", -3), (-i64::MAX, u64::MAX, 0.25, true, (), "é", (1, 2), object! { "n" => 7 }));
    Ok(())
}

fn changed_values(key: Key, values: &mut Values, out: &mut Emitter) -> Result {
    #[derive(serde::Deserialize)]
    struct Inner {
        n: i64,
    }
    type Value = (i64, u64, f64, bool, Option<i64>, String, (i64, i64), Serde<Inner>);

    let (name, number) = key.decode::<(&str, i64)>()?;
    for (low, high, float, flag, nothing, text, (a, b), Serde(Inner { n })) in values.iter::<Value>() {
        let value = (low - 1, high - 1, float * 3.0, !flag, nothing.is_none(), text, a + b, object! { "m" => n + 1 });
        out.emit((number - 1, name), value);
    }
    Ok(())
}

struct Sieve {
    prefix: String,
    unwanted: Vec<u8>,
    lines: u64,
}

impl Sieve {
    fn set_up() -> Result<Sieve> {
        log("map is set up");
        Ok(Sieve { prefix: param("prefix")?.unwrap_or_default(), unwanted: side_file("unwanted.txt")?, lines: 0 })
    }
}

impl Map for Sieve {
    fn map(&mut self, line: Line, out: &mut Emitter) -> Result {
        self.lines += 1;
        if line.as_bytes() == self.unwanted {
            count("unwanted", 2);
            out.emit_to("rejects", line, ());
        } else {
            out.emit(format!("{}{line}", self.prefix), 1);
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Emitter) -> Result {
        out.emit("~lines", self.lines);
        Ok(())
    }
}

struct Totals {
    unset: String,
    groups: u64,
}

impl Totals {
    fn set_up() -> Result<Totals> {
        Ok(Totals { unset: param("unset")?.unwrap_or("none".into()), groups: 0 })
    }
}

impl Reduce for Totals {
    fn reduce(&mut self, key: Key, values: &mut Values, out: &mut Emitter) -> Result {
        self.groups += 1;
        sum(key, values, out)
    }

    fn finish(&mut self, out: &mut Emitter) -> Result {
        out.emit_to("totals", "groups", (self.groups, &self.unset));
        count("unwanted", -1);
        log("reduce is finished");
        Ok(())
    }
}

fn origin(line: Line, out: &mut Emitter) -> Result {
    out.emit(line, (line.input(), line.path(), line.partition("day"), line.is_first()));
    Ok(())
}

fn fields(row: Row, out: &mut Emitter) -> Result {
    let next_age = row.get::<Option<i64>>("age")?.map(|age| age + 1);
    out.emit(row.get::<&str>("name")?, (next_age, row.get::<Option<&str>>("city")?));
    Ok(())
}

fn whole_row(row: Row, out: &mut Emitter) -> Result {
    out.emit(row, ());
    Ok(())
}

fn number(line: Line, out: &mut Emitter) -> Result {
    out.emit(line.parse::<u32>()?, ());
    Ok(())
}

fn failing_map(line: Line, out: &mut Emitter) -> Result {
    if *line == "map" {
        return Err("no maps today".into());
    }
    out.emit(line, ());
    Ok(())
}

fn failing_reduce(key: Key, _: &mut Values, out: &mut Emitter) -> Result {
    if key.decode::<&str>()? == "reduce" {
        return Err("no reduces today".into());
    }
    out.emit(key, ());
    Ok(())
}
