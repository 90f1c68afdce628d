//! Lists the files of `guest-sdk` that the binary carries: the SDKs, their templates and the interpreters' glue.

use std::fmt::Write;
use std::path::{Path, PathBuf};

const FOLDERS: [&str; 7] = ["abi", "rust", "c", "go", "js", "python", "templates"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let root = Path::new(&std::env::var("CARGO_MANIFEST_DIR")?).join("../../guest-sdk");
    let mut list = String::new();
    for folder in FOLDERS.map(|folder| root.join(folder)).into_iter().filter(|folder| folder.exists()) {
        println!("cargo::rerun-if-changed={}", folder.display());
        let is_template = folder.ends_with("templates");
        let is_carried = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            let is_ours_alone = ["tests", "test", "rules.mk"].contains(&&*name) || name.ends_with("_test.go");
            !["target", "node_modules", "__pycache__"].contains(&&*name) && (is_template || !is_ours_alone)
        };
        for entry in walkdir::WalkDir::new(&folder).sort_by_file_name().into_iter().filter_entry(is_carried) {
            let path = entry?.into_path();
            if path.is_file() {
                writeln!(list, "({:?}, include_bytes!({path:?})),", path.strip_prefix(&root)?)?;
            }
        }
    }
    Ok(std::fs::write(PathBuf::from(std::env::var("OUT_DIR")?).join("carried.rs"), format!("&[{list}]"))?)
}
