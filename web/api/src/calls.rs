//! One method for each route that takes and gives JSON.

use std::collections::BTreeMap;

use ureq::http::Method;
use wasmill_job::{
    BudgetUse, Job, JobChange, JobId, JobInfo, Listed, Policy, PolicyVersion, QueueInfo, QueueSettings, TaskInfo,
    TaskLog, UsageRow, Why,
};
use wasmill_model::{
    AuditEntry, Change, Entry, Fsck, GridPath, Group, GroupChange, NewToken, NewUser, NodeId, NodeInfo, Page, Quota,
    QuotaUse, TokenId, TokenInfo, TokenRequest, Trashed, User, UserChange,
};

use crate::client::escaped;
use crate::{
    AfterQuery, AuditQuery, Client, EditQuery, FsckQuery, JobsQuery, JoinTokenRequest, Link, ListQuery, NodeChange,
    PasswordChange, RemoveNodeQuery, RemoveQuery, RemoveUserQuery, Restore, Result, SignIn, Transfer, TrashQuery,
    UsageQuery, WaitQuery,
};

#[allow(missing_docs, reason = "each is its route, which the OpenAPI document describes")]
impl Client {
    pub fn stat(&self, path: &GridPath) -> Result<Entry> {
        self.get("entries", Some(path), &())
    }

    pub fn list(&self, path: &GridPath, query: &ListQuery) -> Result<Page> {
        self.get("folders", Some(path), query)
    }

    pub fn make_folder(&self, path: &GridPath) -> Result<Entry> {
        self.change(Method::PUT, ("folders", Some(path)), &(), &())
    }

    pub fn change_entry(&self, path: &GridPath, change: &Change) -> Result<Entry> {
        self.change(Method::PATCH, ("entries", Some(path)), &(), change)
    }

    pub fn remove(&self, path: &GridPath, query: &RemoveQuery) -> Result<Entry> {
        self.change(Method::DELETE, ("entries", Some(path)), query, &())
    }

    pub fn rename(&self, transfer: &Transfer) -> Result<Entry> {
        self.change(Method::POST, ("moves", None), &(), transfer)
    }

    pub fn copy(&self, transfer: &Transfer) -> Result<Entry> {
        self.change(Method::POST, ("copies", None), &(), transfer)
    }

    pub fn trash(&self, query: &TrashQuery) -> Result<Vec<Trashed>> {
        self.get("trash", None, query)
    }

    pub fn empty_trash(&self) -> Result<()> {
        self.change(Method::DELETE, ("trash", None), &(), &())
    }

    pub fn restore(&self, restore: &Restore) -> Result<Entry> {
        self.change(Method::POST, ("restores", None), &(), restore)
    }

    pub fn quotas(&self) -> Result<Vec<QuotaUse>> {
        self.get("quotas", None, &())
    }

    pub fn set_quota(&self, path: &GridPath, quota: &Quota) -> Result<Entry> {
        self.change(Method::PUT, ("quotas", Some(path)), &(), quota)
    }

    pub fn me(&self) -> Result<User> {
        self.get("me", None, &())
    }

    pub fn users(&self) -> Result<Vec<User>> {
        self.get("users", None, &())
    }

    pub fn add_user(&self, user: &NewUser) -> Result<User> {
        self.change(Method::POST, ("users", None), &(), user)
    }

    pub fn user(&self, name: &str) -> Result<User> {
        self.get(&format!("users/{}", escaped(name)), None, &())
    }

    pub fn change_user(&self, name: &str, change: &UserChange) -> Result<User> {
        self.change(Method::PATCH, (&format!("users/{}", escaped(name)), None), &(), change)
    }

    pub fn remove_user(&self, name: &str, query: &RemoveUserQuery) -> Result<()> {
        self.change(Method::DELETE, (&format!("users/{}", escaped(name)), None), query, &())
    }

    pub fn set_password(&self, name: &str, change: &PasswordChange) -> Result<()> {
        self.change(Method::PUT, (&format!("users/{}/password", escaped(name)), None), &(), change)
    }

    pub fn create_link(&self, name: &str) -> Result<Link> {
        self.change(Method::POST, (&format!("users/{}/links", escaped(name)), None), &(), &())
    }

    pub fn sign_in(&self, proof: &SignIn) -> Result<NewToken> {
        self.change(Method::POST, ("sessions", None), &(), proof)
    }

    pub fn sign_out(&self) -> Result<()> {
        self.change(Method::DELETE, ("sessions", None), &(), &())
    }

    pub fn change_group(&self, name: &str, change: &GroupChange) -> Result<Group> {
        self.change(Method::PATCH, (&format!("groups/{}", escaped(name)), None), &(), change)
    }

    pub fn remove_group(&self, name: &str) -> Result<()> {
        self.change(Method::DELETE, (&format!("groups/{}", escaped(name)), None), &(), &())
    }

    pub fn groups(&self) -> Result<Vec<Group>> {
        self.get("groups", None, &())
    }

    pub fn add_group(&self, group: &Group) -> Result<Group> {
        self.change(Method::POST, ("groups", None), &(), group)
    }

    pub fn set_member(&self, group: &str, user: &str, is_member: bool) -> Result<()> {
        let method = if is_member { Method::PUT } else { Method::DELETE };
        self.change(method, (&format!("groups/{}/members/{}", escaped(group), escaped(user)), None), &(), &())
    }

    pub fn tokens(&self) -> Result<Vec<TokenInfo>> {
        self.get("tokens", None, &())
    }

    pub fn create_token(&self, request: &TokenRequest) -> Result<NewToken> {
        self.change(Method::POST, ("tokens", None), &(), request)
    }

    pub fn revoke_token(&self, id: TokenId) -> Result<()> {
        self.change(Method::DELETE, (&format!("tokens/{id}"), None), &(), &())
    }

    pub fn create_join_token(&self, request: &JoinTokenRequest) -> Result<NewToken> {
        self.change(Method::POST, ("join-tokens", None), &(), request)
    }

    pub fn nodes(&self) -> Result<Vec<NodeInfo>> {
        self.get("nodes", None, &())
    }

    pub fn change_node(&self, node: NodeId, change: &NodeChange) -> Result<NodeInfo> {
        self.change(Method::PATCH, (&format!("nodes/{node}"), None), &(), change)
    }

    pub fn remove_node(&self, node: NodeId, query: &RemoveNodeQuery) -> Result<()> {
        self.change(Method::DELETE, (&format!("nodes/{node}"), None), query, &())
    }

    pub fn submit(&self, job: &Job, wait: f64) -> Result<JobInfo> {
        self.change(Method::POST, ("jobs", None), &WaitQuery { wait: Some(wait) }, job)
    }

    pub fn jobs(&self, query: &JobsQuery) -> Result<Listed<JobInfo>> {
        self.get("jobs", None, query)
    }

    pub fn job(&self, id: JobId, wait: f64) -> Result<JobInfo> {
        self.get(&format!("jobs/{id}"), None, &WaitQuery { wait: Some(wait) })
    }

    pub fn change_job(&self, id: JobId, change: &JobChange) -> Result<JobInfo> {
        self.change(Method::PATCH, (&format!("jobs/{id}"), None), &(), change)
    }

    pub fn why(&self, id: JobId) -> Result<Why> {
        self.get(&format!("jobs/{id}/why"), None, &())
    }

    pub fn kill(&self, id: JobId) -> Result<JobInfo> {
        self.change(Method::POST, (&format!("jobs/{id}/kill"), None), &(), &())
    }

    pub fn tasks(&self, id: JobId, after: Option<u64>) -> Result<Listed<TaskInfo>> {
        self.get(&format!("jobs/{id}/tasks"), None, &AfterQuery { after })
    }

    pub fn logs(&self, id: JobId, after: Option<u64>) -> Result<Listed<TaskLog>> {
        self.get(&format!("jobs/{id}/logs"), None, &AfterQuery { after })
    }

    pub fn queues(&self) -> Result<Vec<QueueInfo>> {
        self.get("queues", None, &())
    }

    pub fn add_queue(&self, queue: &QueueSettings, query: &EditQuery) -> Result<PolicyVersion> {
        self.change(Method::POST, ("queues", None), query, queue)
    }

    pub fn change_queues(
        &self,
        patches: &BTreeMap<String, serde_json::Value>,
        query: &EditQuery,
    ) -> Result<PolicyVersion> {
        self.change(Method::PATCH, ("queues", None), query, patches)
    }

    pub fn remove_queue(&self, name: &str, query: &EditQuery) -> Result<PolicyVersion> {
        self.change(Method::DELETE, (&format!("queues/{}", escaped(name)), None), query, &())
    }

    pub fn policy(&self) -> Result<PolicyVersion> {
        self.get("policy", None, &())
    }

    pub fn set_policy(&self, policy: &Policy, query: &EditQuery) -> Result<PolicyVersion> {
        self.change(Method::PUT, ("policy", None), query, policy)
    }

    pub fn usage(&self, query: &UsageQuery) -> Result<Vec<UsageRow>> {
        self.get("usage", None, query)
    }

    pub fn budgets(&self) -> Result<Vec<BudgetUse>> {
        self.get("budgets", None, &())
    }

    pub fn audit(&self, query: &AuditQuery) -> Result<Listed<AuditEntry>> {
        self.get("audit", None, query)
    }

    pub fn fsck(&self, query: &FsckQuery) -> Result<Fsck> {
        self.change(Method::POST, ("fsck", None), query, &())
    }
}
