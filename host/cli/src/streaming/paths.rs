//! Hadoop's paths and URIs, as ours.

use std::path::PathBuf;

use anyhow::bail;

enum Place<'a> {
    /// It has no scheme.
    Default(&'a str),
    Grid(&'a str),
    Local(&'a str),
    /// Its bucket and what follows.
    S3(&'a str),
}

/// The paths of a list. A comma within a glob's braces is part of it.
pub fn split(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0_usize;
    let ends_path = move |c| {
        depth = (depth + usize::from(c == '{')).saturating_sub(usize::from(c == '}'));
        c == ',' && depth == 0
    };
    list.split(ends_path).filter(|path| !path.is_empty())
}

/// An input or the output.
pub fn data(path: &str, is_local: bool) -> anyhow::Result<PathBuf> {
    Ok(match place(path, is_local)? {
        Place::Local(_) if !is_local => {
            bail!("{path} is on this machine; add --local, or copy it to the grid with `wasmill fs put`")
        }
        Place::Default(path) | Place::Grid(path) | Place::Local(path) => path.into(),
        Place::S3(rest) => format!("s3://{rest}").into(),
    })
}

/// A side file, which is local unless it says otherwise.
pub fn side_file(path: &str, is_local: bool) -> anyhow::Result<PathBuf> {
    Ok(match place(path, is_local)? {
        Place::Default(path) | Place::Local(path) => path.into(),
        Place::Grid(path) => format!("grid:{path}").into(),
        Place::S3(rest) => format!("s3://{rest}").into(),
    })
}

fn place(path: &str, is_local: bool) -> anyhow::Result<Place<'_>> {
    let is_scheme = |scheme: &str| !scheme.is_empty() && scheme.chars().all(|c| c.is_ascii_alphanumeric());
    let Some((scheme, rest)) = path.split_once(':').filter(|(it, rest)| is_scheme(it) && rest.starts_with('/')) else {
        return Ok(Place::Default(path));
    };
    let hosted = rest.strip_prefix("//");
    let within = hosted.map_or(rest, |hosted| hosted.find('/').map_or("/", |start| &hosted[start..]));
    Ok(match (&*scheme.to_ascii_lowercase(), hosted) {
        ("hdfs" | "viewfs" | "grid", _) if is_local => {
            bail!("{path} is on the grid; leave out --local, or fetch it with `wasmill fs get` and name the copy")
        }
        ("hdfs" | "viewfs" | "grid", _) => Place::Grid(within),
        ("file", _) => Place::Local(within),
        ("s3" | "s3a" | "s3n", Some(hosted)) => Place::S3(hosted),
        _ => bail!("{path}: jobs know hdfs:, which is the grid, and file: and s3a:; copy the data to one of those"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hdfs_is_the_grid_whichever_host_is_named() {
        let list = "hdfs:///p,hdfs://name:8020/p/{a,b}*,hdfs:/q,hdfs://name,s3a://bucket/key,at/12:00";
        let paths = Vec::from_iter(split(list).map(|path| data(path, false).unwrap()));
        assert_eq!(paths, ["/p", "/p/{a,b}*", "/q", "/", "s3://bucket/key", "at/12:00"].map(PathBuf::from));
        assert_eq!(side_file("hdfs://name/p", false).unwrap(), PathBuf::from("grid:/p"));
        assert_eq!(data("file:///p", true).unwrap(), PathBuf::from("/p"));
    }
}
