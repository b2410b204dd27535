//! grep, ripgrep and fd: which files they reach.

use std::rc::Rc;

use crate::catalog::arguments::{Arguments, known};
use crate::catalog::call::Call;
use crate::catalog::effects::Use;
use crate::catalog::line::{Inner, Scope};
use crate::catalog::output::{Input, Listing, Printed};
use crate::catalog::pattern;
use crate::catalog::protected::SOURCE_ENDINGS;
use crate::catalog::walk::Filter;
use crate::shell::Word;

use super::wrappers::substitute;

/// Flags with which each line of the output is still a whole line of the input.
const SELECTS_LINES: &str =
    "-v -i -E -F -P -G -e -w -x -m -s -a -z -S --invert-match --ignore-case";

impl Call<'_, '_> {
    pub fn grep(&mut self, arguments: &Arguments) {
        let follows_links = arguments.has("-R --dereference-recursive -S");
        let recursive = follows_links
            || arguments.has("-r --recursive")
            || arguments.words[0].as_written().ends_with("rgrep")
            || arguments
                .values("-d --directories")
                .any(|action| !matches!(known(action), Some("read" | "skip")));
        let mut filter = Filter {
            takes_links: follows_links,
            enters_linked_folders: follows_links,
            ..Filter::default()
        };
        // The last pattern that matches wins. Without a match, a file is read unless the first is an `--include`.
        let only_included = arguments
            .given("--include --exclude --exclude-from")
            .next()
            .is_some_and(|flag| flag.name == "--include");
        for flag in arguments.flags.iter().filter(|flag| flag.certain) {
            match (flag.name, flag.value.as_deref().and_then(pattern_text)) {
                ("--include", glob) => {
                    filter.excludes.clear();
                    if only_included {
                        filter.include(glob.unwrap_or("*"));
                    }
                }
                ("--exclude", Some(glob)) => filter.excludes.push(glob.to_owned()),
                ("--exclude-dir", Some(glob)) => {
                    filter.excluded_folders.push(glob.trim_end_matches('/').to_owned())
                }
                _ => {}
            }
        }
        let has_pattern = arguments.has("-e --regexp -f --file");
        self.search(arguments, usize::from(!has_pattern), recursive.then_some(filter), recursive);
    }

    pub fn ripgrep(&mut self, arguments: &Arguments) {
        let unrestricted = arguments.given("-u --unrestricted").count();
        let follows_links = arguments.has("-L --follow");
        let mut filter = Filter {
            skips_hidden: !arguments.has("-. --hidden") && unrestricted < 2,
            // Other searchers share this code, and read ignore files in ways of their own.
            obeys_ignore_files: arguments.entry.title == "rg"
                && unrestricted == 0
                && !arguments.flags.iter().any(|flag| {
                    flag.name.starts_with("--no-ignore") || flag.name == "--ignore-file"
                }),
            takes_links: follows_links,
            enters_linked_folders: follows_links,
            ..Filter::default()
        };
        if arguments.entry.title != "rg" {
            filter.skips_hidden =
                arguments.entry.title == "ag" && !arguments.has("--hidden -u --unrestricted");
        }
        for glob in
            arguments.values("-g --glob --iglob").map(|glob| pattern_text(glob).unwrap_or("*"))
        {
            if let Some(excluded) = glob.strip_prefix('!') {
                let name = excluded.trim_start_matches("**/");
                filter.excludes.push(name.to_owned());
                let anywhere =
                    excluded.strip_prefix("**/").and_then(|name| name.strip_suffix("/**"));
                filter
                    .excluded_folders
                    .push(anywhere.unwrap_or(name).trim_end_matches('/').to_owned());
            } else {
                // Such a pattern outranks the ignore files and the rule for hidden names.
                filter.include(glob);
                (filter.excludes, filter.excluded_folders) = (Vec::new(), Vec::new());
            }
        }
        if !filter.includes.is_empty() && !filter.takes_only_source_files() {
            (filter.skips_hidden, filter.obeys_ignore_files) = (false, false);
        }
        for kind in arguments.values("-t --type").map(known) {
            let is_source = |kind: &&str| {
                pattern::listed(SOURCE_ENDINGS, kind)
                    || pattern::listed("rust python ruby kotlin typescript markdown csharp", kind)
            };
            let glob = kind
                .filter(is_source)
                .filter(|_| !arguments.has("--type-add"))
                .map_or("*", |_| "*.c");
            filter.include(glob);
        }
        if arguments.has("--files") {
            let roots = arguments.operand_words().cloned().collect();
            return self.list(roots, filter, arguments.has("-t --type"));
        }
        let has_pattern = arguments.has("-e --regexp -f --file --type-list");
        // Input that gives the patterns is not what is searched.
        let searches_input = matches!(self.scope.input, Input::Pipe(_))
            && arguments.values("-f --file").all(|file| known(file).is_some_and(|it| it != "-"));
        let searches_here = !searches_input && !arguments.has("--type-list");
        self.search(arguments, usize::from(!has_pattern), Some(filter), searches_here);
    }

    /// `first` is the position of the first operand that is a path.
    fn search(
        &mut self,
        arguments: &Arguments,
        first: usize,
        filter: Option<Filter>,
        searches_here: bool,
    ) {
        let usage = filter.as_ref().map_or(Use::Read, Use::ReadTree);
        let paths = arguments.operands.get(first..).unwrap_or_default();
        for &index in paths.iter().filter(|&&index| known(&arguments.words[index]) != Some("-")) {
            self.word = Some(index);
            self.touch(&arguments.words[index], usage);
        }
        self.word = None;
        // An unquoted pattern can match files, and all but the first of them are then read.
        if let Some(pattern @ Word::Glob(_)) =
            arguments.operand_words().next().filter(|_| first == 1)
        {
            self.touch(pattern, usage);
        }
        let may_vanish = |&index: &usize| matches!(&arguments.words[index], Word::Unknown(unknown) if unknown.splits && unknown.prefix.is_empty() && unknown.suffix.is_empty());
        if searches_here && paths.iter().all(may_vanish) {
            self.touch_name(".", usage);
        } else if paths.is_empty() {
            let whole_lines =
                arguments.flags.iter().all(|flag| pattern::listed(SELECTS_LINES, flag.name));
            if whole_lines {
                self.printed = self.input().printed.some_lines();
            }
            return;
        }
        if arguments.has("-l -L --files-with-matches --files-without-match")
            && self.secrets_reached.is_empty()
        {
            let roots: Vec<_> = paths.iter().map(|&index| arguments.words[index].clone()).collect();
            match roots.as_slice() {
                [root] if let Some(listing) = self.listing(root) => {
                    self.printed = Printed::Listing(listing)
                }
                _ => self.list(roots, filter.unwrap_or_default(), arguments.has("-t --type")),
            }
        }
    }

    /// `by_type` says that the filter's names only stand in for a type's.
    fn list(&mut self, mut roots: Vec<Word>, mut filter: Filter, by_type: bool) {
        if roots.is_empty() {
            roots.push(Word::Known(".".to_owned()));
        }
        if by_type {
            filter.includes.clear();
        }
        let cwd = self.scope.cwd.clone();
        self.printed = Printed::Listing(Rc::new(Listing {
            cwd,
            roots,
            filter,
            has_folders: false,
            everything: false,
        }));
    }

    pub fn fd(&mut self, arguments: &Arguments) {
        let unrestricted = arguments.has("-u --unrestricted");
        let mut filter = Filter {
            skips_hidden: !unrestricted && !arguments.has("-H --hidden"),
            takes_links: true,
            enters_linked_folders: arguments.has("-L --follow"),
            ..Filter::default()
        };
        for ending in arguments.values("-e --extension") {
            filter.include(&format!("*.{}", known(ending).unwrap_or("*").trim_start_matches('.')));
        }
        let command = arguments.given("-x --exec -X --exec-batch").next();
        let start = command.map_or(arguments.words.len(), |flag| flag.index);
        let roots = arguments
            .operands
            .iter()
            .skip(1)
            .filter(|&&index| index < start)
            .map(|&index| &arguments.words[index]);
        let mut roots: Vec<_> = roots.chain(arguments.values("--search-path")).cloned().collect();
        if roots.is_empty() {
            roots.push(Word::Known(".".to_owned()));
        }
        let listing = Listing {
            cwd: self.scope.cwd.clone(),
            roots,
            filter,
            has_folders: true,
            everything: false,
        };
        let listing = Printed::Listing(Rc::new(listing));
        let Some(flag) = command else {
            if !arguments.has("-l --list-details --format --base-directory") {
                self.printed = listing;
            }
            return;
        };
        let words: Vec<_> = flag
            .value
            .as_deref()
            .into_iter()
            .chain(&arguments.words[flag.value_index + 1..])
            .collect();
        if words.iter().any(|word| known(word) == Some(";")) {
            self.doubt(crate::catalog::Class::Escape, "has options after its command");
        }
        let (found, part_of_name) =
            (self.word_for(listing, "{}", false), self.word_for(Printed::Unknown, "{.}", false));
        let mut command: Vec<_> = words.iter().map(|word| substitute(word, "{}", &found)).collect();
        for placeholder in ["{/}", "{//}", "{.}", "{/.}"] {
            command =
                command.iter().map(|word| substitute(word, placeholder, &part_of_name)).collect();
        }
        if command.iter().eq(words) {
            command.push(found);
        }
        self.wrap_in(
            Inner::Command(command),
            Scope { input: Input::Inherited, ..self.scope.clone() },
        );
    }
}

fn pattern_text(word: &Word) -> Option<&str> {
    (!matches!(word, Word::Unknown(_))).then(|| word.as_written())
}
