//! Settles which module does what, from the job's flags and the modules' own declarations.

use std::path::Path;

use wasmill_job::{Combiner, CombinerChoice, Function, Job, Manifest, ModuleKind, Order, Program};
use wasmill_model::Blob;

use super::MAX_REDUCERS;
use crate::Error;

/// Something for each module that a job names.
pub struct Modules<T> {
    main: Option<T>,
    mapper: Option<T>,
    combiner: Option<T>,
    reducer: Option<T>,
}

pub struct Roles {
    pub map: Program,
    pub combiner: Option<Combiner>,
    pub partitioner: Option<Program>,
    pub reduce: Option<Program>,
    pub order: Order,
    pub reducers: Option<u32>,
}

type Inspected = (Blob, Manifest);

impl<'a> Modules<&'a Path> {
    pub fn of(job: &'a Job) -> Self {
        Modules {
            main: job.module.as_deref(),
            mapper: job.mapper.as_deref(),
            combiner: if let Some(CombinerChoice::Module(path)) = &job.combiner { Some(path) } else { None },
            reducer: job.reducer.as_deref(),
        }
    }
}

impl<T> Modules<T> {
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        [&self.main, &self.mapper, &self.combiner, &self.reducer].into_iter().flatten()
    }

    pub fn try_map<U, E>(&self, convert: impl Fn(&T) -> Result<U, E>) -> Result<Modules<U>, E> {
        let each = |module: &Option<T>| module.as_ref().map(&convert).transpose();
        Ok(Modules {
            main: each(&self.main)?,
            mapper: each(&self.mapper)?,
            combiner: each(&self.combiner)?,
            reducer: each(&self.reducer)?,
        })
    }

    pub fn map<U>(&self, convert: impl Fn(&T) -> U) -> Modules<U> {
        let Ok(converted) = self.try_map(|module| Ok::<_, std::convert::Infallible>(convert(module)));
        converted
    }
}

impl Roles {
    /// A flag wins over a declaration. Declarations are the main module's, or else the mapper's.
    pub fn assign(job: &Job, modules: &Modules<Inspected>) -> Result<Roles, Error> {
        let lead = modules.main.as_ref().or(modules.mapper.as_ref()).ok_or(Error::NoModule)?;
        let own = |function| lead.1.functions.contains(&function).then(|| program(lead));
        let named =
            |module: &Option<Inspected>, function| module.as_ref().map(|module| needing(module, function)).transpose();

        let combiner = match &job.combiner {
            None => lead.1.combiner.map(Combiner::Native).or(own(Function::Combine).map(Combiner::Guest)),
            Some(CombinerChoice::None) => None,
            Some(CombinerChoice::Native(native)) => Some(Combiner::Native(*native)),
            Some(CombinerChoice::Module(_)) => named(&modules.combiner, Function::Combine)?.map(Combiner::Guest),
        };
        let needs_shuffle = [
            (job.reducer.is_some(), "--reducer"),
            (job.combiner.is_some() && combiner.is_some(), "--combiner"),
            (job.order.is_some_and(|order| order != Order::None || job.reducers.is_none()), "--order"),
        ];
        let needs_shuffle = needs_shuffle.into_iter().find_map(|(given, flag)| given.then_some(flag));
        let roles = Roles {
            map: needing(modules.mapper.as_ref().unwrap_or(lead), Function::Map)?,
            combiner,
            partitioner: own(Function::Partition),
            reduce: named(&modules.reducer, Function::Reduce)?.or(modules.main.as_ref().and(own(Function::Reduce))),
            order: job.order.or(lead.1.order).unwrap_or(Order::Key),
            reducers: job.reducers.or(lead.1.reducers.filter(|&reducers| reducers > 0 || needs_shuffle.is_none())),
        };
        match (roles.reducers, needs_shuffle) {
            (Some(0), Some(flag)) => Err(Error::NeedsShuffle(flag)),
            (Some(0), None) => Ok(roles),
            (Some(reducers), _) if reducers > MAX_REDUCERS => Err(Error::TooManyReducers),
            _ if roles.partitioner.is_some() && roles.order == Order::Total => Err(Error::PartitionedTwice),
            _ => Ok(roles),
        }
    }
}

fn program((module, manifest): &Inspected) -> Program {
    Program { module: module.clone(), kind: manifest.kind }
}

/// A stream module can play any role.
fn needing(inspected @ (module, manifest): &Inspected, function: Function) -> Result<Program, Error> {
    if manifest.kind != ModuleKind::Stream && !manifest.functions.contains(&function) {
        return Err(Error::MissingFunction { module: module.file.location.clone(), function });
    }
    Ok(program(inspected))
}
