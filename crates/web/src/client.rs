//! The client for all of Doorward's outgoing requests.

use std::error::Error;
use std::sync::LazyLock;
use std::time::Duration;

use axum::body::Bytes;
use doorward_gate::task::{self, Load, Memory};
use doorward_store::tls_provider;
use reqwest::{Client, ClientBuilder, redirect};

/// A builder for a client that follows no redirects, which could carry a credential elsewhere.
pub fn builder() -> ClientBuilder {
    tls_provider();
    Client::builder().redirect(redirect::Policy::none()).connect_timeout(Duration::from_secs(10))
}

/// One shared client, made when first needed.
pub fn shared() -> Result<&'static Client, String> {
    static CLIENT: LazyLock<Result<Client, String>> =
        LazyLock::new(|| builder().build().map_err(describe));
    CLIENT.as_ref().map_err(String::clone)
}

/// A failure with its causes and without its URL, which may be a secret.
pub fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}

/// The next bytes of a stream, which the task carries while it keeps the `Load`.
#[expect(clippy::disallowed_methods, reason = "this is the wrapper that the ban points to")]
pub async fn chunk(answer: &mut reqwest::Response) -> Result<Option<(Bytes, Load)>, String> {
    let Some(chunk) = answer.chunk().await.map_err(describe)? else { return Ok(None) };
    let load = task::carry(chunk.len()).await;
    Ok(Some((chunk, load)))
}

/// The body of an answer, unless it is longer than `limit` bytes. It is read only as fast as the
/// caller's share of memory has room, and stays charged, as JSON, until the task ends.
#[expect(clippy::disallowed_methods, reason = "this is the wrapper that the ban points to")]
pub async fn text(mut answer: reqwest::Response, limit: u64) -> Result<String, String> {
    let (mut body, mut memory) = (Vec::new(), Memory::default());
    let announced = answer.content_length().unwrap_or(0);
    while let Some(chunk) = answer.chunk().await.map_err(describe)? {
        let whole = (body.len() + chunk.len()).max(announced as usize);
        if whole as u64 > limit {
            return Err(format!("its answer is longer than {limit} bytes"));
        }
        memory.resize(3 * whole).await;
        body.reserve(whole - body.len());
        body.extend_from_slice(&chunk);
    }
    task::carry(body.len()).await.keep();
    memory.resize_for_json(&body).await;
    memory.keep();
    String::from_utf8(body).map_err(|_| "its answer is not text".into())
}
