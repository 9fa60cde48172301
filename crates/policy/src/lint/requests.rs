//! HTTP requests: hosts that nobody can reach, and rules that read what no request has.

use super::{LintCheck, LintedRole, LintedRule, Linter, listed, patterns_meet};
use crate::file::WrittenSandbox;
use crate::http::MEMBERS;
use crate::http::pattern::RequestPattern;
use crate::syntax::mistake::quoted;

/// The members of those arguments whose shape is fixed.
const SHAPES: [(&str, &[&str]); 2] =
    [("git", &["service", "updates", "options"]), ("graphql", &["type", "fields"])];

pub(super) fn expand(written: &[String]) -> Vec<RequestPattern> {
    written.iter().flat_map(|text| RequestPattern::expand(text).unwrap_or_default()).collect()
}

fn meet(a: &RequestPattern, b: &RequestPattern) -> bool {
    let method = |it: &RequestPattern| it.method.replace("HEAD", "GET");
    let paths_meet = |a: &str, b: &str| patterns_meet(a, b) || patterns_meet(&format!("{a}/"), b);
    patterns_meet(&method(a), &method(b))
        && patterns_meet(&a.host, &b.host)
        && (paths_meet(&a.loose_path, &b.loose_path) || paths_meet(&b.loose_path, &a.loose_path))
}

impl Linter<'_> {
    /// Whether one of `roles`, their commands or a server can make a request that `covered` names.
    pub(super) fn can_request(&self, roles: &[String], covered: &[String]) -> bool {
        let covered = expand(covered);
        let of_roles = self.roles_among(roles).map(|role| role.written.http.as_slice());
        let sections = self.files.iter().flat_map(|(file, _)| {
            let of_agents = file.agents.values().map(|agent| &agent.exec);
            let of_servers = file.servers.values().map(|server| &server.sandbox);
            of_agents.chain(of_servers).chain([&file.exec]).flatten()
        });
        let granted = of_roles.chain(sections.map(|it: &WrittenSandbox| it.http.as_slice()));
        !covered.is_empty() && self.roles_among(roles).any(|role| role.is_observed)
            || granted.flat_map(expand).any(|grant| covered.iter().any(|it| meet(&grant, it)))
    }

    pub(super) fn check_requests(&mut self) {
        let mut found = Vec::new();
        for (file, tree) in self.files {
            for name in file.hosts.keys().filter(|it| !self.can_request(&[], &[format!("* {it}")]))
            {
                let mistake = tree.root().at("hosts").key(name);
                let mistake =
                    mistake.mistake(format!("nothing is granted a request to {}", quoted(name)));
                let help = format!("list one under a role's `http`, such as `GET {name}/*`");
                found.push((LintCheck::NeverFires, mistake.help(help)));
            }
        }
        for rule in self.rules.iter().filter(|rule| rule.is_only_about_requests()) {
            let paths = rule.when.iter().flat_map(|when| when.survey().paths);
            for path in paths.filter(|path| path[0] == "args") {
                let shape = SHAPES.iter().find(|(name, _)| path.get(1) == Some(name));
                let (field, known) = match shape {
                    Some((_, members)) => (path.get(2), *members),
                    None => (path.get(1), &MEMBERS[..]),
                };
                let Some(field) = field.filter(|field| !known.contains(field)) else { continue };
                let why = format!("no request has `{}`", path.join("."));
                let help = match crate::syntax::mistake::nearest(field, known.iter().copied()) {
                    Some(meant) => format!("did you mean `{meant}`?"),
                    None => "what a request sends is under `args.body` or `args.query`".to_owned(),
                };
                found.push((LintCheck::UnknownField, rule.spot.at("when").mistake(why).help(help)));
            }
        }
        self.found.extend(found);
    }
}

impl LintedRole<'_> {
    /// Its grants that can carry data to a host of the agent's choice, or to a service that keeps it.
    pub(super) fn outgoing_requests(&self) -> impl Iterator<Item = &String> {
        self.written.http.iter().filter(|text| !text.starts_with('@')).filter(|text| {
            let sends = |it: &RequestPattern| it.method != "GET" || it.host.contains('*');
            expand(std::slice::from_ref(text)).iter().any(sends)
        })
    }
}

impl LintedRule<'_> {
    /// Whether its `http` list covers all that `others` names.
    pub(super) fn covers_requests(&self, others: &[String]) -> bool {
        let own = expand(listed(&self.written.http));
        expand(others).iter().all(|other| own.iter().any(|it| it.contains(other)))
    }

    fn is_only_about_requests(&self) -> bool {
        let names_others = super::rules::LISTS.iter().any(|it| (it.rule)(self.written).is_some());
        self.written.http.is_some() && self.written.exec.is_none() && !names_others
    }
}
