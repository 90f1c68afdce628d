//! Says in the OpenAPI document what its derived schemas cannot, so that the clients made from it have exact types.

use clap::{Args, Command};
use serde_json::{Value, json};
use wasmill_job::Job;

/// A job's lists that may be given as one item.
const ONE_OR_MANY: [&str; 4] = ["input", "format", "where", "partition-by"];
/// Its amounts that may be given as a number, with no unit.
const AMOUNTS: [&str; 8] = ["time", "fuel", "memory", "timeout", "max-decoded", "max-output", "max-scratch", "max-log"];

pub fn tighten(mut document: Value) -> Value {
    let schemas = &mut document["components"]["schemas"];
    name_choices(&mut schemas["Job"]["properties"]);
    schemas["JobRequest"] = as_requested(schemas["Job"].clone());
    // A page comes with a copy of the schema of its items.
    for (name, schema) in schemas.as_object_mut().into_iter().flatten() {
        if let Some(item) = name.strip_prefix("Listed_") {
            schema["properties"]["items"]["items"] = reference(item);
        }
    }
    let paths = &mut document["paths"];
    paths["/api/v1/jobs"]["post"]["requestBody"]["content"]["application/json"]["schema"] = reference("JobRequest");
    for operation in values(paths).flat_map(values) {
        let parameters = operation.get_mut("parameters").and_then(Value::as_array_mut);
        parameters.into_iter().flatten().for_each(|parameter| forbid_null(&mut parameter["schema"]));
    }
    document
}

/// The settings that take one of a few words have them from their flags.
fn name_choices(settings: &mut Value) {
    for flag in Job::augment_args(Command::new("")).get_arguments().filter(|flag| flag.get_action().takes_values()) {
        let choices = Vec::from_iter(flag.get_possible_values().iter().map(|choice| json!(choice.get_name())));
        match flag.get_long().and_then(|name| settings.get_mut(name)).filter(|_| !choices.is_empty()) {
            Some(list) if list["type"] == "array" => list["items"]["enum"] = json!(choices),
            Some(optional) => optional["enum"] = choices.into_iter().chain([Value::Null]).collect(),
            None => {}
        }
    }
}

/// A job is always told in one form, but may be asked for in shorter ones.
fn as_requested(mut job: Value) -> Value {
    job["description"] = json!("A job, as it is submitted.");
    let settings = &mut job["properties"];
    for name in ONE_OR_MANY {
        let (about, item) = (&settings[name]["description"], &settings[name]["items"]);
        settings[name] = json!({ "description": about, "oneOf": [{ "type": "array", "items": item }, item] });
    }
    for name in AMOUNTS {
        settings[name]["type"] = json!(["string", "number", "null"]);
    }
    for name in ["param", "label", "hadoop"] {
        settings[name]["additionalProperties"] = json!({ "type": ["string", "number", "boolean"] });
    }
    job
}

/// A parameter can be left out, but a URL has no way to say null.
fn forbid_null(schema: &mut Value) {
    if let Some(kinds) = schema["type"].as_array() {
        schema["type"] = kinds.iter().find(|kind| *kind != "null").cloned().unwrap_or_default();
    } else if let Some(choices) = schema["oneOf"].as_array() {
        *schema = choices.iter().find(|choice| choice["type"] != "null").cloned().unwrap_or_default();
    }
}

fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

fn values(object: &mut Value) -> impl Iterator<Item = &mut Value> {
    object.as_object_mut().into_iter().flat_map(|object| object.values_mut())
}
