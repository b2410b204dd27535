//! rm, dd, mktemp and other tools whose paths need a closer look.

use std::path::Path;

use crate::catalog::arguments::{Arguments, known, known_start, tail};
use crate::catalog::call::Call;
use crate::catalog::effects::Use;
use crate::catalog::emptying::is_blank_source;
use crate::catalog::output::Printed;
use crate::catalog::{Class, Effect};
use crate::shell::Word;
use crate::text::from_os;

impl Call<'_, '_> {
    pub fn remove(&mut self, arguments: &Arguments) {
        // One word cannot be both a flag and a path.
        let lone_word = matches!(arguments.rest(0), [Word::Unknown(unknown)] if !unknown.splits);
        let recursive =
            arguments.has("-r -R --recursive") || (arguments.may_be_flag.is_some() && !lone_word);
        if recursive {
            self.part
                .dangerous_words
                .extend(arguments.given("-r -R --recursive").map(|flag| flag.index));
        }
        if recursive && arguments.operands.is_empty() {
            self.doubt(Class::Danger, "is a recursive removal that waits for its paths");
        }
        for &index in &arguments.operands {
            self.word = Some(index);
            self.touch(
                &arguments.words[index],
                if recursive { Use::DeleteTree } else { Use::Delete },
            );
        }
    }

    pub fn dd(&mut self, arguments: &Arguments) {
        let writes_blanks = arguments
            .operand_words()
            .filter_map(|word| known(word)?.strip_prefix("if="))
            .any(is_blank_source);
        for word in arguments.operand_words() {
            match known_start(word).split_once('=') {
                Some((key @ ("if" | "of"), _)) => {
                    let mut path = tail(word, 3);
                    // bash expands a tilde after the `=`.
                    if let Some(rest) = known(&path).and_then(|text| text.strip_prefix("~/")) {
                        path =
                            Word::Known(from_os(&self.line.context.home.join(rest)).into_owned());
                    }
                    self.touch(&path, if key == "if" { Use::Read } else { Use::Write });
                    if key == "of" && writes_blanks {
                        self.empty(&path);
                    }
                }
                Some(_) => {}
                None => self.doubt(Class::Escape, "takes a value that is not known until it runs"),
            }
        }
    }

    pub fn mktemp(&mut self, arguments: &Arguments) {
        let temporary = self.line.context.temporary.first().map_or("/tmp".into(), from_os);
        let template = arguments.operand_words().next().map_or(Some("tmp.XXXXXXXXXX"), known);
        let folder = match arguments.values("-p --tmpdir").last() {
            Some(folder) => known(folder),
            None if arguments.operands.is_empty() || arguments.has("-t --tmpdir") => {
                Some(&*temporary)
            }
            None => Some(""),
        };
        let (Some(folder), Some(template)) = (folder, template) else {
            return self.doubt(Class::Code, "writes a path that is not known until it runs");
        };
        // Two calls make two different files.
        let path =
            format!("{}{}", from_os(&Path::new(folder).join(template)), self.line.parts.len());
        let path = Word::Known(path);
        self.touch(&path, Use::Write);
        self.printed = self
            .only_path(&path)
            .filter(|_| path.as_written().starts_with('/'))
            .map_or(Printed::Unknown, Printed::Path);
    }

    pub fn pwd(&mut self) {
        if let Some([folder]) = self.folders() {
            self.printed = Printed::Path(folder.clone());
        }
    }

    pub fn cat(&mut self, arguments: &Arguments) {
        self.printed = match (&arguments.words[1..], self.part.effects.as_slice()) {
            ([], _) => self.input().printed,
            ([Word::Known(file)], _) if file == "/dev/null" => Printed::Text("".into()),
            ([Word::Known(_)], [Effect::Read(file)]) => Printed::File(file.path.clone()),
            _ => Printed::Unknown,
        };
    }
}
