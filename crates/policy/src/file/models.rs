//! The `models` section.

use schemars::JsonSchema;
use serde::Deserialize;

use super::common::{TextOr, WrittenSecret};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Model")]
pub(crate) struct WrittenModel {
    pub api: Api,
    /// The base URL, as the provider's SDK takes it. Default: OpenAI's or Anthropic's own.
    pub url: Option<String>,
    /// The provider's name for the model. Default: the same name.
    pub model: Option<String>,
    /// Leave it out for a provider that needs none.
    #[schemars(with = "Option<WrittenSecret>")]
    pub key: Option<TextOr<WrittenSecret>>,
    /// For a million tokens. A limit with `sum: cost` needs it.
    pub price: Option<WrittenPrice>,
    /// What a budget reserves for input that the provider fetches or holds. Default: 1000000.
    pub max_input_tokens: Option<u64>,
    /// What a budget reserves for a call that sets no maximum. Default: 128000.
    pub max_output_tokens: Option<u64>,
    /// How much of each request is stored. Default: `turn`.
    pub record: Option<RecordedContent>,
}

/// The wire format that a provider speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    OpenAi,
    Anthropic,
}

/// Only what is new to the run, or the whole request each time.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Record")]
pub(crate) enum RecordedContent {
    Turn,
    Whole,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Price")]
pub(crate) struct WrittenPrice {
    #[schemars(with = "f64")]
    pub input: String,
    #[schemars(with = "f64")]
    pub output: String,
    /// Default: as `input`.
    #[schemars(with = "Option<f64>")]
    pub cache_read: Option<String>,
    /// Default: as `input`.
    #[schemars(with = "Option<f64>")]
    pub cache_write: Option<String>,
}
