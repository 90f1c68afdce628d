//! Scripts on a grid, and the interpreters that it holds for them.

use std::os::unix::fs::symlink;
use std::path::Path;

use super::cluster::{Cluster, Database};
use crate::python::zip_of;
use crate::site::{CACHE, Site, assert_mentions};

const WORD_COUNT: &str = include_str!("../../../guest-sdk/examples/wordcount.py");

impl Cluster {
    /// `wasmill up`, which is spared the building and the compiling of the interpreters if another test has done that.
    pub fn up_with_interpreters() -> Cluster {
        let (mut cluster, warm) = (Cluster::empty(Database::Sqlite), Site::with_input(""));
        warm.write("job.py", WORD_COUNT);
        warm.succeed("job.py");
        for (link, kept) in [("home/.cache/wasmill", ""), ("c/node/modules/interpreters", "modules/interpreters")] {
            std::fs::create_dir_all(cluster.site.path(link).parent().unwrap()).unwrap();
            symlink(Path::new(CACHE).join(kept), cluster.site.path(link)).unwrap();
        }
        cluster.lead("c", "up");
        cluster
    }
}

#[test]
fn a_grid_runs_scripts_on_one_interpreter_that_no_tenant_can_change() {
    let grid = Cluster::up_with_interpreters();
    grid.site.write("in", "to be or\nnot to be\n");
    grid.ok("fs put in in");
    grid.site.write("counting.py", WORD_COUNT);
    grid.site.write("job.py", "from counting import job");
    grid.assert_as_local(&grid.submit("job.py -i in -o out"), "job.py");

    let (ada, held) = (grid.user("ada"), grid.paths("/.interpreters"));
    assert_eq!(held.len(), 1);
    for attempt in
        [format!("fs put in {} --overwrite", held[0]), format!("fs rm {}", held[0]), "fs mv /.interpreters mine".into()]
    {
        assert_mentions(&grid.fail(&format!("{attempt} {ada}")), &["permission"]);
    }

    // As `curl` would.
    let as_ada = [("authorization", &*ada.replace("--token", "Bearer")), ("content-type", "application/json")];
    for (name, content) in [("job.zip", zip_of(&[("__main__.py", WORD_COUNT)])), ("in", b"b a b".to_vec())] {
        assert!(grid.http(&format!("PUT /api/v1/files/home/ada/{name}"), &as_ada[..1], content).status < 300);
    }
    let job =
        grid.http("POST /api/v1/jobs", &as_ada, r#"{"module": "job.zip", "input": ["in"], "output": "out"}"#).json();
    grid.ok(&format!("job wait {}", job["id"]));
    grid.assert_holds("/home/ada/out/part-00000", "a\t1\nb\t2\n");
    assert_eq!(grid.paths("/.interpreters"), held);

    grid.site.write("job.py", "import wasmill\n1 / 0");
    assert_mentions(&grid.submit_in_vain("job.py -i in -o other"), &["ZeroDivisionError", "\"job.py\", line 2"]);
    // The same bytes are no interpreter in a tenant's hands.
    grid.ok(&format!("fs cp {} copy.wasm", held[0]));
    assert_mentions(&grid.submit_in_vain("grid:copy.wasm -i in -o other"), &["component, not a core module"]);
}
