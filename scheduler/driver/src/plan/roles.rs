//! Settles which module does what, from the job's flags and the modules' own declarations.

use std::path::Path;

use wasmill_files::Namespace;
use wasmill_job::{Combiner, CombinerChoice, Function, Job, Manifest, ModuleKind, Order, Phase, Program};
use wasmill_model::Language;

use super::MAX_REDUCERS;
use super::side_files::own_name;
use crate::Error;

/// Something for each module that a job names.
pub struct Modules<T> {
    pub(super) main: Option<T>,
    pub(super) mapper: Option<T>,
    pub(super) combiner: Option<T>,
    pub(super) reducer: Option<T>,
}

pub struct Roles {
    /// Absent if the host maps, as it does for Hadoop's `cat`.
    pub map: Option<Program>,
    pub combiner: Option<Combiner>,
    pub partitioner: Option<Program>,
    pub reduce: Option<Program>,
    pub order: Order,
    pub reducers: Option<u32>,
}

/// A module or a script, and what its user calls it.
pub struct Named {
    pub program: Program,
    pub name: String,
}

pub(super) type Inspected<'a> = (&'a Named, &'a Manifest);

impl Named {
    pub fn find(store: &dyn Namespace, path: &Path) -> Result<Named, Error> {
        let program = match Language::of(path) {
            None => Program::new(store.blob(path)?),
            language @ Some(its) => {
                Program { language, args: [own_name(path)].into(), ..Program::new(store.interpreter(its)?) }
            }
        };
        // A script may have been bundled in a temporary folder.
        Ok(Named {
            name: if program.language.is_some() { own_name(path) } else { path.display().to_string() },
            program,
        })
    }
}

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

    /// Each with the one half of the job that it runs in, unless that may be both.
    pub fn with_phases(self) -> impl Iterator<Item = (Option<Phase>, T)> {
        let [map, reduce] = [Phase::Map, Phase::Reduce].map(Some);
        let all = [(None, self.main), (map, self.mapper), (map, self.combiner), (reduce, self.reducer)];
        all.into_iter().filter_map(|(phase, module)| Some((phase, module?)))
    }

    pub fn map_with_phases<U>(&self, convert: impl Fn(Option<Phase>, &T) -> U) -> Modules<U> {
        let each = |phase, module: &Option<T>| module.as_ref().map(|module| convert(phase, module));
        Modules {
            main: each(None, &self.main),
            mapper: each(Some(Phase::Map), &self.mapper),
            combiner: each(Some(Phase::Map), &self.combiner),
            reducer: each(Some(Phase::Reduce), &self.reducer),
        }
    }

    /// The one that maps.
    pub fn mapping(&self) -> Result<&T, Error> {
        self.mapper.as_ref().or(self.main.as_ref()).ok_or(Error::NoModule)
    }

    pub(super) fn zip<'a, U>(&'a self, other: &'a Modules<U>) -> Modules<(&'a T, &'a U)> {
        Modules {
            main: self.main.as_ref().zip(other.main.as_ref()),
            mapper: self.mapper.as_ref().zip(other.mapper.as_ref()),
            combiner: self.combiner.as_ref().zip(other.combiner.as_ref()),
            reducer: self.reducer.as_ref().zip(other.reducer.as_ref()),
        }
    }
}

impl Roles {
    /// A flag wins over a declaration. Declarations are the main module's, or else the mapper's.
    pub fn assign(job: &Job, modules: &Modules<Named>, manifests: &Modules<Manifest>) -> Result<Roles, Error> {
        let modules = modules.zip(manifests);
        // Else a file of functions that has forgotten its import would succeed, and write nothing.
        if let Some((main, _)) =
            modules.main.filter(|(it, has)| it.program.language.is_some() && has.kind == ModuleKind::Stream)
        {
            return Err(Error::NoJob(main.name.clone()));
        }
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
            map: Some(needing(modules.mapping()?, Function::Map)?),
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

pub(super) fn program((module, manifest): &Inspected) -> Program {
    Program { kind: manifest.kind, ..module.program.clone() }
}

/// A stream module can play any role.
fn needing(inspected @ (module, manifest): &Inspected, function: Function) -> Result<Program, Error> {
    if manifest.kind != ModuleKind::Stream && !manifest.functions.contains(&function) {
        return Err(Error::MissingFunction { module: module.name.clone(), function });
    }
    Ok(program(inspected))
}
