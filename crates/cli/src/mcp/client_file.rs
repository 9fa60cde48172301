//! An MCP client's own file, as its editor reads it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use doorward_gate::files::read_text;
use doorward_value::{Map, Value};

pub struct ClientFile {
    /// With the editor's own variables written out.
    pub servers: Map,
    /// What `${workspaceFolder}` stands for.
    pub workspace: PathBuf,
}

impl ClientFile {
    pub fn read(file: &Path) -> Result<Self> {
        let unreadable = || format!("cannot read {}", file.display());
        let text = read_text(file).with_context(unreadable)?;
        // VS Code and Cursor allow comments, and a comma at the end.
        let whole: Value = jsonc_parser::parse_to_serde_value(&text, &Default::default())
            .with_context(unreadable)?;
        // The third is in VS Code's settings. A plugin's file has the servers at the top.
        let mut places = ["/mcpServers", "/servers", "/mcp/servers", ""].into_iter();
        let mut servers =
            places.find_map(|place| whole.pointer(place)).cloned().unwrap_or_default();
        let workspace = workspace_of(&std::path::absolute(file)?)?;
        let home = dirs::home_dir().unwrap_or_else(|| "~".into());
        let variables = [
            ("${workspaceFolder}", workspace.as_os_str()),
            ("${workspaceFolderBasename}", workspace.file_name().unwrap_or_default()),
            ("${userHome}", home.as_os_str()),
            ("${HOME}", home.as_os_str()),
            ("${env:HOME}", home.as_os_str()),
            ("${pathSeparator}", std::path::MAIN_SEPARATOR_STR.as_ref()),
            ("${/}", std::path::MAIN_SEPARATOR_STR.as_ref()),
        ];
        rewrite_texts(&mut servers, &|text| {
            variables.iter().fold(text.to_owned(), |text, (name, value)| {
                text.replace(name, &value.to_string_lossy())
            })
        });
        Ok(Self { servers: servers.as_object().cloned().unwrap_or_default(), workspace })
    }
}

/// The project that has the file in a folder such as `.vscode`. Any other file serves the current folder.
fn workspace_of(file: &Path) -> Result<PathBuf> {
    let folder = file
        .parent()
        .filter(|it| it.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")));
    let project =
        folder.and_then(Path::parent).filter(|it| Some(*it) != dirs::home_dir().as_deref());
    Ok(project.map_or_else(std::env::current_dir, Path::canonicalize)?)
}

/// Replaces each text in `value`, but not its keys.
pub fn rewrite_texts(value: &mut Value, rewrite: &impl Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = rewrite(text),
        Value::Array(items) => items.iter_mut().for_each(|it| rewrite_texts(it, rewrite)),
        Value::Object(members) => members.values_mut().for_each(|it| rewrite_texts(it, rewrite)),
        _ => {}
    }
}
