//! Wrappers that build their command: env, xargs and parallel.

use crate::catalog::Class;
use crate::catalog::arguments::{Arguments, known, known_start};
use crate::catalog::call::Call;
use crate::catalog::line::{Inner, Scope};
use crate::catalog::output::{Input, Printed};
use crate::catalog::roles::joined;
use crate::shell::{Unknown, Word};

/// Beyond these, what xargs reads is judged as unknown.
const MAX_KNOWN_LINES: usize = 8;
const MAX_FILLED: usize = 256;

impl Call<'_, '_> {
    pub fn env(&mut self, arguments: &Arguments) {
        if let Some(flag) = arguments.given("-S --split-string").next() {
            let text =
                flag.value.as_deref().and_then(known).filter(|text| !text.contains(['\\', '$']));
            let Some(split) = text.and_then(|text| shell_words::split(text).ok()) else {
                return self.doubt(Class::Danger, "splits text that is not understood");
            };
            let rest = arguments.words[flag.value_index + 1..].iter().cloned();
            return self.wrap(Inner::Command(
                ["env".to_owned()].into_iter().chain(split).map(Word::Known).chain(rest).collect(),
            ));
        }
        let mut words = arguments.rest(0);
        while let [first, rest @ ..] = words {
            match first {
                Word::Known(dash) if dash == "-" => {}
                Word::Unknown(unknown) if unknown.splits && self.may_be_flag(first) => break,
                _ if known_start(first).contains('=') => self.assignment(first),
                _ => break,
            }
            words = rest;
        }
        match words {
            [] if arguments.has("-i --ignore-environment") => {}
            [] => self.raise(Class::Danger, "prints the whole environment, which may hold secrets"),
            // `NAME=$value` is nearly always one word, so the rest is still judged as the command.
            [Word::Unknown(first), rest @ ..] if first.prefix.contains('=') => {
                self.runs_code("takes a value that may turn out to hold a command");
                self.assignment(&words[0]);
                self.wrap(Inner::Command([&arguments.words[..1], rest].concat()));
            }
            _ => self.wrap(Inner::Command(words.to_vec())),
        }
    }

    pub fn xargs(&mut self, arguments: &Arguments) {
        let mut command = arguments.rest(0).to_vec();
        let from_input = !arguments.has("-a --arg-file")
            && arguments
                .values("-d --delimiter")
                .all(|mark| matches!(known(mark), Some("\n" | "\\n")));
        let printed = if from_input { self.input().printed.some_lines() } else { Printed::Unknown };
        if let Printed::Text(text) = self.input().printed
            && from_input
            && command.last().is_some_and(|last| !expects_text(last))
            && !text.contains(['"', '\'', '\\', '\0'])
            && arguments.flags.iter().all(|flag| matches!(flag.name, "-I" | "-r" | "-t"))
            && (1..=MAX_KNOWN_LINES).contains(&text.lines().count())
        {
            return self.xargs_with(arguments, &text);
        }
        match arguments.given("-I -i -J --replace").last() {
            _ if command.is_empty() => return,
            Some(flag) => {
                let Some(placeholder) = flag.value.as_deref().map_or(Some("{}"), known) else {
                    return self
                        .doubt(Class::Danger, "replaces text that is not known until it runs");
                };
                let placeholder = if placeholder.is_empty() { "{}" } else { placeholder };
                let item = self.word_for(printed.clone(), placeholder, flag.name == "-J");
                command = command.iter().map(|word| substitute(word, placeholder, &item)).collect();
                // A later -n or -L cancels the replacement.
                if arguments
                    .given("-n -L -l --max-args --max-lines")
                    .any(|later| later.index > flag.index)
                {
                    command.push(self.word_for(printed, "…", true));
                }
            }
            None => command.push(self.word_for(printed, "…", true)),
        }
        let input = if from_input { Input::Inherited } else { self.scope.input };
        self.wrap_in(Inner::Command(command), Scope { input, ..self.scope.clone() });
    }

    fn xargs_with(&mut self, arguments: &Arguments, text: &str) {
        let command = arguments.rest(0);
        let scope = Scope { input: Input::Inherited, ..self.scope.clone() };
        let Some(placeholder) = arguments.values("-I").last() else {
            let items = text.split_ascii_whitespace().map(|item| Word::Known(item.to_owned()));
            return self
                .wrap_in(Inner::Command(command.iter().cloned().chain(items).collect()), scope);
        };
        let unknown = self.word_for(Printed::Unknown, "…", false);
        for line in text.lines() {
            let fill = |word: &Word| match (word, known(placeholder)) {
                (Word::Known(text), Some(mark))
                    if text.matches(mark).count() * line.len() <= MAX_FILLED =>
                {
                    Word::Known(text.replace(mark, line.trim_start()))
                }
                (_, Some(mark)) => substitute(word, mark, &unknown),
                (_, None) => unknown.clone(),
            };
            self.wrap_in(Inner::Command(command.iter().map(fill).collect()), scope.clone());
        }
    }

    /// GNU parallel hands its command to a shell, with each item quoted.
    pub fn parallel(&mut self, arguments: &Arguments) {
        let words = arguments.rest(0);
        let length = words.iter().take_while(|word| !known_start(word).starts_with(":::")).count();
        let (command, items) = words.split_at(length);
        if command.is_empty() {
            if items.first().and_then(known) != Some(":::") {
                self.doubt(Class::Danger, "runs shell text that is not known until it runs");
            }
            return items.iter().skip(1).for_each(|item| self.shell_text(item, self.scope.clone()));
        }
        let Word::Known(mut text) = joined(command) else {
            return self.doubt(Class::Danger, "runs shell text that is not known until it runs");
        };
        if text.contains("{=") {
            self.doubt(Class::Danger, "runs Perl code to make its command");
        }
        if arguments.has("-q --quote") {
            text = shell_words::join(command.iter().map(Word::as_written));
        }
        let before = text.clone();
        for placeholder in ["{}", "{.}", "{/}", "{//}", "{/.}", "{1}", "{2}", "{3}"] {
            text = text.replace(placeholder, "${ITEM}");
        }
        if text == before {
            text.push_str(" ${ITEM}");
        }
        self.wrap(Inner::text(&text));
        // Users often write it as if the words stayed apart, and some versions keep them so.
        if command.len() > 1 && command.iter().any(|word| word.as_written().contains(' ')) {
            let item = self.word_for(Printed::Unknown, "{}", false);
            self.wrap(Inner::Command(
                command.iter().map(|word| substitute(word, "{}", &item)).collect(),
            ));
        }
    }
}

/// The word with `item`, which is not known yet, in the place of `placeholder`.
pub fn substitute(word: &Word, placeholder: &str, item: &Word) -> Word {
    let (Word::Unknown(item), Some((prefix, suffix))) =
        (item, word.as_written().split_once(placeholder))
    else {
        return word.clone();
    };
    let source = word.as_written().to_owned();
    Word::Unknown(match word {
        Word::Known(_) if !suffix.contains(placeholder) => {
            Unknown { source, prefix: prefix.to_owned(), suffix: suffix.to_owned(), ..item.clone() }
        }
        Word::Known(_) if !prefix.is_empty() => Unknown {
            source,
            prefix: prefix.to_owned(),
            suffix: suffix.rsplit(placeholder).next().unwrap_or_default().to_owned(),
            ..item.clone()
        },
        _ => Unknown { source, splits: true, ..Unknown::default() },
    })
}

/// Whether it is a shell's `-c`, so that the input would become commands.
fn expects_text(word: &Word) -> bool {
    known(word).is_some_and(|flags| flags.starts_with('-') && flags.ends_with('c'))
}
