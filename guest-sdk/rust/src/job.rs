//! A job's functions and defaults, and how each is run for the host.

use wasmill_abi::PARTS_VARIABLE;

use crate::exchange::{Exchange, Incoming};
use crate::{Emitter, Key, Line, Result, Row, Values, host, input, row, task};

/// A map function with state. A plain `fn(Line, &mut Emitter) -> Result` is one too.
pub trait Map {
    /// Called for each line of a task's input.
    fn map(&mut self, line: Line, out: &mut Emitter) -> Result;

    /// Called after the task's last line.
    fn finish(&mut self, _out: &mut Emitter) -> Result {
        Ok(())
    }
}

/// The same for rows. A plain `fn(Row, &mut Emitter) -> Result` is one too.
pub trait MapRows {
    /// Called for each row of a task's input.
    fn map(&mut self, row: Row, out: &mut Emitter) -> Result;

    /// Called after the task's last row.
    fn finish(&mut self, _out: &mut Emitter) -> Result {
        Ok(())
    }
}

/// A reduce or combine function with state. A plain `fn(Key, &mut Values, &mut Emitter) -> Result`
/// is one too.
pub trait Reduce {
    /// Called for each group of a task's input.
    fn reduce(&mut self, key: Key, values: &mut Values, out: &mut Emitter) -> Result;

    /// Called after the task's last group.
    fn finish(&mut self, _out: &mut Emitter) -> Result {
        Ok(())
    }
}

/// A combiner that the host runs natively. It leaves each key with one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combiner {
    /// The sum of the values. Overflow is an error.
    Sum,
    /// The number of values, whatever they are.
    Count,
    /// The smallest number.
    Min,
    /// The largest number.
    Max,
}

/// The order of a job's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Each part is sorted by key.
    Key,
    /// Keys are grouped, in no useful order.
    None,
    /// Each part is sorted by key, and the parts are in order.
    Total,
}

/// The exports of a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    /// Emits the job's functions and defaults.
    Describe,
    /// Turns lines into records.
    Map,
    /// Shrinks groups before they are shuffled.
    Combine,
    /// Turns groups into output.
    Reduce,
    /// Emits a part's number for each key.
    Partition,
}

/// A map, and what follows it. With nothing else, its records are sorted by key and written out.
#[must_use]
pub struct Job {
    map: Body,
    pub(crate) takes_rows: bool,
    combine: Option<Body>,
    reduce: Option<Body>,
    partition: Option<Body>,
    pub(crate) combiner: Option<Combiner>,
    order: Option<Order>,
    pub(crate) reducers: Option<u32>,
}

type Body = Box<dyn Fn(Incoming, &mut Emitter) -> Result>;

impl<F: FnMut(Line, &mut Emitter) -> Result> Map for F {
    #[inline(always)]
    fn map(&mut self, line: Line, out: &mut Emitter) -> Result {
        self(line, out)
    }
}

impl<F: FnMut(Row, &mut Emitter) -> Result> MapRows for F {
    #[inline(always)]
    fn map(&mut self, row: Row, out: &mut Emitter) -> Result {
        self(row, out)
    }
}

impl<F: FnMut(Key, &mut Values, &mut Emitter) -> Result> Reduce for F {
    #[inline(always)]
    fn reduce(&mut self, key: Key, values: &mut Values, out: &mut Emitter) -> Result {
        self(key, values, out)
    }
}

impl Job {
    /// A job that calls `map` on each line.
    pub fn map(map: impl Fn(Line, &mut Emitter) -> Result + Copy + 'static) -> Job {
        Job::map_with(move || Ok(map))
    }

    /// A job whose map tasks each call `set_up` once, and use what it returns.
    pub fn map_with<M: Map>(set_up: impl Fn() -> Result<M> + 'static) -> Job {
        let map: Body = Box::new(move |incoming, out| {
            let mut state = set_up()?;
            input::each_line(incoming, |line| state.map(line, out))?;
            state.finish(out)
        });
        Job::new(map, false)
    }

    /// A job that calls `map` on each row of a `--format` whose records have fields.
    pub fn map_rows(map: impl Fn(Row, &mut Emitter) -> Result + Copy + 'static) -> Job {
        Job::map_rows_with(move || Ok(map))
    }

    /// The same, with a `set_up` that each map task calls once.
    pub fn map_rows_with<M: MapRows>(set_up: impl Fn() -> Result<M> + 'static) -> Job {
        let map: Body = Box::new(move |incoming, out| {
            let mut state = set_up()?;
            row::each_row(incoming, |row| state.map(row, out))?;
            state.finish(out)
        });
        Job::new(map, true)
    }

    fn new(map: Body, takes_rows: bool) -> Job {
        let (combine, reduce, partition, combiner, order, reducers) = Default::default();
        Job { map, takes_rows, combine, reduce, partition, combiner, order, reducers }
    }

    /// Calls `reduce` on each key and its values.
    pub fn reduce(self, reduce: impl Fn(Key, &mut Values, &mut Emitter) -> Result + Copy + 'static) -> Job {
        self.reduce_with(move || Ok(reduce))
    }

    /// Has each reduce task call `set_up` once, and use what it returns.
    pub fn reduce_with<R: Reduce>(self, set_up: impl Fn() -> Result<R> + 'static) -> Job {
        Job { reduce: Some(over_groups(set_up)), ..self }
    }

    /// Lets `combine` shrink a map's output before the shuffle.
    ///
    /// It may see any share of a key's values, or none, so it must emit what the map emits.
    pub fn combine(self, combine: impl Fn(Key, &mut Values, &mut Emitter) -> Result + Copy + 'static) -> Job {
        Job { combine: Some(over_groups(move || Ok(combine))), combiner: None, ..self }
    }

    /// Has the host fold each key's values into one, which is quicker than [`Job::combine`].
    pub fn combiner(self, combiner: Combiner) -> Job {
        Job { combiner: Some(combiner), combine: None, ..self }
    }

    /// Chooses each key's part: `partition` is given the number of parts, and returns a smaller one.
    pub fn partition(self, partition: impl Fn(Key, u32) -> Result<u32> + 'static) -> Job {
        let body: Body = Box::new(move |incoming, out| {
            let parts = task::param(PARTS_VARIABLE)?.ok_or("the host did not say how many parts there are")?;
            input::each_record(incoming, |key, _, _| partition(key, parts).map(|part| out.emit(part, ())))
        });
        Job { partition: Some(body), ..self }
    }

    /// The default for `--order`.
    pub fn order(self, order: Order) -> Job {
        Job { order: Some(order), ..self }
    }

    /// The default for `--reducers`. Without one, the engine chooses.
    pub fn reducers(self, reducers: u32) -> Job {
        Job { reducers: Some(reducers), ..self }
    }

    /// Writes the map's records as they come, in the order of the input.
    pub fn map_only(self) -> Job {
        self.reducers(0)
    }

    /// The body of a module's export: see [`job!`](crate::job!).
    #[doc(hidden)]
    pub fn serve(job: fn() -> Job, function: Function) {
        host::report_panics();
        // It outlives an error, because the host finds the failed record by the cursor in it.
        let mut exchange = Exchange::new();
        if let Err(error) = job().call(function, &mut exchange) {
            let causes = std::iter::successors(Some(&*error), |error| error.source());
            host::fail(&causes.map(ToString::to_string).collect::<Vec<_>>().join(": "));
        }
    }

    pub(crate) fn call(&self, function: Function, exchange: &mut Exchange) -> Result {
        let (incoming, outgoing) = exchange.split();
        let mut out = Emitter::new(outgoing);
        match self.body(function) {
            Some(body) => body(incoming, &mut out)?,
            None => self.describe(&mut out),
        }
        outgoing.flush();
        task::flush_counters();
        Ok(())
    }

    pub(crate) fn body(&self, function: Function) -> Option<&Body> {
        match function {
            Function::Describe => None,
            Function::Map => Some(&self.map),
            Function::Combine => self.combine.as_ref(),
            Function::Reduce => self.reduce.as_ref(),
            Function::Partition => self.partition.as_ref(),
        }
    }

    fn describe(&self, out: &mut Emitter) {
        let name = |variant: &dyn std::fmt::Debug| format!("{variant:?}").to_ascii_lowercase();
        for function in [Function::Map, Function::Combine, Function::Reduce, Function::Partition] {
            if self.body(function).is_some() {
                out.emit("function", name(&function));
            }
        }
        if self.takes_rows {
            out.emit("input", "rows");
        }
        self.combiner.inspect(|combiner| out.emit("combiner", name(combiner)));
        self.order.inspect(|order| out.emit("order", name(order)));
        self.reducers.inspect(|reducers| out.emit("reducers", reducers));
    }
}

fn over_groups<R: Reduce>(set_up: impl Fn() -> Result<R> + 'static) -> Body {
    Box::new(move |incoming, out| {
        let mut state = set_up()?;
        input::each_group(incoming, |key, values| state.reduce(key, values, out))?;
        state.finish(out)
    })
}
