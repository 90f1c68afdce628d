//! The API as `curl` meets it.

use super::cluster::{Cluster, Database, MIB, finish, noise, text};
use crate::site::{assert_mentions, scatter};

fn archive(members: &[(&str, tar::EntryType, &[u8])]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (name, kind, content) in members {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(*kind);
        header.set_size(content.len() as u64);
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_cksum();
        tar.append(&header, *content).unwrap();
    }
    tar.into_inner().unwrap()
}

#[test]
fn any_range_of_a_file_can_be_read() {
    let grid = Cluster::up(Database::Sqlite, "");
    let content = [text(1, 9 * MIB), noise(1, MIB), b"appended".to_vec()].concat();
    grid.put("/f", &content[..10 * MIB]);
    grid.http("POST /api/v1/files/f", &[], "appended");
    let get = |range: &str| grid.http("GET /api/v1/files/f", &[("range", range)], "");
    let near = |draw: u64| {
        ([0, 128 << 10, MIB, 8 * MIB, 10 * MIB][scatter(draw) as usize % 5] + scatter(!draw) as usize % 5)
            .saturating_sub(2)
    };
    for draw in 0..60 {
        let (from, to) = (near(2 * draw).min(near(2 * draw + 1)), near(2 * draw).max(near(2 * draw + 1)));
        let answer = get(&format!("bytes={from}-{to}"));
        assert_eq!(
            (answer.status, answer.header("content-range")),
            (206, &*format!("bytes {from}-{to}/{}", content.len()))
        );
        assert!(answer.body == content[from..=to]);
    }
    assert_eq!(get("bytes=-8").body, b"appended");
    assert_eq!(get(&format!("bytes={}-99999999", 10 * MIB)).body, b"appended");
    let beyond = get("bytes=99999999-");
    assert_eq!((beyond.status, beyond.header("content-range")), (416, &*format!("bytes */{}", content.len())));
    let stale = grid.http("GET /api/v1/files/f", &[("range", "bytes=0-0"), ("if-range", "\"1-1\"")], "");
    assert!(stale.status == 200 && stale.body == content);
    assert_eq!(grid.http("HEAD /api/v1/files/f", &[], "").header("content-length"), content.len().to_string());
    assert_eq!(grid.http("GET /api/v1/files/f?id=1", &[], "").status, 409);
    assert_eq!(stale.header("x-content-type-options"), "nosniff");
}

/// Runs the first script of a page that uses `curl`, and returns what it printed.
fn follow(grid: &Cluster, page: &str) -> String {
    let mut scripts = page.split("```").filter_map(|block| block.strip_prefix("sh\n"));
    let mut shell = std::process::Command::new("sh");
    shell.args(["-ec", scripts.find(|it| it.contains("curl")).unwrap()]).current_dir(grid.site.path(""));
    let output = shell.env("no_proxy", "*").env("WASMILL_URL", &grid.url).env("WASMILL_TOKEN", &grid.token).output();
    let (output, said) = output.map(|it| (it.status, String::from_utf8_lossy(&it.stdout).into_owned())).unwrap();
    assert!(output.success(), "{said}");
    said
}

#[test]
fn the_manuals_session_with_curl_works() {
    let grid = Cluster::up(Database::Sqlite, "");
    grid.site.write("notes.txt", "notes\n");
    grid.site.write("logs/2026/a.log", "a");
    let said = follow(&grid, include_str!("../../../docs/rest.md"));
    assert_mentions(&said, &["}notes{", "logs/2026/a.log\nold\nold/notes.txt\n"]);
    grid.ok("fs restore /data");
    grid.assert_holds("/data/old/notes.txt", "notes\none more line");
}

#[test]
fn the_manuals_job_with_curl_works() {
    let grid = Cluster::up(Database::Sqlite, "");
    std::fs::copy(crate::site::guest("wordcount"), grid.site.path("wordcount.wasm")).unwrap();
    assert!(follow(&grid, include_str!("../../../docs/grid-jobs.md")).ends_with("be\t2\nnot\t1\nor\t1\nto\t2\n"));
}

#[test]
fn the_root_can_be_named_in_every_way() {
    let grid = Cluster::up(Database::Sqlite, "");
    for root in ["/", "//", "/%2F"] {
        assert_eq!(grid.http(&format!("GET /api/v1/folders{root}"), &[], "").json()["entries"][0]["path"], "/home");
    }
}

#[test]
fn what_is_oversized_or_wrong_gets_a_problem_that_names_the_cause() {
    let grid = Cluster::up(Database::Sqlite, "");
    let check = |line: &str, body: &[u8], status: u16, cause: &str| {
        let answer = grid.http(line, &[], body);
        assert_eq!((answer.status, answer.header("content-type")), (status, "application/problem+json"), "{line:.80}");
        assert_mentions(answer.json()["detail"].as_str().unwrap(), &[cause]);
    };
    check(&format!("PUT /api/v1/files/{}", "n".repeat(256)), b"", 400, "the most is 255");
    check(&format!("PUT /api/v1/folders{}", "/d".repeat(257)), b"", 400, "the most is 256");
    check(&format!("GET /api/v1/entries{}", "/name".repeat(2000)), b"", 400, "the most is 4096");
    check("PUT /api/v1/files/a/%2E%2E/b", b"", 400, "`..`");
    check("PUT /api/v1/files/a%00", b"", 400, "zero byte");
    check("PUT /api/v1/files/a%FF", b"", 400, "UTF-8");
    check("PUT /api/v1/files/", b"x", 409, "is a folder");
    check("POST /api/v1/moves", &vec![b' '; 5 * MIB], 413, "64 KiB");
    check("POST /api/v1/moves", br#"{"from": "/a", "too": "/b"}"#, 400, "unknown field `too`");
    check("GET /api/v1/folders/?limit=0", b"", 400, "from 1 to 10000");
    check("GET /api/v1/folders/?limits=5", b"", 400, "unknown field `limits`");
    check("POST /api/v1/tokens", br#"{"seconds": 18446744073709551615}"#, 400, "some centuries");
    check("GET /api/v2/files", b"", 404, "openapi.json");
    check("PATCH /api/v1/trash", b"", 405, "takes no PATCH");

    // Before a byte of the body is sent.
    assert_mentions(&finish(&mut grid.begin("PUT /api/v1/files/huge", &grid.token, 1 << 50), b""), &["413"]);
}

#[test]
fn archives_are_taken_as_tar_writes_them_and_refused_if_they_are_not_whole() {
    use tar::EntryType::{Directory, GNULongName, Regular, Symlink};
    let grid = Cluster::up(Database::Sqlite, "");
    let large = text(1, 9 * MIB);
    let good = archive(&[
        ("./", Directory, b""),
        ("./d/a", Regular, b"a"),
        ("/abs", Regular, b""),
        ("large", Regular, &large),
    ]);
    let put = |path: &str, body: &[u8]| grid.http(&format!("PUT /api/v1/archives{path}"), &[], body).json();
    assert_eq!(put("/t", &good)["files"], 3);
    assert_eq!(put("/t", &good)["unchanged"], 3);
    assert_eq!(put("/u", &grid.http("GET /api/v1/archives/t", &[], "").body)["bytes"], large.len() + 1);
    assert_eq!(grid.paths("-R /u"), ["/u/abs", "/u/d", "/u/d/a", "/u/large"]);
    grid.assert_holds("/u/large", &large);

    let twice = archive(&[("f", Regular, b"old"), ("f", Regular, &large)]);
    let keyed =
        |body: &[u8]| grid.http("PUT /api/v1/archives/v?overwrite=true", &[("idempotency-key", "k")], body).status;
    assert_eq!([keyed(&twice), keyed(&twice), keyed(&good)], [200, 200, 409]);
    grid.assert_holds("/v/f", &large);

    let refused = |body: &[u8], cause: &str| assert_mentions(put("/bad", body)["detail"].as_str().unwrap(), &[cause]);
    refused(&archive(&[("../home/out", Regular, b"x")]), "`..`");
    refused(&archive(&[("link", Symlink, b"")]), "/bad/link is a link");
    refused(&archive(&[("a", Regular, b"x"), ("a/b", Regular, b"x")]), "/bad/a is a file");
    refused(&archive(&[("././@LongLink", GNULongName, &large), ("a", Regular, b"")]), "larger than 64 KiB");
    refused(&archive(&[("a", Regular, &[1; 2000])])[..1500], "ends in the middle of /bad/a");
    refused(&archive(&[("a", Regular, &large)])[..8 * MIB + 512], "/bad/a");
    refused(&archive(&[("a", Regular, b"x")])[..1024], "lacks the zeros");
    refused(b"", "lacks the zeros");
    refused(&noise(1, 5000), "not a whole, uncompressed tar archive");
    assert_mentions(&grid.fail("fs ls /bad"), &["does not exist"]);
}

#[test]
fn every_reference_in_the_openapi_document_leads_somewhere() {
    let grid = Cluster::up(Database::Sqlite, "");
    let document = grid.http("GET /api/v1/openapi.json", &[], "").json();
    let text = document.to_string();
    let references: Vec<_> = text.split("\"$ref\":\"#").skip(1).map(|rest| rest.split('"').next().unwrap()).collect();
    assert!(references.len() > 50 && references.iter().all(|reference| document.pointer(reference).is_some()));
    for (route, operations) in document["paths"].as_object().unwrap() {
        for operation in operations.as_object().unwrap().values() {
            let parameters = operation["parameters"].as_array().into_iter().flatten().filter(|it| it["in"] == "path");
            let names: Vec<_> = parameters.map(|it| format!("{{{}}}", it["name"].as_str().unwrap())).collect();
            assert_eq!(names, Vec::from_iter(route.split('/').filter(|part| part.starts_with('{'))), "{route}");
        }
    }
}
