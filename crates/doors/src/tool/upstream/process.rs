//! A stdio server's process: the secrets that it is given, and how it is ended.

use std::time::Duration;

use doorward_gate::resolve;
use doorward_policy::{Program, Secret};
use doorward_sandbox::Process;

const GRACE: Duration = Duration::from_millis(500);
const SIGTERM: i32 = 15;

/// Each line of each secret that the server is given. Its log is read a line at a time.
pub(super) fn secret_lines(program: &Program, token: Option<&str>) -> Vec<String> {
    let kept = program
        .env
        .values()
        .chain(program.sandbox.env.values())
        .filter(|value| !matches!(value, Secret::Plain(_)));
    let secrets = kept.filter_map(|secret| resolve(secret).ok()).chain(token.map(str::to_owned));
    let mut lines = Vec::new();
    for secret in secrets {
        lines.extend(secret.lines().map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned));
    }
    lines
}

/// Whether `line` may hold `secret` in a spelling of the server's own. Escaping leaves ASCII letters
/// and digits alone, so it may if it has each run of those, in order.
pub(super) fn may_spell(line: &str, secret: &str) -> bool {
    let runs = secret.split(|letter: char| !letter.is_ascii_alphanumeric());
    let mut runs = runs.filter(|run| !run.is_empty()).peekable();
    runs.peek().is_some()
        && runs.try_fold(line, |rest, run| Some(rest.split_once(run)?.1)).is_some()
}

/// Lets the server end by itself, then asks, then kills. Its input has to be closed first.
pub(super) async fn stop(mut process: Process) {
    if tokio::time::timeout(GRACE, process.wait()).await.is_err() {
        process.signal(SIGTERM).await;
        let _ = tokio::time::timeout(GRACE, process.wait()).await;
    }
    process.kill().await;
}
