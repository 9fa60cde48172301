//! The grants that a request needs for what the provider itself would do.

use doorward_value::Value;

/// Members that make some provider or router act, by the grant that they need.
/// They are spelled without case or separators, which providers treat in their own ways.
const SWITCHES: [(&str, &[&str]); 10] = [
    ("web_search", &["enableenhancement", "googlesearch", "googlesearchretrieval"]),
    ("web_fetch", &["urlcontext", "enablewebscraping", "webfetchoptions"]),
    ("file_search", &["datasources", "filesearch", "retrieval", "vectorstoreids", "files"]),
    ("code_execution", &["container", "codeexecution", "codeinterpreter", "enablecodeinterpreter"]),
    ("mcp", &["mcpservers", "connectors", "toolservers"]),
    (
        "stored_prompt",
        &["prompt", "promptid", "preset", "agent", "agentid", "agentreference", "characterslug"],
    ),
    ("multi_agent", &["multiagent", "agents", "subagents"]),
    ("fallbacks", &["models"]),
    ("plugins", &["plugins", "toolids", "compoundcustom", "enhancements", "skill", "skills"]),
    (
        "routing",
        &["apibase", "baseurl", "customllmprovider", "deploymentid", "modellist", "userconfig"],
    ),
];

/// Members with `search` in their name that turn none on.
const NOT_SEARCHES: [&str; 3] = ["usebeamsearch", "beamsearch", "disablesearch"];

/// Members in which a provider takes further members of its own.
const WRAPPERS: [&str; 7] = [
    "extrabody",
    "parameters",
    "provideroptions",
    "gateway",
    "google",
    "veniceparameters",
    "features",
];

/// The members of a tool without a `type` that declare functions for the client.
const DECLARING: [&str; 4] =
    ["function", "functionDeclarations", "function_declarations", "cache_control"];

pub(crate) fn provider_tools(request: &Value) -> Vec<&str> {
    let mut needed = Vec::new();
    switched(request, &mut needed);
    for conversation in ["input", "messages", "items"] {
        declared_within(&request[conversation], &mut needed);
    }
    needed
}

fn switched<'a>(members: &'a Value, needed: &mut Vec<&'a str>) {
    for (key, value) in members.as_object().into_iter().flatten() {
        match key.as_str() {
            "tools" => declared(value, needed),
            // Nearly every request has these, and they need no closer look.
            "model" | "messages" | "input" | "system" | "stream" | "max_tokens" | "_endpoint" => {}
            _ if is_off(key, value) => {}
            _ if WRAPPERS.contains(&&*plain(key)) => switched(value, needed),
            _ => needed.extend(switch(key)),
        }
    }
}

/// The grant that a member of this name needs.
fn switch(key: &str) -> Option<&'static str> {
    let name = plain(key);
    let listed = SWITCHES.iter().find(|(_, names)| names.contains(&&*name));
    // Providers have many names for these two, such as `enable_search` and `search_parameters`.
    let is_search = name.contains("search") && !NOT_SEARCHES.contains(&&*name);
    (listed.map(|(grant, _)| *grant))
        .or(is_search.then_some("web_search"))
        .or(name.ends_with("fallbacks").then_some("fallbacks"))
}

fn plain(key: &str) -> String {
    let letters = key.chars().filter(|letter| letter.is_alphanumeric());
    letters.flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect()
}

/// An object is off only by its provider's own word for that, since another word would be ignored.
fn is_off(key: &str, value: &Value) -> bool {
    match (key, value) {
        (_, Value::Null | Value::Bool(false)) => true,
        (_, Value::Array(items)) => items.is_empty(),
        ("multi_agent", _) => value["enabled"] == false,
        ("enable_web_search", _) => value == "off",
        _ => false,
    }
}

/// Both APIs let a conversation declare further tools as it goes.
fn declared_within<'a>(value: &'a Value, needed: &mut Vec<&'a str>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| declared_within(item, needed)),
        Value::Object(members) => match value["type"].as_str() {
            Some("additional_tools" | "tool_search_output") => declared(&value["tools"], needed),
            Some("tool_definition") => declared(&value["definition"], needed),
            Some("tool_use") => {}
            _ => members.values().for_each(|member| declared_within(member, needed)),
        },
        _ => {}
    }
}

/// A type that is not known to run on the client needs a grant, so a new one starts out refused.
fn declared<'a>(tool: &'a Value, needed: &mut Vec<&'a str>) {
    if let Value::Array(tools) = tool {
        return tools.iter().for_each(|tool| declared(tool, needed));
    }
    let Some(members) = tool.as_object() else { return };
    if members.keys().any(|key| key != "type" && key.eq_ignore_ascii_case("type")) {
        return needed.push("unknown");
    }
    let Some(kind) = tool["type"].as_str() else {
        // A client's tool has a name. Google's own are objects such as `{"googleSearch": {}}`.
        let is_clients = members.contains_key("name");
        let others = members.keys().filter(|key| !is_clients && !DECLARING.contains(&key.as_str()));
        return needed.extend(others.map(|key| switch(key).unwrap_or(key)));
    };
    let undated = kind.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '_');
    match undated.trim_end_matches("_preview").trim_end_matches("_toolset") {
        "function" | "custom" | "local_shell" | "apply_patch" | "computer" | "computer_use" => {}
        "bash" | "text_editor" | "memory" | "browser" | "wait" => {}
        "shell" if tool["environment"]["type"] == "local" => {}
        "tool_search" | "video_read" if tool["execution"] == "client" => {}
        "namespace" => declared(&tool["tools"], needed),
        "code_interpreter" => needed.push("code_execution"),
        _ if kind.starts_with("tool_search") => needed.push("tool_search"),
        name => needed.push(name),
    }
}
