//! Groups, branches, loops and tests.

use super::tree::{self, Statement, is_name};
use super::{LineReader, MALFORMED};

impl LineReader<'_> {
    pub(super) fn compound(&mut self) -> Option<Statement> {
        Some(if self.take("((") {
            self.fail("it has an arithmetic command");
            Statement::Test(vec![self.arithmetic()])
        } else if self.take("(") {
            let inner = self.list();
            self.expect(")");
            Statement::Subshell(inner.into())
        } else if self.keyword("{") {
            self.list_until("}")
        } else if self.keyword("if") {
            let mut branches = vec![(self.list_until("then"), self.list())];
            while self.keyword("elif") {
                branches.push((self.list_until("then"), self.list()));
            }
            self.keyword("else");
            Statement::If(branches, self.list_until("fi").into())
        } else if self.keyword("while") || self.keyword("until") {
            Statement::While([self.list_until("do"), self.list_until("done")].into())
        } else if self.keyword("for") {
            self.for_loop()
        } else if self.keyword("case") {
            self.case()
        } else if self.keyword("[[") {
            self.test()
        } else {
            if ["function", "coproc", "select", "in", "]]", "!"].iter().any(|it| self.keyword(it)) {
                self.fail("it has a function, `coproc` or `select`, or a keyword out of place");
            }
            return None;
        })
    }

    fn for_loop(&mut self) -> Statement {
        let name = tree::written(&self.word().unwrap_or_default());
        self.skip_lines();
        if !is_name(&name) || !self.keyword("in") {
            self.fail("it has a `for` loop without a list");
        }
        let values = std::iter::from_fn(|| self.word()).collect();
        self.take(";");
        self.skip_lines();
        self.expect_keyword("do");
        Statement::For { name, values, body: self.list_until("done").into() }
    }

    fn case(&mut self) -> Statement {
        let (mut words, mut arms) = (Vec::from_iter(self.word()), Vec::new());
        self.skip_lines();
        self.expect_keyword("in");
        loop {
            self.skip_lines();
            if self.is_at("esac") {
                break;
            }
            self.take("(");
            words.extend(self.word());
            self.skip_blanks();
            while self.take("|") {
                words.extend(self.word());
                self.skip_blanks();
            }
            self.expect(")");
            arms.push(self.list());
            if ![";;&", ";;", ";&"].iter().any(|end| self.take(end)) {
                break;
            }
        }
        self.expect_keyword("esac");
        Statement::Case { words, arms }
    }

    fn test(&mut self) -> Statement {
        let mut words = Vec::new();
        while !self.keyword("]]") {
            if let Some(word) = self.word() {
                words.push(word);
            } else if !["&&", "||", "(", ")", "<", ">", "|"].iter().any(|sign| self.take(sign)) {
                self.fail(MALFORMED);
                break;
            }
        }
        Statement::Test(words)
    }

    fn list_until(&mut self, closer: &str) -> Statement {
        let list = self.list();
        self.expect_keyword(closer);
        list
    }
}
