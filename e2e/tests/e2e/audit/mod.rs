//! The audit trail, and the commands that read it and answer requests.

mod causes;
mod commands;
mod mirror;
mod reading;
mod records;
mod secrets;

use serde_json::Value;
use skillgate_e2e::{Client, eventually};

/// Oldest first.
async fn records(client: &Client, query: &str) -> Vec<Value> {
    let page = client.get(&format!("/decisions?{query}")).await.ok();
    page["decisions"]
        .as_array()
        .unwrap()
        .iter()
        .rev()
        .cloned()
        .collect()
}

fn each<'a>(records: &'a [Value], member: &str) -> Vec<&'a str> {
    records
        .iter()
        .map(|record| record[member].as_str().unwrap_or_default())
        .collect()
}

/// The id of the one request that waits, once there is one.
async fn waiting_request(client: &Client) -> String {
    let newest = async || client.get("/approvals").await.ok()["approvals"][0]["requestId"].clone();
    eventually("a request waits", || async { newest().await.is_string() }).await;
    newest().await.as_str().unwrap().to_owned()
}
