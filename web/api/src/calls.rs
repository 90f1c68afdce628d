//! One method for each route that takes and gives JSON.

use ureq::http::Method;
use wasmill_job::{Job, JobId, JobInfo, Listed, TaskInfo, TaskLog};
use wasmill_model::{
    Change, Entry, Fsck, GridPath, Group, NewToken, NodeId, NodeInfo, Page, Quota, QuotaUse, TokenId, TokenInfo,
    Trashed, User,
};

use crate::{
    AfterQuery, Client, Error, FsckQuery, JobsQuery, JoinTokenRequest, ListQuery, NodeChange, RemoveNodeQuery,
    RemoveQuery, Restore, TokenRequest, Transfer, TrashQuery, WaitQuery,
};

type Result<T> = std::result::Result<T, Error>;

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

    pub fn add_user(&self, user: &User) -> Result<User> {
        self.change(Method::POST, ("users", None), &(), user)
    }

    pub fn groups(&self) -> Result<Vec<Group>> {
        self.get("groups", None, &())
    }

    pub fn add_group(&self, group: &Group) -> Result<Group> {
        self.change(Method::POST, ("groups", None), &(), group)
    }

    pub fn set_member(&self, group: &str, user: &str, is_member: bool) -> Result<()> {
        let method = if is_member { Method::PUT } else { Method::DELETE };
        self.change(method, (&format!("groups/{group}/members/{user}"), None), &(), &())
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

    pub fn kill(&self, id: JobId) -> Result<JobInfo> {
        self.change(Method::POST, (&format!("jobs/{id}/kill"), None), &(), &())
    }

    pub fn tasks(&self, id: JobId, after: Option<u64>) -> Result<Listed<TaskInfo>> {
        self.get(&format!("jobs/{id}/tasks"), None, &AfterQuery { after })
    }

    pub fn logs(&self, id: JobId, after: Option<u64>) -> Result<Listed<TaskLog>> {
        self.get(&format!("jobs/{id}/logs"), None, &AfterQuery { after })
    }

    pub fn fsck(&self, query: &FsckQuery) -> Result<Fsck> {
        self.change(Method::POST, ("fsck", None), query, &())
    }
}
