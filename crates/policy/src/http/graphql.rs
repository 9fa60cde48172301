//! What a GraphQL request asks for. Reading and writing both use POST, so only this tells them apart.

use std::collections::{BTreeSet, HashMap};

use apollo_parser::Parser;
use apollo_parser::cst::{Definition, Name, OperationDefinition, Selection, SelectionSet};
use doorward_value::{Map, Value, json};
use indexmap::IndexSet;

use super::arguments::HttpRequest;
use super::body::{self, BodyReading};

/// From the mildest to the strictest.
const TYPES: [&str; 3] = ["query", "subscription", "mutation"];
/// These name an operation that the server has stored, in place of its text.
const STORED: [&str; 4] = ["documentId", "doc_id", "queryId", "query_id"];
const MAX_DEPTH: usize = 64;
const MAX_TOKENS: usize = 50_000;
const MAX_BATCH: usize = 100;

pub(super) enum GraphqlReading {
    Absent,
    Operation(Value),
    Unread,
}

/// A batch has the strictest type of its operations, and the fields of all.
#[derive(Default)]
struct Operations {
    strictest: usize,
    fields: IndexSet<String>,
}

pub(super) fn read(
    request: &HttpRequest,
    loose_path: &str,
    query: Option<&Map>,
    content: &BodyReading,
) -> GraphqlReading {
    let is_document = body::media_type(request) == "application/graphql";
    let is_endpoint = is_document || loose_path.contains("graphql") || loose_path.ends_with("/gql");
    let document = content.text().filter(|_| is_document).map(|text| json!({"query": text}));
    let body = document.as_ref().or(content.value.as_ref());
    let Some(query) = query.filter(|_| body.is_some() || content.is_empty) else {
        let is_possible = is_endpoint || request.query.contains("query");
        return if is_possible { GraphqlReading::Unread } else { GraphqlReading::Absent };
    };
    let in_body = match body {
        Some(Value::Array(batch)) => batch.as_slice(),
        single => single.map(std::slice::from_ref).unwrap_or_default(),
    };
    let parts = || in_body.iter().filter_map(Value::as_object).chain([query]);
    let texts = |part| members(part, "query");
    let may_be_document = |text: &Value| text.to_string().contains('{') && !text.is_object();
    if parts().any(is_stored) {
        return GraphqlReading::Unread;
    }
    if !parts().flat_map(texts).any(|text| is_endpoint || may_be_document(text)) {
        let has_content = body.is_some() || !query.is_empty();
        return if is_endpoint && has_content {
            GraphqlReading::Unread
        } else {
            GraphqlReading::Absent
        };
    }
    // Servers differ in whether the URL or the body wins, so where both speak, every operation counts.
    let is_mixed = body.is_some()
        && ["query", "operationName"].iter().any(|it| members(query, it).count() > 0);
    let mut all = Operations::default();
    let read = parts().enumerate().try_for_each(|(count, part)| {
        let chosen = part.get("operationName").and_then(Value::as_str).filter(|_| !is_mixed);
        let has_no_text = !std::ptr::eq(part, query) && texts(part).count() == 0 && !is_mixed;
        (count <= MAX_BATCH && !has_no_text).then_some(())?;
        texts(part).try_for_each(|text| all.add(text.as_str()?, chosen))
    });
    read.map_or(GraphqlReading::Unread, |()| {
        let fields: Vec<_> = all.fields.into_iter().collect();
        GraphqlReading::Operation(json!({"type": TYPES[all.strictest], "fields": fields}))
    })
}

/// Some servers ignore a key's case.
fn members<'a>(part: &'a Map, name: &'a str) -> impl Iterator<Item = &'a Value> {
    part.iter().filter(move |(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
}

/// Apollo's clients send a hash beside the text, and servers check that the two agree.
fn is_stored(part: &Map) -> bool {
    let has_hash =
        part.get("extensions").is_some_and(|it| it.to_string().contains("persistedQuery"));
    has_hash && part.get("query").is_none_or(|text| !text.is_string())
        || STORED.iter().any(|name| part.contains_key(name))
            && ["query", "variables"].iter().any(|name| part.contains_key(name))
}

impl Operations {
    /// Takes in the operation that is `chosen` or, if none has that name, all of them.
    fn add(&mut self, text: &str, chosen: Option<&str>) -> Option<()> {
        let tree = Parser::new(text).recursion_limit(MAX_DEPTH).token_limit(MAX_TOKENS).parse();
        (tree.errors().len() == 0).then_some(())?;
        let (mut operations, mut fragments) = (Vec::new(), HashMap::new());
        for definition in tree.document().definitions() {
            match definition {
                Definition::OperationDefinition(operation) => operations.push(operation),
                Definition::FragmentDefinition(fragment) => {
                    let name = spelling(fragment.fragment_name()?.name())?;
                    fragments.insert(name, fragment.selection_set()?).is_none().then_some(())?;
                }
                _ => return None,
            }
        }
        let is_chosen =
            |it: &OperationDefinition| chosen.is_some() && spelling(it.name()).as_deref() == chosen;
        if operations.iter().any(is_chosen) {
            operations.retain(is_chosen);
        }
        operations.first()?;
        let mut visited = BTreeSet::new();
        for operation in operations {
            let rank = operation.operation_type().map_or(0, |it| {
                usize::from(it.subscription_token().is_some())
                    + 2 * usize::from(it.mutation_token().is_some())
            });
            self.strictest = self.strictest.max(rank);
            self.add_fields(operation.selection_set()?, &fragments, &mut visited)?;
        }
        Some(())
    }

    /// The outermost fields by their real names, whatever aliases and fragments they hide behind.
    fn add_fields(
        &mut self,
        outermost: SelectionSet,
        fragments: &HashMap<String, SelectionSet>,
        visited: &mut BTreeSet<String>,
    ) -> Option<()> {
        let mut waiting = vec![outermost];
        while let Some(set) = waiting.pop() {
            for selection in set.selections() {
                match selection {
                    Selection::Field(field) => drop(self.fields.insert(spelling(field.name())?)),
                    Selection::InlineFragment(inline) => waiting.push(inline.selection_set()?),
                    Selection::FragmentSpread(spread) => {
                        let name = spelling(spread.fragment_name()?.name())?;
                        let set = fragments.get(&name)?;
                        waiting.extend(visited.insert(name).then(|| set.clone()));
                    }
                }
            }
        }
        Some(())
    }
}

fn spelling(name: Option<Name>) -> Option<String> {
    name.map(|name| name.text().to_string())
}
