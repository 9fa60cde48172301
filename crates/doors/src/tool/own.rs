//! What Doorward itself adds to the door: tools of its own, and members of other tools' schemas.

use std::sync::Arc;

use doorward_policy::Policy;
use doorward_value::Value;
use doorward_web::Problem;
use futures_util::future::BoxFuture;

use super::client::Client;
use crate::Doors;

/// Every addition. A tool of theirs hides a server's tool of the same name.
const ADDITIONS: &[&dyn OwnTools] = &[
    &crate::process::DoorTools,
    &crate::http::HttpTool,
    &super::mandates::MandateTools,
    &super::connect_tool::ConnectTool,
];

pub(crate) trait OwnTools: Sync {
    /// The definitions of its tools, for this client.
    fn tools(&self, policy: &Policy, client: &Client) -> Vec<Value>;

    /// Whether [`Self::tools`] has one of this name. It is asked on every call.
    fn serves(&self, policy: &Policy, client: &Client, name: &str) -> bool;

    /// Gives a tool's result. The door has judged and recorded nothing, so whatever acts has to
    /// pass the gate here. It is dropped if the client cancels, or leaves with no
    /// idempotency key to come back with.
    fn call<'a>(
        &'a self,
        doors: &'a Arc<Doors>,
        client: &'a Client,
        name: &'a str,
        arguments: &'a Value,
        idempotency_key: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Value, Problem>>;

    /// Changes the definition of a server's tool, under its public name, as it is listed.
    /// The pinned definition stays as the server gave it.
    fn amend(&self, _: &Policy, _: &Client, _definition: &mut Value) {}
}

pub(super) fn definitions(policy: &Policy, client: &Client) -> Vec<Value> {
    ADDITIONS.iter().flat_map(|addition| addition.tools(policy, client)).collect()
}

pub(super) fn serving(
    policy: &Policy,
    client: &Client,
    name: &str,
) -> Option<&'static dyn OwnTools> {
    ADDITIONS.iter().copied().find(|addition| addition.serves(policy, client, name))
}

pub(super) fn amend(policy: &Policy, client: &Client, definition: &mut Value) {
    ADDITIONS.iter().for_each(|addition| addition.amend(policy, client, definition));
}
