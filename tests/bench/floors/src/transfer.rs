//! A file's blocks from one node's disk to another node, beside the same bytes from memory on one bare stream.
//! All use the same QUIC settings, on loopback, with both ends in this process.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use serde_json::{Value, json};
use tempfile::TempDir;
use wasmill_blocks::{Action, Block, Disks, Grant, Peer, Peers, ReplicaId, Reply, Sealed, Server, Ticket};
use wasmill_model::pieces::PIECE_BYTES;
use wasmill_model::{Epoch, Generation, NodeId, Secret, UserId};
use wasmill_net::{Authority, Endpoint, Frame, Name};

use crate::{ROUNDS, median};

/// Blocks at a time, as in a repair among four nodes.
const AT_ONCE: usize = 4;

struct Grid {
    authority: Authority,
    key: Secret,
}

pub async fn measure(path: &Path) -> anyhow::Result<Value> {
    let blocks: Vec<_> =
        std::fs::read(path)?.chunks(PIECE_BYTES).map(|piece| Block::encode(UserId(1), piece)).collect();
    let (grid, folder) = (Grid { authority: Authority::generate()?, key: Secret::random() }, TempDir::new()?);
    let (source, target) = (grid.node(1, folder.path())?, grid.node(2, folder.path())?);
    let peers = Peers::new(grid.endpoint(3)?);
    let order = async |peer: &Peer, action, payload| {
        peers
            .call(peer, Frame { epoch: Epoch(1), message: grid.grant(action), payload })
            .await
            .context("a node refused")
    };
    let id = |block: &Block, generation| ReplicaId { hash: block.hash, generation: Generation(generation) };
    let each = || stream::iter(blocks.iter().map(anyhow::Ok));
    for block in &blocks {
        order(&source, Action::Write(id(block, 0)), block.bytes.clone()).await?;
    }
    let [mut bare, mut read, mut copy, mut write] = [const { Vec::new() }; 4];
    for round in 1..=ROUNDS as u64 {
        bare.push(grid.bare_stream(&blocks).await?);

        let started = Instant::now();
        let whole = async |block: &Block| {
            let action = Action::Read(id(block, 0), std::iter::once(0..block.len).collect());
            let (Reply::Read(pieces), _) = order(&source, action, Bytes::new()).await? else {
                anyhow::bail!("no pieces")
            };
            ensure!(pieces.iter().map(|piece| piece.len).sum::<u32>() == block.len);
            Ok(())
        };
        each().try_for_each_concurrent(AT_ONCE, whole).await?;
        read.push(started.elapsed().as_secs_f64());

        let started = Instant::now();
        let replicate = async |block: &Block| {
            let sources = vec![Ticket { peer: source.clone(), grant: grid.grant(Action::Raw(id(block, 0))) }];
            order(&target, Action::Copy(id(block, round), sources), Bytes::new()).await.map(drop)
        };
        each().try_for_each_concurrent(AT_ONCE, replicate).await?;
        copy.push(started.elapsed().as_secs_f64());
        order(&target, Action::Delete(blocks.iter().map(|block| id(block, round)).collect()), Bytes::new()).await?;

        let (started, mut file) = (Instant::now(), tempfile::tempfile_in(folder.path())?);
        blocks.iter().try_for_each(|block| file.write_all(&block.bytes).and_then(|()| file.sync_all()))?;
        write.push(started.elapsed().as_secs_f64());
    }
    let bytes: usize = blocks.iter().map(|block| block.bytes.len()).sum();
    Ok(
        json!({ "bytes": bytes, "bare": median(bare), "read": median(read), "copy": median(copy), "write": median(write) }),
    )
}

impl Grid {
    fn endpoint(&self, node: u32) -> anyhow::Result<Arc<Endpoint>> {
        let endpoint =
            Endpoint::new(wasmill_net::bind("127.0.0.1:0".parse()?)?, &self.authority.certificate, Secret::random())?;
        let identity =
            self.authority.identity(vec![Name::Node(NodeId(node)).to_string()], Duration::from_secs(3600))?;
        endpoint.identify(&identity, false)?;
        Ok(Arc::new(endpoint))
    }

    fn node(&self, node: u32, folder: &Path) -> anyhow::Result<Peer> {
        let (endpoint, disks) = (self.endpoint(node)?, Disks::open(&[folder.join(node.to_string())], "a benchmark")?);
        let peer = Peer { node: NodeId(node), address: endpoint.address()?.to_string(), session: 0 };
        Server::start(peer.node, disks, endpoint).follow(Epoch(1), self.key, 0);
        Ok(peer)
    }

    fn grant(&self, action: Action) -> Sealed<Grant> {
        Sealed::new(&self.key, &Grant { expires: i64::MAX, action })
    }

    /// Nothing is copied, checked or kept.
    async fn bare_stream(&self, blocks: &[Block]) -> anyhow::Result<f64> {
        let (sender, receiver) = (self.endpoint(4)?, self.endpoint(5)?);
        let address = receiver.address()?.to_string();
        let receiving = tokio::spawn(async move {
            let connection = receiver.accept().await.context("closed")?.await?;
            let (_, mut stream) = connection.accept_bi().await?;
            let mut chunks = [const { Bytes::new() }; 32];
            while stream.read_chunks(&mut chunks).await?.is_some() {}
            anyhow::Ok(Instant::now())
        });
        let connection = sender.connect(&address, Name::Node(NodeId(5))).await?;
        let (started, (mut stream, _back)) = (Instant::now(), connection.open_bi().await?);
        stream.write_all_chunks(&mut blocks.iter().map(|block| block.bytes.clone()).collect::<Vec<_>>()).await?;
        stream.finish()?;
        Ok((receiving.await?? - started).as_secs_f64())
    }
}
