//! The suggested policy's text.

use std::collections::{BTreeMap, BTreeSet};

use super::{Evidence, RoleUsage, Suggestion, calls, yaml};
use crate::mandate;
use crate::policy::include::ParsedFiles;
use crate::syntax::yaml::Spot;

/// The sections that are written anew or left behind. All others are copied.
const REPLACED: [&str; 7] = ["roles", "agents", "tools", "rules", "separate", "include", "tests"];

impl Evidence<'_> {
    pub fn suggest(&self) -> Suggestion {
        let ParsedFiles { files, documents, .. } = ParsedFiles::of(self.active.sources());
        // A file in another format has no section that could be copied.
        let roots = files.iter().map(|(_, tree)| tree.root());
        let roots: Vec<_> = roots.filter(|root| !mandate::is_mandate_policy(*root)).collect();
        let entries = |section: &str| -> BTreeMap<&str, Spot> {
            let sections = roots.iter().filter_map(|root| root.get(section));
            sections.flat_map(|spot| spot.keys().map(move |name| (name, spot.at(name)))).collect()
        };
        let warnings = self.warnings(documents.len(), &entries("tools"));

        let mut out = vec![format!(
            "# A least-privilege policy, from {} that were allowed.",
            calls(self.calls)
        )];
        out.extend(self.period.map(|(first, last)| {
            let [first, last] = [first, last].map(|time| time.format("%Y-%m-%d %H:%M:%SZ"));
            format!("# They were made from {first} to {last}.")
        }));
        out.push("# It grants what agents did, right or wrong. Read it, and try it with `doorward policy replay`.".into());
        out.extend(warnings.iter().map(|warning| format!("#\n# {warning}")));

        section(&mut out, "roles", self.roles(&entries("roles")));
        let agents = entries("agents").into_iter();
        let agents =
            agents.map(|(name, spot)| (name, yaml::copy_members(spot, |key| key != "mode")));
        let former = self.former_agents.iter().map(|(name, role)| {
            (name.as_str(), format!("{{role: {}}}  # not in the active policy", yaml::text(role)))
        });
        section(&mut out, "agents", agents.chain(former).map(member));
        section(&mut out, "rules", self.rules());
        let tools = entries("tools").into_iter().map(|(name, spot)| {
            let refuses = |key: &str| {
                matches!(key, "schema" | "risk")
                    || key == "approvers"
                        && ["shell", "reads", "writes"].iter().all(|it| spot.get(it).is_none())
            };
            (name, yaml::copy_members(spot, |key| !refuses(key)))
        });
        section(&mut out, "tools", tools.filter(|(_, entry)| entry != "{}").map(member));

        let names: BTreeSet<_> = roots.iter().flat_map(|root| root.keys()).collect();
        for name in names.into_iter().filter(|name| !REPLACED.contains(name)) {
            let spots = || roots.iter().filter_map(|root| root.get(name));
            let items =
                spots().flat_map(Spot::items).map(|item| format!("  - {}", yaml::copy(item)));
            let members = entries(name).into_iter().map(|(key, it)| member((key, yaml::copy(it))));
            let lines: Vec<_> = items.chain(members).collect();
            match spots().next().filter(|_| lines.is_empty()) {
                Some(spot) => out.push(format!("\n{name}: {}", yaml::copy(spot))),
                None => section(&mut out, name, lines),
            }
        }
        Suggestion { policy: out.join("\n") + "\n", calls: self.calls, warnings }
    }

    fn warnings(&self, documents: usize, tools: &BTreeMap<&str, Spot>) -> Vec<String> {
        let rules = self.active.rules.all().iter().map(|rule| yaml::text(&rule.name));
        let separations = self.active.separations.all().iter().map(|it| yaml::text(it.name()));
        let of_tools = tools.iter().flat_map(|(name, spot)| {
            let keys = ["schema", "risk"].into_iter().filter(|key| spot.get(key).is_some());
            keys.map(move |key| format!("the {key} of {}", yaml::text(name)))
        });
        let documents = (documents > 0).then(|| format!("AGT documents ({documents})"));
        let dropped: Vec<_> = rules.chain(separations).chain(of_tools).chain(documents).collect();
        let dropped = (!dropped.is_empty()).then(|| {
            format!(
                "The active policy's rules and other restrictions are not carried over. Copy those that you want to keep: {}.",
                dropped.join(", ")
            )
        });
        let left_out = self
            .left_out
            .iter()
            .map(|(why, &count)| format!("It would not allow {}: {why}.", calls(count)));
        dropped.into_iter().chain(left_out).collect()
    }

    /// Unused roles stay, with no grants, since agents and other sections name them.
    fn roles(&self, written: &BTreeMap<&str, Spot>) -> Vec<String> {
        let names: BTreeSet<_> =
            written.keys().copied().chain(self.roles.keys().map(|it| &**it)).collect();
        let (mut out, unused) = (Vec::new(), RoleUsage::default());
        for name in names {
            let role = self.roles.get(name).unwrap_or(&unused);
            let given = |key| written.get(name).and_then(|spot| spot.get(key));
            let mut lines = Vec::new();
            lines.extend(given("groups").map(|groups| match role.has_outsiders {
                true => format!("    # groups: {}  (others have used it too)", yaml::copy(groups)),
                false => format!("    groups: {}", yaml::copy(groups)),
            }));
            let kept = given("provider_tools").filter(|_| role.has_unseen_requests);
            let grant = |name: String, count| format!("      - {name}  # {}", calls(count));
            let mut lists: BTreeMap<&str, Vec<String>> = BTreeMap::new();
            for (key, names) in &role.names {
                lists
                    .entry(key)
                    .or_default()
                    .extend(names.iter().map(|(name, &count)| grant(yaml::text(name), count)));
            }
            lists.entry("provider_tools").or_default().extend(
                kept.into_iter().flat_map(Spot::items).map(|item| {
                    format!(
                        "      - {}  # kept, since some requests are not on record whole",
                        yaml::copy(item)
                    )
                }),
            );
            lists.entry("exec").or_default().extend(role.commands.grants().map(
                |(words, &count)| {
                    grant(yaml::list(words.iter().map(|word| yaml::text(word))), count)
                },
            ));
            for (key, items) in lists.into_iter().rev().filter(|(_, items)| !items.is_empty()) {
                lines.push(format!("    {key}:"));
                lines.extend(items);
            }
            let is_empty = lines.iter().all(|line| line.trim_start().starts_with('#'));
            out.push(format!(
                "  {}:{}  # {}",
                yaml::text(name),
                if is_empty { " {}" } else { "" },
                calls(role.calls)
            ));
            out.extend(lines);
        }
        out
    }

    fn rules(&self) -> Vec<String> {
        /// Keeps the file below the size that loads.
        const MAX_RULES: usize = 1000;
        let (mut out, mut taken) = (Vec::new(), BTreeSet::new());
        for (role, evidence) in &self.roles {
            for (tool, arguments) in &evidence.arguments {
                for bound in arguments.bounds().take(MAX_RULES - taken.len()) {
                    let stem = format!("usual_{tool}_{}", bound.argument);
                    let stem = stem.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
                    let mut names =
                        [stem.clone()].into_iter().chain((2..).map(|n| format!("{stem}_{n}")));
                    let name = names.find(|name| taken.insert(name.clone())).unwrap_or_default();
                    out.extend([
                        format!("  # {}", bound.evidence),
                        format!("  - name: {name}"),
                        format!("    roles: [{}]", yaml::text(role)),
                        format!("    tools: [{}]", yaml::text(tool)),
                        format!("    when: {}", yaml::line(&bound.when)),
                        "    action: deny".to_owned(),
                        format!("    message: {}", yaml::line(&bound.message)),
                    ]);
                }
            }
        }
        out
    }
}

fn member((name, value): (&str, String)) -> String {
    format!("  {}: {value}", yaml::text(name))
}

fn section(out: &mut Vec<String>, name: &str, lines: impl IntoIterator<Item = String>) {
    let mut lines = lines.into_iter().peekable();
    out.extend(lines.peek().map(|_| format!("\n{name}:")));
    out.extend(lines);
}
