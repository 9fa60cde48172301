//! A request, from its body to its verdict.

use std::sync::Arc;

use axum::body::Bytes;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use doorward_content::without_half_characters;
use doorward_gate::task::LARGE_BYTES;
use doorward_gate::{Admission, CallRequest, Caller, Concealed, NoAnswer, Repeat, latest_redactor};
use doorward_policy::model::Endpoint;
use doorward_policy::{Kind, Setback};
use doorward_value::{Map, Value};
use doorward_web::{BodyShare, agent_header};
use tokio_util::sync::CancellationToken;

use super::call::{ModelCall, Wanted};
use super::credentials::{OwnCredential, ProviderAccess};
use super::mask::Masker;
use super::program::ModelClient;
use super::provider;
use super::refusal::{ModelError, SHOULD_RETRY};
use super::route::ModelRoute;
use super::stored::{self, StoredPart};
use crate::Doors;

const UNNAMED: &str = "the body must be an object that names its `model`";

/// A request that has been authenticated and read.
pub(super) struct ModelRequest {
    pub doors: Arc<Doors>,
    pub route: ModelRoute,
    pub caller: Arc<Caller>,
    pub head: Parts,
    pub own: OwnCredential,
    pub idempotency_key: Option<String>,
    pub body: Bytes,
    pub room: BodyShare,
    pub client_left: CancellationToken,
}

impl ModelRequest {
    pub async fn answer(self) -> Result<Response, ModelError> {
        let Self {
            doors,
            route,
            caller,
            head,
            own,
            idempotency_key,
            mut body,
            mut room,
            client_left,
        } = self;
        let endpoint = route.endpoint;
        if endpoint == Endpoint::Stored && body.is_empty() {
            body = Bytes::from_static(b"{}");
        }
        let parse = |body| {
            let text =
                str::from_utf8(body).map_err(|_| ModelError::invalid("the body must be UTF-8"))?;
            let parsed = doors.seen_parts.parse(caller.party(), endpoint, text);
            let invalid = |error| ModelError::invalid(format!("the body is not valid: {error}"));
            parsed.map(|parsed| (text, parsed)).map_err(invalid)
        };
        let repeated = str::from_utf8(&body).ok().and_then(|text| {
            let parsed = doors.seen_parts.parse_within(LARGE_BYTES, caller.party(), endpoint, text);
            parsed.map(|parsed| (text, parsed))
        });
        if repeated.is_none() {
            room.carry(body.len()).await;
        }
        let mut mended = Vec::new();
        let (text, (mut args, repeats)) = match repeated.map_or_else(|| parse(&body), Ok) {
            Ok(parsed) => parsed,
            // A tool's output that was cut within a character would otherwise end its conversation.
            Err(_) => {
                mended = without_half_characters(&body).into_owned();
                parse(&mended)?
            }
        };
        if !args.is_object() {
            return Err(ModelError::invalid(UNNAMED));
        } else if let Some(deployment) = &route.deployment {
            args["model"] = deployment.as_str().into();
        }
        let program = ModelClient::of(&head.headers);
        let mut findings = program.findings(&head.headers);
        stored::look_up(&doors, &caller, (&route, &head), &mut args, &mut findings).await?;
        let own = own.if_wanted(&doors, model_name(&args)?, endpoint).await?;
        let mut concealed = Concealed::default();
        own.secrets().for_each(|secret| concealed.add(secret));
        concealed.hide_in(&mut args);
        let name = model_name(&args)?.to_owned();
        args[Endpoint::KEY] = endpoint.path().into();

        let request = CallRequest {
            kind: Kind::Model,
            name: &name,
            args: &args,
            agent: agent_header::read(&head.headers)?,
            idempotency_key: idempotency_key.as_deref(),
        };

        let ask = || doors.gate.permits.admit(&caller, request, &findings);
        let (admission, counted) = match program.reserves_too_much() {
            true => Box::pin(doors.model_calls.admit(caller.party(), &client_left, ask)).await?,
            false => (ask().await?, None),
        };
        let mut permit = match admission {
            Admission::Refused(decision) => return Err(ModelError::of(decision)),
            Admission::Repeat(repeat) => return first_answer(repeat).await,
            Admission::Permitted(permit) => permit,
        };

        own.secrets().for_each(|secret| permit.conceal(secret));
        let model = permit.model().filter(|model| model.api == endpoint.api()).cloned();
        let access = model.ok_or_else(ModelError::unlisted).and_then(|model| {
            ProviderAccess::of(&model, &permit, &own, &head.headers).map(|access| (model, access))
        });
        let secrets = access.as_ref().map(|(_, access)| access.secrets.clone()).unwrap_or_default();
        let redactor = permit.redactor();
        let redactor = redactor.also_masking(own.secrets()).map_or(redactor, Arc::new);
        let masker = Masker::new(endpoint, redactor, secrets);
        // A name that a pattern passes on is the agent's text.
        let model_name = permit.model().and_then(|model| model.name.clone());
        let model_name = model_name.unwrap_or_else(|| latest_redactor().mask(&name).into_owned());
        let mut call = ModelCall {
            doors,
            endpoint,
            permit,
            masker,
            model_name,
            counted,
            stored: StoredPart::of(&route, &args),
        };
        let wanted = Wanted {
            stream: args["stream"] == true || route.wants_stream(),
            starting_after: route.starting_after,
            usage: args["stream_options"]["include_usage"] == true,
        };
        let request = access.map(|(model, mut access)| {
            crate::name_span(&mut access.headers, &call.permit);
            let body = call.rewrite(text, &mut args, &repeats);
            provider::request((&model, &call.model_name), &route, access.headers, &head, body)
        });
        drop((args, repeats, body, mended, head));
        match request {
            Ok(request) => call.perform(request, wanted, room).await,
            Err(refusal) => call.fail(refusal, Some(Setback::NotStarted)).await,
        }
    }
}

/// Refuses a body that the provider could read in another way than the policy.
fn model_name(body: &Value) -> Result<&str, ModelError> {
    let mut keys = body.as_object().into_iter().flat_map(Map::keys);
    if let Some(key) = keys.find(|key| Endpoint::is_ambiguous(key)) {
        let why = format!("`{key}` could be taken for another member; leave it out");
        return Err(ModelError::invalid(why));
    }
    body["model"].as_str().ok_or_else(|| ModelError::invalid(UNNAMED))
}

/// The first answer to an idempotency key.
async fn first_answer(repeat: Repeat) -> Result<Response, ModelError> {
    let reply = repeat
        .first_answer()
        .await?
        .and_then(|first| first.reply.and_then(|reply| reply.read().ok()).ok_or(NoAnswer::NotKept));
    let (status, media_type, body): (u16, String, String) = reply.map_err(|why| {
        let why = format!(
            "this call is not made again, and {why}; use a new Idempotency-Key to make it afresh"
        );
        ModelError::new(409, "answer_not_kept", why)
    })?;
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
    let headers = [
        (CONTENT_TYPE.as_str(), &*media_type),
        (SHOULD_RETRY, "false"),
        ("idempotent-replayed", "true"),
    ];
    Ok((status, headers, body).into_response())
}
