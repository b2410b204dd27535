//! Operators and keywords: the tokens that the grammar is given.

use std::rc::Rc;
use std::sync::Arc;

use brush_parser::ast::Program;
use brush_parser::{ParserOptions, SourcePosition, SourceSpan, Token};

use super::heredoc::Pending;
use super::{AMBIGUOUS, Construct, Error, INVALID, Piece, RawWord, TestItem, UNCLOSED, Words};
use crate::shell::{Dialect, MAX_NESTING};

/// Longest first.
const OPERATORS: [&str; 24] = [
    "<<<", "<<-", "&>>", ";;&", "&&", "||", ";;", ";&", "|&", "&>", "<<", ">>", "<&", ">&", "<>",
    ">|", "\n", ";", "&", "|", "(", ")", "<", ">",
];

thread_local! {
    /// The grammar looks at positions only to see whether digits touch a redirection, as in `2>`.
    /// The first of these spans touches itself, and the second touches nothing.
    static SPANS: [SourceSpan; 2] = [0, 1].map(|index| SourceSpan {
        start: Arc::default(),
        end: Arc::new(SourcePosition { index, ..SourcePosition::default() }),
    });
}

pub struct Lexer<'a, 'w> {
    pub(super) text: &'a str,
    pub(super) at: usize,
    pub(super) words: &'w mut Words,
    pub(super) depth: usize,
    pub(super) dialect: Dialect,
    /// Heredocs whose bodies start after the next newline.
    pub(super) heredocs: Vec<Pending>,
}

/// What the next word is to the grammar.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    Command,
    Argument,
    FunctionName,
    LoopName,
    AfterLoopName,
    CaseSubject,
    AfterCaseSubject,
    PatternStart,
    Pattern,
}

#[derive(Clone, Copy, PartialEq)]
enum Open {
    /// A construct that this token closes.
    Until(&'static str),
    /// A `case` that starts at this token.
    Case(usize),
}

struct List {
    tokens: Vec<Token>,
    open: Vec<Open>,
    position: Position,
    /// If the last token stands for arguments: how many tokens there are, and its last word.
    arguments: Option<(usize, usize)>,
}

impl List {
    fn word(&mut self, text: impl Into<String>, next: Position) {
        let span = SPANS.with(|spans| spans[1].clone());
        self.tokens.push(Token::Word(text.into(), span));
        self.position = next;
    }

    fn operator(&mut self, text: &str) {
        let span = SPANS.with(|spans| spans[0].clone());
        self.tokens.push(Token::Operator(text.to_owned(), span));
    }

    fn ends_with(&self, operators: &[&str]) -> bool {
        matches!(self.tokens.last(), Some(Token::Operator(last, _)) if operators.contains(&&**last))
    }

    /// Whether a newline here ends a whole command.
    fn is_complete(&self) -> bool {
        let awaits_body = match self.tokens.as_slice() {
            [.., a, b] if a.to_str() == "function" => matches!(b, Token::Word(..)),
            [.., a, b] => a.to_str() == "(" && b.to_str() == ")",
            _ => false,
        };
        self.open.is_empty() && !awaits_body && !self.ends_with(&["&&", "||", "|", "|&", "\n"])
    }
}

fn parse(tokens: &[Token]) -> Result<Program, Error> {
    brush_parser::parse_tokens(tokens, &ParserOptions::default()).map_err(|_| INVALID)
}

/// Where a list of commands ends.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    Line,
    Parenthesis,
    Text,
}

impl<'a, 'w> Lexer<'a, 'w> {
    pub fn new(text: &'a str, words: &'w mut Words, depth: usize, dialect: Dialect) -> Self {
        Lexer { text, at: 0, words, depth, dialect, heredocs: Vec::new() }
    }

    /// The first whole command and the text after it. Shells run one before they read the next.
    pub fn first_line(mut self) -> Result<(Program, &'a str), Error> {
        Ok((self.program(End::Line)?, self.rest()))
    }

    pub(super) fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    pub(super) fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    #[inline]
    pub(super) fn eat(&mut self, text: &str) -> bool {
        let found = self.rest().starts_with(text);
        self.at += if found { text.len() } else { 0 };
        found
    }

    pub(super) fn descend(&mut self) -> Result<(), Error> {
        self.depth += 1;
        if self.depth > MAX_NESTING { Err(Error::Nesting) } else { Ok(()) }
    }

    pub(super) fn skip_blanks_and_comment(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
        if self.peek() == Some(b'#') {
            self.at += self.rest().find('\n').unwrap_or(self.rest().len());
        }
    }

    fn operator(&mut self) -> Result<Option<&'static str>, Error> {
        let rest = self.rest();
        if !rest.starts_with(['\n', ';', '&', '|', '(', ')', '<', '>']) || self.at_process() {
            return Ok(None);
        }
        let operator = OPERATORS
            .into_iter()
            .find(|operator| operator.as_bytes()[0] == rest.as_bytes()[0] && self.eat(operator));
        if matches!(operator, Some("(" | "<<")) && self.rest().starts_with("\\\n") {
            let joined = self.rest().trim_start_matches("\\\n");
            if joined.starts_with(['(', '-']) {
                return Err(AMBIGUOUS);
            }
        }
        Ok(operator)
    }

    pub(super) fn intern(&mut self, word: RawWord) -> String {
        self.words.add(word).to_string()
    }

    pub(super) fn program(&mut self, end: End) -> Result<Program, Error> {
        let (tokens, open) = (Vec::with_capacity(16), Vec::new());
        let mut list = List { tokens, open, position: Position::Command, arguments: None };
        loop {
            self.skip_blanks_and_comment();
            if self.peek().is_none() {
                if end == End::Parenthesis {
                    return Err(UNCLOSED);
                }
                break;
            }
            if self.arithmetic_command(&mut list)? {
                continue;
            }
            match self.operator()? {
                Some(")") if end == End::Parenthesis && list.open.is_empty() => break,
                Some("\n") => {
                    self.heredoc_bodies(end == End::Parenthesis)?;
                    if end == End::Line && list.is_complete() {
                        break;
                    }
                    list.operator("\n");
                    if list.position == Position::Argument {
                        list.position = Position::Command;
                    }
                }
                Some(operator) => self.push_operator(operator, &mut list)?,
                None => self.push_word(&mut list)?,
            }
        }
        if !list.open.is_empty() {
            return Err(INVALID);
        }
        parse(&list.tokens)
    }

    fn push_operator(&mut self, operator: &'static str, list: &mut List) -> Result<(), Error> {
        let in_pattern = matches!(list.position, Position::PatternStart | Position::Pattern);
        list.position = match operator {
            "(" | "|" if in_pattern => Position::Pattern,
            ")" if in_pattern => Position::Command,
            _ if in_pattern => return Err(INVALID),
            "(" => {
                // The grammar would take two in a row for arithmetic.
                if list.ends_with(&["("]) {
                    list.operator("\n");
                }
                self.open(Open::Until(")"), list)?;
                Position::Command
            }
            ")" => {
                self.close(")", list)?;
                Position::Command
            }
            ";;" | ";&" | ";;&" => Position::PatternStart,
            ";" | "&" | "&&" | "||" | "|" | "|&" => Position::Command,
            _ => return self.push_redirection(operator, list),
        };
        list.operator(operator);
        Ok(())
    }

    /// Heredocs and here-strings both reach the grammar as `<<<` and the whole input.
    fn push_redirection(&mut self, operator: &'static str, list: &mut List) -> Result<(), Error> {
        self.skip_blanks_and_comment();
        let mut target = self.word()?;
        let token = match operator {
            "<<" | "<<-" => self.expect_heredoc(&target, operator == "<<-")?,
            "<<<" => {
                target.source = target.source().to_owned();
                target.pieces.push(Piece::Quoted("\n".to_owned()));
                self.intern(target)
            }
            // zsh's `>! file` overwrites `file`.
            _ if target.head().starts_with('!') => return Err(AMBIGUOUS),
            _ => self.intern(target),
        };
        list.operator(if operator.starts_with("<<") { "<<<" } else { operator });
        list.word(token, Position::Argument);
        Ok(())
    }

    fn open(&mut self, open: Open, list: &mut List) -> Result<(), Error> {
        list.open.push(open);
        self.descend()
    }

    fn close(&mut self, closer: &str, list: &mut List) -> Result<(), Error> {
        if !matches!(list.open.pop(), Some(Open::Until(expected)) if expected == closer) {
            return Err(INVALID);
        }
        self.depth -= 1;
        Ok(())
    }

    fn push_word(&mut self, list: &mut List) -> Result<(), Error> {
        let start = self.at;
        let word = self.word()?;
        if let Some(text) = word.plain() {
            if matches!(self.peek(), Some(b'<' | b'>')) && push_descriptor(text, list)? {
                return Ok(());
            }
            if self.push_keyword(text, start, list)? {
                return Ok(());
            }
        }
        let next = match list.position {
            Position::Command | Position::Argument => {
                self.push_argument(word, list);
                return Ok(());
            }
            Position::FunctionName => Position::Command,
            Position::LoopName => Position::AfterLoopName,
            Position::CaseSubject => Position::AfterCaseSubject,
            Position::PatternStart | Position::Pattern => Position::Pattern,
            Position::AfterLoopName | Position::AfterCaseSubject => return Err(INVALID),
        };
        list.word(self.intern(word), next);
        Ok(())
    }

    fn push_argument(&mut self, word: RawWord, list: &mut List) {
        let index = self.words.add(word);
        match list.arguments {
            Some((tokens, last)) if tokens == list.tokens.len() => {
                self.words.table[last].next = Some(index)
            }
            _ => list.word(index.to_string(), Position::Argument),
        }
        list.arguments = Some((list.tokens.len(), index));
    }

    fn push_keyword(&mut self, word: &str, start: usize, list: &mut List) -> Result<bool, Error> {
        let (opens, next) = match (list.position, word) {
            (Position::AfterLoopName, "in") => (None, Position::Argument),
            (Position::AfterLoopName, "do") => (None, Position::Command),
            (Position::AfterCaseSubject, "in") => (None, Position::PatternStart),
            (Position::Command | Position::PatternStart, "esac") => {
                return self.close_case(list).map(|()| true);
            }
            (Position::Command, _) => match word {
                "{" => (Some(Open::Until("}")), Position::Command),
                "if" => (Some(Open::Until("fi")), Position::Command),
                "while" | "until" => (Some(Open::Until("done")), Position::Command),
                "for" => (Some(Open::Until("done")), Position::LoopName),
                "case" => (Some(Open::Case(list.tokens.len())), Position::CaseSubject),
                "function" => (None, Position::FunctionName),
                "then" | "elif" | "else" | "do" | "!" => (None, Position::Command),
                "}" | "fi" | "done" => {
                    self.close(word, list)?;
                    (None, Position::Command)
                }
                "[[" => {
                    let test = Construct::Test(self.test_items()?);
                    self.push_construct(test, start, list);
                    return Ok(true);
                }
                // With other options, or within a pipeline, it is the program of that name.
                "time" if !list.ends_with(&["|", "|&"]) => {
                    for option in ["-p", "--"] {
                        self.skip_blanks_and_comment();
                        if self
                            .rest()
                            .strip_prefix(option)
                            .is_some_and(|after| after.starts_with([' ', '\t', '\\']))
                        {
                            self.at += option.len();
                        }
                    }
                    self.skip_blanks_and_comment();
                    return Ok(self.peek().is_some_and(|byte| !b"-;&|)\n".contains(&byte)));
                }
                "coproc" | "select" => {
                    return Err(Error::Unreadable("uses coproc or select, which are not analysed"));
                }
                _ => return Ok(false),
            },
            _ => return Ok(false),
        };
        if let Some(open) = opens {
            self.open(open, list)?;
        }
        list.word(word, next);
        Ok(true)
    }

    fn close_case(&mut self, list: &mut List) -> Result<(), Error> {
        let Some(Open::Case(first)) = list.open.pop() else {
            return Err(INVALID);
        };
        self.depth -= 1;
        list.word("esac", Position::Command);
        if list.open.iter().any(|open| matches!(open, Open::Case(_))) {
            list.arguments = None;
            let case = parse(&list.tokens.split_off(first))?;
            self.push_construct(Construct::Case(case), self.at, list);
        }
        Ok(())
    }

    /// Braces around the word let a keyword follow it directly, as in `if ((x)) then`.
    fn push_construct(&mut self, construct: Construct, start: usize, list: &mut List) {
        let source = self.text[start..self.at].to_owned();
        let pieces = vec![Piece::Command(Rc::new(construct))];
        let token = self.intern(RawWord { source, pieces });
        if list.position == Position::LoopName {
            return list.word(token, Position::AfterLoopName);
        }
        list.word("{", Position::Command);
        list.word(token, Position::Argument);
        list.operator(";");
        list.word("}", Position::Command);
    }

    fn arithmetic_command(&mut self, list: &mut List) -> Result<bool, Error> {
        let start = self.at;
        if matches!(list.position, Position::Command | Position::LoopName)
            && let Some(expression) = self.double_parentheses()?
        {
            self.push_construct(Construct::Arithmetic(expression), start, list);
            return Ok(true);
        }
        Ok(false)
    }

    fn test_items(&mut self) -> Result<Vec<TestItem>, Error> {
        let mut items = Vec::new();
        loop {
            // A `#` here may be part of a regular expression and not a comment.
            while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
            if self.peek() == Some(b'#') {
                return Err(AMBIGUOUS);
            }
            match self.operator()? {
                Some("\n") if !self.heredocs.is_empty() => return Err(AMBIGUOUS),
                Some(operator @ ("&&" | "||" | "|" | "(" | ")" | "<" | ">" | "\n")) => {
                    items.push(TestItem::Operator(operator));
                }
                Some(_) => return Err(INVALID),
                None => match self.word()? {
                    word if word.plain() == Some("]]") => return Ok(items),
                    word => items.push(TestItem::Word(Rc::new(word))),
                },
            }
        }
    }
}

/// Takes the `2` of `2>`. False if the word before the redirection is an ordinary one.
fn push_descriptor(word: &str, list: &mut List) -> Result<bool, Error> {
    let braced = word.strip_prefix('{').and_then(|word| word.strip_suffix('}'));
    let is_number = word.bytes().all(|byte| byte.is_ascii_digit());
    if braced.is_some_and(|name| super::name_length(name) > 0) {
        return Err(Error::Unreadable("stores a descriptor in a variable"));
    }
    if is_number {
        // The grammar panics on a number that does not fit.
        word.parse::<i16>().map_err(|_| AMBIGUOUS)?;
        let span = SPANS.with(|spans| spans[0].clone());
        list.tokens.push(Token::Word(word.to_owned(), span));
    }
    Ok(is_number)
}
