//! Rules that no call can set off, and rules that another makes pointless.

use std::hash::BuildHasher;

use super::{GrantList, LintCheck, LintedRule, Linter, listed, names_meet, patterns_meet};
use crate::data::index::{Index, Indexed};
use crate::data::name::{Name, glob};
use crate::data::number::ExactNumber;
use crate::file::{RuleAction, TextOr, WrittenRule};
use crate::rules::command::{self, FURTHER_ARGUMENTS};
use crate::shell::{READ, WRITE, is_wrapper};
use crate::syntax::mistake::{Mistake, listing, nearest, quoted};

/// A key that lists names, in a rule and in a role.
pub(super) struct NameListKey {
    key: &'static str,
    pub rule: fn(&WrittenRule) -> &Option<Vec<String>>,
    role: GrantList,
}

pub(super) const LISTS: [NameListKey; 5] = [
    NameListKey { key: "tools", rule: |it| &it.tools, role: |it| &it.tools },
    NameListKey { key: "models", rule: |it| &it.models, role: |it| &it.models },
    NameListKey { key: "spawn", rule: |it| &it.spawn, role: |it| &it.spawn },
    NameListKey { key: "resources", rule: |it| &it.resources, role: |it| &it.resources },
    NameListKey { key: "prompts", rule: |it| &it.prompts, role: |it| &it.prompts },
];

impl Linter<'_> {
    pub(super) fn check_rules(&mut self) {
        let mut found = Vec::new();
        let index = Index::new(self.rules.iter().enumerate().collect());
        let hashes: Vec<_> = self.rules.iter().map(RuleHashes::of).collect();
        for &(place, rule) in index.all() {
            if let Some(mistake) = self.never_fires(rule) {
                found.push((LintCheck::NeverFires, mistake));
                continue;
            }
            found.extend(self.likely_typos(rule).into_iter().map(|it| (LintCheck::NeverFires, it)));
            // Of two that say the same, the later one is the spare.
            let is_shadow = |&&(other_place, other): &&(usize, &LintedRule)| {
                other_place != place
                    && hashes[other_place].may_shadow(&hashes[place])
                    && other.shadows(rule)
                    && (other_place < place || !rule.shadows(other))
            };
            let shadow = match rule.tools().first() {
                Some(tool) => index.candidates(Name::versioned(tool).bare).find(is_shadow),
                None => index.all().iter().find(is_shadow),
            };
            found.extend(shadow.map(|(_, other)| (LintCheck::Shadowed, shadowed(rule, other))));
        }
        for (file, tree) in self.files {
            for (written, spot) in file.separate.iter().zip(tree.root().at("separate").items()) {
                let acts = |role: &&String| {
                    let role = std::slice::from_ref(*role);
                    let can_call = |tool: &str| self.can_call(role, |it| &it.tools, tool);
                    written
                        .tools
                        .as_ref()
                        .map_or(can_call("*"), |it| it.iter().any(|it| can_call(it)))
                };
                if written.roles.iter().filter(acts).count() < 2 {
                    let why = "this separation can never fire: fewer than two of its roles are granted its tools";
                    found.push((LintCheck::NeverFires, spot.mistake(why)));
                }
            }
        }
        self.found.extend(found);
    }

    fn never_fires(&self, rule: &LintedRule) -> Option<Mistake> {
        let LintedRule { written, spot, when } = rule;
        let because = |key, why: &str| {
            spot.at(key)
                .mistake(format!("the rule {} can never fire: {why}", quoted(&written.name)))
        };
        let roles = listed(&written.roles);
        if !roles.is_empty() && !self.roles_among(roles).any(|role| role.has_agent) {
            return Some(because("roles", "no agent has any of its roles"));
        }
        if when.as_ref().is_some_and(|when| when.never_holds()) {
            return Some(because("when", "its condition is false for every call"));
        }
        let mut named = LISTS.iter().flat_map(|list| {
            listed((list.rule)(written)).iter().map(move |name| (list, name.as_str()))
        });
        let can_call_tool = |tool: &str| self.can_call(roles, |role| &role.tools, tool);
        let is_reached = rule.tools().into_iter().any(can_call_tool)
            || named.clone().any(|(list, name)| self.can_call(roles, list.role, name))
            || listed(&written.exec).iter().any(|command| self.can_run(roles, command))
            || self.can_request(roles, listed(&written.http));
        if !is_reached {
            let whose = if roles.is_empty() { "no role" } else { "none of its roles" };
            let Some((list, name)) = named.next() else {
                let key = if written.http.is_some() { "http" } else { "exec" };
                return Some(because(key, &format!("{whose} is granted a call that it covers")));
            };
            let names = listing(listed((list.rule)(written)));
            let mistake = because(list.key, &format!("{whose} is granted {names}"));
            return Some(match self.likely_intended(roles, list, name) {
                Some(meant) => mistake.suggest(name, [meant]),
                None => mistake,
            });
        }
        let only_tools = written.exec.is_none()
            && written.http.is_none()
            && named.all(|(list, _)| list.key == "tools");
        let asked = when.as_ref().filter(|_| only_tools)?.tools()?;
        let is_covered = |tool: &&str| {
            can_call_tool(tool) && rule.tools().iter().any(|listed| names_meet(listed, tool))
        };
        let why = format!("it sees no call of {}, which its condition asks for", listing(&asked));
        (!asked.iter().any(is_covered)).then(|| because("when", &why))
    }

    /// Names in a rule's lists that nobody is granted, and that look like one that somebody is.
    fn likely_typos(&self, rule: &LintedRule) -> Vec<Mistake> {
        let roles = listed(&rule.written.roles);
        let mut slips = Vec::new();
        for list in &LISTS {
            let names = listed((list.rule)(rule.written));
            for (name, spot) in names.iter().zip(rule.spot.at(list.key).items()) {
                if !self.can_call(roles, list.role, name)
                    && let Some(meant) = self.likely_intended(roles, list, name)
                    && !names.iter().any(|listed| names_meet(listed, meant))
                {
                    let why = format!("no role that this rule covers is granted {}", quoted(name));
                    slips.push(spot.mistake(why).help(format!("did you mean `{meant}`?")));
                }
            }
        }
        slips
    }

    fn likely_intended(&self, roles: &[String], list: &NameListKey, name: &str) -> Option<&str> {
        let granted = self.roles_among(roles).flat_map(|role| (list.role)(role.written));
        nearest(name, granted.map(String::as_str))
    }

    fn can_run(&self, roles: &[String], command: &TextOr<Vec<String>>) -> bool {
        let covered = WrittenCommand::of_rule(command);
        self.roles_among(roles).any(|role| {
            role.is_observed
                || role.written.exec.iter().any(|it| WrittenCommand::new(it).may_run(&covered))
                || matches!(covered.program, READ | WRITE)
                    && self.tools().any(|(_, it)| !it.reads.is_empty() || !it.writes.is_empty())
        })
    }
}

impl Indexed for (usize, &LintedRule<'_>) {
    fn names(&self) -> Option<Vec<&str>> {
        Some(self.1.tools().into_iter().map(|tool| Name::versioned(tool).bare).collect())
    }
}

/// Hashes of a rule's pattern and terms, which settle most pairs of rules at once.
struct RuleHashes {
    own: Vec<u64>,
    /// A rule that it shadows has one of these.
    needed: Option<Vec<u64>>,
}

impl RuleHashes {
    fn of(rule: &LintedRule) -> Self {
        let hasher = foldhash::fast::FixedState::default();
        let hashed = |keys: Vec<String>| keys.iter().map(|it| hasher.hash_one(it)).collect();
        let (pattern, when) = (rule.pattern().map(|it| hasher.hash_one(it)), rule.when.as_ref());
        let mut own: Vec<_> = when.map(|it| hashed(it.term_keys())).unwrap_or_default();
        own.extend(pattern);
        let needed = pattern.map(|it| vec![it]).or_else(|| when?.needed_term_keys().map(hashed));
        Self { own, needed }
    }

    fn may_shadow(&self, other: &Self) -> bool {
        self.needed.as_ref().is_none_or(|needed| needed.iter().any(|it| other.own.contains(it)))
    }
}

fn shadowed(rule: &LintedRule, other: &LintedRule) -> Mistake {
    let (name, other_name) = (quoted(&rule.written.name), quoted(&other.written.name));
    let how = match other.written.limit {
        Some(_) => "is at least as tight, on the same total",
        None => "denies every call that it matches",
    };
    let mistake =
        rule.spot.at("name").mistake(format!("the rule {name} is shadowed: {other_name} {how}"));
    mistake.help(format!("{other_name} is at {}:{}", other.spot.file, other.spot.line()))
}

impl LintedRule<'_> {
    /// Whether its pattern is a regex, and one text for all spellings.
    fn pattern(&self) -> Option<(bool, String)> {
        self.written.matches.as_ref().map(|pattern| match pattern {
            TextOr::Text(literal) => (false, literal.to_ascii_lowercase()),
            TextOr::Long(long) => (true, long.regex.clone()),
        })
    }

    /// Whether `other` can change no verdict while this rule stands.
    fn shadows(&self, other: &Self) -> bool {
        let (this, that) = (self.written, other.written);
        let outweighs = match (&this.limit, &that.limit) {
            (Some(a), Some(b)) => {
                (&a.sum, a.per, &a.by) == (&b.sum, b.per, &b.by)
                    && ExactNumber::parse(&a.max) <= ExactNumber::parse(&b.max)
            }
            // An audit rule tags a call that is denied, too.
            _ => this.action == Some(RuleAction::Deny) && that.action != Some(RuleAction::Audit),
        };
        let covers = |outer: &str, inner: &str| {
            let (outer, inner) = (Name::versioned(outer), Name::versioned(inner));
            glob(outer.bare, inner.bare)
                && outer.version.is_none_or(|it| inner.version.is_some_and(|inner| glob(it, inner)))
        };
        let covers_list = |list: &NameListKey| {
            let outer = listed((list.rule)(this));
            listed((list.rule)(that)).iter().all(|inner| outer.iter().any(|it| covers(it, inner)))
        };
        let covers_command = |inner| {
            let inner = WrittenCommand::of_rule(inner);
            listed(&this.exec).iter().any(|outer| WrittenCommand::of_rule(outer).contains(&inner))
        };
        let has_role = |role| listed(&this.roles).contains(role);
        outweighs
            && self.is_enforced()
            && other.tools().iter().all(|inner| self.tools().iter().any(|it| covers(it, inner)))
            && LISTS[1..].iter().all(covers_list)
            && listed(&that.exec).iter().all(covers_command)
            && self.covers_requests(listed(&that.http))
            && (this.roles.is_none()
                || that.roles.as_ref().is_some_and(|it| it.iter().all(has_role)))
            && (this.matches.is_none() || self.pattern() == other.pattern())
            && self.when.as_ref().is_none_or(|when| {
                other.when.as_ref().is_some_and(|narrower| narrower.implies(when))
            })
    }
}

/// A command as it is written, with its program's folder left out.
pub(super) struct WrittenCommand<'a> {
    pub program: &'a str,
    pub arguments: &'a [String],
    pub is_open: bool,
}

impl<'a> WrittenCommand<'a> {
    pub fn new(words: &'a [String]) -> Self {
        let is_open = words.last().is_some_and(|last| last == FURTHER_ARGUMENTS);
        let fixed = &words[..words.len() - usize::from(is_open)];
        let program = fixed.first().map_or("", |it| command::file_name(it));
        Self { program, arguments: fixed.get(1..).unwrap_or_default(), is_open }
    }

    pub fn of_rule(command: &'a TextOr<Vec<String>>) -> Self {
        match command {
            TextOr::Text(program) => {
                Self { is_open: true, ..Self::new(std::slice::from_ref(program)) }
            }
            TextOr::Long(words) => Self::new(words),
        }
    }

    fn takes(&self, other: &Self) -> bool {
        if self.is_open {
            other.arguments.starts_with(self.arguments)
        } else {
            other.arguments == self.arguments
        }
    }

    /// Whether a command that this grants may be, or run, one that the rule's `other` covers.
    fn may_run(&self, other: &Self) -> bool {
        // A rule reads past options.
        let has_options = |it: &Self| it.arguments.iter().any(|word| word.starts_with('-'));
        let may_fit =
            self.takes(other) || other.takes(self) || has_options(self) || has_options(other);
        is_wrapper(self.program) && self.program != "git"
            || patterns_meet(self.program, other.program) && may_fit
    }

    pub fn contains(&self, other: &Self) -> bool {
        glob(self.program, other.program) && self.takes(other) && (self.is_open || !other.is_open)
    }
}
