//! The places in the providers' formats that are not masked as ordinary text.
//!
//! A place is a path from the root of a request, an answer or an event. `*` is any item of a list,
//! `a|b` is either key, and `key:t` holds only where the value's `type`, or else its `role`, is `t`.

use std::cell::LazyCell;

use doorward_value::Value;
use foldhash::HashMap;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Treatment {
    /// An id, a fixed word, ciphertext or media, in which a match would be chance and a mask damage.
    Opaque,
    /// A block that the provider refuses if one byte has changed, provided that it has a signature.
    Signed,
    /// The address of media, which may be signed, or the media itself.
    Link,
    /// What the provider needs to reach a remote tool that the policy grants.
    ToolAccess,
    /// What a model asks of a tool.
    Arguments,
    /// The same, as JSON inside a string.
    JsonArguments,
}

pub(super) type Table = &'static [(&'static str, Treatment)];

/// The places of one format.
pub(super) struct Places {
    /// For each step of each place, the types that it takes, or none for any.
    paths: Vec<(Vec<Vec<String>>, Treatment)>,
    /// At each depth, the places that a key leads on to, as bits.
    by_key: Vec<HashMap<String, u128>>,
}

/// Where a walk stands: how deep it is, and which places it may still reach.
#[derive(Clone, Copy)]
pub(super) struct WalkPosition {
    places: &'static Places,
    depth: usize,
    reachable: u128,
}

impl Places {
    pub fn new(tables: &[(&str, Table)]) -> Self {
        let alternatives = |text: &str| -> Vec<String> {
            text.split('|').filter(|it| !it.is_empty()).map(Into::into).collect()
        };
        let (mut paths, mut by_key) = (Vec::new(), Vec::<HashMap<_, _>>::new());
        for (root, (path, treatment)) in
            tables.iter().flat_map(|(root, table)| table.iter().map(move |it| (root, it)))
        {
            assert!(paths.len() < u128::BITS as usize);
            let path = format!("{root}{}{path}", if path.starts_with(':') { "" } else { "/" });
            let steps = path.split('/').enumerate().map(|(depth, step)| {
                let (keys, types) = step.split_once(':').unwrap_or((step, ""));
                by_key.resize_with(by_key.len().max(depth + 1), HashMap::default);
                for key in alternatives(keys) {
                    *by_key[depth].entry(key).or_default() |= 1 << paths.len();
                }
                alternatives(types)
            });
            let steps = steps.collect();
            paths.push((steps, *treatment));
        }
        Self { paths, by_key }
    }
}

impl WalkPosition {
    /// The key by which a walk enters the root.
    pub const ROOT: &str = "$";

    /// Before the root of a request, an answer or an event.
    pub fn before(places: &'static Places) -> Self {
        Self { places, depth: 0, reachable: u128::MAX }
    }

    /// The position at `value`, which stands under `key`, and its treatment if it has one.
    pub fn enter(self, key: &str, value: &Value) -> (Self, Option<Treatment>) {
        let keys = self.places.by_key.get(self.depth).filter(|_| self.reachable != 0);
        let mut untried = self.reachable & keys.and_then(|it| it.get(key)).unwrap_or(&0);
        let (mut reachable, mut treatment) = (0, None);
        let kind = LazyCell::new(|| value.get("type").or_else(|| value.get("role"))?.as_str());
        while untried != 0 {
            let number = untried.trailing_zeros();
            untried &= untried - 1;
            let (steps, its) = &self.places.paths[number as usize];
            let types = &steps[self.depth];
            if types.is_empty() || kind.is_some_and(|kind| types.iter().any(|it| it == kind)) {
                match steps.len() == self.depth + 1 {
                    true => treatment = Some(*its),
                    false => reachable |= 1 << number,
                }
            }
        }
        (Self { depth: self.depth + 1, reachable, ..self }, treatment)
    }
}
