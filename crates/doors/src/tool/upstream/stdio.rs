//! The pipes of a stdio server.

use std::sync::Arc;
use std::time::Duration;

use doorward_content::MASK;
use doorward_gate::task::{self, Memory};
use doorward_policy::Program;
use doorward_policy::Server;
use doorward_value::json;
use serde::Deserialize;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::process;
use super::switchboard::Switchboard;
use crate::Doors;
use crate::tool::endpoint;
use crate::tool::wire::{self, MAX_MESSAGE};

const MAX_LOG_LINE: usize = 16 << 10;
/// Then it is read regardless, since the call that holds the memory may be waiting for it.
const WAIT_FOR_MEMORY: Duration = Duration::from_secs(20);

pub(super) struct ServerPipes {
    /// Whole messages are queued, so that a call which is cancelled cannot leave half of one.
    input: mpsc::Sender<Vec<u8>>,
    pub(super) confinement: doorward_sandbox::Confinement,
    pub(super) pid: Option<u32>,
}

impl ServerPipes {
    /// Starts `program`. It is ended when `closed` is cancelled, and cancels that if it ends first.
    pub(super) async fn open(
        doors: &Arc<Doors>,
        (server, program): (&Server, &Program),
        token: Option<&str>,
        board: Arc<Switchboard>,
        closed: CancellationToken,
    ) -> Result<Self, String> {
        let (mut process, pipes, confinement) =
            crate::process::start_server(doors, server, program, token)
                .await
                .map_err(|error| format!("its command does not start: {error}"))?;
        let ((mut stdin, stdout), stderr) =
            pipes.stdin.zip(pipes.stdout).zip(pipes.stderr).expect("they are piped");
        let (input, mut queue) = mpsc::channel::<Vec<u8>>(64);
        let secrets = process::secret_lines(program, token);
        let logging = task::spawn(log(doors.clone(), board.server.clone(), stderr, secrets));
        let (replies, pid) = (input.clone(), process.id());
        task::spawn(doors.tasks.track_future(async move {
            let write = async move {
                while let Some(mut line) = queue.recv().await {
                    line.push(b'\n');
                    if stdin.write_all(&line).await.is_err() {
                        break;
                    }
                }
                // What it wrote before it stopped reading still counts.
                std::future::pending::<()>().await;
            };
            let ended = async {
                let status = process.wait().await;
                // A descendant may hold the output open, so its end cannot be waited for.
                tokio::time::sleep(Duration::from_millis(200)).await;
                tracing::debug!(server = board.server, ?status, "a server's process ended");
            };
            tokio::select! {
                () = write => {}
                () = read(stdout, &board, replies) => {}
                () = ended => {}
                () = closed.cancelled() => {}
            }
            closed.cancel();
            board.hang_up();
            process::stop(process).await;
            logging.abort();
        }));
        Ok(Self { input, confinement, pid })
    }

    pub(super) async fn send(&self, message: Vec<u8>) -> Result<(), String> {
        self.input.send(message).await.map_err(|_| "its process has ended".into())
    }
}

/// Reads a line, or its first `limit + 1` bytes. Gives `None` at the end.
pub(in crate::tool) async fn line(
    reader: &mut (impl AsyncBufRead + Unpin),
    limit: usize,
) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    let length = reader.take(limit as u64 + 1).read_until(b'\n', &mut line).await.ok()?;
    (length > 0).then_some(line)
}

async fn read(stdout: impl AsyncRead + Unpin, board: &Switchboard, replies: mpsc::Sender<Vec<u8>>) {
    let mut stdout = BufReader::with_capacity(64 << 10, stdout);
    while let Some(line) = line(&mut stdout, MAX_MESSAGE).await {
        if line.len() > MAX_MESSAGE {
            return tracing::warn!(server = board.server, "{}", endpoint::too_long());
        }
        let _load = task::carry(line.len()).await;
        let mut memory = Memory::apart();
        let _ = tokio::time::timeout(WAIT_FOR_MEMORY, memory.resize_for_json(&line)).await;
        let message = endpoint::parse(&line).or_else(|why| {
            // Stray text is skipped, but a call must not wait for a response that was refused.
            let error = wire::lost(&format!("The server's answer is lost: {why}."));
            answered_by(&line).map(|id| json!({"id": id, "error": error})).ok_or(why)
        });
        // A line of a log in JSON may have an `id` of its own.
        let message = message.ok().filter(|message| {
            ["result", "jsonrpc", "method", "error"].iter().any(|key| message.get(key).is_some())
        });
        if let Some(reply) = message.and_then(|message| board.deliver((message, memory))) {
            let _ = replies.try_send(reply);
        }
    }
}

/// The request that a refused line answers. If the line is not JSON, as with Python's `NaN`, the id
/// has to come before the result.
fn answered_by(line: &[u8]) -> Option<u64> {
    #[derive(Deserialize)]
    struct Numbered {
        id: u64,
    }
    let id = |json: &[u8]| serde_json::from_slice(json).ok().map(|Numbered { id }| id);
    id(line).or_else(|| {
        let result = br#""result""#;
        let start = line.windows(result.len()).position(|word| word == result)?;
        id(&[&line[..start], result, b":0}"].concat())
    })
}

async fn log(
    doors: Arc<Doors>,
    server: String,
    stderr: impl AsyncRead + Unpin,
    secrets: Vec<String>,
) {
    let (mut stderr, mut continued) = (BufReader::new(stderr), false);
    while let Some(line) = line(&mut stderr, MAX_LOG_LINE).await {
        // A line that was cut could hold a part of a secret, which nothing would recognise.
        let cut = line.len() > MAX_LOG_LINE && !line.ends_with(b"\n");
        if std::mem::replace(&mut continued, cut)
            || cut
            || !tracing::enabled!(tracing::Level::DEBUG)
        {
            continue;
        }
        let Ok(active) = doors.gate.policies.known_in(doorward_policy::team_in(&server)).await
        else {
            continue;
        };
        let line = active.redactor.mask(&String::from_utf8_lossy(&line)).into_owned();
        let mut line = secrets.iter().fold(line, |line, secret| line.replace(secret, MASK));
        if secrets.iter().any(|secret| process::may_spell(&line, secret)) {
            line = MASK.into();
        }
        tracing::debug!(server, line = line.trim_end(), "a server wrote to its log");
    }
}
