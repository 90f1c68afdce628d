//! Finds out what a module offers.

use wasmill_abi::{Batch, Field, text};
use wasmill_job::{Cause, Fault, Function, Manifest, ModuleKind};
use wasmill_model::Blob;
use wasmill_sandbox::{Guest, Once, malformed};

use crate::context::Context;

pub fn run(context: &Context, blob: &Blob) -> Result<Manifest, Fault> {
    let module = context.supplies.module(blob.hash)?;
    if !module.manifest().functions.contains(&Function::Describe) {
        return Ok(module.manifest().clone());
    }
    let mut manifest = Manifest::new(ModuleKind::Sdk);
    let mut declare = |batch: Batch| {
        batch.records().try_for_each(|(key, value)| {
            manifest.declare(&as_text(key)?, &as_text(value)?).ok_or_else(|| {
                let (module, key, value) = (&blob.file.location, text::excerpt(key), text::excerpt(value));
                Cause::Unusable(format!("{module} declares {key} as {value}, which this Wasmill does not know")).into()
            })
        })
    };
    Guest::new(&module, &context.account, &[])?.run(Function::Describe, &mut Once::default(), &mut declare)?;
    manifest.functions.retain(|function| module.manifest().functions.contains(function));
    Ok(manifest)
}

fn as_text(field: Field) -> Result<String, Fault> {
    let mut bytes = Vec::new();
    text::push_field(field, &mut bytes).map_err(malformed)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
