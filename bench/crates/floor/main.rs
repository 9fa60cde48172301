//! Parses each request, hashes it and commits it before answering, with no policy and no
//! authentication. One thread serves, and another commits all waiting rows at once.

use std::sync::mpsc;

use anyhow::{Context, Result};
use axum::http::StatusCode;
use axum::{Json, Router, routing::post};
use rusqlite::Connection;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::oneshot;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

struct Row {
    body: String,
    committed: oneshot::Sender<()>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let address = std::env::args().nth(1).context("run this through bench/run")?;
    let database = Connection::open("floor.db")?;
    database.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
         CREATE TABLE events (seq INTEGER PRIMARY KEY, hash BLOB, body TEXT)",
    )?;
    let (queue, waiting) = mpsc::channel();
    std::thread::spawn(move || write(database, &waiting).expect("a database that takes writes"));
    let check = async move |Json(call): Json<Value>| {
        let (committed, commit) = oneshot::channel();
        let row = Row { body: call.to_string(), committed };
        queue.send(row).or(Err(StatusCode::SERVICE_UNAVAILABLE))?;
        commit.await.or(Err(StatusCode::SERVICE_UNAVAILABLE))?;
        Ok::<_, StatusCode>(Json(json!({"verdict": "allow"})))
    };
    let listener = tokio::net::TcpListener::bind(address).await?;
    Ok(axum::serve(listener, Router::new().route("/check", post(check))).await?)
}

fn write(mut database: Connection, waiting: &mpsc::Receiver<Row>) -> Result<()> {
    while let Ok(first) = waiting.recv() {
        let rows: Vec<_> = std::iter::once(first).chain(waiting.try_iter()).collect();
        let transaction = database.transaction()?;
        for Row { body, .. } in &rows {
            transaction
                .prepare_cached("INSERT INTO events (hash, body) VALUES (?, ?)")?
                .execute((&Sha256::digest(body)[..], body))?;
        }
        transaction.commit()?;
        for row in rows {
            // The client may have left.
            let _ = row.committed.send(());
        }
    }
    Ok(())
}
