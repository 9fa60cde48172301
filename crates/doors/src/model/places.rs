//! The places in the providers' formats that are not masked as ordinary text.
//!
//! A place is a path from the root of a request, an answer or an event. `*` is any item of a list,
//! `a|b` is either key, and `key:t` holds only where the value's `type`, or else its `role`, is `t`.

use std::sync::LazyLock;

use doorward_policy::model::Endpoint;
use serde_json::Value;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Treatment {
    /// An id, a fixed word, ciphertext or media, in which a match would be chance and a mask damage.
    Opaque,
    /// A block that the provider refuses if one byte has changed, provided that it has a signature.
    Signed,
    /// The address of media, which may be signed, or the media itself.
    Link,
    /// What the provider needs to reach a remote tool that the policy grants.
    ToolAccess,
    /// What a model asks of a tool.
    Arguments,
    /// The same, as JSON inside a string.
    JsonArguments,
}

use Treatment::{Arguments, JsonArguments, Link, Opaque, Signed, ToolAccess};

type Table = &'static [(&'static str, Treatment)];

const CHAT_REQUEST: Table = &[
    ("model|tool_choice", Opaque),
    ("tool_choice|response_format/type", Opaque),
    ("tools/*/type", Opaque),
    ("messages/*/role|tool_call_id", Opaque),
    ("messages/*/content/*/type", Opaque),
    ("messages/*/content/*:image_url/image_url", Link),
    ("messages/*/content/*:image_url/image_url/url", Link),
    ("messages/*/content/*:input_audio/input_audio/data|format", Opaque),
    ("messages/*/content/*:file/file/file_data", Link),
    ("messages/*/content/*:file/file/file_id", Opaque),
];
const CHAT_ANSWER: Table = &[
    ("id|object|model|system_fingerprint", Opaque),
    ("choices/*/finish_reason", Opaque),
    ("choices/*/message|delta/role", Opaque),
];
/// Within what the assistant said. The reasoning members are those of compatible providers.
const CHAT_ASSISTANT: Table = &[
    ("tool_calls/*/id|type", Opaque),
    ("tool_calls/*/function/arguments", JsonArguments),
    ("tool_calls/*/custom/input", Arguments),
    ("tool_calls/*/extra_content/google/thought_signature", Opaque),
    ("extra_content/google/thought_signature", Opaque),
    ("function_call/arguments", JsonArguments),
    ("audio/id|data", Opaque),
    ("images/*/image_url/url", Link),
    ("reasoning_details/*/type|id|format", Opaque),
    ("reasoning_details/*:reasoning.text", Signed),
    ("reasoning_details/*:reasoning.encrypted/data", Opaque),
    ("thinking_blocks/*:thinking", Signed),
    ("thinking_blocks/*:redacted_thinking/data", Opaque),
];

const MESSAGES_REQUEST: Table = &[
    ("model", Opaque),
    ("tool_choice|thinking/type", Opaque),
    ("system|tools|mcp_servers/*/type", Opaque),
    ("mcp_servers/*/url|authorization_token", ToolAccess),
    ("messages/*/role", Opaque),
];
const MESSAGES_ANSWER: Table = &[("id|type|role|model|stop_reason", Opaque)];
const MESSAGES_EVENT: Table = &[
    ("delta/type|stop_reason", Opaque),
    ("delta:thinking_delta/thinking", Opaque),
    ("delta:signature_delta/signature", Opaque),
    ("delta:compaction_delta/encrypted_content|signature", Opaque),
    ("delta:citations_delta/citation/encrypted_index", Opaque),
];
const BLOCK: Table = &[
    ("type|id|tool_use_id", Opaque),
    ("citations/*/type|encrypted_index", Opaque),
    ("source/type|media_type|file_id", Opaque),
    ("source:base64/data", Opaque),
    ("source:url/url", Link),
    ("content/*:web_search_result/encrypted_content", Opaque),
    ("content/content/source:base64/data", Opaque),
];
/// Each opens with the types of block in which it holds.
const ASSISTANT_BLOCK: Table = &[
    (":thinking|compaction", Signed),
    (":compaction/encrypted_content", Opaque),
    (":redacted_thinking/data", Opaque),
    (":tool_use|server_tool_use|mcp_tool_use/input", Arguments),
];

const RESPONSES_REQUEST: Table = &[
    ("model|previous_response_id|conversation|tool_choice", Opaque),
    ("tool_choice/type", Opaque),
    ("text/format/type", Opaque),
    ("tools/*/type", Opaque),
    ("tools/*:mcp/server_url|authorization|headers", ToolAccess),
];
const RESPONSE: Table =
    &[("id|object|model|status|previous_response_id", Opaque), ("tools/*/type", Opaque)];
const RESPONSES_EVENT: Table = &[("type|item_id|partial_image_b64", Opaque), ("part/type", Opaque)];
/// Each opens with the types of event in which it holds.
const RESPONSES_CALL_EVENT: Table = &[
    (
        ":response.function_call_arguments.done|response.mcp_call_arguments.done/arguments",
        JsonArguments,
    ),
    (":response.custom_tool_call_input.done/input", Arguments),
    (":response.shell_call_command.added|response.shell_call_command.done/command", Arguments),
    (":response.apply_patch_call_operation_diff.done/diff", Arguments),
    (":response.audio.delta/delta", Opaque),
];
const ITEM: Table = &[
    ("type|id|call_id|role|status", Opaque),
    ("content|summary|output/*/type|file_id", Opaque),
    ("content|output/*:input_image|input_file/image_url|file_url|file_data", Link),
    ("content/*:input_audio/input_audio/data|format", Opaque),
    ("output:computer_screenshot|input_image/image_url", Link),
    (":reasoning|compaction/encrypted_content", Opaque),
    (":image_generation_call/result", Opaque),
    (":function_call|mcp_call|mcp_approval_request/arguments", JsonArguments),
    (":custom_tool_call/input", Arguments),
    (":local_shell_call|shell_call|computer_call/action|actions", Arguments),
    (":apply_patch_call/operation", Arguments),
];

/// The places of one format.
pub(super) struct Places(Vec<(Vec<PathStep>, Treatment)>);

struct PathStep {
    keys: Vec<String>,
    /// Empty for any.
    types: Vec<String>,
}

/// Where a walk stands: how deep it is, and which places it may still reach.
#[derive(Clone, Copy)]
pub(super) struct WalkPosition {
    places: &'static Places,
    depth: usize,
    reachable: u128,
}

impl Places {
    fn new(tables: &[(&str, Table)]) -> Self {
        let alternatives =
            |text: &str| text.split('|').filter(|it| !it.is_empty()).map(Into::into).collect();
        let mut places = Vec::new();
        for (root, (path, treatment)) in
            tables.iter().flat_map(|(root, table)| table.iter().map(move |it| (root, it)))
        {
            let path = format!("{root}{}{path}", if path.starts_with(':') { "" } else { "/" });
            let steps = path.split('/').map(|step| {
                let (keys, types) = step.split_once(':').unwrap_or((step, ""));
                PathStep { keys: alternatives(keys), types: alternatives(types) }
            });
            places.push((steps.collect(), *treatment));
        }
        assert!(places.len() <= u128::BITS as usize);
        Self(places)
    }
}

impl WalkPosition {
    /// The key by which a walk enters the root.
    pub const ROOT: &str = "$";

    pub fn before_request(endpoint: Endpoint) -> Self {
        static CHAT: LazyLock<Places> = LazyLock::new(|| {
            Places::new(&[("$", CHAT_REQUEST), ("$/messages/*:assistant", CHAT_ASSISTANT)])
        });
        static MESSAGES: LazyLock<Places> = LazyLock::new(|| {
            Places::new(&[
                ("$", MESSAGES_REQUEST),
                ("$/messages/*/content/*", BLOCK),
                ("$/messages/*/content/*:tool_result|mcp_tool_result/content/*", BLOCK),
                ("$/messages/*:assistant|message/content/*", ASSISTANT_BLOCK),
            ])
        });
        static RESPONSES: LazyLock<Places> =
            LazyLock::new(|| Places::new(&[("$", RESPONSES_REQUEST), ("$/input/*", ITEM)]));
        Self::before(endpoint, [&CHAT, &MESSAGES, &RESPONSES])
    }

    /// Before a whole answer, or one event of a stream.
    pub fn before_answer(endpoint: Endpoint) -> Self {
        static CHAT: LazyLock<Places> = LazyLock::new(|| {
            Places::new(&[("$", CHAT_ANSWER), ("$/choices/*/message|delta", CHAT_ASSISTANT)])
        });
        static MESSAGES: LazyLock<Places> = LazyLock::new(|| {
            Places::new(&[
                ("$", MESSAGES_ANSWER),
                ("$:message_start/message", MESSAGES_ANSWER),
                ("$:content_block_delta|message_delta", MESSAGES_EVENT),
                ("$/content/*", BLOCK),
                ("$/content/*", ASSISTANT_BLOCK),
                ("$:content_block_start/content_block", BLOCK),
                ("$:content_block_start/content_block", ASSISTANT_BLOCK),
            ])
        });
        static RESPONSES: LazyLock<Places> = LazyLock::new(|| {
            Places::new(&[
                ("$", RESPONSE),
                ("$/response", RESPONSE),
                ("$", RESPONSES_EVENT),
                ("$", RESPONSES_CALL_EVENT),
                ("$/output/*", ITEM),
                ("$/response/output/*", ITEM),
                ("$/item", ITEM),
            ])
        });
        Self::before(endpoint, [&CHAT, &MESSAGES, &RESPONSES])
    }

    fn before(
        endpoint: Endpoint,
        [chat, messages, responses]: [&'static LazyLock<Places>; 3],
    ) -> Self {
        let places: &Places = match endpoint {
            Endpoint::Chat | Endpoint::Embeddings => chat,
            Endpoint::Messages | Endpoint::CountTokens => messages,
            Endpoint::Responses => responses,
        };
        Self { places, depth: 0, reachable: u128::MAX >> (u128::BITS as usize - places.0.len()) }
    }

    /// The position at `value`, which stands under `key`, and its treatment if it has one.
    pub fn enter(self, key: &str, value: &Value) -> (Self, Option<Treatment>) {
        let (mut untried, mut reachable, mut treatment) = (self.reachable, 0, None);
        let kind = || value.get("type").or_else(|| value.get("role"))?.as_str();
        while untried != 0 {
            let number = untried.trailing_zeros();
            untried &= untried - 1;
            let (steps, its) = &self.places.0[number as usize];
            let PathStep { keys, types } = &steps[self.depth];
            if keys.iter().any(|it| it == key)
                && (types.is_empty()
                    || kind().is_some_and(|kind| types.iter().any(|it| it == kind)))
            {
                match steps.len() == self.depth + 1 {
                    true => treatment = Some(*its),
                    false => reachable |= 1 << number,
                }
            }
        }
        (Self { depth: self.depth + 1, reachable, ..self }, treatment)
    }
}
