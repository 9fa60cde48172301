//! Responses and conversations that the provider holds: who may name one, and when one is paid for.

use axum::http::request::Parts;
use doorward_gate::{Caller, Findings, ObjectOwner, Permit};
use doorward_policy::model::{Api, Endpoint, Usage};
use doorward_policy::{Code, Layer, Objection};
use doorward_value::Value;
use doorward_web::agent_header;

use super::refusal::ModelError;
use super::report::AnswerSummary;
use super::route::ModelRoute;
use crate::Doors;

/// In the arguments of a call to [`Endpoint::Stored`], its method and path.
pub(super) const REQUEST: &str = "_request";
const MODEL_HEADER: &str = "Doorward-Model";

/// What a call has to do with something stored.
#[derive(Clone, PartialEq)]
pub(super) enum StoredPart {
    Nothing,
    Makes,
    /// It may learn what this response has used.
    Follows(String),
}

/// What is left to record of a call, once its stored response is seen to.
#[derive(Default)]
pub(super) struct StoredEnd {
    pub made: Option<String>,
    /// For the call's own reservations.
    pub settles: Option<Usage>,
    pub recorded: Option<Usage>,
    pub is_pending: bool,
}

/// Gives `args` the model of a route that names none. An id that the caller may not name becomes an obstacle.
pub(super) async fn look_up(
    doors: &Doors,
    caller: &Caller,
    (route, head): (&ModelRoute, &Parts),
    args: &mut Value,
    findings: &mut Findings,
) -> Result<(), ModelError> {
    let agent = agent_header::read(&head.headers)?;
    let conversation = args["conversation"].as_str().or(args["conversation"]["id"].as_str());
    let named = [route.object.as_deref(), args["previous_response_id"].as_str(), conversation];
    let (mut model, mut is_foreign) = (None, false);
    for id in named.into_iter().flatten().filter(|_| route.endpoint.api() == Api::OpenAi) {
        match doors.gate.permits.owner_of(id, caller, agent, findings).await? {
            ObjectOwner::ThisRun(made_by) => model = model.or(Some(made_by)),
            // A person may go on from an earlier run, or from what was made without Doorward.
            ObjectOwner::SamePerson | ObjectOwner::Unknown
                if !matches!(
                    route.endpoint,
                    Endpoint::Stored | Endpoint::Compact | Endpoint::InputTokens
                ) => {}
            _ => is_foreign = true,
        }
    }
    if is_foreign {
        let reason =
            "This run has made no response or conversation with that id. Name one of its own.";
        findings.obstacle = Some(Objection::deny(Layer::Grant, Code::NotFound, reason));
    }
    if route.endpoint == Endpoint::Stored {
        args["model"] = match model {
            Some(model) => model,
            None if is_foreign => "unknown".to_owned(),
            None => for_new_conversation(doors, agent.or(caller.only_agent()), head).await?,
        }
        .into();
        args[REQUEST] = format!("{} {}", route.method, route.path).into();
    }
    Ok(())
}

/// Making a conversation names no model, but has to go to some model's provider.
async fn for_new_conversation(
    doors: &Doors,
    agent: Option<&str>,
    head: &Parts,
) -> Result<String, ModelError> {
    let active = doors.gate.policies.active().await?;
    let named = head.headers.get(MODEL_HEADER).and_then(|it| it.to_str().ok());
    let model = named.or_else(|| active.policy.sole_provider_of(agent?, Api::OpenAi));
    model.map(str::to_owned).ok_or_else(|| {
        ModelError::invalid(format!("the agent's models are not all at one provider; name the conversation's model in the header `{MODEL_HEADER}`"))
    })
}

impl StoredPart {
    pub fn of(route: &ModelRoute, args: &Value) -> Self {
        match (route.endpoint, &route.object) {
            (Endpoint::Stored, Some(id)) => Self::Follows(id.clone()),
            (Endpoint::Stored, None) => Self::Makes,
            (Endpoint::Responses, _) if args["store"] != false || args["background"] == true => {
                Self::Makes
            }
            _ => Self::Nothing,
        }
    }

    /// The model goes on with the response `id` whatever becomes of this call.
    pub async fn leave_in_background(
        &mut self,
        permit: &Permit,
        id: &str,
    ) -> Result<(), ModelError> {
        if *self == Self::Makes {
            *self = Self::Follows(id.to_owned());
            permit.leave_in_background(id).await?;
        }
        Ok(())
    }

    /// `was_turned_away` means that the count in `report` is not the provider's.
    pub async fn end(
        &self,
        permit: &Permit,
        report: &AnswerSummary,
        was_turned_away: bool,
    ) -> StoredEnd {
        let Self::Follows(id) = self else {
            let made = report.id.clone().filter(|_| *self == Self::Makes && !was_turned_away);
            return StoredEnd {
                made,
                settles: report.usage,
                recorded: report.usage,
                is_pending: false,
            };
        };
        let mut recorded = report.usage.filter(|_| !was_turned_away && !report.is_unfinished);
        if let Some(usage) = recorded
            && !permit.settle_background(id, usage).await.unwrap_or(false)
        {
            recorded = None;
        }
        StoredEnd { recorded, is_pending: report.is_unfinished, ..StoredEnd::default() }
    }
}
