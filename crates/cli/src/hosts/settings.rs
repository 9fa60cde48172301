//! Reading the person's settings, and keeping the credentials in them from an agent.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use doorward_gate::files;
use doorward_sandbox::GivenFile;
use doorward_value::Value;

use crate::input::object;
use crate::secrets::looks_secret;

const MAX_BYTES: usize = 256 << 20;

/// A variable that is set, and not empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

pub fn home() -> Result<PathBuf> {
    dirs::home_dir().context("this user has no home folder; set HOME")
}

/// A file that is absent is empty.
pub fn text(file: &Path) -> Result<String> {
    match std::fs::File::open(file).and_then(|file| files::text_of(file, MAX_BYTES)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        text => text.with_context(|| format!("cannot read {}", file.display())),
    }
}

/// The object in a file of JSON.
pub fn json(file: &Path) -> Result<Value> {
    let text = text(file)?;
    let members = object(if text.trim().is_empty() { "{}" } else { &text });
    members.map(Value::Object).with_context(|| format!("cannot read {}", file.display()))
}

/// A link is followed, since people keep their settings in repositories of their own.
pub fn save(file: &Path, text: &str) -> Result<()> {
    let file = file.canonicalize().or_else(|_| std::path::absolute(file))?;
    file.parent().map(std::fs::create_dir_all).transpose()?;
    Ok(files::replace(&file, text.as_bytes())?)
}

/// Takes the secrets out of an object of variables.
pub fn drop_secrets(variables: Option<&mut Value>) {
    if let Some(Value::Object(variables)) = variables {
        variables.retain(|name, value| !looks_secret(name, value.as_str().unwrap_or_default()));
    }
}

/// The paths in `folder`, in order.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub fn fixed(path: impl Into<PathBuf>, content: impl ToString) -> GivenFile {
    GivenFile { path: path.into(), content: content.to_string().into_bytes(), writable: false }
}

/// The host may change it, until the sandbox ends.
pub fn scratch(path: impl Into<PathBuf>, content: impl ToString) -> GivenFile {
    GivenFile { writable: true, ..fixed(path, content) }
}
