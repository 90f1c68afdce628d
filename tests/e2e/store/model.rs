//! Random operations on a grid and on a map, which must go on agreeing.

use std::collections::BTreeMap;

use wasmill_api::{Client, ListQuery, RemoveQuery, Restore, Transfer};
use wasmill_model::{GridPath, Kind};

use super::cluster::{Cluster, Database, text};
use crate::site::scatter;

on_both_databases!(a_grid_agrees_with_a_map_through_random_operations);

/// By names, so that its order is that of a listing. A folder has no content.
type Tree = BTreeMap<Vec<&'static str>, Option<Vec<u8>>>;

const NAMES: [&str; 4] = ["a", "a-b", "B", "é %?"];

fn grid_path(names: &[&str]) -> GridPath {
    format!("/t/{}", names.join("/")).parse().unwrap()
}

fn subtree(tree: &Tree, top: &[&'static str]) -> Tree {
    tree.iter().filter_map(|(path, content)| Some((path.strip_prefix(top)?.to_vec(), content.clone()))).collect()
}

/// Puts a subtree where nothing is, or a file over a file, if no file is in the way.
fn graft(tree: &mut Tree, top: &[&'static str], part: &Tree, replace: bool) -> Option<()> {
    let is_file = part.get(&Vec::new())?.is_some();
    let is_blocked = (1..top.len()).any(|depth| matches!(tree.get(&top[..depth]), Some(Some(_))));
    if is_blocked || tree.get(top).is_some_and(|old| !(replace && is_file && old.is_some())) {
        return None;
    }
    tree.extend((1..top.len()).map(|depth| (top[..depth].to_vec(), None)));
    tree.extend(part.iter().map(|(path, content)| ([top, path].concat(), content.clone())));
    Some(())
}

fn assert_agree(client: &Client, tree: &Tree, limit: u32) {
    let (mut query, mut entries) = (ListQuery { recursive: true, after: None, limit: Some(limit) }, Vec::new());
    loop {
        let page = client.list(&grid_path(&[]), &query).unwrap();
        assert!(page.entries.len() <= limit as usize);
        entries.extend(page.entries);
        let Some(next) = page.next else { break };
        query.after = Some(next.parse().unwrap());
    }
    assert_eq!(
        Vec::from_iter(entries.iter().map(|it| it.path.clone())),
        Vec::from_iter(tree.keys().map(|it| grid_path(it)))
    );
    for (entry, (path, content)) in entries.iter().zip(tree) {
        let beneath = subtree(tree, path);
        assert_eq!(entry.size, beneath.values().flatten().map(|content| content.len() as u64).sum::<u64>());
        if entry.kind == Kind::Folder {
            let files = beneath.values().flatten().count() as u64;
            assert_eq!((entry.files, entry.folders), (Some(files), Some(beneath.len() as u64 - files - 1)));
        } else {
            let mut read = Vec::new();
            client.read(&entry.path, None, &mut read, &mut |_| {}).unwrap();
            assert!(Some(read) == *content, "{}", entry.path);
        }
    }
}

fn a_grid_agrees_with_a_map_through_random_operations(database: Database) {
    let grid = Cluster::up(database, "");
    let (client, mut tree, mut trash) = (grid.client(), Tree::new(), Vec::new());
    client.make_folder(&grid_path(&[])).unwrap();
    let (mut draws, mut succeeded) = (0.., [0; 7]);
    let mut below = |bound: usize| scatter(draws.next().unwrap()) as usize % bound;
    for step in 0..1200 {
        let [from, to] = [(); 2].map(|()| Vec::from_iter((0..1 + below(3)).map(|_| NAMES[below(NAMES.len())])));
        let (operation, flag, content) = (below(7), below(2) == 0, text(step, [0, 1, 300, 140_000][below(4)]));
        let (path, file) = (grid_path(&from), Tree::from([(Vec::new(), Some(content.clone()))]));
        let (mut next, source) = (tree.clone(), subtree(&tree, &from));
        let transfer = Transfer { from: path.clone(), to: grid_path(&to), overwrite: flag };
        let (expected, outcome) = match operation {
            0 => (graft(&mut next, &from, &file, flag), client.send_stream(&content[..], &path, Some(flag))),
            1 => {
                let expected = match next.get_mut(&from) {
                    Some(old) => old.as_mut().map(|old| old.extend(&content)),
                    None => graft(&mut next, &from, &file, false),
                };
                (expected, client.send_stream(&content[..], &path, None))
            }
            2 if tree.get(&from) == Some(&None) => (Some(()), client.make_folder(&path)),
            2 => (graft(&mut next, &from, &Tree::from([(Vec::new(), None)]), false), client.make_folder(&path)),
            3 | 4 if to.starts_with(&from) || to.len() + source.keys().map(Vec::len).max().unwrap_or(0) > 5 => continue,
            3 => (graft(&mut next, &to, &source, flag), client.copy(&transfer)),
            4 => {
                let expected = graft(&mut next, &to, &source, flag);
                next.retain(|path, _| !path.starts_with(&from));
                (expected, client.rename(&transfer))
            }
            5 => {
                next.retain(|path, _| !path.starts_with(&from));
                trash.extend((!flag && !source.is_empty()).then(|| (from.clone(), source.clone())));
                (
                    (!source.is_empty()).then_some(()),
                    client.remove(&path, &RemoveQuery { recursive: true, purge: flag }),
                )
            }
            _ => {
                let Some((was, part)) = trash.last().cloned() else { continue };
                let expected = graft(&mut next, &to, &part, false).inspect(|()| _ = trash.pop());
                (expected, client.restore(&Restore { path: grid_path(&was), id: None, to: Some(transfer.to) }))
            }
        };
        assert_eq!(
            outcome.is_ok(),
            expected.is_some(),
            "step {step}, operation {operation}, {from:?} {to:?}: {outcome:?}"
        );
        if outcome.is_ok() {
            tree = next;
            succeeded[operation] += 1;
        }
        if step % 40 == 0 {
            assert_agree(&client, &tree, 1 + below(9) as u32);
        }
    }
    assert_agree(&client, &tree, 1000);
    assert!(succeeded.iter().all(|&count| count >= 10), "{succeeded:?}");
}
