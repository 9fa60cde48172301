//! Waiting for a reading of the whole log, here or on a server.

#![expect(clippy::disallowed_methods, reason = "a command holds up no other request")]

use anyhow::{Result, bail};
use doorward_audit::Progress;
use doorward_server::api::Step;
use reqwest::RequestBuilder;
use serde::de::DeserializeOwned;

use crate::output;
use crate::remote::Remote;
use crate::runtime::block_on;

pub fn with_progress<T>(verb: &str, work: impl FnOnce(Progress) -> Result<T>) -> Result<T> {
    let bar = output::progress(
        0,
        &format!("{verb} {{wide_bar}} {{human_pos}} of {{human_len}} events, {{eta}} left"),
    );
    work(&mut |done, total| {
        bar.set_length(total);
        bar.set_position(done);
        true
    })
}

/// The result at the end of a server's answer.
pub fn follow<T: DeserializeOwned>(
    remote: &Remote,
    request: RequestBuilder,
    progress: Progress,
) -> Result<T> {
    block_on(async {
        let (mut answer, mut line) = (remote.send(request).await?, Vec::new());
        while let Some(chunk) = answer.chunk().await? {
            for part in chunk.split_inclusive(|&byte| byte == b'\n') {
                line.extend_from_slice(part);
                if line.ends_with(b"\n") {
                    match serde_json::from_slice(&std::mem::take(&mut line))? {
                        Step::Progress { done, total } => progress(done, total),
                        Step::Result(result) => return Ok(result),
                        Step::Error(why) => bail!(why),
                    };
                }
            }
        }
        bail!("the server's answer ended too soon")
    })
}
