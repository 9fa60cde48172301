//! The files that make up a policy: finding them, and telling their formats apart.

use std::io;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::file::File;
use crate::mistake::{Report, quoted};
use crate::yaml::{Spot, Tree};
use crate::{Mistake, agt, mandate};

/// The size of the largest policy file that loads.
pub const MAX_FILE_BYTES: usize = 8 << 20;
const MAX_FILES: usize = 256;
const MAX_INCLUDE_DEPTH: usize = 16;

/// The full text of a policy. The first file is the root.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sources {
    pub files: Vec<Source>,
}

impl Sources {
    /// The files of a policy that has loaded, as they are written.
    pub(crate) fn gather(&self) -> Gathered {
        gather(self.root(), &mut |name| self.read(name), &mut Report::default())
    }

    pub(crate) fn root(&self) -> &str {
        self.files.first().map_or("", |root| &root.name)
    }

    pub(crate) fn read(&self, name: &str) -> io::Result<String> {
        let source = self.files.iter().find(|source| source.name == name);
        source.map(|source| source.text.clone()).ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    /// The hash of the policy that these files make.
    pub fn hash(&self) -> String {
        let mut digest = Sha256::new();
        for part in self.files.iter().flat_map(|file| [&file.name, &file.text]) {
            digest.update((part.len() as u64).to_be_bytes());
            digest.update(part);
        }
        hex::encode(&digest.finalize()[..16])
    }
}

/// One file, named relative to the root's folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    /// A byte-order mark and CRLF belong to the checkout, not to the policy.
    pub(crate) fn normalized(name: &str, text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        Self { name: name.to_owned(), text }
    }

    pub(crate) fn parse(&self) -> Result<Tree, Mistake> {
        if self.text.len() > MAX_FILE_BYTES {
            let message = format!("the file is larger than {} MiB", MAX_FILE_BYTES >> 20);
            return Err(Mistake::new(&self.name, 1, 1, message).help("split it with `include`"));
        }
        Tree::parse(&self.name, &self.text)
    }
}

/// A root file and all that it includes, each read once.
#[derive(Default)]
pub(crate) struct Gathered {
    pub sources: Sources,
    pub files: Vec<(File, Tree)>,
    pub documents: Vec<agt::Document>,
}

pub(crate) fn gather(
    root: &str,
    read: &mut dyn FnMut(&str) -> io::Result<String>,
    report: &mut Report,
) -> Gathered {
    let mut walk = Walk { read, report, chain: Vec::new(), found: Gathered::default() };
    match (walk.read)(root) {
        Ok(text) => walk.visit(Source::normalized(root, &text)),
        Err(error) => {
            walk.report.error(Mistake::new(root, 1, 1, format!("cannot read the file: {error}")));
        }
    }
    walk.found
}

struct Walk<'a> {
    read: &'a mut dyn FnMut(&str) -> io::Result<String>,
    report: &'a mut Report,
    /// The files that led here, from the root.
    chain: Vec<String>,
    found: Gathered,
}

impl Walk<'_> {
    fn visit(&mut self, source: Source) {
        self.found.sources.files.push(source.clone());
        let Some(tree) = self.report.keep(source.parse()) else { return };
        let root = tree.root();
        match (Format::of(root), self.chain.is_empty()) {
            (Format::Agt, true) => self.report.error(
                root.mistake("this is an AGT policy document, which grants nothing by itself")
                    .help("list it under `include` in a Doorward file that has roles and agents"),
            ),
            (Format::Agt, false) => {
                self.found.documents.extend(agt::Document::read(&source, root, self.report));
            }
            (Format::Mandates, true) => self.report.error(
                root.mistake("this is a mandate policy, which grants nothing by itself")
                    .help("list it under `include` in a Doorward file that has roles and agents"),
            ),
            (Format::Mandates, false) => {
                let file = mandate::read_mandate_policy(root, self.report);
                self.found.files.extend(file.map(|file| (file, tree)));
            }
            (Format::Unclear, false) => self.report.error(
                root.mistake("this included file holds no policy")
                    .help("as an AGT document it would deny every call; fill it or leave it out"),
            ),
            (Format::Doorward, _) | (Format::Unclear, true) => {
                let Some(file) = root.read::<File>(self.report) else { return };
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
    root.to_owned() + &crate::path::components(&joined, &['/']).join("/")
}

enum Format {
    Doorward,
    Agt,
    Mandates,
    /// Valid in both, and with opposite meanings: no rules, and nothing else.
    Unclear,
}

impl Format {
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
