//! `fs put` from S3, and `fs get` to it.

use serde_json::{Value, json};

use super::relay::Harm;
use super::{Rig, files};
use crate::site::assert_mentions;
use crate::store::cluster::{MIB, noise};

impl Rig {
    /// Returns how many files were copied, and how many were there already.
    #[track_caller]
    fn copy(&self, words: &str) -> Value {
        let done = self.grid.json(&self.bucket.words(words));
        json!([done["files"], done["unchanged"]])
    }

    #[track_caller]
    fn copy_in_vain(&self, words: &str) -> String {
        self.grid.fail(&self.bucket.words(words))
    }
}

#[test]
fn a_tree_goes_to_the_grid_and_back_and_is_not_copied_twice() {
    let rig = Rig::new();
    let long = format!("{0}/{0}", "é".repeat(100));
    let names = [("large", 18 * MIB), ("a b/100%25+é", 700), ("_SUCCESS", 0), (".hidden", 512), (&long, 1), ("z/z", 3)];
    rig.bucket.put_all((0..).zip(names).map(|(seed, (name, len))| (format!("in/{name}"), noise(seed, len))));
    let tree = rig.bucket.tree("in");
    rig.bucket.mark_folder("in/marked");

    rig.relay.harm("GET /in/large range:", 2, Harm::Cut(100_000));
    assert_eq!((rig.copy("fs put s3:in /data"), rig.relay.harmed()), (json!([6, 0]), 2));
    rig.grid.ok("fs get /data got");
    assert!(files(&rig.grid.site, "got") == tree);
    assert_eq!(rig.copy("fs get /data s3:out"), json!([6, 0]));
    assert!(rig.bucket.tree("out") == tree);
    assert_mentions(rig.relay.heads("PUT /").last().unwrap(), &["/_SUCCESS "]);
    assert_eq!([rig.copy("fs put s3:in/ /data"), rig.copy("fs get /data s3:out/")], [json!([0, 6]), json!([0, 6])]);
}

#[test]
fn single_files_and_globs_are_named_as_local_copies_are() {
    let rig = Rig::new();
    ["in/a.txt", "in/b.log", "in/sub/c.txt"].into_iter().for_each(|key| rig.bucket.put(key, key));
    for words in ["s3:in/a.txt /data/renamed", "s3:in/a.txt /data", "s3:in/b.log /data/new/", "s3:in/*/*.txt /data"] {
        assert_eq!(rig.copy(&format!("fs put {words}")), json!([1, 0]), "{words}");
    }
    rig.grid.ok("fs get /data got");
    assert_eq!(
        Vec::from_iter(files(&rig.grid.site, "got").into_keys()),
        ["a.txt", "new/b.log", "renamed", "sub/c.txt"]
    );
    for words in ["/data/a.txt s3:out/renamed", "/data/a.txt s3:out/", "/data/*/*.log s3:out"] {
        assert_eq!(rig.copy(&format!("fs get {words}")), json!([1, 0]), "{words}");
    }
    assert_eq!(rig.bucket.keys("out"), ["a.txt", "new/b.log", "renamed"]);
}

#[test]
fn a_copy_keeps_to_permissions_and_quotas_and_replaces_no_object() {
    let rig = Rig::new();
    let ada = rig.grid.user("ada");
    rig.set("--write ada");
    rig.bucket.put("file", "theirs");
    rig.grid.put("file", "ours!!");
    assert_mentions(&rig.copy_in_vain("fs get file s3:file"), &["already exists"]);
    assert_mentions(&rig.copy_in_vain("fs get file s3:file --overwrite"), &["refused on S3"]);
    assert_mentions(&rig.copy_in_vain("fs put s3:file file"), &["already exists", "--overwrite"]);
    assert_mentions(&rig.copy_in_vain("fs put s3:missing file"), &["nothing matches"]);
    assert_mentions(&rig.copy_in_vain("fs put file s3:other"), &["a path on the grid is needed"]);
    assert_mentions(&rig.copy_in_vain(&format!("fs get /home/admin/file s3:other {ada}")), &["permission denied"]);
    assert_mentions(&rig.copy_in_vain(&format!("fs put s3:file /home/admin/other {ada}")), &["permission denied"]);
    rig.grid.ok("admin quota set /home/ada --bytes 3");
    assert_mentions(&rig.copy_in_vain(&format!("fs put s3:file file {ada}")), &["quota"]);
    assert_eq!(rig.copy("fs put s3:file file --overwrite"), json!([1, 0]));
    rig.grid.assert_holds("file", "theirs");
}
