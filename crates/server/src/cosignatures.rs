//! Gathering cosignatures. It runs beside the gate, so a witness that is down delays no call.

use std::collections::HashMap;
use std::time::Duration;

use doorward_audit::Audit;
use doorward_gate::{Error, Result};
use doorward_ledger::witness::{AddCheckpoint, SIZE_CONTENT_TYPE};
use doorward_ledger::{Checkpoint, VerifierKey, proof};
use doorward_policy::Witness;
use doorward_web::client;
use parking_lot::Mutex;
use reqwest::StatusCode;

use crate::Gate;

const TIMEOUT: Duration = Duration::from_secs(3);
const MAX_ANSWER_BYTES: u64 = 64 << 10;

/// What this node knows of each witness, by its URL.
#[derive(Default)]
pub struct Cosignatures(Mutex<HashMap<String, Contact>>);

#[derive(Default)]
struct Contact {
    /// The size that the witness last signed.
    size: u64,
    failure: Option<String>,
}

impl Cosignatures {
    /// Offers the newest checkpoint to each witness that has not signed it, and gives it with
    /// the cosignatures that it then has.
    pub async fn gather(&self, gate: &Gate) -> Result<Checkpoint> {
        let mut checkpoint = gate.checkpoints.sign().await?;
        let witnesses = match gate.policies.active().await {
            Err(Error::NotFound(_)) => Vec::new(),
            active => active?.policy.settings().witnesses.clone(),
        };
        self.0.lock().retain(|url, _| witnesses.iter().any(|witness| witness.url == *url));
        if witnesses.is_empty() {
            return Ok(checkpoint);
        }
        let stored = gate.checkpoints.cosigned().await?;
        if let Some(same) = stored.filter(|stored| stored.note.text() == checkpoint.note.text()) {
            checkpoint = same;
        }
        let before = checkpoint.clone();
        let answers = futures_util::future::join_all(
            witnesses.iter().map(|witness| self.ask(gate, witness, &before)),
        )
        .await;
        let mut by_all = true;
        for (witness, answer) in witnesses.iter().zip(answers) {
            let outcome = answer.and_then(|answer| match answer {
                Some((lines, key)) => checkpoint
                    .note
                    .add_cosignature(&lines, &key)
                    .map_err(|error| format!("its answer: {error}")),
                None => Ok(()),
            });
            by_all &= outcome.is_ok();
            let mut contacts = self.0.lock();
            let contact = contacts.entry(witness.url.clone()).or_default();
            if let Some(error) =
                outcome.as_ref().err().filter(|&error| contact.failure.as_ref() != Some(error))
            {
                tracing::warn!(witness = witness.url, error, "a witness did not cosign");
            }
            contact.failure = outcome.err();
        }
        if by_all {
            gate.checkpoints.note_witnessed(checkpoint.size);
        }
        if checkpoint != before {
            gate.checkpoints.keep_cosigned(checkpoint.clone()).await?;
        }
        Ok(checkpoint)
    }

    /// Each witness that failed when last asked, with the reason.
    pub(crate) fn failures(&self) -> Vec<(String, String)> {
        let contacts = self.0.lock();
        contacts
            .iter()
            .filter_map(|(url, contact)| Some((url.clone(), contact.failure.clone()?)))
            .collect()
    }

    /// The witness's answer and its key, or `None` if it has already signed `checkpoint`.
    async fn ask(
        &self,
        gate: &Gate,
        witness: &Witness,
        checkpoint: &Checkpoint,
    ) -> Result<Option<(String, VerifierKey)>, String> {
        let key: VerifierKey =
            witness.key.parse().map_err(|error| format!("its key in the policy is {error}"))?;
        if checkpoint.note.verify(std::slice::from_ref(&key)).is_ok() {
            return Ok(None);
        }
        let url = format!("{}/add-checkpoint", witness.url.trim_end_matches('/'));
        let mut old = self.0.lock().get(&witness.url).map_or(0, |contact| contact.size);
        // The second try starts from the size that the witness says it holds.
        for _ in 0..2 {
            if old > checkpoint.size {
                let size = Audit::of(gate)
                    .read(|audit| audit.size())
                    .await
                    .map_err(|error| error.to_string())?;
                return Err(if old > size {
                    format!(
                        "it has signed {old} events, and this log has only {size}: the log was cut or restored"
                    )
                } else {
                    "another node has given it a newer checkpoint".into()
                });
            }
            let nodes = proof::consistency(old, checkpoint.size);
            let proof = Audit::of(gate)
                .read(move |audit| Ok(audit.store.with(|connection| connection.roots(&nodes))?))
                .await
                .map_err(|error| error.to_string())?;
            let body = AddCheckpoint { old, proof, checkpoint: checkpoint.clone() }.to_string();
            let answer = client::shared()?
                .post(&url)
                .timeout(TIMEOUT)
                .body(body)
                .send()
                .await
                .map_err(client::describe)?;
            let gives_size =
                answer.headers().get("content-type").is_some_and(|kind| kind == SIZE_CONTENT_TYPE);
            let (status, text) = (answer.status(), client::text(answer, MAX_ANSWER_BYTES).await?);
            let held = text.trim_end().parse().ok().filter(|&held| gives_size && held != old);
            old = match (status, held) {
                (StatusCode::OK, _) => checkpoint.size,
                (StatusCode::CONFLICT, Some(held)) => held,
                (StatusCode::CONFLICT | StatusCode::UNPROCESSABLE_ENTITY, _) => {
                    return Err(
                        "it has signed another history of this log: the log was rewritten".into()
                    );
                }
                _ => return Err(format!("it answered {status}")),
            };
            self.0.lock().entry(witness.url.clone()).or_default().size = old;
            if status == StatusCode::OK {
                return Ok(Some((text, key)));
            }
        }
        Err("another node was giving it a checkpoint at the same time".into())
    }
}
