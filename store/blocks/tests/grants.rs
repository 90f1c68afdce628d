//! A node's disks behind real QUIC: it does what a grant allows, and nothing else.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;
use wasmill_blocks::{
    Action, Block, Disks, FRAME_BYTES, Grant, Peer, Peers, Receipt, Refusal, ReplicaId, Reply, Sealed, Server,
    assemble, inflate,
};
use wasmill_model::{Epoch, Generation, NodeId, Secret, UserId};
use wasmill_net::{Authority, Endpoint, Frame, Name};

const EPOCH: Epoch = Epoch(5);
const NOW: i64 = 1000;

struct Rig {
    peers: Peers,
    peer: Peer,
    key: Secret,
    _disk: TempDir,
}

impl Rig {
    fn new() -> Rig {
        let (authority, node, key, disk) =
            (Authority::generate().unwrap(), NodeId(1), Secret::random(), TempDir::new().unwrap());
        let [ours, theirs] = [Name::Node(NodeId(2)), Name::Node(node)].map(|name| {
            let socket = wasmill_net::bind("127.0.0.1:0".parse().unwrap()).unwrap();
            let endpoint = Endpoint::new(socket, &authority.certificate, Secret::random()).unwrap();
            endpoint
                .identify(&authority.identity(vec![name.to_string()], Duration::from_secs(600)).unwrap(), false)
                .unwrap();
            Arc::new(endpoint)
        });
        let peer = Peer { node, address: theirs.address().unwrap().to_string(), session: 0 };
        Server::start(node, Disks::open(&[disk.path().into()], "node 1").unwrap(), theirs).follow(EPOCH, key, NOW);
        Rig { peers: Peers::new(ours), peer, key, _disk: disk }
    }

    async fn send(&self, epoch: Epoch, message: Sealed<Grant>, payload: Bytes) -> Result<(Reply, Bytes), Refusal> {
        self.peers.call(&self.peer, Frame { epoch, message, payload }).await
    }

    async fn order(&self, action: Action, payload: Bytes) -> Result<(Reply, Bytes), Refusal> {
        self.send(EPOCH, Sealed::new(&self.key, &Grant { expires: NOW + 600, action }), payload).await
    }

    async fn write(&self, generation: u64, content: &[u8]) -> Result<ReplicaId, Refusal> {
        let block = Block::encode(UserId(1), content);
        let id = ReplicaId { hash: block.hash, generation: Generation(generation) };
        let (Reply::Stored(receipt), _) = self.order(Action::Write(id), block.bytes).await? else {
            panic!("no receipt")
        };
        assert_eq!((receipt.open(&self.key), receipt.open(&Secret::random())), (Some(Receipt(id)), None));
        Ok(id)
    }

    /// The content, and the payload that it came as.
    async fn read(&self, id: ReplicaId, ranges: &[(u32, u32)]) -> Result<(Bytes, Bytes), Refusal> {
        let action = Action::Read(id, ranges.iter().map(|range| range.0..range.1).collect());
        let (Reply::Read(pieces), payload) = self.order(action, Bytes::new()).await? else { panic!("no pieces") };
        Ok((inflate(&pieces, payload.clone()).unwrap(), payload))
    }
}

#[tokio::test]
async fn a_grant_counts_only_while_it_is_fresh_and_from_the_leader() {
    let rig = Rig::new();
    let id = rig.write(1, b"content").await.unwrap();
    let grant = |key: &Secret, expires| Sealed::new(key, &Grant { expires, action: Action::Delete(vec![id]) });
    let refusal = async |epoch, grant| rig.send(epoch, grant, Bytes::new()).await.unwrap_err();
    assert_eq!(refusal(EPOCH, grant(&Secret::random(), NOW + 600)).await, Refusal::Forged);
    assert_eq!(refusal(EPOCH, grant(&rig.key, NOW - 1)).await, Refusal::Expired);
    assert_eq!(refusal(Epoch(4), grant(&rig.key, NOW + 600)).await, Refusal::WrongEpoch);
    assert_eq!(rig.read(id, &[(0, 7)]).await.unwrap().0, "content");
}

#[tokio::test]
async fn a_neighbour_in_the_same_frame_is_not_sent() {
    let rig = Rig::new();
    let id = rig.write(1, &[&b"private ".repeat(100)[..], b"shared", &b"private ".repeat(100)].concat()).await.unwrap();
    assert_eq!(rig.read(id, &[(800, 806)]).await.unwrap().1, "shared");
    assert_eq!(rig.read(id, &[(800, 2000)]).await, Err(Refusal::OutOfRange));
}

#[tokio::test]
async fn no_receipt_is_given_for_other_bytes_than_the_hash_names() {
    let rig = Rig::new();
    let block = Block::encode(UserId(1), b"content");
    let id = ReplicaId { hash: block.hash, generation: Generation(1) };
    for payload in
        [Bytes::new(), block.bytes.slice(..block.bytes.len() - 1), Block::encode(UserId(2), b"content").bytes]
    {
        assert_eq!(rig.order(Action::Write(id), payload).await.unwrap_err(), Refusal::Damaged);
    }
    assert_eq!(rig.read(id, &[(0, 1)]).await, Err(Refusal::Missing));
}

#[tokio::test]
async fn an_order_deletes_one_generation_even_if_it_overtakes_the_write() {
    let rig = Rig::new();
    let (old, new) = (rig.write(1, b"content").await.unwrap(), rig.write(2, b"content").await.unwrap());
    let late = ReplicaId { generation: Generation(3), ..old };
    rig.order(Action::Delete(vec![old, late]), Bytes::new()).await.unwrap();
    assert_eq!(rig.write(3, b"content").await, Err(Refusal::Expired));
    assert_eq!(rig.read(old, &[(0, 7)]).await, Err(Refusal::Missing));
    assert_eq!(rig.read(new, &[(0, 7)]).await.unwrap().0, "content");
}

/// Stretches that compress and stretches that do not.
fn content() -> impl Strategy<Value = Vec<u8>> {
    let stretch = |(len, mask, seed): (usize, u8, u8)| {
        let mut bytes = vec![0; len];
        blake3::Hasher::new().update(&[seed]).finalize_xof().fill(&mut bytes);
        bytes.into_iter().map(move |byte| byte & mask)
    };
    let len = prop_oneof![1..300_usize, Just(FRAME_BYTES), 1..2 * FRAME_BYTES];
    prop::collection::vec((len, prop_oneof![Just(0), Just(7), Just(255)], any::<u8>()), 1..5)
        .prop_map(move |stretches| stretches.into_iter().flat_map(stretch).collect())
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_ranges_read_back(content in content(), ends in prop::collection::vec(any::<[prop::sample::Index; 2]>(), 1..6)) {
        let ends = ends.iter().map(|ends| ends.map(|end| end.index(content.len()) as u32));
        let ranges: Vec<_> = ends.map(|[a, b]| (a.min(b), a.max(b) + 1)).collect();
        let read = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let rig = Rig::new();
            rig.read(rig.write(1, &content).await.unwrap(), &ranges).await.unwrap().0
        });
        let expected: Vec<_> = ranges.iter().map(|range| &content[range.0 as usize..range.1 as usize]).collect();
        prop_assert!(read == expected.concat());
    }

    #[test]
    fn any_flipped_bit_is_noticed(content in content(), at: prop::sample::Index, in_index: bool, bit in 0..8_u8) {
        let block = Block::encode(UserId(1), &content);
        let mut damaged = block.bytes.to_vec();
        damaged[at.index(if in_index { 52 } else { block.bytes.len() })] ^= 1_u8 << bit;
        let damaged = Bytes::from(damaged);
        prop_assert!(assemble(&block.hash, std::slice::from_ref(&damaged)).is_none());
        prop_assert!(assemble(&block.hash, &[damaged, block.bytes.clone()]).unwrap() == block.bytes);
    }
}
