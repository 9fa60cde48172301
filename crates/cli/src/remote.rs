//! The commands' client of a server.

#![expect(clippy::disallowed_methods, reason = "a command holds up no other request")]

use std::io::Write;
use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use doorward_web::client;
use reqwest::{Client, Method, RequestBuilder, Response};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::runtime::block_on;

/// A server's answer that is not a success.
#[derive(Debug, Deserialize)]
pub struct Refusal {
    pub status: u16,
    pub code: String,
    detail: String,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.detail)
    }
}

impl std::error::Error for Refusal {}

impl Refusal {
    /// Whether `error` says that a change waits for a second person.
    pub fn is_hold(error: &anyhow::Error) -> bool {
        error.downcast_ref().is_some_and(|it: &Self| it.code == "second_person_required")
    }
}

/// A server, and a key for it.
pub struct Remote {
    pub url: String,
    pub key: String,
}

impl Remote {
    pub fn new(url: &str, key: &str) -> Self {
        Self { url: url.trim_end_matches('/').to_owned(), key: key.to_owned() }
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str, query: &impl Serialize) -> Result<T> {
        self.exchange(self.request(Method::GET, path)?.query(query))
    }

    pub fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.submit(Method::POST, path, body)
    }

    pub fn submit<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        self.exchange(self.request(method, path)?.json(body))
    }

    pub fn exchange<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        block_on(async { Ok(self.send(request).await?.json().await?) })
    }

    pub fn download(&self, path: &str, query: &impl Serialize, out: &mut impl Write) -> Result<()> {
        block_on(async {
            let mut answer = self.send(self.request(Method::GET, path)?.query(query)).await?;
            while let Some(chunk) = answer.chunk().await? {
                out.write_all(&chunk)?;
            }
            Ok(())
        })
    }

    pub fn request(&self, method: Method, path: &str) -> Result<RequestBuilder> {
        // Loading the system's certificates would take longer than all the rest of a hook.
        static PLAIN: LazyLock<Option<Client>> =
            LazyLock::new(|| client::builder().tls_certs_only([]).build().ok());
        let plain = self.url.starts_with("http://").then(|| PLAIN.as_ref()).flatten();
        if plain.is_none() {
            client::prepare_for_tls();
        }
        Ok(plain
            .map_or_else(client::shared, Ok)
            .map_err(anyhow::Error::msg)?
            .request(method, format!("{}{path}", self.url))
            .bearer_auth(&self.key))
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let answer = request.send().await.map_err(|error| {
            // It may have been exported long ago, for another installation.
            let named = std::env::var("DOORWARD_URL").unwrap_or_default();
            let source = (named.trim_end_matches('/') == self.url).then_some(" (DOORWARD_URL)");
            let (url, source) = (&self.url, source.unwrap_or_default());
            anyhow!("cannot reach {url}{source}: {}", client::describe(error))
        })?;
        let status = answer.status();
        if status.is_success() {
            return Ok(answer);
        }
        let unexplained = |_| Refusal {
            status: status.as_u16(),
            code: String::new(),
            detail: format!("{} answered {status}", self.url),
        };
        Err(answer.json().await.unwrap_or_else(unexplained).into())
    }
}
