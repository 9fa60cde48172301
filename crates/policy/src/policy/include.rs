//! Reading a root file and all that it includes, and telling their formats apart.

use std::io;

use crate::data::path;
use crate::file::WrittenPolicy;
use crate::syntax::mistake::{Mistake, MistakeReport, quoted};
use crate::syntax::source::{Source, Sources};
use crate::syntax::yaml::{Spot, YamlTree};
use crate::{agt, mandate};

const MAX_FILES: usize = 256;
const MAX_INCLUDE_DEPTH: usize = 16;

/// A root file and all that it includes, each read once.
#[derive(Default)]
pub(crate) struct ParsedFiles {
    pub sources: Sources,
    pub files: Vec<(WrittenPolicy, YamlTree)>,
    pub documents: Vec<agt::Document>,
}

impl ParsedFiles {
    /// The files of a policy that has loaded, as they are written.
    pub fn of(sources: &Sources) -> Self {
        gather(sources.root(), &mut |name| sources.read(name), &mut MistakeReport::default())
    }
}

pub(crate) fn gather(
    root: &str,
    read: &mut dyn FnMut(&str) -> io::Result<String>,
    report: &mut MistakeReport,
) -> ParsedFiles {
    let mut walk = IncludeWalk { read, report, chain: Vec::new(), found: ParsedFiles::default() };
    match (walk.read)(root) {
        Ok(text) => walk.visit(Source::normalized(root, &text)),
        Err(error) => {
            walk.report.error(Mistake::new(root, 1, 1, format!("cannot read the file: {error}")));
        }
    }
    walk.found
}

struct IncludeWalk<'a> {
    read: &'a mut dyn FnMut(&str) -> io::Result<String>,
    report: &'a mut MistakeReport,
    /// The files that led here, from the root.
    chain: Vec<String>,
    found: ParsedFiles,
}

impl IncludeWalk<'_> {
    fn visit(&mut self, source: Source) {
        self.found.sources.files.push(source.clone());
        let Some(tree) = self.report.keep(source.parse()) else { return };
        let root = tree.root();
        match (FileFormat::of(root), self.chain.is_empty()) {
            (FileFormat::Agt, true) => self.report.error(
                root.mistake("this is an AGT policy document, which grants nothing by itself")
                    .help("list it under `include` in a Doorward file that has roles and agents"),
            ),
            (FileFormat::Agt, false) => {
                self.found.documents.extend(agt::Document::read(&source, root, self.report));
            }
            (FileFormat::Mandates, true) => self.report.error(
                root.mistake("this is a mandate policy, which grants nothing by itself")
                    .help("list it under `include` in a Doorward file that has roles and agents"),
            ),
            (FileFormat::Mandates, false) => {
                let file = mandate::read_mandate_policy(root, self.report);
                self.found.files.extend(file.map(|file| (file, tree)));
            }
            (FileFormat::Unclear, false) => self.report.error(
                root.mistake("this included file holds no policy")
                    .help("as an AGT document it would deny every call; fill it or leave it out"),
            ),
            (FileFormat::Doorward, _) | (FileFormat::Unclear, true) => {
                let Some(file) = root.read::<WrittenPolicy>(self.report) else { return };
                let place = self.found.files.len();
                self.chain.push(source.name.clone());
                for (path, spot) in file.include.iter().zip(root.at("include").items()) {
                    let included = self.include(&resolve(&source.name, path), spot);
                    self.report.keep(included);
                }
                self.chain.pop();
                self.found.files.insert(place, (file, tree));
            }
        }
    }

    fn include(&mut self, name: &str, spot: Spot) -> Result<(), Mistake> {
        if self.chain.iter().any(|including| including == name) {
            let mistake = spot.mistake(format!("{} includes itself", quoted(name)));
            return Err(mistake.help(format!("{} -> {name}", self.chain.join(" -> "))));
        }
        if self.found.sources.files.iter().any(|source| source.name == name) {
            return Ok(());
        }
        if self.chain.len() > MAX_INCLUDE_DEPTH {
            return Err(spot.mistake(format!("includes nest more than {MAX_INCLUDE_DEPTH} deep")));
        }
        if self.found.sources.files.len() == MAX_FILES {
            return Err(spot.mistake(format!("a policy has at most {MAX_FILES} files")));
        }
        let text = (self.read)(name)
            .map_err(|error| spot.mistake(format!("cannot read {}: {error}", quoted(name))))?;
        self.visit(Source::normalized(name, &text));
        Ok(())
    }
}

fn resolve(including: &str, path: &str) -> String {
    let joined = match including.rsplit_once('/') {
        Some((folder, _)) if !path.starts_with('/') => format!("{folder}/{path}"),
        _ => path.to_owned(),
    };
    let root = if joined.starts_with('/') { "/" } else { "" };
    root.to_owned() + &path::components(&joined, &['/']).join("/")
}

enum FileFormat {
    Doorward,
    Agt,
    Mandates,
    /// Valid in both, and with opposite meanings: no rules, and nothing else.
    Unclear,
}

impl FileFormat {
    /// All readers refuse keys that they do not know, so a wrong guess is never silent.
    fn of(root: Spot) -> Self {
        if mandate::is_mandate_policy(root) {
            return Self::Mandates;
        }
        let mut rules = root.get("rules").into_iter().flat_map(Spot::items).peekable();
        let (agt, other): (Vec<_>, Vec<_>) =
            root.keys().filter(|key| *key != "rules").partition(|key| agt::KEYS.contains(key));
        if rules.peek().is_none() && agt.is_empty() && other.is_empty() {
            return Self::Unclear;
        }
        let has_roles = root.get("roles").is_some();
        let has_condition = rules.any(|rule| rule.get("condition").is_some());
        let looks_agt =
            has_condition || agt.contains(&"apiVersion") || agt.len() >= other.len().max(1);
        if looks_agt && !has_roles { Self::Agt } else { Self::Doorward }
    }
}
