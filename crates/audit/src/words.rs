//! Events in words, for the terminal and the console alike.

use std::borrow::Cow;
use std::sync::LazyLock;

use doorward_gate::Record;
use doorward_ledger::{Event, EventType, Kind, Layer, Via};
use doorward_policy::mandate::CheckResult;
use doorward_value::{Key, Value};
use regex::Regex;

/// `text` with each control, invisible or direction-changing character spelt as `\uXXXX`.
/// Inside a JSON string the result still means the same.
pub fn visible(text: &str) -> Cow<'_, str> {
    static HIDDEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[\p{C}\p{Default_Ignorable_Code_Point}\u{2800}[\p{Z}--[ ]]]")
            .expect("a valid pattern")
    });
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.into();
    }
    HIDDEN.replace_all(text, |found: &regex::Captures| {
        found[0].encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect::<String>()
    })
}

/// What happened, in one line, without the payload. It holds others' text, so show it with [`visible`].
pub fn headline(record: &Record) -> String {
    let event = &record.event;
    let detail = |name: &str| event.detail.get(name).map(plain).unwrap_or_default();
    let person = event.person.as_deref().unwrap_or_default();
    let agent = event.agent.as_deref().map(|agent| format!(" as {agent}")).unwrap_or_default();
    let subject = subject(event);
    let source = if event.via == Some(Via::Door) { "first-hand" } else { "reported" };
    let reported =
        if event.detail.contains_key("reported") { " (reported by its machine)" } else { "" };
    let holder =
        || event.detail.get("for").and_then(|it| it.get("name")).map(plain).unwrap_or_default();
    let account = || match detail("owner") {
        owner if owner == person => "their account".to_owned(),
        owner => format!("the account of {owner}"),
    };
    let mandate = || format!("{} mandate {}", detail("contract"), detail("mandate"));
    let line = match event.r#type {
        EventType::LogCreated => format!("log created as {}", detail("origin")),
        EventType::LogRestored => {
            format!("log restored from a backup of {}, as {}", detail("from"), detail("origin"))
        }
        EventType::SigningKeysChanged => format!("{person} changed the signing keys"),
        EventType::ClockSetBack => format!("the clock was set back from {}", detail("from")),
        EventType::PolicyApplied => {
            let hash = event.policy.as_deref().unwrap_or_default();
            match event.text(doorward_ledger::POLICY_ORIGIN) {
                Some("own") => format!("{person} started a coding agent under policy {hash}"),
                _ => match &event.team {
                    Some(team) => format!("{person} applied policy {hash} to the team {team}"),
                    None => format!("{person} applied policy {hash}"),
                },
            }
        }
        EventType::KeyCreated if event.detail.contains_key("terminal") => {
            format!("{person} signed a terminal in, with key {}", detail("key"))
        }
        EventType::KeyCreated if event.detail.contains_key("replaces") => {
            format!(
                "{person} rotated key {} of {} to {}",
                detail("replaces"),
                holder(),
                detail("key")
            )
        }
        EventType::KeyCreated => {
            format!("{person} created key {} for {}", detail("key"), holder())
        }
        EventType::KeyRevoked => {
            format!("{person} revoked key {} of {}", detail("key"), holder())
        }
        EventType::Suspended => format!("{person} suspended {}", detail("target")),
        EventType::Resumed => format!("{person} resumed {}", detail("target")),
        EventType::PayloadsErased if event.detail.contains_key("except") => {
            format!("{person} erased payloads: {}, except {}", detail("of"), detail("except"))
        }
        EventType::PayloadsErased => format!("{person} erased payloads: {}", detail("of")),
        EventType::EventsArchived => {
            let by = if person.is_empty() { "the schedule" } else { person };
            format!(
                "{by} archived events {} to {} in {}",
                detail("first"),
                detail("last"),
                detail("to")
            )
        }
        EventType::LegalHoldPlaced => {
            format!("{person} placed legal hold {} on {}", detail("hold"), detail("on"))
        }
        EventType::LegalHoldLifted => {
            format!("{person} lifted legal hold {} on {}", detail("hold"), detail("on"))
        }
        EventType::RunOpened => format!("opened for {person}{agent}"),
        EventType::RunBriefed => "the run was given its prompt and context".into(),
        EventType::RunPrompted => format!("{person} gave a further prompt"),
        EventType::RunRefused => format!("{person} was refused a run{agent}"),
        EventType::RunClosed if event.detail.contains_key("abandoned") => {
            format!("closed as abandoned after {} events", detail("events"))
        }
        EventType::RunClosed => format!("closed after {} events", detail("events")),
        EventType::AgentStarted => {
            format!("the agent started {}{reported}", confinement(event).unwrap_or_default())
        }
        EventType::AgentEnded => format!("the agent ended{reported}"),
        EventType::Call => subject + &amendments(event),
        EventType::Result => {
            let has = |key| event.detail.contains_key(key);
            let unsent = if has("notStarted") { " before it started" } else { "" };
            let given = if has("givenBack") { "; what it used up was given back" } else { "" };
            let (outcome, call) = (detail("outcome"), detail("call"));
            let raw = if has("passedOn") { "; the agent got it unchanged" } else { "" };
            format!("{subject} {outcome}{unsent} ({source}, call #{call}){given}{raw}")
        }
        EventType::Inspected => {
            format!("inspected {} {subject}", detail("content")).trim_end().into()
        }
        EventType::ResultConflict => {
            format!("a second, different result for call #{}; the first stands", detail("call"))
        }
        EventType::ChangeHeld => {
            format!("{person} asked for {subject}, as approval {}", detail("approval"))
        }
        EventType::ApprovalDecided if event.text("decision") == Some("approve") => {
            let has = |key| event.detail.contains_key(key);
            let more = if has("forRun") { ", and its kind for the rest of the run" } else { "" };
            format!("{} approved {subject}{more}", detail("by"))
        }
        EventType::ApprovalDecided => format!("{} rejected {subject}", detail("by")),
        EventType::ApprovalRefused => {
            format!("{} tried to {} {subject}, and may not", detail("by"), detail("decision"))
        }
        EventType::ApprovalWithdrawn if event.detail.contains_key("by") => {
            format!("{} withdrew the approval of {subject}", detail("by"))
        }
        EventType::ApprovalWithdrawn => {
            format!(
                "the approval of {subject} was withdrawn: {}",
                event.text("reason").unwrap_or_default()
            )
        }
        EventType::ApprovalExpired => format!("the approval of {subject} expired"),
        EventType::ToolsPinned => {
            format!(
                "first sight of the server {}; tools pinned: {}",
                detail("server"),
                detail("tools")
            )
        }
        EventType::ToolsWithheld => {
            format!(
                "the server {} added or changed tools; withheld: {}",
                detail("server"),
                detail("tools")
            )
        }
        EventType::ToolsAccepted => {
            format!(
                "{person} accepted tools of the server {}: {}",
                detail("server"),
                detail("tools")
            )
        }
        EventType::AccountConnected => {
            format!("{person} connected {} to {}", account(), detail("service"))
        }
        EventType::AccountDisconnected => match event.text("reason") {
            Some(reason) => {
                format!("the connection of {person} to {} ended: {reason}", detail("service"))
            }
            None => format!("{person} disconnected {} from {}", account(), detail("service")),
        },
        EventType::MandateCreated => format!("{} created", mandate()),
        EventType::MandateExpired => format!("{} expired", mandate()),
        EventType::MandateCancelled => format!("{} cancelled {}", detail("by"), mandate()),
        EventType::Receipt => format!("{} {} ({source} receipt)", mandate(), detail("status")),
        EventType::ReceiptOverdue => format!("the receipt for {} is overdue", mandate()),
        EventType::Other => "an event that this version does not know".into(),
    };
    match event.run {
        _ if event.late => format!("{line} (after the run closed)"),
        None if event.detail.contains_key(doorward_ledger::SECOND_PERSON) => {
            format!("{line} (no second person was asked)")
        }
        None if event.detail.contains_key("approvedBy") => {
            format!("{line} (approved by {})", detail("approvedBy"))
        }
        _ => line,
    }
}

/// How the model door changed a request.
fn amendments(call: &Event) -> String {
    let facts = [
        ("withheld", "tool results withheld, by rule:"),
        ("droppedTools", "sent without"),
        ("maxOutputTokens", "output lowered for a budget to"),
    ];
    let told = |(key, words)| Some(format!(" ({words} {})", plain(call.detail.get(key)?)));
    facts.into_iter().filter_map(told).collect()
}

/// Why a call was refused. What follows that in a hold's reason is for the agent, and soon out of date.
pub(crate) fn without_advice(reason: &str) -> &str {
    reason.rsplit_once(" It is waiting as approval ").map_or(reason, |it| it.0)
}

/// What a call, or its result, is about.
pub(crate) fn subject(event: &Event) -> String {
    match (event.kind, event.name.as_deref().unwrap_or_default()) {
        (None | Some(Kind::Tool), name) => name.to_owned(),
        (Some(Kind::Change), name) => format!("the change {name}"),
        (Some(kind), name) => format!("{kind} {name}"),
    }
}

/// Further lines: why a call was refused, who approved it, what was observed.
pub fn remarks(record: &Record) -> Vec<String> {
    let event = &record.event;
    let objection =
        |layer: Option<&str>, rule: Option<&str>, code: Option<&str>, reason: Option<&str>| {
            let place = layer.into_iter().chain(rule).collect::<Vec<_>>().join(" ");
            format!("{place} ({}): {}", code.unwrap_or_default(), reason.unwrap_or_default())
                .trim_start()
                .to_owned()
        };
    let refusal = event.code.map(|code| {
        objection(
            event.layer.map(Layer::as_str),
            event.rule.as_deref(),
            Some(code.as_str()),
            event.text("reason"),
        )
    });
    let observed = event.detail.get("observed").map(|observed| {
        let [verdict, layer, rule, code, reason] =
            ["verdict", "layer", "rule", "code", "reason"].map(|name| observed[name].as_str());
        format!(
            "observed, not enforced: {} by {}",
            verdict.unwrap_or_default(),
            objection(layer, rule, code, reason)
        )
    });
    let labelled = |label: &str, name: &str| {
        event.detail.get(name).map(|value| format!("{label} {}", plain(value)))
    };
    let question = event.is_asked_by_host().then(|| match event.r#type {
        EventType::Call => {
            "left to the host's own question; it ran only if a result follows".into()
        }
        _ => "it ran on the host's word that the person said yes".to_owned(),
    });
    [
        refusal,
        question,
        observed,
        ending(event),
        labelled("child run", "child"),
        labelled("approved by", "approvedBy").filter(|_| event.run.is_some()),
        labelled("for the rest of the run, in approval", "forRun")
            .filter(|_| event.r#type == EventType::Call),
        labelled("tagged", "tags"),
        labelled("tokens:", "usage"),
        labelled("cost", "cost"),
        labelled("asked for", "tools").filter(|_| event.run.is_some()),
    ]
    .into_iter()
    .flatten()
    .chain(mandate_remarks(record))
    .collect()
}

/// The mandates that a call used, or the result of each check of a receipt.
fn mandate_remarks(record: &Record) -> impl Iterator<Item = String> {
    let items =
        |name| record.event.detail.get(name).and_then(Value::as_array).into_iter().flatten();
    let used = items("mandates")
        .map(|it| format!("used {} mandate {}", plain(&it["contractType"]), plain(&it["id"])));
    let checks = items("checks").filter_map(|it| it.read::<CheckResult>().ok());
    used.chain(
        checks
            .map(|it| format!("{}: {}", if it.passed { "passed" } else { "FAILED" }, it.finding())),
    )
}

/// How a process that Doorward ran came to its end, and what held it.
fn ending(event: &Event) -> Option<String> {
    let exit = format!("exit {}", event.detail.get("exit")?);
    let cause = event.text("endedBy").map(|cause| format!("ended by {}", cause.replace('_', " ")));
    Some(
        [Some(exit), cause, confinement(event)]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(", "),
    )
}

fn confinement(event: &Event) -> Option<String> {
    let applied = event.detail.get("confinement")?;
    let sandbox = plain(&applied["sandbox"]);
    let landlock = if applied["landlock"] == 0 { "but no" } else { "and" };
    let network = if applied["network"] == true { ", on the network" } else { "" };
    Some(match sandbox.as_str() {
        "none" => "UNCONFINED".to_owned(),
        _ => format!("in {sandbox} with seccomp {landlock} Landlock{network}"),
    })
}

/// A small JSON value without its punctuation.
fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(", "),
        Value::Object(members) => {
            let member = |(name, value): (&Key, &Value)| {
                if *value == true { name.to_string() } else { format!("{name} {}", plain(value)) }
            };
            members.iter().map(member).collect::<Vec<_>>().join(", ")
        }
        other => other.to_string(),
    }
}
