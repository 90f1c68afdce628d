//! Operations on nodes.

use std::collections::HashMap;

use wasmill_blocks::blocking;
use wasmill_catalog::blocks;
use wasmill_core::Scheduler;
use wasmill_db::{Conn, sql};
use wasmill_model::{Act, BlockId, Caller, NodeId, NodeInfo, NodeState, Problem, Reason, Repair, Use, check_name};
use wasmill_replicas::{Event, Replica, State};

use super::{mutate, words};
use crate::control::Enrolled;
use crate::{Coordinator, Result};

impl Coordinator {
    /// Every enrolled node.
    pub async fn nodes(&self, caller: &Caller) -> Result<Vec<NodeInfo>> {
        caller.may(Act::ReadGrid).and(caller.require_admin("list nodes"))?;
        let (enrolled, mut nodes) = (self.enrolled().await?, Vec::new());
        let (loads, mut conn) = (self.loads().await, self.db.read().await?);
        for node in enrolled {
            nodes.push(self.describe(&mut conn, node, &loads).await?);
        }
        Ok(nodes)
    }

    /// How the making of replicas stands.
    pub fn repair(&self, caller: &Caller) -> Result<Repair> {
        caller.may(Act::ReadGrid).and(caller.require_admin("see how repair stands"))?;
        Ok(self.mending.standing())
    }

    /// Has a node's replicas and tasks moved to others or stops that, or puts it in another node group.
    pub async fn change_node(
        &self,
        caller: &Caller,
        node: NodeId,
        draining: Option<bool>,
        group: Option<String>,
    ) -> Result<NodeInfo> {
        caller.require_admin("change nodes")?;
        group.as_deref().map(check_name).transpose()?;
        let told = format!(
            "changed node {node}: {}",
            words(&serde_json::json!({ "draining": draining, "node_group": group }))
        );
        let () = mutate!(self, caller, Act::ChangeGrid, told, |tx| {
            let text = "UPDATE nodes SET draining = COALESCE($2, draining), node_group = COALESCE($3, node_group)
                WHERE id = $1 AND removed = 0";
            if tx.run(sql!(text, node, draining, group)).await? == 0 {
                return Err(unknown(node));
            }
            let others = "SELECT id FROM nodes WHERE removed = 0 AND draining = 0 AND role <> 'compute' AND address <> $1 LIMIT 1";
            if draining == Some(true) && tx.first::<NodeId>(sql!(others, String::new())).await?.is_none() {
                return Err(
                    Reason::Conflict.because(format_args!("no other node could take the replicas of node {node}"))
                );
            }
        })?;
        let enrolled = self.enrolled().await?.into_iter().find(|it| it.id == node).ok_or_else(|| unknown(node))?;
        self.note_enrolment(&enrolled);
        let loads = self.loads().await;
        self.describe(&mut self.db.read().await?, enrolled, &loads).await
    }

    /// Takes a node out of the grid for good. Unless `force`, not while it has the last replica of anything.
    pub async fn remove_node(&self, caller: &Caller, node: NodeId, force: bool) -> Result<()> {
        caller.may(Act::ChangeGrid).and(caller.require_admin("remove nodes"))?;
        let _alone = self.removing.lock().await;
        if !force && self.has_last_replica(node).await? {
            let advice = "drain it or bring the other nodes back first, or else lose that with --force";
            return Err(
                Reason::Conflict.because(format_args!("node {node} has the last replica of some data; {advice}"))
            );
        }
        let () = mutate!(self, caller, Act::ChangeGrid, format!("removed node {node}"), |tx| {
            if tx.run(sql!("UPDATE nodes SET removed = 1 WHERE id = $1 AND removed = 0", node)).await? == 0 {
                return Err(unknown(node));
            }
            blocks::forget_node(tx, node).await?;
        })?;
        self.nodes.tell(Event::Removed(node));
        self.nodes.session(node).iter().for_each(|session| self.nodes.dismiss(session));
        Ok(())
    }

    /// Whether a file needs a block of this node's that no other node in touch has.
    async fn has_last_replica(&self, node: NodeId) -> Result<bool> {
        let (mut conn, mut after) = (self.db.read().await?, BlockId::default());
        let is_elsewhere =
            |it: &Replica| it.node != node && it.state == State::Stored && self.nodes.session(it.node).is_some();
        let is_here = |it: &Replica| it.node == node && it.state != State::Writing;
        while let page = blocks::page(&mut conn, Some(node), after, 1024).await?
            && let Some(last) = page.last()
        {
            for block in
                page.iter().filter(|it| it.replicas.iter().any(is_here) && !it.replicas.iter().any(is_elsewhere))
            {
                if blocks::is_needed(&mut conn, block.id).await? {
                    return Ok(true);
                }
            }
            after = last.id;
        }
        Ok(false)
    }

    async fn loads(&self) -> HashMap<NodeId, [Use; 2]> {
        let dispatcher = self.jobs.dispatcher.clone();
        blocking(move || dispatcher.ask(Scheduler::node_loads)).await.into_iter().collect()
    }

    async fn describe(&self, conn: &mut Conn, node: Enrolled, loads: &HashMap<NodeId, [Use; 2]>) -> Result<NodeInfo> {
        let Enrolled { id, address, rack, role, node_group, .. } = node;
        let (mut state, space) = self.nodes.cluster().state(id).unwrap_or((NodeState::Lost, None));
        if state == NodeState::Draining && !blocks::holds_any(conn, id).await? {
            state = NodeState::Drained;
        }
        let [cores, memory] = [0, 1].map(|kind| loads.get(&id).map(|both| both[kind]));
        Ok(NodeInfo { id, address, rack, node_group, role, state, space, cores, memory })
    }
}

fn unknown(node: NodeId) -> Problem {
    Reason::NotFound.because(format_args!("there is no node {node}"))
}
