//! Rules of any format filed by name, so that a call pays only for those that can apply to it.

use foldhash::HashMap;

/// A rule that may know which names it can apply to.
pub(crate) trait Filed {
    /// `None` if it has to be asked about every call.
    fn names(&self) -> Option<Vec<&str>>;
}

#[derive(Debug)]
pub(crate) struct Index<T> {
    rules: Vec<T>,
    by_name: HashMap<Box<str>, Vec<usize>>,
    general: Vec<usize>,
}

impl<T: Filed> Index<T> {
    pub fn new(rules: Vec<T>) -> Self {
        let mut by_name = HashMap::<Box<str>, Vec<usize>>::default();
        let mut general = Vec::new();
        for (position, rule) in rules.iter().enumerate() {
            let Some(names) = rule.names() else {
                general.push(position);
                continue;
            };
            for name in names {
                let filed = by_name.entry(name.into()).or_default();
                if filed.last() != Some(&position) {
                    filed.push(position);
                }
            }
        }
        Self { rules, by_name, general }
    }

    pub fn all(&self) -> &[T] {
        &self.rules
    }

    /// The rules that may apply to `name`, in the order in which they were given.
    pub fn candidates<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a T> + use<'a, T> {
        let mut named = self.by_name.get(name).map_or(&[][..], Vec::as_slice);
        let mut general = self.general.as_slice();
        std::iter::from_fn(move || {
            let named_is_next =
                general.first().is_none_or(|g| named.first().is_some_and(|n| n < g));
            let next = if named_is_next { &mut named } else { &mut general };
            next.split_off_first().map(|position| &self.rules[*position])
        })
    }
}
