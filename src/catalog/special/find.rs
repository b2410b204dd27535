//! find's expressions.

use std::rc::Rc;

use crate::catalog::arguments::{known, known_start};
use crate::catalog::call::Call;
use crate::catalog::effects::Use;
use crate::catalog::line::{Inner, Scope};
use crate::catalog::output::{Input, Listing, Printed};
use crate::catalog::walk::Filter;
use crate::catalog::{Class, pattern};
use crate::shell::{Cwd, Word};

use super::wrappers::substitute;

const OPTIONS: &str = "-H -L -P -E -X -s -x -d -O0 -O1 -O2 -O3";
const PLAIN: &str = "-print -print0 -prune -quit -depth -xdev -mount -noleaf -daystart -follow -true -false -a -and -o -or \
    -not ! ( ) , -nowarn -warn -ignore_readdir_race -noignore_readdir_race -help -version";
const TESTS: &str = "-empty -readable -writable -executable -nouser -nogroup -ls";
const TESTS_WITH_VALUE: &str = "-name -iname -path -ipath -wholename -iwholename -regex -iregex -lname -ilname -type -xtype -size \
    -perm -user -group -uid -gid -links -inum -samefile -fstype -context -flags -used -newer* -anewer -cnewer -mnewer -Bnewer \
    -atime -ctime -mtime -Btime -amin -cmin -mmin -Bmin -maxdepth -mindepth -regextype -printf";

/// One alternative of the expression, between two `-o` outside parentheses.
#[derive(Default)]
struct Alternative<'w> {
    /// Patterns of which a name must match one, before any action is taken on it.
    names: Vec<&'w str>,
    only_files: bool,
    /// Folders whose files it leaves out, wherever they are.
    skips: Vec<&'w str>,
    acts: bool,
}

#[derive(Default)]
struct Expression<'w> {
    alternatives: Vec<Alternative<'w>>,
    has_tests: bool,
    deletes: bool,
    /// Whether it prints anything but plain paths.
    prints_more: bool,
    /// Each command, and whether it runs in the folder of the file that was found.
    commands: Vec<(&'w [Word], bool)>,
}

impl Call<'_, '_> {
    pub fn find(&mut self, words: &[Word]) {
        let is_option =
            |word: &&Word| known(word).is_some_and(|text| pattern::listed(OPTIONS, text));
        let words = &words[1..];
        let follows_links = words.iter().any(|word| matches!(known(word), Some("-L" | "-follow")));
        let words = &words[words.iter().take_while(is_option).count()..];
        let is_root = |word: &&Word| {
            !known_start(word).starts_with('-') && !matches!(known(word), Some("(" | "!"))
        };
        let (roots, words) = words.split_at(words.iter().take_while(is_root).count());
        if roots.iter().any(|root| self.may_be_flag(root)) {
            self.doubt(Class::Code, "takes a word that may turn out to be an action");
        }
        let expression = self.find_expression(words);

        let mut acting: Vec<_> =
            expression.alternatives.iter().filter(|alternative| alternative.acts).collect();
        if acting.is_empty() {
            acting.extend(&expression.alternatives);
        }
        let only_files = acting.iter().all(|alternative| alternative.only_files);
        let mut filter = Filter {
            takes_links: !only_files || follows_links,
            enters_linked_folders: follows_links,
            ..Filter::default()
        };
        if acting.iter().all(|alternative| !alternative.names.is_empty()) {
            filter.includes = acting
                .iter()
                .flat_map(|alternative| &alternative.names)
                .map(|&name| name.to_owned())
                .collect();
        }
        if let [only] = acting.as_slice() {
            filter.excluded_folders = only.skips.iter().map(|&name| name.to_owned()).collect();
        }
        let listing = Rc::new(Listing {
            cwd: self.scope.cwd.clone(),
            roots: if roots.is_empty() {
                vec![Word::Known(".".to_owned())]
            } else {
                roots.to_vec()
            },
            filter,
            has_folders: !only_files,
            everything: !expression.has_tests,
        });
        if expression.deletes {
            self.touch_listing(&listing, Use::DeleteTree);
        }
        for &(command, changes_folder) in &expression.commands {
            let found = self.word_for(Printed::Listing(listing.clone()), "{}", false);
            let command = command.iter().map(|word| substitute(word, "{}", &found)).collect();
            let cwd = if changes_folder { Cwd::Unknown } else { self.scope.cwd.clone() };
            self.wrap_in(
                Inner::Command(command),
                Scope { cwd, input: Input::Inherited, ..self.scope.clone() },
            );
        }
        if expression.commands.is_empty() && !expression.prints_more {
            self.printed = Printed::Listing(listing);
        }
    }

    fn find_expression<'w>(&mut self, words: &'w [Word]) -> Expression<'w> {
        let mut expression = Expression::default();
        let mut current = Alternative::default();
        let (mut at, mut depth, mut negated) = (0, 0_usize, false);
        while let Some(word) = words.get(at) {
            at += 1;
            let token = known(word).unwrap_or_default();
            let value = words.get(at);
            let constrains = depth == 0 && !negated && !current.acts;
            match token {
                "(" => {
                    if constrains && current.names.is_empty() {
                        current.names = names_in_group(&words[at..]).unwrap_or_default();
                    }
                    depth += 1;
                }
                ")" => depth = depth.saturating_sub(1),
                "-o" | "-or" | "," if depth == 0 => {
                    expression.alternatives.push(std::mem::take(&mut current))
                }
                "-exec" | "-execdir" | "-ok" | "-okdir" => {
                    let rest = &words[at..];
                    let ends = |end: &usize| {
                        known(&rest[*end]) == Some(";")
                            || (known(&rest[*end]) == Some("+")
                                && *end > 0
                                && known(&rest[end - 1]) == Some("{}"))
                    };
                    let length = (0..rest.len()).find(ends).unwrap_or(rest.len());
                    expression.commands.push((&rest[..length], token.ends_with("dir")));
                    (at, current.acts) = (at + length + 1, true);
                }
                "-delete" => (expression.deletes, current.acts) = (true, true),
                "-print" | "-print0" => current.acts = true,
                "-fprint" | "-fprint0" | "-fls" | "-fprintf" => {
                    value.into_iter().for_each(|file| self.touch(file, Use::Write));
                    at += if token == "-fprintf" { 2 } else { 1 };
                }
                _ if pattern::listed(PLAIN, token) => {}
                _ if pattern::listed(TESTS, token) => {
                    expression.has_tests = true;
                    expression.prints_more |= token == "-ls";
                }
                _ if pattern::any_matches(TESTS_WITH_VALUE, token) => {
                    at += 1;
                    if matches!(value, Some(Word::Unknown(unknown)) if unknown.splits) {
                        self.doubt(Class::Code, "takes a word that may turn out to be an action");
                    }
                    match (token, value.and_then(known)) {
                        ("-name" | "-iname", Some(name))
                            if constrains && current.names.is_empty() =>
                        {
                            current.names.push(name)
                        }
                        ("-path", Some(path)) if depth == 0 && negated && !current.acts => {
                            let folder =
                                path.strip_prefix("*/").and_then(|rest| rest.strip_suffix("/*"));
                            current.skips.extend(folder);
                        }
                        ("-type", Some("f")) if constrains => current.only_files = true,
                        _ => {}
                    }
                    expression.has_tests |= !pattern::listed("-type -maxdepth -mindepth", token);
                    expression.prints_more |= token == "-printf";
                }
                _ => {
                    self.doubt(
                        Class::Code,
                        format!("has {}, which is not known to be safe", word.as_written()),
                    );
                    // It may have a value, so what follows cannot be trusted to narrow anything.
                    (current.names, current.acts) = (Vec::new(), true);
                }
            }
            negated = !negated && matches!(token, "!" | "-not");
        }
        expression.alternatives.push(current);
        expression
    }
}

/// The patterns of `-name A -o -name B )`.
fn names_in_group(words: &[Word]) -> Option<Vec<&str>> {
    let mut names = Vec::new();
    for test in words.chunks(3) {
        let [test, name, next] = test else { break };
        names.push(known(name).filter(|_| matches!(known(test), Some("-name" | "-iname")))?);
        match known(next)? {
            ")" => return Some(names),
            "-o" | "-or" => {}
            _ => break,
        }
    }
    None
}
