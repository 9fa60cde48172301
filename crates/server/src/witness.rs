//! A C2SP witness: it cosigns a log's checkpoint only if it extends the last one that it cosigned.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::Router;
use axum::extract::{self, DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use doorward_gate::{Error, files, read_checkpoint};
use doorward_ledger::witness::{AddCheckpoint, Rejection, SIZE_CONTENT_TYPE};
use doorward_ledger::{Hash, Signer, VerifierKey};
use parking_lot::Mutex;

use crate::Listener;

const MAX_REQUEST_BYTES: usize = 64 << 10;

/// A witness's key, and its memory of each log.
pub struct WitnessServer {
    folder: PathBuf,
    signer: Signer,
    logs: Vec<VerifierKey>,
    /// Locked against other processes for as long as it is open, and between threads by the mutex.
    turn: Mutex<File>,
}

impl WitnessServer {
    /// The key of the witness that lives in `folder`, which is made if it is new.
    pub fn key(folder: &Path, name: &str) -> Result<VerifierKey, Error> {
        Ok(signer(folder, name)?.key().clone())
    }

    /// The witness that lives in `folder`, for the logs with these keys.
    pub fn open(folder: &Path, name: &str, logs: Vec<VerifierKey>) -> Result<Self, Error> {
        let signer = signer(folder, name)?;
        let turn = File::create(folder.join("lock")).ok().filter(|file| file.try_lock().is_ok());
        let turn = turn.ok_or_else(|| {
            Error::Invalid(format!("another witness is using {}", folder.display()))
        })?;
        Ok(Self { folder: folder.to_owned(), signer, logs, turn: Mutex::new(turn) })
    }

    pub async fn serve(self, listener: Listener, stop: impl Future) {
        let router = Router::new()
            .route("/add-checkpoint", post(add_checkpoint))
            .route("/{origin}/checkpoint", get(latest))
            .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES));
        listener.serve(router.with_state(Arc::new(self)), stop).await;
    }

    fn file(&self, origin: Hash) -> PathBuf {
        self.folder.join(format!("{}.checkpoint", hex::encode(origin.0)))
    }

    fn add(&self, body: &str) -> Result<Response, Error> {
        let refuse =
            |status, why: &dyn std::fmt::Display| Ok((status, format!("{why}\n")).into_response());
        let request: AddCheckpoint = match body.parse() {
            Ok(request) => request,
            Err(error) => return refuse(StatusCode::BAD_REQUEST, &error),
        };
        let origin = &request.checkpoint.origin;
        let keys: Vec<_> = self.logs.iter().filter(|key| key.name() == origin).cloned().collect();
        if keys.is_empty() {
            return refuse(StatusCode::NOT_FOUND, &"this witness does not know that log");
        }
        if let Err(error) = request.checkpoint.verify(&keys) {
            return refuse(StatusCode::FORBIDDEN, &error);
        }
        let (_turn, file) = (self.turn.lock(), self.file(Hash::of(&[origin.as_bytes()])));
        match request.follows(read_checkpoint(&file)?.as_ref()) {
            Ok(()) => {}
            Err(Rejection::Holds(size)) => {
                return Ok((
                    StatusCode::CONFLICT,
                    [(CONTENT_TYPE, SIZE_CONTENT_TYPE)],
                    format!("{size}\n"),
                )
                    .into_response());
            }
            Err(Rejection::Backwards) => {
                return refuse(StatusCode::BAD_REQUEST, &Rejection::Backwards);
            }
            Err(Rejection::Fork) => {
                tracing::error!(checkpoint = %request.checkpoint.note, "a log's key signed a history that does not extend the one held");
                return refuse(StatusCode::UNPROCESSABLE_ENTITY, &Rejection::Fork);
            }
        }
        let mut note = request.checkpoint.note;
        let line = self.signer.cosign(&note, chrono::Utc::now().timestamp().unsigned_abs());
        note.add_cosignature(&line, self.signer.key())
            .map_err(|error| Error::Invalid(error.to_string()))?;
        // Durable before it is given out, or a crash could let this witness sign two histories.
        files::replace(&file, note.to_string().as_bytes())?;
        Ok(line.into_response())
    }
}

fn signer(folder: &Path, name: &str) -> Result<Signer, Error> {
    files::create_private(folder)?;
    let file = folder.join("witness.key");
    files::create(&file, hex::encode(rand::random::<[u8; 32]>()).as_bytes())?;
    let seed =
        std::fs::read(&file).ok().and_then(|text| hex::FromHex::from_hex(text.trim_ascii()).ok());
    let seed =
        seed.ok_or_else(|| Error::Invalid(format!("{} is not a witness's key", file.display())))?;
    Signer::witness(name, &seed).map_err(|error| Error::Invalid(error.to_string()))
}

async fn add_checkpoint(State(witness): State<Arc<WitnessServer>>, body: String) -> Response {
    let answer = tokio::task::spawn_blocking(move || {
        witness.add(&body).inspect_err(|error| tracing::error!(%error, "cannot cosign"))
    });
    answer
        .await
        .ok()
        .and_then(Result::ok)
        .unwrap_or_else(|| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

/// The newest cosigned checkpoint, by the SHA-256 of the log's origin in hex.
async fn latest(
    State(witness): State<Arc<WitnessServer>>,
    extract::Path(origin): extract::Path<String>,
) -> Result<String, StatusCode> {
    let origin = hex::FromHex::from_hex(origin).map_err(|_| StatusCode::NOT_FOUND)?;
    tokio::fs::read_to_string(witness.file(Hash(origin))).await.map_err(|_| StatusCode::NOT_FOUND)
}
