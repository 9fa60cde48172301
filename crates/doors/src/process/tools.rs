//! The exec and spawn doors as tools of the tool door.

use std::sync::Arc;

use axum::Json;
use doorward_policy::{Agent, Policy};
use doorward_value::{Value, json};
use doorward_web::{Problem, extract};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;

use super::door::{ProcessCaller, ProcessFailure};
use super::{exec, spawn};
use crate::Doors;
use crate::tool::{Client, OwnTools, refusal_of_tool, tool_error};

pub(crate) struct DoorTools;

impl OwnTools for DoorTools {
    fn tools(&self, policy: &Policy, client: &Client) -> Vec<Value> {
        let Some(agent) = policy.agent(client.agent()) else { return Vec::new() };
        let exec = json!({
            "name": "exec",
            "description": format!(
                "Runs one command in the workspace, with no shell, and gives its exit status and \
                 output. These are granted, where `...` stands for any further arguments: {}",
                agent.commands().join("; ")
            ),
            "inputSchema": {
                "type": "object",
                "properties": {"command": {
                    "type": "array",
                    "items": {"type": "string"},
                    "description": "The program, then each argument.",
                }},
                "required": ["command"],
                "additionalProperties": false,
            },
        });
        let spawn = json!({
            "name": "spawn",
            "description": "Hands a task to another agent, waits for it to end, and gives what it says.",
            "inputSchema": {
                "type": "object",
                "properties": {
                    "agent": {"type": "string", "enum": children(policy, agent).collect::<Vec<_>>()},
                    "input": {"type": "string", "description": "The task, with all that it needs to know."},
                },
                "required": ["agent", "input"],
                "additionalProperties": false,
            },
        });
        let tools = [("exec", exec), ("spawn", spawn)].into_iter();
        tools.filter(|(name, _)| self.serves(policy, client, name)).map(|(_, tool)| tool).collect()
    }

    fn serves(&self, policy: &Policy, client: &Client, name: &str) -> bool {
        let agent = || policy.agent(client.agent());
        match name {
            "exec" => agent().is_some_and(|agent| !agent.commands().is_empty()),
            "spawn" => agent().is_some_and(|agent| children(policy, agent).next().is_some()),
            _ => false,
        }
    }

    fn call<'a>(
        &'a self,
        doors: &'a Arc<Doors>,
        client: &'a Client,
        name: &'a str,
        arguments: &'a Value,
        idempotency_key: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Value, Problem>> {
        let caller = ProcessCaller {
            doors: doors.clone(),
            caller: client.caller.clone(),
            agent: Some(client.agent().to_owned()),
            idempotency_key: idempotency_key.map(str::to_owned),
        };
        let reply = async move {
            match name {
                "exec" => exec::call(caller, read(arguments)?).await,
                _ => spawn::call(caller, read(arguments)?).await,
            }
        };
        let result = reply.map(|reply| match reply {
            Ok(Json(answer)) => Ok(json!({
                "content": [{"type": "text", "text": answer.to_string()}],
                "isError": answer["exit"] != 0,
                "structuredContent": answer,
            })),
            Err(ProcessFailure::Refused(decision)) => Ok(refusal_of_tool(&decision)),
            Err(ProcessFailure::Problem(problem)) if problem.status == 401 => Err(problem),
            Err(ProcessFailure::Problem(problem)) => Ok(tool_error(&problem.detail)),
        });
        result.boxed()
    }
}

fn children<'a>(policy: &'a Policy, parent: &'a Agent) -> impl Iterator<Item = &'a str> {
    let startable = policy.agents().filter(|child| child.command.is_some());
    startable.map(|child| &*child.name).filter(|child| parent.may_spawn(child))
}

/// By way of text, which keeps the digits of numbers.
fn read<T: DeserializeOwned>(arguments: &Value) -> Result<T, Problem> {
    extract::parse_body(arguments.to_string().as_bytes())
}
