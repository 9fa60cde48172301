//! The addresses by which one page leads to another.

use axum::http::Uri;
use doorward_ledger::{Event, EventType};
use doorward_value::Value;
use serde::Deserialize;

use super::{calls, session};

pub(super) struct PageLink {
    pub(super) words: String,
    pub(super) to: String,
}

/// `path` with those of the parameters that are not blank.
pub(super) fn to<'a>(
    path: &str,
    parameters: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> String {
    let given: Vec<_> = parameters.into_iter().filter(|(_, value)| !value.is_empty()).collect();
    let query = serde_urlencoded::to_string(given).unwrap_or_default();
    if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
}

/// The calls in which `name` is `value`.
pub(super) fn calls_with(name: &str, value: impl AsRef<str>) -> String {
    to(calls::PATH, [(name, value.as_ref())])
}

/// Calls of `person` in `team` that meet `condition`. Whoever reads those runs may ask for them.
pub(super) fn calls_where(
    condition: &str,
    person: &str,
    team: Option<&str>,
    verdict: &str,
) -> String {
    let team = team.unwrap_or_default();
    to(
        calls::PATH,
        [("where", condition), ("verdict", verdict), ("person", person), ("team", team)],
    )
}

/// The rule `name`, in the policy that was in force at the event `seq`.
pub(super) fn rule(seq: u64, name: &str) -> String {
    to(&format!("/console/events/{seq}/rule"), [("name", name)])
}

/// The approvals and mandates that `event` names and, if the visitor `reads_policy`, its rule.
pub(super) fn from_event(event: &Event, reads_policy: bool) -> Vec<PageLink> {
    let items = |name| event.detail.get(name).and_then(Value::as_array).into_iter().flatten();
    let link = |words: &str, to| PageLink { words: words.to_owned(), to };
    let observed = event.detail.get("observed").and_then(|it| it["rule"].as_str());
    let rules = event.rule.as_deref().into_iter().chain(observed);
    let rules = rules.chain(items("tags").filter_map(Value::as_str)).filter(|_| reads_policy);
    let first = event.text("approval");
    let others = items("forRun").filter_map(Value::as_str).filter(|&id| Some(id) != first);
    let mandates = items("mandates").filter_map(|it| it["id"].as_str());
    let call =
        event.run.zip(event.detail.get("call").filter(|_| event.r#type == EventType::Result));
    let mut links = Vec::new();
    links.extend(call.map(|(run, n)| link("The call", format!("/console/runs/{run}/event?n={n}"))));
    links.extend(rules.map(|name| link(&format!("The rule {name}"), rule(event.seq, name))));
    for id in first.into_iter().chain(others) {
        links.push(link("The approval", format!("/console/approvals/{id}")));
    }
    for id in event.text("mandate").into_iter().chain(mandates) {
        links.push(link("The mandate", format!("/console/mandates/{id}")));
    }
    links
}

/// The list that the link to `page` came from, with its search.
pub(super) fn way_back(page: &Uri) -> Option<String> {
    #[derive(Deserialize)]
    struct LinkOrigin {
        back: String,
    }
    let LinkOrigin { back } = serde_urlencoded::from_str(page.query()?).ok()?;
    (session::within_console(&back) == back).then_some(back)
}
