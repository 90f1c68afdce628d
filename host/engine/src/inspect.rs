//! Finds out what a module offers.

use wasmill_abi::{Batch, Field, text};
use wasmill_job::{Cause, Fault, Function, Manifest, ModuleKind, Program};
use wasmill_sandbox::{Guest, Once, malformed};

use crate::context::Context;

pub fn run(context: &Context, program: &Program) -> Result<Manifest, Fault> {
    let module = context.supplies.module(program.module.hash)?;
    if !module.manifest().functions.contains(&Function::Describe) {
        return Ok(module.manifest().clone());
    }
    let mut manifest = Manifest::new(ModuleKind::Sdk);
    let mut declare = |batch: Batch| {
        batch.records().try_for_each(|(key, value)| {
            manifest.declare(&as_text(key)?, &as_text(value)?).ok_or_else(|| {
                let (module, key, value) = (&program.module.file.location, text::excerpt(key), text::excerpt(value));
                Cause::Unusable(format!("{module} declares {key} as {value}, which this Wasmill does not know")).into()
            })
        })
    };
    Guest::new(&module, program, &context.account, &[])?.run(Function::Describe, &mut Once::default(), &mut declare)?;
    if manifest.kind == ModuleKind::Stream && program.language.is_none() {
        return Err(Cause::Unusable(format!(
            "{} declares input as stream, which only an interpreter may",
            program.module.file.location
        ))
        .into());
    }
    manifest.functions.retain(|function| module.manifest().functions.contains(function));
    Ok(manifest)
}

fn as_text(field: Field) -> Result<String, Fault> {
    let mut bytes = Vec::new();
    text::push_field(field, &mut bytes).map_err(malformed)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
