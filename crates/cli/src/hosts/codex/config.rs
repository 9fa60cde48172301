//! Codex's settings, which are TOML. An edit keeps the person's comments and order.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use doorward_value::Value;
use toml_edit::{DocumentMut, Item, TableLike};

use crate::hosts::settings::{self, variable};

/// The name of a provider that leads to the model door starts so, and ends with the one that it replaced.
pub(super) const DOOR_PREFIX: &str = "doorward-";
pub(super) const CONFIG: &str = "config.toml";

/// What Codex keeps of the person, and where.
pub(super) struct CodexFiles {
    pub folder: PathBuf,
    pub config: DocumentMut,
    /// The same, for reading.
    pub settings: Value,
}

impl CodexFiles {
    pub fn read() -> Result<Self> {
        let named = variable("CODEX_HOME").map(|it| Path::new(&it).canonicalize()).transpose();
        let folder = named.context("CODEX_HOME")?.unwrap_or(settings::home()?.join(".codex"));
        let config = document(&folder.join(CONFIG))?;
        Ok(Self { folder, settings: values(&config)?, config })
    }

    pub fn chosen_provider(&self) -> &str {
        self.settings["model_provider"].as_str().unwrap_or("openai")
    }

    /// The provider that the person chose themselves.
    pub fn own_provider(&self) -> &str {
        self.chosen_provider().trim_start_matches(DOOR_PREFIX)
    }
}

pub(super) fn document(file: &Path) -> Result<DocumentMut> {
    // The parser's own message would quote the line, which may hold a key.
    let mistake =
        |error: toml_edit::TomlError| anyhow::anyhow!("{}: {}", file.display(), error.message());
    settings::text(file)?.parse().map_err(mistake)
}

pub(super) fn values(document: &DocumentMut) -> Result<Value> {
    Ok(toml_edit::de::from_document(document.clone())?)
}

/// `document` with all that the TOML in `text` says.
pub(super) fn merged(mut document: DocumentMut, text: &str) -> Result<DocumentMut> {
    merge(document.as_table_mut(), text.parse::<DocumentMut>()?.as_table());
    Ok(document)
}

fn merge(into: &mut dyn TableLike, from: &dyn TableLike) {
    for (key, new) in from.iter() {
        match (into.get_mut(key), new) {
            (Some(Item::ArrayOfTables(old)), Item::ArrayOfTables(new)) => {
                old.extend(new.iter().cloned())
            }
            (Some(old), new) => match (old.as_table_like_mut(), new.as_table_like()) {
                (Some(old), Some(new)) => merge(old, new),
                _ => *old = new.clone(),
            },
            (None, new) => drop(into.insert(key, placed_last(new.clone()))),
        }
    }
}

/// A table remembers its place in the text that it came from.
fn placed_last(mut item: Item) -> Item {
    if let Some(table) = item.as_table_mut() {
        table.set_position(None);
        table.iter_mut().for_each(|(_, inner)| *inner = placed_last(std::mem::take(inner)));
    }
    item
}

/// JSON as a value of TOML.
pub(super) fn inline(value: &Value) -> String {
    let joined = |parts: Vec<String>| parts.join(", ");
    match value {
        Value::String(text) => toml_edit::Value::from(text).to_string(),
        Value::Array(items) => format!("[{}]", joined(items.iter().map(inline).collect())),
        Value::Object(members) => {
            let given = members.iter().filter(|(_, member)| !member.is_null());
            let pairs = given.map(|(name, member)| {
                format!("{} = {}", toml_edit::Key::new(name.as_str()), inline(member))
            });
            format!("{{{}}}", joined(pairs.collect()))
        }
        other => other.to_string(),
    }
}
