//! Bash's grammar, in one pass. It never guesses: whatever is outside the part of the grammar that
//! it knows is noted as a fault, and it reads on, so that the commands after it are still found.

mod compound;
mod redirect;
pub(super) mod tree;
mod word;

use self::redirect::OpenDocument;
use self::tree::{Assignment, Expansion, Parts, Statement, WordPart, is_in_name, is_name};

const MAX_DEPTH: usize = 24;
const MALFORMED: &str = "its syntax is wrong, or is not known here";
/// These end a list of statements.
const CLOSERS: [&str; 8] = ["}", "then", "elif", "else", "fi", "do", "done", "esac"];

/// The statements, and the first reason why they may not be all.
pub(super) fn parse(source: &str) -> (Statement, Option<&'static str>) {
    let mut reader = LineReader::new(source, 0);
    (reader.whole(), reader.fault)
}

struct LineReader<'a> {
    rest: &'a str,
    depth: usize,
    fault: Option<&'static str>,
    documents: Vec<OpenDocument>,
}

impl<'a> LineReader<'a> {
    fn new(rest: &'a str, depth: usize) -> Self {
        Self { rest, depth, fault: None, documents: Vec::new() }
    }

    fn whole(&mut self) -> Statement {
        let mut lists = vec![self.list()];
        while !self.rest.is_empty() {
            self.fail(MALFORMED);
            if !CLOSERS.iter().any(|closer| self.keyword(closer)) {
                self.advance();
            }
            lists.push(self.list());
        }
        Statement::List(lists)
    }

    fn list(&mut self) -> Statement {
        let mut statements = Vec::new();
        loop {
            self.skip_lines();
            if self.rest.is_empty()
                || self.rest.starts_with([')', ';', '|'])
                || self.rest.starts_with('&') && !self.rest.starts_with("&>")
                || CLOSERS.iter().any(|closer| self.is_at(closer))
            {
                return Statement::List(statements);
            }
            let statement = self.chain();
            self.skip_blanks();
            if self.take("&") {
                statements.push(Statement::Subshell(statement.into()));
                continue;
            }
            statements.push(statement);
            let ends_arm = self.rest.starts_with(";;") || self.rest.starts_with(";&");
            if ends_arm || !(self.take(";") || self.rest.starts_with('\n')) {
                return Statement::List(statements);
            }
        }
    }

    fn chain(&mut self) -> Statement {
        let (first, mut others) = (self.pipeline(), Vec::new());
        while let Some(sign) = ["&&", "||"].into_iter().find(|sign| self.take(sign)) {
            self.skip_lines();
            others.push((sign == "&&", self.pipeline()));
        }
        if others.is_empty() { first } else { Statement::Chain(first.into(), others) }
    }

    fn pipeline(&mut self) -> Statement {
        let mut negated = false;
        loop {
            let start = self.rest;
            if self.keyword("!") {
                negated = !negated;
            } else if self.keyword("time") {
                let _ = (self.keyword("-p"), self.keyword("--"));
                self.skip_blanks();
                // With other options, some shells take it for the program of that name.
                if self.rest.starts_with('-') {
                    self.rest = start;
                    break;
                }
            } else {
                break;
            }
        }
        let mut stages = vec![self.command()];
        while !self.rest.starts_with("||") && (self.take("|&") || self.take("|")) {
            self.skip_lines();
            stages.push(self.command());
        }
        let whole = if stages.len() == 1 { stages.remove(0) } else { Statement::Pipeline(stages) };
        if negated { Statement::Not(whole.into()) } else { whole }
    }

    fn command(&mut self) -> Statement {
        self.skip_blanks();
        let Some(compound) = self.nested(Self::compound).flatten() else { return self.simple() };
        let redirects: Vec<_> = std::iter::from_fn(|| self.redirect()).collect();
        Statement::Redirected(compound.into(), redirects)
    }

    fn simple(&mut self) -> Statement {
        let (mut assignments, mut words, mut redirects) = (Vec::new(), Vec::new(), Vec::new());
        loop {
            if let Some(redirect) = self.redirect() {
                redirects.push(redirect);
            } else if let Some(assignment) = words.is_empty().then(|| self.assignment()).flatten() {
                assignments.push(assignment);
            } else if let Some(word) = self.word() {
                words.push(word);
            } else {
                break;
            }
        }
        if self.rest.starts_with('(') {
            self.fail("it defines a function, or has a stray bracket");
        } else if assignments.is_empty() && words.is_empty() && redirects.is_empty() {
            self.fail(MALFORMED);
        }
        Statement::Simple { assignments, words, redirects }
    }

    fn assignment(&mut self) -> Option<Assignment> {
        let after = self.rest.trim_start_matches(is_in_name);
        let name = Some(self.before(self.rest, after)).filter(|name| is_name(name))?.to_owned();
        if after.starts_with('[') {
            self.fail("it sets a member of an array");
        }
        self.rest = after.strip_prefix("+=").or(after.strip_prefix('='))?;
        let value = if self.take("(") { self.array() } else { self.parts() };
        Some(Assignment { name, appends: after.starts_with('+'), value })
    }

    fn array(&mut self) -> Parts {
        let members = std::iter::from_fn(|| {
            self.skip_lines();
            if self.rest.starts_with('[') {
                self.fail("it sets a member of an array");
            }
            self.word()
        });
        let expansion = Expansion::Array(members.collect());
        self.expect(")");
        if !self.is_at("") {
            self.fail(MALFORMED);
        }
        vec![WordPart::Expanded { written: "(…)".into(), quoted: false, expansion }]
    }

    /// Reads one level deeper, or gives up the rest of the line.
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.depth >= MAX_DEPTH {
            self.fail("it is nested too deeply");
            self.rest = "";
            return None;
        }
        self.depth += 1;
        let inner = read(self);
        self.depth -= 1;
        Some(inner)
    }

    fn skip_blanks(&mut self) {
        while self.take(" ") || self.take("\t") || self.take_continuation() {}
        if self.rest.starts_with('#') {
            self.rest = self.rest.trim_start_matches(|it| it != '\n');
        }
    }

    /// A continued line could join two signs into one, such as `<` and `<`.
    fn take_continuation(&mut self) -> bool {
        let is_continued = self.take("\\\n");
        if is_continued
            && self.rest.starts_with(['<', '>', '(', '&'])
            && !self.rest.starts_with("&&")
        {
            self.fail(MALFORMED);
        }
        is_continued
    }

    fn skip_lines(&mut self) {
        self.skip_blanks();
        while self.take("\n") {
            self.read_documents();
            self.skip_blanks();
        }
    }

    fn is_at(&self, keyword: &str) -> bool {
        let after = self.rest.strip_prefix(keyword).map(|it| it.trim_start_matches("\\\n"));
        after.is_some_and(|after| {
            after.chars().next().is_none_or(word::ends_word) && !word::starts_pipe(after)
        })
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        self.skip_blanks();
        self.is_at(keyword) && self.take(keyword)
    }

    fn expect_keyword(&mut self, keyword: &str) {
        if !self.keyword(keyword) {
            self.fail(MALFORMED);
        }
    }

    fn expect(&mut self, sign: &str) {
        if !self.take(sign) {
            self.fail(MALFORMED);
        }
    }

    fn take(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn advance(&mut self) -> Option<char> {
        let mut characters = self.rest.chars();
        let next = characters.next();
        self.rest = characters.as_str();
        next
    }

    /// The start of `text`, up to its tail `rest`.
    fn before(&self, text: &'a str, rest: &str) -> &'a str {
        &text[..text.len() - rest.len()]
    }

    fn fail(&mut self, why: &'static str) {
        self.fault.get_or_insert(why);
    }
}
