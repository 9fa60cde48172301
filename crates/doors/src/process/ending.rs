//! Seeing a process to its end: what it printed, and what cut it short.

use std::sync::Arc;

use doorward_content::{Redactor, Stream};
use doorward_gate::{Halt, task};
use doorward_sandbox::{Confinement, Exit, Limit, Output, Process};
use doorward_value::{Map, json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::sync::Notify;

use crate::CLOSING_GRACE;

/// Output past the limit is dropped. A process that prints this much more is ended.
const MAX_DROPPED: u64 = 64 << 20;

/// Why Doorward ended a process.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EndedBy {
    /// It ran past its `timeout`.
    TimeLimit,
    /// It used more than its `memory`.
    MemoryLimit,
    /// It started more than its `processes`.
    ProcessLimit,
    /// It printed far more than its `output`.
    OutputLimit,
    /// One of Doorward's own files was replaced from outside, which would have left it in reach.
    Uncovered,
    /// A suspension covers its run, or a run above it.
    Suspended,
    /// Its run, or a run above it, was closed.
    RunClosed,
    /// The key that opened its run was revoked.
    KeyRevoked,
    /// The key that opened its run expired.
    KeyExpired,
    /// The request's connection closed, or the agent that made the request ended.
    CallerLeft,
    /// The server is stopping.
    Shutdown,
}

impl From<Halt> for EndedBy {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Suspended(_) => Self::Suspended,
            Halt::Closed => Self::RunClosed,
            Halt::Revoked => Self::KeyRevoked,
            Halt::Expired => Self::KeyExpired,
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ProcessEnd {
    pub exit: i32,
    #[serde(rename = "endedBy")]
    pub cause: Option<EndedBy>,
}

impl ProcessEnd {
    /// Waits for `process`, and kills it if `cut` completes first.
    pub(super) async fn of(process: &mut Process, cut: impl Future<Output = EndedBy>) -> Self {
        tokio::select! {
            exit = process.wait() => exit.into(),
            cause = cut => Self { exit: process.kill().await.status, cause: Some(cause) },
        }
    }

    pub(super) fn outcome(self) -> &'static str {
        if self.exit == 0 && self.cause.is_none() { "succeeded" } else { "failed" }
    }

    /// For an event's `detail`.
    pub fn detail(self, confinement: Option<Confinement>) -> Map {
        let members = [
            ("outcome", json!(self.outcome())),
            ("exit", json!(self.exit)),
            ("endedBy", json!(self.cause)),
            ("confinement", json!(confinement)),
        ];
        let given = members.into_iter().filter(|(_, value)| !value.is_null());
        given.map(|(name, value)| (name.to_owned(), value)).collect()
    }
}

impl From<Exit> for ProcessEnd {
    fn from(exit: Exit) -> Self {
        let cause = exit.limit.map(|limit| match limit {
            Limit::Memory => EndedBy::MemoryLimit,
            Limit::Processes => EndedBy::ProcessLimit,
            Limit::Uncovered => EndedBy::Uncovered,
        });
        Self { exit: exit.status, cause }
    }
}

/// The start of what came through a pipe.
#[derive(Default)]
pub(super) struct CapturedOutput {
    bytes: Vec<u8>,
    dropped: bool,
}

impl CapturedOutput {
    /// As [`ProcessEnd::of`], while keeping about `limit` bytes from each of `pipes`.
    pub(super) async fn by(
        process: &mut Process,
        pipes: [Option<Output>; 2],
        limit: usize,
        cut: impl Future<Output = EndedBy>,
    ) -> (ProcessEnd, [Self; 2]) {
        let (flooded, mut printed) = (Notify::new(), <[Self; 2]>::default());
        let ([first, second], [one, other]) = (pipes, &mut printed);
        let reading = async {
            tokio::join!(one.read(first, limit, &flooded), other.read(second, limit, &flooded));
        };
        let cut = async {
            tokio::select! {
                cause = cut => cause,
                () = flooded.notified() => EndedBy::OutputLimit,
            }
        };
        let ending = {
            tokio::pin!(reading);
            let waiting = ProcessEnd::of(process, cut);
            tokio::pin!(waiting);
            tokio::select! {
                () = &mut reading => waiting.await,
                // Only what is unconfined can leave behind a process that holds a pipe open.
                ending = &mut waiting => {
                    let _ = tokio::time::timeout(CLOSING_GRACE, reading).await;
                    ending
                }
            }
        };
        for note in process.undone() {
            tracing::warn!(?note, "a sandbox left something to run later");
        }
        task::carry(printed.iter().map(|it| it.bytes.len()).sum()).await.keep();
        (ending, printed)
    }

    async fn read(&mut self, pipe: Option<Output>, limit: usize, flooded: &Notify) {
        let Some(mut pipe) = pipe else { return };
        let _ = (&mut pipe).take(limit as u64).read_to_end(&mut self.bytes).await;
        let (mut rest, mut nowhere) = ((&mut pipe).take(MAX_DROPPED), tokio::io::sink());
        let dropped = tokio::io::copy(&mut rest, &mut nowhere).await.unwrap_or_default();
        self.dropped = dropped > 0;
        if dropped == MAX_DROPPED {
            flooded.notify_one();
            let _ = tokio::io::copy(&mut pipe, &mut nowhere).await;
        }
    }

    pub(super) fn is_cut(&self) -> bool {
        self.dropped
    }

    /// The text, masked. Where it was cut, what could be the start of a secret is left off too.
    pub(super) fn text(&self, redactor: &Arc<Redactor>) -> String {
        let mut text = String::from_utf8_lossy(&self.bytes);
        if self.dropped {
            text = Stream::new(redactor.clone()).push(&text).into();
        }
        // As the gate will mask it, so that its digest is of what the agent gets.
        let mut masked = doorward_value::Value::from(text);
        redactor.mask_json(&mut masked);
        masked.as_str().unwrap_or_default().to_owned()
    }
}
