//! The commands of a shell line, by Bash's grammar.
//!
//! The parser is made for editors, and guesses where it is unsure. So only listed kinds of node are
//! accepted, and the text between them is checked too; anything else makes the line not understood.

use std::cell::RefCell;
use std::ops::ControlFlow;

use tree_sitter::{Node, ParseOptions, Parser, Tree};

use super::word::Word;

/// Redirections and assignments are judged as commands with these names.
pub(crate) const READ: &str = "<";
pub(crate) const WRITE: &str = ">";
pub(crate) const ASSIGN: &str = "export";

const MAX_BYTES: usize = 256 << 10;
const MAX_COMMANDS: usize = 500;
/// The parser reports after each hundred steps. Recovering from errors can take it very many.
const MAX_PROGRESS_REPORTS: usize = 1000;

/// Nodes that only group commands, or are checked as part of a word.
const PLAIN: &str = "program list pipeline subshell compound_statement if_statement elif_clause else_clause while_statement \
    do_group negated_command redirected_statement variable_assignments process_substitution command_name concatenation word \
    number string string_content raw_string variable_name special_variable_name file_descriptor \
    unary_expression binary_expression test_operator heredoc_start heredoc_body heredoc_end \
    ; & && || | |& ( ) { } ! if then elif else fi while until do done for in export unset [ ] = != \
    \" $ $( ${ ` <( >( < > >> >| &> &>> >& <& >&- <&- << <<<";

/// The shell gives these a meaning of their own where a program's name would stand.
const RESERVED: &str = "! { } [[ ]] case coproc do done elif else esac fi for function if in select then time until while";

pub(crate) struct ShellLine {
    pub commands: Vec<ShellCommand>,
    /// False if the line may run something that is not among `commands`.
    pub understood: bool,
}

pub(crate) struct ShellCommand {
    pub words: Vec<String>,
    /// How many words come before the first whose value is settled only when the line runs.
    pub known: usize,
}

impl ShellLine {
    pub fn parse(source: &str) -> Self {
        let odd = source.contains(|it: char| {
            (it.is_control() || it.is_whitespace() || it == '\u{feff}') && !" \t\n".contains(it)
        });
        let mut line = Self { commands: Vec::new(), understood: !odd };
        let Some(tree) = syntax(source) else { return Self { understood: false, ..line } };
        let (mut waiting, mut end) = (vec![(tree.root_node(), false)], 0);
        // Even past what is not understood, every command that can be found is judged.
        while let Some((node, in_string)) = waiting.pop() {
            line.understood &= !node.is_missing() && line.visit(node, source).is_some();
            if node.child_count() == 0 {
                let between =
                    source.get(std::mem::replace(&mut end, node.end_byte())..node.start_byte());
                line.understood &= in_string || between.is_some_and(is_blank);
            }
            let children: Vec<_> = node.children(&mut node.walk()).enumerate().collect();
            waiting.extend(
                children
                    .into_iter()
                    .rev()
                    .map(|(i, child)| (child, i > 0 && node.kind() == "string")),
            );
            if line.commands.len() > MAX_COMMANDS {
                return Self { understood: false, ..line };
            }
        }
        line.understood &= source.get(end..).is_some_and(is_blank);
        line
    }

    /// Adds the node's own command, if it has one. `None` if it is not understood.
    fn visit(&mut self, node: Node, source: &str) -> Option<()> {
        let (text, children) =
            (source.get(node.byte_range())?, node.children(&mut node.walk()).collect::<Vec<_>>());
        let read = |node: &Node| Word::read(*node, source);
        match node.kind() {
            "command" | "declaration_command" | "unset_command" => {
                let is_word = |part: &&Node| {
                    !part.kind().ends_with("_redirect")
                        && (part.kind() != "variable_assignment" || node.kind() != "command")
                };
                let words: Vec<_> = children.iter().filter(is_word).map(read).collect();
                let program = words.first()?.as_ref().filter(|it| {
                    !it.expands && !it.text.contains('=') && !is_listed(RESERVED, &it.text)
                });
                program?;
                let whole = words.iter().all(Option::is_some);
                self.add(
                    words
                        .into_iter()
                        .map(|word| word.unwrap_or(Word { expands: true, ..Word::default() })),
                );
                // `{NAME}>FILE` sets a variable.
                let names_descriptor =
                    text.ends_with('}') && source[node.end_byte()..].starts_with(['<', '>']);
                (whole && !names_descriptor && are_apart(&children, source)).then_some(())
            }
            "test_command" => {
                let parts = flatten(children);
                self.add(parts.iter().map(read).collect::<Option<Vec<_>>>()?);
                are_apart(&parts, source).then_some(())
            }
            "variable_assignment" => {
                is_name(text.split_once('=')?.0).then_some(())?;
                self.add([Word::literal(ASSIGN), read(&node)?]);
                Some(())
            }
            "for_statement" => {
                let name = source.get(node.child_by_field_name("variable")?.byte_range())?;
                self.add([Word::literal(ASSIGN), Word { text: format!("{name}="), expands: true }]);
                node.children_by_field_name("value", &mut node.walk())
                    .try_for_each(|value| read(&value).map(drop))
            }
            "file_redirect" => self.redirect(&children, source),
            "herestring_redirect" => read(children.last()?).map(drop),
            "heredoc_redirect" => check_here_document(&children, source),
            "redirected_statement" | "variable_assignments" => {
                let gap = |pair: &[Node]| {
                    source.get(pair[0].end_byte()..pair[1].start_byte()).is_some_and(is_space)
                };
                children.windows(2).all(gap).then_some(())
            }
            "simple_expansion" => {
                let name = text.trim_start().strip_prefix('$')?;
                (is_name(name) || name.len() == 1 && "0123456789?$!#@*".contains(name))
                    .then_some(())
            }
            // Other forms can run code that is held in a variable.
            "expansion" => {
                is_name(text.trim_start().strip_prefix("${")?.strip_suffix('}')?).then_some(())
            }
            "command_substitution" => match text.trim_start().strip_prefix('`') {
                Some(inner) => {
                    (!inner.strip_suffix('`')?.contains(['`', '\\', '\'', '"', '#'])).then_some(())
                }
                None => (!text.trim_start().starts_with("$((")).then_some(()),
            },
            "subshell" => (!text.starts_with("((")).then_some(()),
            "comment" => source[..node.start_byte()]
                .chars()
                .next_back()
                .is_none_or(|before| " \t\n".contains(before))
                .then_some(()),
            kind => {
                // A token can swallow what stands before it, and a keyword must be a word of its own.
                let whole = node.is_named() || text.trim_start() == kind;
                let ends = |after: &str| {
                    after.is_empty()
                        || after.starts_with([' ', '\t', '\n', ';', '&', '|', ')', '<', '>'])
                };
                let apart =
                    kind == "}" || !is_listed(RESERVED, kind) || ends(&source[node.end_byte()..]);
                (is_listed(PLAIN, kind) && whole && apart).then_some(())
            }
        }
    }

    fn redirect(&mut self, parts: &[Node], source: &str) -> Option<()> {
        let descriptor = parts.first().filter(|part| part.kind() == "file_descriptor");
        let is_number =
            |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        descriptor
            .is_none_or(|it| source.get(it.byte_range()).is_some_and(is_number))
            .then_some(())?;
        // Words after the file belong to the command, where the parser does not put them.
        let (sign, target) = match parts[usize::from(descriptor.is_some())..] {
            [sign] if sign.kind().ends_with("&-") => return Some(()),
            [sign, target]
                if source.get(sign.end_byte()..target.start_byte()).is_some_and(is_space) =>
            {
                (sign.kind(), Word::read(target, source)?)
            }
            _ => return None,
        };
        if target.text != "/dev/null" && !(sign.ends_with('&') && is_number(&target.text)) {
            // After `>&`, the shell expands a file's name a second time.
            (!sign.ends_with('&')).then_some(())?;
            self.add([Word::literal(if sign == "<" { READ } else { WRITE }), target]);
        }
        Some(())
    }

    fn add(&mut self, words: impl IntoIterator<Item = Word>) {
        let words: Vec<Word> = words.into_iter().collect();
        let known = words.iter().take_while(|word| !word.expands).count();
        self.commands
            .push(ShellCommand { words: words.into_iter().map(|word| word.text).collect(), known });
    }
}

fn syntax(source: &str) -> Option<Tree> {
    thread_local!(static PARSER: RefCell<Parser> = RefCell::default());
    let bytes = Some(source.as_bytes()).filter(|bytes| bytes.len() <= MAX_BYTES)?;
    let mut reports = 0;
    let mut progress = |_: &_| {
        reports += 1;
        if reports > MAX_PROGRESS_REPORTS {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    PARSER.with_borrow_mut(|parser| {
        // This also drops what is left of a parse that was given up.
        parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
        let options = ParseOptions::new().progress_callback(&mut progress);
        parser.parse_with_options(
            &mut |at, _| bytes.get(at..).unwrap_or_default(),
            None,
            Some(options),
        )
    })
}

/// Accepts a here-document only if it is plain text, and ends where the shell would end it.
fn check_here_document(parts: &[Node], source: &str) -> Option<()> {
    let find = |kind| parts.iter().find(|part| part.kind() == kind);
    let (start, end) = (find("heredoc_start")?, find("heredoc_end")?);
    let written = source.get(start.byte_range())?;
    let unquoted =
        ['\'', '"'].into_iter().find_map(|quote| written.strip_prefix(quote)?.strip_suffix(quote));
    let delimiter = Some(unquoted.unwrap_or(written)).filter(|it| is_name(it))?;
    let (rest_of_line, below) = source[start.end_byte()..].split_once('\n')?;
    let line_end = start.end_byte() + rest_of_line.len();
    let body: usize = below
        .split_inclusive('\n')
        .take_while(|line| line.trim_end_matches('\n') != delimiter)
        .map(str::len)
        .sum();
    let on_first_line = |part: &Node| {
        part.end_byte() <= line_end && (part.kind() != "word" && part.kind() != "concatenation")
    };
    let in_place = parts
        .iter()
        .all(|part| matches!(part.kind(), "heredoc_body" | "heredoc_end") || on_first_line(part));
    let inert = unquoted.is_some() || !below[..body].contains(['$', '`', '\\']);
    let alone = !rest_of_line.contains("<<")
        && !rest_of_line.ends_with('\\')
        && parts.iter().all(|part| part.child_by_field_name("argument").is_none());
    (end.byte_range() == (line_end + 1 + body..line_end + 1 + body + delimiter.len())
        && in_place
        && inert
        && alone)
        .then_some(())
}

/// The words of a `[ … ]`, which the parser arranges as an expression.
fn flatten(mut waiting: Vec<Node>) -> Vec<Node> {
    let mut words = Vec::new();
    while let Some(node) = waiting.pop() {
        match node.kind() {
            "unary_expression" | "binary_expression" => {
                waiting.extend(node.children(&mut node.walk()))
            }
            _ => words.push(node),
        }
    }
    words.reverse();
    words
}

/// Whether blanks stand between the words of one command, as the shell needs to see them apart.
fn are_apart(parts: &[Node], source: &str) -> bool {
    let gap = |pair: &[Node]| {
        source
            .get(pair[0].end_byte()..pair[1].start_byte())
            .is_some_and(|gap| !gap.is_empty() && is_space(gap))
    };
    parts.windows(2).all(gap)
}

/// Blanks within one command. A line may be continued only after a blank, or it would join two words.
fn is_space(gap: &str) -> bool {
    gap.replace(" \\\n", "").bytes().all(|byte| matches!(byte, b' ' | b'\t'))
}

fn is_blank(gap: &str) -> bool {
    gap.replace(" \\\n", "").bytes().all(|byte| matches!(byte, b' ' | b'\t' | b'\n'))
}

fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}
