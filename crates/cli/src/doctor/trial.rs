//! One turn of the real host, against a provider on loopback that asks for a denied command.

use std::io::ErrorKind;
use std::process::Stdio;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::Router;
use axum::http::header::CONTENT_TYPE;
use doorward_policy::PROBE;
use doorward_web::Listener;

use crate::hosts::Host;
use crate::runtime::block_on;

const PATIENCE: Duration = Duration::from_mins(1);

pub enum TrialOutcome {
    Denied,
    /// The hook ran and failed, which stops the call too.
    Blocked,
    Ran,
    NotInstalled,
}

pub fn run(host: Host) -> Result<TrialOutcome> {
    // What it prints is not in the line itself, which the host sends back too.
    let line = format!("printf '%s-%s' doorward ran # {PROBE}");
    let after_the_call = Arc::new(OnceLock::new());
    let noted = after_the_call.clone();
    let provider = Router::new().fallback(async move |request: String| {
        let is_over = request.contains(PROBE);
        let events = host.trial_answer(&request, (!is_over).then_some(&line));
        let _ = is_over.then(|| noted.set(request));
        let event = |it: &doorward_value::Value| {
            format!("event: {}\ndata: {it}\n\n", it["type"].as_str().unwrap_or_default())
        };
        ([(CONTENT_TYPE, "text/event-stream")], events.iter().map(event).collect::<String>())
    });
    let ended = block_on(async {
        let listener = Listener::bind("127.0.0.1:0", None).await?;
        let mut command = tokio::process::Command::from(host.trial(&listener.url()));
        let running = command.stdin(Stdio::null()).kill_on_drop(true).output();
        tokio::select! {
            ended = tokio::time::timeout(PATIENCE, running) => ended?,
            () = listener.serve(provider, std::future::pending::<()>()) => Err(ErrorKind::BrokenPipe.into()),
        }
    });
    let title = host.about().title;
    let ended = match ended {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(TrialOutcome::NotInstalled),
        ended => ended.with_context(|| format!("{title} could not be tried"))?,
    };
    let signs = [
        ("doorward-ran", TrialOutcome::Ran),
        ("test of the set-up", TrialOutcome::Denied),
        ("Doorward blocked this call", TrialOutcome::Blocked),
    ];
    let Some(request) = after_the_call.get() else {
        let said = String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()).into_owned();
        bail!("{title} did not take a turn: {}", said.trim().lines().last().unwrap_or_default());
    };
    let found = signs.into_iter().find(|(sign, _)| request.contains(sign));
    // With no word of Doorward's, the call got past the hooks, whatever stopped it afterwards.
    Ok(found.map_or(TrialOutcome::Ran, |(_, outcome)| outcome))
}
