//! Hands each message on a channel that many calls share to the one call that it is for.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use doorward_gate::task::Memory;
use doorward_value::{Value, json};
use parking_lot::Mutex;
use tokio::sync::{broadcast, mpsc};

use crate::tool::listen::News;
use crate::tool::wire::{self, code};

/// How far a call may fall behind its notifications before some are dropped.
const BACKLOG: usize = 1024;

/// A message and its size.
pub(super) type SizedMessage = (Value, Memory);

pub(super) struct Switchboard {
    pub(super) server: String,
    /// Whose credential the link holds, if a person's.
    pub(super) person: Option<String>,
    /// Whether one client has the link to itself. Only then can a message that names no call,
    /// such as a question, be delivered.
    private: bool,
    lines: Mutex<BTreeMap<u64, WaitingCall>>,
    news: broadcast::Sender<News>,
    /// Set when the server says that its tools have changed.
    pub(super) tools_changed: AtomicBool,
    /// Set once the server has asked a question here, and so without saying for which call.
    pub(super) asks_blindly: AtomicBool,
}

struct WaitingCall {
    inbox: mpsc::Sender<SizedMessage>,
    attention: Attention,
    /// Whether the link's other calls could be another client's.
    anonymous: bool,
}

/// How ready a call is for messages that name no call.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Attention {
    None,
    /// It waits for its client to answer a question.
    Away,
    Present,
}

impl Switchboard {
    pub(super) fn new(server: &str, lane: &super::Lane, news: broadcast::Sender<News>) -> Self {
        Self {
            server: server.to_owned(),
            person: lane.person.clone(),
            private: lane.client.is_some(),
            lines: Mutex::default(),
            news,
            tools_changed: false.into(),
            asks_blindly: false.into(),
        }
    }

    pub(super) fn connect(&self, id: u64) -> mpsc::Receiver<SizedMessage> {
        let (inbox, messages) = mpsc::channel(BACKLOG);
        self.lines
            .lock()
            .insert(id, WaitingCall { inbox, attention: Attention::None, anonymous: false });
        messages
    }

    pub(super) fn attend(&self, id: u64, attention: Attention, anonymous: bool) {
        if let Some(line) = self.lines.lock().get_mut(&id) {
            (line.attention, line.anonymous) = (attention, anonymous);
        }
    }

    pub(super) fn disconnect(&self, id: u64) {
        self.lines.lock().remove(&id);
    }

    pub(super) fn hang_up(&self) {
        self.lines.lock().clear();
    }

    /// Gives what to send back, if the message is a request that no call takes.
    pub(super) fn deliver(&self, (message, memory): SizedMessage) -> Option<Vec<u8>> {
        let Some(method) = message["method"].as_str() else {
            // A place is always kept for the response.
            let line = self.lines.lock().remove(&message["id"].as_u64()?)?;
            let _ = line.inbox.try_send((message, memory));
            return None;
        };
        if self.announce(method, &message["params"]) {
            return None;
        }
        let (lines, id) = (self.lines.lock(), message.get("id").cloned());
        let line = match method {
            wire::PROGRESS => {
                message["params"]["progressToken"].as_u64().and_then(|id| lines.get(&id))
            }
            // Roots are never passed on here: a server may take them as the limits of what it serves.
            wire::LOG
            | "elicitation/create"
            | "sampling/createMessage"
            | "notifications/elicitation/complete" => {
                self.asks_blindly.fetch_or(id.is_some(), Ordering::Relaxed);
                let most = lines.values().map(|line| line.attention).max();
                let most = most.filter(|most| self.private && *most > Attention::None);
                let mut ready = lines.values().rev().filter(|line| Some(line.attention) == most);
                ready.next().filter(|newest| !newest.anonymous || ready.next().is_none())
            }
            _ => None,
        };
        let reply = match line.filter(|line| line.inbox.capacity() > 1) {
            Some(line) => return line.inbox.try_send((message, memory)).ok().and(None),
            None if method == "ping" => Ok(json!({})),
            None => Err(wire::error(code::NO_METHOD, "no client is at hand to answer this")),
        };
        Some(wire::encode(&wire::response(&id?, &reply)))
    }

    /// Passes on a notification that is about the server rather than a call, and says if it was one.
    pub(super) fn announce(&self, method: &str, params: &Value) -> bool {
        let news = match wire::LISTS.iter().find(|(_, changed)| *changed == method) {
            Some((_, changed)) => News::List(changed),
            None if method == wire::RESOURCE_UPDATED => News::Resource {
                server: self.server.clone(),
                person: self.person.clone(),
                uri: params["uri"].as_str().unwrap_or_default().to_owned(),
            },
            None => return false,
        };
        if method == wire::TOOLS_CHANGED {
            self.tools_changed.store(true, Ordering::SeqCst);
        }
        let _ = self.news.send(news);
        true
    }
}
