//! Relays a streamed answer as it arrives.

mod held;
mod rewriter;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use doorward_gate::Permit;
use doorward_gate::task::{self, Memory};
use doorward_value::json;
use doorward_web::{STALL, client};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use self::rewriter::Rewriter;
use super::call::{MAX_REPLAY_BYTES, ModelCall, ModelResult, Wanted};
use super::provider;
use super::refusal::ModelError;
use super::stored::StoredPart;
use crate::sse;

pub(super) const MEDIA_TYPE: &str = "text/event-stream";

/// How long a stream may go on after the drain, which covers its `LINGER`. The listener waits longer.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(1500);
/// How long to wait for a provider to close after its last event, which frees the connection.
const LINGER: Duration = Duration::from_secs(1);

/// The body for the client.
pub(super) fn relay(call: ModelCall, answer: reqwest::Response, wanted: Wanted) -> Body {
    let (client, mut receiver) = mpsc::channel(1);
    let rewriter = Rewriter::new(call.endpoint, call.masker.clone(), wanted.usage);
    let replay = call.permit.is_repeatable().then(String::new);
    let tasks = call.doors.tasks.clone();
    let (relay, party) = (
        StreamRelay {
            answer,
            rewriter,
            client,
            replay,
            starting_after: wanted.starting_after,
            outlasts_client: call.counted.is_some(),
        },
        task::party(),
    );
    task::spawn(tasks.track_future(async move {
        task::act_for(party);
        relay.run(call).await;
    }));
    Body::from_stream(futures_util::stream::poll_fn(move |context| {
        receiver.poll_recv(context).map(|text| text.map(Ok::<_, Infallible>))
    }))
}

struct StreamRelay {
    answer: reqwest::Response,
    rewriter: Rewriter,
    client: mpsc::Sender<String>,
    /// What the client has been sent, while that is needed and small enough.
    replay: Option<String>,
    /// It is read to its end for the count, without which the whole reservation stays charged.
    outlasts_client: bool,
    starting_after: Option<u64>,
}

impl StreamRelay {
    async fn run(mut self, mut call: ModelCall) {
        let (client, doors) = (self.client.clone(), &call.doors);
        let outlasts_client = self.outlasts_client;
        let stopped = async {
            doors.overdue.cancelled().await;
            sleep(SHUTDOWN_GRACE).await;
        };
        let end = tokio::select! {
            end = self.pass_on(&call.permit, &mut call.stored) => end,
            () = client.closed(), if !outlasts_client => Err(client_left()),
            objection = call.permit.suspended() => Err(ModelError::suspended(&objection.reason)),
            () = stopped => Err(ModelError::passing("shutting_down", "Doorward is shutting down")),
        };
        let Self { answer, mut rewriter, replay, .. } = self;
        // Hanging up tells the provider to stop.
        let answer = end.is_ok().then_some(answer);
        let (mut report, mut failure) = rewriter.conclude();
        if outlasts_client && client.is_closed() {
            let ModelError { code, message, .. } = client_left();
            failure.get_or_insert((code, message));
        }
        let mut last = end.unwrap_or_else(|refusal| {
            report.usage = None;
            failure = Some((refusal.code.clone(), refusal.message.clone()));
            rewriter.refuse(&refusal)
        });
        let replay = replay.map(|sent| (200, MEDIA_TYPE.to_owned(), sent + &last));
        // The end waits for the record, so the client's next call finds its budget settled.
        if let Err(refusal) =
            call.record(ModelResult { report, setback: None, status: None, failure, replay }).await
        {
            last = rewriter.refuse(&refusal);
        }
        let _ = client.send_timeout(last, STALL).await;
        drop((client, self.client));
        if let Some(mut answer) = answer {
            let _ = timeout(LINGER, async {
                while let Ok(Some(_)) = client::chunk(&mut answer).await {}
            })
            .await;
        }
    }

    /// Relays all but the end of the stream, which it gives.
    async fn pass_on(
        &mut self,
        permit: &Permit,
        stored: &mut StoredPart,
    ) -> Result<String, ModelError> {
        let mut memory = Memory::default();
        loop {
            let chunk = client::chunk(&mut self.answer).await;
            let Some((chunk, _load)) = chunk.map_err(|cause| provider::broken(&cause))? else {
                return self.rewriter.finish().map_err(provider::broken);
            };
            let kept = self.replay.as_ref().map_or(0, String::len);
            memory.resize(kept + 3 * (self.rewriter.held_bytes() + chunk.len())).await;
            let mut text = self.rewriter.push(&chunk).map_err(provider::broken)?;
            if let Some(id) = self.rewriter.background_id() {
                stored.leave_in_background(permit, id).await?;
            }
            if let Some(known) = self.starting_after {
                text = events_after(known, &text);
            }
            if self.rewriter.has_ended() {
                return Ok(text);
            }
            self.replay = self
                .replay
                .take()
                .map(|sent| sent + &text)
                .filter(|it| it.len() <= MAX_REPLAY_BYTES);
            if !text.is_empty()
                && self.client.send_timeout(text, STALL).await.is_err()
                && !(self.outlasts_client && self.client.is_closed())
            {
                return Err(client_left());
            }
        }
    }
}

/// `events` without those that are numbered up to `known`.
fn events_after(known: u64, events: &str) -> String {
    let number =
        |event: &str| json::parse(sse::data(event).as_bytes()).ok()?["sequence_number"].as_u64();
    let events = sse::Splitter::default().push(events.as_bytes()).into_iter();
    events.filter(|event| number(event).is_none_or(|it| it > known)).collect()
}

fn client_left() -> ModelError {
    ModelError::new(499, "client_left", "the client left before the answer ended")
}
