//! One shell word, with its quotes removed.

use tree_sitter::Node;

/// What a word comes to, as far as can be told before the line runs.
#[derive(Default)]
pub(super) struct Word {
    /// Expansions are left as they were written.
    pub text: String,
    /// Its value, or how many words it makes, is settled only when the line runs.
    pub expands: bool,
}

impl Word {
    pub fn literal(text: &str) -> Self {
        Self { text: text.to_owned(), expands: false }
    }

    /// `None` where the parser and the shell might read it differently.
    pub fn read(node: Node, source: &str) -> Option<Self> {
        let (mut word, text) = (Self::default(), source.get(node.byte_range())?);
        if text == "{}" {
            return Some(Self::literal(text));
        }
        word.add(node, source)?;
        (!text.starts_with('#')).then_some(word)
    }

    fn add(&mut self, node: Node, source: &str) -> Option<()> {
        let text = source.get(node.byte_range())?;
        match node.kind() {
            "command_name" | "concatenation" | "variable_assignment" => {
                let mut end = node.start_byte();
                for part in node.children(&mut node.walk()) {
                    (part.start_byte() == std::mem::replace(&mut end, part.end_byte()))
                        .then_some(())?;
                    self.add(part, source)?;
                }
            }
            "string" => self.add_string(node, source)?,
            "raw_string" => self.text.push_str(text.strip_prefix('\'')?.strip_suffix('\'')?),
            "simple_expansion" | "expansion" | "command_substitution" | "process_substitution" => {
                text.starts_with(['$', '`', '<', '>']).then_some(())?;
                self.text.push_str(text);
                self.expands = true;
            }
            _ if node.child_count() == 0 => self.add_bare(text)?,
            _ => return None,
        }
        Some(())
    }

    fn add_bare(&mut self, text: &str) -> Option<()> {
        let mut characters = text.chars();
        while let Some(character) = characters.next() {
            self.text.push(match character {
                '\\' => characters.next().filter(|&escaped| escaped != '\n')?,
                ' ' | '\t' | '\n' | '$' | '`' | '\'' | '"' | ';' | '&' | '|' | '<' | '>' | '('
                | ')' => return None,
                // A bracket alone is the `[` command, or its end.
                '*' | '?' | '{' | '[' if text != "[" || !self.text.is_empty() => {
                    self.expands = true;
                    character
                }
                ']' if self.text.contains('[') => {
                    self.expands = true;
                    character
                }
                _ => character,
            });
        }
        Some(())
    }

    fn add_string(&mut self, node: Node, source: &str) -> Option<()> {
        let text = source.get(node.byte_range())?;
        text.strip_prefix('"')?.strip_suffix('"')?;
        let mut from = node.start_byte() + 1;
        for part in
            node.named_children(&mut node.walk()).filter(|part| part.kind() != "string_content")
        {
            // The parser lets an expansion take in the blanks before it.
            let written = source.get(part.byte_range())?.trim_start();
            self.add_quoted(source.get(from..part.end_byte() - written.len())?)?;
            let constant = constant_output(written);
            self.text.push_str(constant.unwrap_or(written));
            self.expands |= constant.is_none();
            from = part.end_byte();
        }
        self.add_quoted(source.get(from..node.end_byte() - 1)?)
    }

    fn add_quoted(&mut self, text: &str) -> Option<()> {
        let mut characters = text.chars().peekable();
        while let Some(character) = characters.next() {
            match character {
                '\\' => match characters.next()? {
                    '\n' => return None,
                    escaped @ ('$' | '`' | '"' | '\\') => self.text.push(escaped),
                    other => self.text.extend(['\\', other]),
                },
                '$' if characters.peek().is_none_or(|next| " |/)".contains(*next)) => {
                    self.text.push('$')
                }
                '$' | '`' | '"' => return None,
                _ => self.text.push(character),
            }
        }
        Some(())
    }
}

/// The value of `$(cat <<'END' … END)`, which is how coding agents write a commit's message.
fn constant_output(substitution: &str) -> Option<&str> {
    let (end, rest) = substitution.strip_prefix("$(cat <<'")?.split_once("'\n")?;
    let body = rest
        .strip_suffix(')')?
        .trim_end_matches([' ', '\n'])
        .strip_suffix(end)?
        .strip_suffix('\n')?;
    let simple = end.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
        && body.lines().all(|line| line != end);
    simple.then(|| body.trim_end_matches('\n'))
}
