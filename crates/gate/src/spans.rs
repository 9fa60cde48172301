//! Each call as a span, in OpenTelemetry's conventions for generative AI, MCP and HTTP.
//!
//! A span has only what the call's event has, and so no arguments and no results.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::SystemTime;

use doorward_ledger::Via;
use doorward_policy::model::{Endpoint, Model, ModelProvider};
use doorward_policy::{Kind, Verdict};
use doorward_value::Value;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span as _, SpanKind, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, Span};
use uuid::Uuid;

use crate::{CallRequest, Decision, Outcome, Recorded, task};

/// The header, and the member of MCP's `_meta`, that names the span of a caller.
pub const TRACE_PARENT: &str = "traceparent";
const TRACE_STATE: &str = "tracestate";
/// What the standard has everyone pass on.
const MAX_STATE_BYTES: usize = 512;
const TOKEN_COUNTS: [(&str, &str); 4] = [
    ("input", "gen_ai.usage.input_tokens"),
    ("output", "gen_ai.usage.output_tokens"),
    ("cacheRead", "gen_ai.usage.cache_read.input_tokens"),
    ("cacheWrite", "gen_ai.usage.cache_creation.input_tokens"),
];

static TRACER: OnceLock<SdkTracer> = OnceLock::new();

/// From now on, each call in this process is a span.
pub fn trace_with(tracer: SdkTracer) {
    let _ = TRACER.set(tracer);
}

/// The caller's span, if calls are traced and the headers that a request `carried` name one.
pub fn caller_of<'a>(carried: impl Fn(&str) -> Option<&'a str>) -> Option<Context> {
    let parent = TRACER.get().and_then(|_| carried(TRACE_PARENT))?;
    let state = carried(TRACE_STATE).filter(|it| it.len() <= MAX_STATE_BYTES).unwrap_or_default();
    let carrier = [(TRACE_PARENT, parent), (TRACE_STATE, state)];
    let carrier = HashMap::from(carrier.map(|(key, value)| (key.to_owned(), value.to_owned())));
    let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier);
    context.has_active_span().then_some(context)
}

/// Makes the present task's calls children of `caller`.
pub fn join(caller: Context) {
    if let Some(task) = task::current() {
        *task.trace.lock() = caller;
    }
}

/// When a call arrived, if calls are traced.
pub(crate) fn arrival() -> Option<SystemTime> {
    TRACER.get().map(|_| SystemTime::now())
}

/// A call that has its verdict. Its names are masked, as in its event.
pub(crate) struct TracedCall<'a> {
    pub(crate) request: CallRequest<'a>,
    pub(crate) name: &'a str,
    pub(crate) agent: &'a str,
    pub(crate) run: Uuid,
    pub(crate) team: Option<&'a str>,
    pub(crate) via: Via,
    pub(crate) model: Option<&'a Model>,
    pub(crate) decision: &'a Decision,
}

/// It ends when it is dropped: with the verdict or, for a call that a door makes, with the result.
pub(crate) struct CallSpan(Box<Span>);

impl TracedCall<'_> {
    pub(crate) fn span(&self, arrival: SystemTime) -> Option<CallSpan> {
        let (tracer, decision) = (TRACER.get()?, self.decision);
        let mut attributes = Vec::with_capacity(12);
        let name = self.describe(&mut attributes);
        let code = decision.code.map(|code| code.as_str());
        let denial = code.filter(|_| decision.verdict == Verdict::Deny);
        attributes.extend([
            KeyValue::new("gen_ai.agent.name", self.agent.to_owned()),
            KeyValue::new("doorward.run.id", self.run.to_string()),
            KeyValue::new("doorward.verdict", decision.verdict.as_str()),
        ]);
        let others = [
            decision.call_id.map(|id| KeyValue::new("doorward.call.id", id.to_string())),
            decision.approval_id.map(|id| KeyValue::new("doorward.approval.id", id.to_string())),
            decision.rule.clone().map(|rule| KeyValue::new("doorward.rule", rule)),
            decision.repeated.then(|| KeyValue::new("doorward.repeated", true)),
            self.team.map(|team| KeyValue::new("doorward.team", team.to_owned())),
            code.map(|code| KeyValue::new("doorward.code", code)),
            denial.map(|code| KeyValue::new("error.type", code)),
        ];
        attributes.extend(others.into_iter().flatten());

        let is_remote = self.via == Via::Door && self.request.kind != Kind::Exec;
        let kind = if is_remote { SpanKind::Client } else { SpanKind::Internal };
        let mut builder = tracer.span_builder(name).with_kind(kind).with_start_time(arrival);
        builder.attributes = Some(attributes);
        let parent = task::current().map(|task| task.trace.lock().clone()).unwrap_or_default();
        let mut span = tracer.build_with_context(builder, &parent);
        if denial.is_some() {
            span.set_status(Status::error(""));
        }
        Some(CallSpan(Box::new(span)))
    }

    /// Adds what the conventions say of this kind of call, and gives the span's name.
    fn describe(&self, attributes: &mut Vec<KeyValue>) -> String {
        let (name, args) = (self.name, self.request.args);
        let named = |key: &'static str, name: &str| KeyValue::new(key, name.to_owned());
        let operation = |operation: &'static str| KeyValue::new("gen_ai.operation.name", operation);
        let method = |method: &'static str| KeyValue::new("mcp.method.name", method);
        match self.request.kind {
            Kind::Tool if self.via == Via::Door => {
                attributes.extend([operation("execute_tool"), named("gen_ai.tool.name", name)]);
                attributes.push(method("tools/call"));
                ["tools/call ", name].concat()
            }
            Kind::Tool | Kind::Exec | Kind::Change => {
                attributes.extend([operation("execute_tool"), named("gen_ai.tool.name", name)]);
                ["execute_tool ", name].concat()
            }
            Kind::Spawn => {
                attributes.push(operation("invoke_agent"));
                ["invoke_agent ", name].concat()
            }
            Kind::Model => {
                let verb = match Endpoint::of(args) {
                    Endpoint::Embeddings => "embeddings",
                    _ => "chat",
                };
                attributes.extend([operation(verb), named("gen_ai.request.model", name)]);
                let provider = self.model.map(|model| match model.address.provider {
                    ModelProvider::OpenAi => "openai",
                    ModelProvider::Anthropic => "anthropic",
                    ModelProvider::Azure => "azure.ai.openai",
                });
                attributes.extend(provider.map(|it| KeyValue::new("gen_ai.provider.name", it)));
                [verb, " ", name].concat()
            }
            Kind::Prompt if args.get("complete").is_none() => {
                attributes.extend([method("prompts/get"), named("gen_ai.prompt.name", name)]);
                ["prompts/get ", name].concat()
            }
            // A resource's name is its address, which is an argument.
            Kind::Prompt | Kind::Resource => {
                let verb = match (args.get("complete"), args.get("subscribe")) {
                    (Some(_), _) => "completion/complete",
                    (_, Some(_)) => "resources/subscribe",
                    _ => "resources/read",
                };
                attributes.push(method(verb));
                verb.into()
            }
            Kind::Http => {
                let (verb, host) = name.split_once(' ').unwrap_or((name, ""));
                attributes
                    .extend([named("http.request.method", verb), named("server.address", host)]);
                verb.into()
            }
        }
    }
}

impl CallSpan {
    /// Names this span to whoever takes the call further.
    pub(crate) fn as_parent(&self) -> Option<String> {
        let it = Some(self.0.span_context()).filter(|it| it.is_valid())?;
        Some(format!("00-{}-{}-{:02x}", it.trace_id(), it.span_id(), u8::from(it.is_sampled())))
    }

    pub(crate) fn note_outcome(&mut self, outcome: &Outcome) {
        let fact = |name: &str| outcome.detail.get(name);
        let (status, usage) = (fact("status").and_then(Value::as_i64), fact("usage"));
        let tokens = TOKEN_COUNTS.map(|(name, key)| Some((key, usage?[name].as_i64()?)));
        let counts = tokens.into_iter().chain([status.map(|it| ("http.response.status_code", it))]);
        self.0.set_attributes(counts.flatten().map(|(key, count)| KeyValue::new(key, count)));
        let cost = fact("cost").and_then(Value::as_f64);
        self.0.set_attributes(cost.map(|cost| KeyValue::new("doorward.cost", cost)));

        let said = fact("outcome").and_then(Value::as_str).filter(|it| *it != "pending");
        let is_tools_own = outcome.output.as_ref().is_some_and(|it| it["isError"] == true);
        let error = match status.filter(|status| *status >= 400) {
            Some(status) => Some(status.to_string()),
            None if is_tools_own => Some("tool_error".into()),
            None => said.or(outcome.error.as_ref().map(|_| "failed")).map(str::to_owned),
        };
        if let Some(error) = error.filter(|it| it != "succeeded") {
            self.0.set_attribute(KeyValue::new("error.type", error));
            self.0.set_status(Status::error(""));
        }
    }

    pub(crate) fn note_withholding(&mut self, recorded: &Recorded) {
        let rule = recorded.denial.as_ref().and_then(|denial| denial.rule.clone());
        self.0.set_attributes(rule.map(|rule| KeyValue::new("doorward.withheld_by", rule)));
    }
}
