//! Every route, by every role and scope. The cases come from the OpenAPI document, so a new route is tried without
//! anyone thinking of it.

use serde_json::{Value, json};

use super::cluster::{Cluster, Database};

on_both_databases!(no_route_is_open_to_strangers_other_users_or_other_scopes);

/// A value that fits a schema, and that names Ada's things wherever it can.
fn example(document: &Value, schema: &Value, field: &str) -> Value {
    if let Some(name) = schema["$ref"].as_str() {
        return example(document, document.pointer(&name[1..]).unwrap(), field);
    }
    if let Some(choices) = schema["oneOf"].as_array() {
        return example(document, choices.iter().find(|choice| choice["type"] != "null").unwrap(), field);
    }
    match (schema["type"].as_str().or(schema["type"][0].as_str()).unwrap(), field) {
        ("object", _) => {
            let fields = schema["properties"].as_object().unwrap().iter().filter(|(name, _)| *name != "id");
            fields.map(|(name, schema)| (name.clone(), example(document, schema, name))).collect()
        }
        ("string", "from" | "path") => json!("/home/ada/secret"),
        ("string", "to") => json!("/home/bob/stolen"),
        ("string", "mode") => json!("777"),
        ("string", "budget") => json!("1G/day"),
        ("string", "scope") => json!("all"),
        ("string", "password" | "current") => json!("a long password"),
        ("string", _) => json!("ada"),
        ("integer", _) => json!(1),
        ("boolean", _) => json!(true),
        _ => json!([]),
    }
}

/// What the manual says of each scope.
fn is_within(scope: &str, method: &str, route: &str, tag: &str) -> bool {
    let is_one_of = |names: &[&str]| names.contains(&route.split('/').nth(3).unwrap());
    let is_about_files = tag == "files" || is_one_of(&["trash"]) || (method, route) == ("GET", "/api/v1/buckets");
    let is_about_usage = is_one_of(&["usage", "budgets"]);
    tag == "self"
        || match scope {
            "read" => method == "GET" && !is_one_of(&["uploads"]),
            "files" => is_about_files,
            "jobs" => {
                is_about_files
                    || is_about_usage
                    || is_one_of(&["jobs", "events"])
                    || (method, tag) == ("GET", "own") && is_one_of(&["queues", "load"])
            }
            _ => is_about_usage || is_one_of(&["users", "tokens"]),
        }
}

fn no_route_is_open_to_strangers_other_users_or_other_scopes(database: Database) {
    let grid = Cluster::up(database, "");
    let [ada, bob, boss, _] =
        ["ada --group team", "bob", "boss", "customer --group customers"].map(|words| grid.user(words));
    grid.ok("admin queue add theirs --submit ada");
    grid.ok("admin queue add other --admins boss");
    grid.site.write("secret", "secret");
    // No request that is refused gets as far as its server, for which the grid's own address stands in.
    grid.ok(&format!(
        "admin bucket add adas --endpoint {} --access-key a --secret-key-file secret --write ada",
        grid.url
    ));
    for words in ["put secret secret", "rm secret", "put secret secret"] {
        grid.ok(&format!("fs {words} {ada}"));
    }
    let adas_job = grid.submit(&format!("@sort -i secret -o sorted -q theirs {ada}"));
    grid.ok(&format!("job wait {adas_job}"));
    let adas_token = grid.json(&format!("admin token ls {ada}"))[0]["id"].to_string();
    // Each is the admin's, so that only its scope stands in its way.
    let scoped = ["read", "files", "jobs", "provision:customers"]
        .map(|scope| (scope, format!("Bearer {}", grid.ok(&format!("admin token create --scope {scope}")).trim())));
    let state = || {
        let lists = [
            "fs ls -R /",
            "admin user ls",
            "admin group ls",
            "admin token ls",
            "admin quota ls",
            "admin bucket ls",
            "admin queue export",
            "job ls",
        ];
        (lists.map(|words| grid.json(words)), grid.json(&format!("fs trash {ada}")), grid.nodes()[0]["state"].clone())
    };
    let (before, document) = (state(), grid.http("GET /api/v1/openapi.json", &[("authorization", "")], "").json());
    let [ada, bob, boss] = [&ada, &bob, &boss].map(|flag| flag.replace("--token", "Bearer"));
    let forged = format!("Bearer wm1_{}", "A".repeat(64));
    let (mut public, mut tried) = (Vec::new(), 0);
    for (route, operations) in document["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let values = [
                ("path", "home/ada/secret"),
                ("token", &adas_token),
                ("node", "1"),
                ("group", "team"),
                ("user", "ada"),
                ("job", &adas_job),
                ("queue", "theirs"),
                ("bucket", "adas"),
            ];
            let path =
                values.iter().fold(route.clone(), |path, (name, value)| path.replace(&format!("{{{name}}}"), value));
            let (method, tag) = (method.to_uppercase(), operation["tags"][0].as_str().unwrap());
            let (line, schema) =
                (format!("{method} {path}"), operation.pointer("/requestBody/content/application~1json/schema"));
            let body = match line.as_str() {
                "POST /api/v1/jobs" => grid.json(&format!("job show {adas_job}"))["request"].to_string(),
                "POST /api/v1/imports" => json!({ "from": "s3://adas/secret", "to": "/home/bob/stolen" }).to_string(),
                "POST /api/v1/exports" => json!({ "from": "/home/bob", "to": "s3://adas/planted" }).to_string(),
                "POST /api/v1/queues" => json!({ "name": "more" }).to_string(),
                "PATCH /api/v1/queues" => json!({ "theirs": { "stopped": true } }).to_string(),
                "PATCH /api/v1/queues/theirs" => json!({ "submit": ["*"] }).to_string(),
                "PUT /api/v1/policy" => json!({ "queue": [{ "name": "theirs", "admins": ["boss"] }] }).to_string(),
                _ => schema.map(|schema| example(&document, schema, "").to_string()).unwrap_or_default(),
            };
            let call = |who: &str| grid.http(&line, &[("authorization", who)], &body);
            let refused = |who: &str, statuses: &[u16]| {
                let answer = call(who);
                assert!(statuses.contains(&answer.status), "{line} {body}: {}", String::from_utf8_lossy(&answer.body));
                assert_eq!(answer.header("content-type"), "application/problem+json");
                answer.json()["detail"].to_string()
            };
            let tells_nothing_of_ada = |who: &str| {
                let answer = call(who);
                assert!(answer.status < 300 && !String::from_utf8_lossy(&answer.body).contains("ada"), "{line}");
            };
            if operation["security"].is_null() {
                public.push(line);
                continue;
            }
            tried += 1;
            ["", &forged].into_iter().for_each(|nobody| _ = refused(nobody, &[401]));
            // A feed never ends, so it is read only until it falls silent.
            let is_feed = path.ends_with("/events");
            match tag {
                "admin" | "users" => [&ada, &bob, &boss].into_iter().for_each(|user| _ = refused(user, &[403])),
                "queues" if method == "GET" => {
                    assert!(refused(&ada, &[403]).contains("admin") && call(&boss).status == 200)
                }
                "queues" => [&ada, &bob, &boss].into_iter().for_each(|user| _ = refused(user, &[403])),
                "files" | "tokens" | "jobs" => {
                    [&bob, &boss].into_iter().for_each(|user| _ = refused(user, &[403, 404]))
                }
                "own" if is_feed => assert!(grid.events("?after=0", &bob.replace("Bearer", "--token"), 0).is_empty()),
                "own" | "self" => [&bob, &boss].into_iter().for_each(|user| tells_nothing_of_ada(user)),
                other => panic!("nobody has said who may call the routes tagged {other}"),
            }
            for (scope, token) in &scoped {
                match (is_within(scope, &method, route, tag), scope.starts_with("provision")) {
                    (false, false) => assert!(refused(token, &[403]).contains("scope"), "{line} with {scope}"),
                    (false, true) => _ = refused(token, &[403]),
                    (true, true) if method == "GET" && !route.contains('{') => tells_nothing_of_ada(token),
                    (true, true) if tag != "self" => _ = refused(token, &[403, 404]),
                    (true, _) if method == "GET" && !is_feed => {
                        assert!(![401, 403].contains(&call(token).status), "{line} with {scope}")
                    }
                    (true, _) => {}
                }
            }
        }
    }
    let open = [
        "GET /api/v1/authority",
        "GET /api/v1/openapi.json",
        "POST /api/v1/sessions",
        "GET /api/v1/sso/callback",
        "GET /api/v1/sso/start",
        "GET /healthz",
    ];
    assert_eq!(public, open);
    assert!(tried >= 55, "{tried}");
    assert_eq!(state(), before);
}
