//! Finds the heaviest waiting task of a stage: of all, or of those whose input is on a node or in a rack.
//!
//! The lists are made once. To start a task clears one bit, and a search moves its list's cursor past those that
//! have started, so a placement touches few lines of memory however many tasks wait.

use std::cell::Cell;
use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use wasmill_job::NodeId;

use crate::Place;

#[derive(Clone, Copy, Debug)]
pub enum Near {
    Node(NodeId),
    Rack(u64),
    Anywhere,
}

#[derive(Debug)]
pub struct Waiting {
    is_waiting: Vec<u64>,
    /// Every list, end to end, each from its heaviest task. The first has all tasks.
    listed: Vec<u32>,
    all: List,
    by_node: FxHashMap<NodeId, List>,
    by_rack: FxHashMap<u64, List>,
    /// Every task's places, end to end, and where those of each start.
    places: Vec<Place>,
    starts: Vec<u32>,
}

/// No task before `next` is waiting.
#[derive(Debug, Default)]
struct List {
    start: u32,
    next: Cell<u32>,
    end: u32,
}

impl Waiting {
    /// With every task waiting.
    pub fn new(weights: &[u64], places: Vec<Vec<Place>>) -> Waiting {
        let (count, mut starts) = (weights.len() as u32, vec![0]);
        let mut listed = Vec::from_iter(0..count);
        listed.sort_unstable_by_key(|&task| (Reverse(weights[task as usize]), task));
        let (mut by_node, mut by_rack) = (FxHashMap::<_, List>::default(), FxHashMap::<_, List>::default());
        let places = &places[..places.len().min(weights.len())];
        places.iter().for_each(|own| starts.push(starts[starts.len() - 1] + own.len() as u32));
        let flat = places.concat();
        by_node.reserve(flat.len().min(4096));
        for &Place(node, rack) in &flat {
            by_node.entry(node).or_default().end += 1;
            by_rack.entry(rack).or_default().end += 1;
        }
        let mut end = count;
        for list in by_node.values_mut().chain(by_rack.values_mut()) {
            (*list, end) = (List { start: end, next: end.into(), end }, end + list.end);
        }
        listed.resize(end as usize, 0);
        for at in 0..count as usize {
            let task = listed[at];
            for Place(node, rack) in places.get(task as usize).into_iter().flatten() {
                for list in by_node.get_mut(node).into_iter().chain(by_rack.get_mut(rack)) {
                    listed[list.end as usize] = task;
                    list.end += 1;
                }
            }
        }
        let (is_waiting, all) = (vec![u64::MAX; weights.len().div_ceil(64)], List { end: count, ..List::default() });
        Waiting { is_waiting, listed, all, by_node, by_rack, places: flat, starts }
    }

    /// The nodes that have a task's input.
    pub fn places(&self, task: u32) -> &[Place] {
        let ends = self.starts.get(task as usize..task as usize + 2);
        ends.map_or(&[], |ends| &self.places[ends[0] as usize..ends[1] as usize])
    }

    /// From the heaviest.
    pub fn near(&self, near: Near) -> impl Iterator<Item = u32> {
        let is_waiting = |task: &u32| self.is_waiting[*task as usize / 64] >> (task % 64) & 1 == 1;
        let rest = self.list(near).map_or(&[][..], |List { next, end, .. }| {
            let started =
                self.listed[next.get() as usize..*end as usize].iter().take_while(|task| !is_waiting(task)).count();
            next.update(|next| next + started as u32);
            &self.listed[next.get() as usize..*end as usize]
        });
        rest.iter().copied().filter(is_waiting)
    }

    pub fn remove(&mut self, task: u32) {
        self.is_waiting[task as usize / 64] &= !(1 << (task % 64));
    }

    pub fn put_back(&mut self, task: u32) {
        self.is_waiting[task as usize / 64] |= 1 << (task % 64);
        let near = self.places(task).iter().flat_map(|place| [Near::Node(place.0), Near::Rack(place.1)]);
        near.chain([Near::Anywhere]).filter_map(|near| self.list(near)).for_each(|list| list.next.set(list.start));
    }

    fn list(&self, near: Near) -> Option<&List> {
        match near {
            Near::Node(node) => self.by_node.get(&node),
            Near::Rack(rack) => self.by_rack.get(&rack),
            Near::Anywhere => Some(&self.all),
        }
    }
}
