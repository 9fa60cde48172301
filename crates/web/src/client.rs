//! The client for all of Doorward's outgoing requests.

use std::error::Error;
use std::sync::LazyLock;
use std::time::Duration;

pub use doorward_store::tls_provider;
use reqwest::{Client, ClientBuilder, redirect};

/// A builder for a client that follows no redirects, which could carry a credential elsewhere.
pub fn builder() -> ClientBuilder {
    tls_provider();
    Client::builder().redirect(redirect::Policy::none()).connect_timeout(Duration::from_secs(10))
}

/// One shared client, made when first needed.
pub fn client() -> Result<&'static Client, String> {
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

/// The body of an answer, unless it is longer than `limit` bytes.
pub async fn text(mut answer: reqwest::Response, limit: u64) -> Result<String, String> {
    let mut body = Vec::new();
    while let Some(chunk) = answer.chunk().await.map_err(describe)? {
        body.extend(chunk);
        if body.len() as u64 > limit {
            return Err(format!("its answer is longer than {limit} bytes"));
        }
    }
    String::from_utf8(body).map_err(|_| "its answer is not text".into())
}
