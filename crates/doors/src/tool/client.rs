//! Who is at the door, and the sessions of the handshake era.

use std::collections::HashMap;
use std::sync::Arc;

use base64::prelude::*;
use doorward_gate::{Caller, Run};
use doorward_policy::{Kind, Policy};
use doorward_value::{Map, Value, json};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::wire::Era;
use crate::Doors;

/// What a client can be asked: the request, and the capability that it needs.
const QUESTIONS: [(&str, &str); 3] = [
    ("elicitation/create", "elicitation"),
    ("sampling/createMessage", "sampling"),
    ("roots/list", "roots"),
];
const LOG_LEVELS: [&str; 8] =
    ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
/// A capability is carried in the session's id, which has to stay fit for a header.
const MAX_CAPABILITY_BYTES: usize = 200;

#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) caller: Arc<Caller>,
    pub(crate) run: Arc<Run>,
    /// The header `Doorward-Agent`.
    pub(super) named_agent: Option<String>,
    pub(super) era: Era,
    /// Those for [`QUESTIONS`], as an object. The door offers no extension, so passes on no other.
    pub(super) capabilities: Value,
    pub(super) session: Option<Arc<McpSession>>,
    /// The mildest log message that it wants, if it has said.
    pub(super) log_level: Option<&'static str>,
}

/// What this node knows of a session. The id alone is enough for another node to serve it.
pub(super) struct McpSession {
    pub(super) id: String,
    pub(super) ended: CancellationToken,
    pub(super) log_level: Mutex<Option<&'static str>>,
    /// The resources that it has subscribed to, each with its server.
    pub(super) watched: Mutex<HashMap<String, String>>,
}

pub(super) type McpSessions = quick_cache::sync::Cache<String, Arc<McpSession>>;

pub(super) fn sessions() -> McpSessions {
    McpSessions::new(20_000)
}

impl McpSession {
    pub(super) fn new(id: &str) -> Arc<Self> {
        let (id, ended) = (id.to_owned(), CancellationToken::new());
        Arc::new(Self { id, ended, log_level: Mutex::default(), watched: Mutex::default() })
    }
}

pub(super) fn log_level(name: &Value) -> Option<&'static str> {
    LOG_LEVELS.into_iter().find(|level| name == level)
}

impl Client {
    pub(crate) fn agent(&self) -> &str {
        self.named_agent.as_deref().or(self.run.agent()).unwrap_or_default()
    }

    /// Whether the policy could let it call this.
    pub(super) fn is_offered(&self, policy: &Policy, kind: Kind, name: &str) -> bool {
        policy.offers(self.agent(), self.caller.person(), kind, name)
    }

    /// Tells it from other clients, as far as the protocol does.
    pub(super) fn name(&self) -> String {
        self.session().map_or_else(|| self.run.id().to_string(), |session| session.id.clone())
    }

    pub(super) fn session(&self) -> Option<&Arc<McpSession>> {
        self.session.as_ref().filter(|_| self.era == Era::Handshake)
    }

    pub(super) fn declare(&mut self, capabilities: &Value) {
        let declared = QUESTIONS.iter().filter_map(|(_, name)| {
            let capability = capabilities.get(name).filter(|it| it.is_object())?;
            let fits = capability.to_string().len() <= MAX_CAPABILITY_BYTES;
            Some(((*name).to_owned(), if fits { capability.clone() } else { Map::new().into() }))
        });
        self.capabilities = declared.collect();
    }

    /// Whether a server of the handshake era could have a question for it.
    pub(super) fn takes_questions(&self) -> bool {
        ["elicitation", "sampling"].iter().any(|name| self.capabilities.get(name).is_some())
    }

    pub(super) fn can_answer(&self, question: &Value) -> bool {
        let needed = QUESTIONS.iter().find(|(method, _)| question["method"] == *method);
        needed.and_then(|(_, name)| self.capabilities.get(name)).is_some_and(|capability| {
            question["params"]["mode"] != "url" || capability.get("url").is_some()
        })
    }

    /// A stateless client gets log messages only by asking, and any other until it says otherwise.
    pub(super) fn wants_log(&self, level: &Value) -> bool {
        let rank = |level| LOG_LEVELS.iter().position(|known| Some(*known) == level);
        (self.log_level.is_some() || self.era == Era::Handshake)
            && rank(level.as_str()) >= rank(self.log_level)
    }

    /// A new session's id. It holds the capabilities, and a tag that ties it to this caller.
    pub(super) fn begin_session(&self, doors: &Doors) -> String {
        let capabilities = BASE64_URL_SAFE_NO_PAD.encode(self.capabilities.to_string());
        let facts = format!("{}.{capabilities}", Uuid::from_u128(rand::random()).simple());
        format!("{facts}.{}", self.session_tag(doors, &facts))
    }

    /// Takes up the session `id`, unless it is another caller's or has ended.
    pub(super) fn join_session(&mut self, doors: &Doors, id: &str) -> Option<()> {
        let (facts, tag) = id.rsplit_once('.')?;
        // Comparing hashes keeps the time from telling how much of a guess was right.
        let expected = self.session_tag(doors, facts);
        let hash = |text: &str| doorward_ledger::Hash::of(&[text.as_bytes()]);
        (hash(tag) == hash(&expected)).then_some(())?;
        let capabilities = BASE64_URL_SAFE_NO_PAD.decode(facts.split_once('.')?.1).ok()?;
        self.capabilities = json::parse(&capabilities).ok()?;
        let sessions = &doors.tools.sessions;
        let session = sessions.get_or_insert_with(id, || Ok::<_, ()>(McpSession::new(id))).ok()?;
        self.log_level = *session.log_level.lock();
        (!self.session.insert(session).ended.is_cancelled()).then_some(())
    }

    fn session_tag(&self, doors: &Doors, facts: &str) -> String {
        self.caller.tag(doors.gate.keyring(), &format!("session {facts} {}", self.agent()))
    }
}
