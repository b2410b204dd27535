//! From a catalogue file to entries. The build script shares this file.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::value::StrDeserializer;
use toml::Spanned;
use toml::de::Error;

use super::class::Class;
use super::entry::{Arity, Condition, Entry, Flag, FlagTest, Marks, Operands, Role};
use super::format::{Table, When};

/// The deepest chain of subcommands and `like` keys. It also ends a circle of them.
const MAX_DEPTH: usize = 16;

#[derive(Clone, Default)]
struct Node {
    names: Vec<String>,
    /// Later tables win over earlier ones.
    tables: Vec<Table>,
    children: Vec<Node>,
    /// Whether it comes from `sub.CLASS` alone.
    listed: bool,
    line: usize,
}

/// One file's entries, before `like` is worked out.
pub struct Source(Node);

impl Source {
    /// `like` may name an entry of any of `sources`.
    pub fn compile(&self, sources: &[Source]) -> Result<Vec<Entry>, Error> {
        let tools = self.0.children.iter();
        tools.map(|tool| tool.with_likes(sources, 0)?.build(None, &[])).collect()
    }
}

pub fn parse(text: &str) -> Result<Source, Error> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let tables: BTreeMap<Spanned<String>, Table> = toml::from_str(text)?;
    let mut tables: Vec<_> = tables.into_iter().collect();
    tables.sort_by_key(|(header, _)| {
        (header.get_ref().split_whitespace().count(), header.span().start)
    });
    let line_starts: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
    let mut root = Node::default();
    for (header, table) in tables {
        let line = line_starts.partition_point(|&at| at < header.span().start) + 1;
        let path: Vec<&str> = header.get_ref().split_whitespace().collect();
        if path.is_empty() || path.len() > MAX_DEPTH {
            return Err(error(line, "a header is a tool's name and its subcommands"));
        }
        root.insert(&path, &table, line);
    }
    Ok(Source(root))
}

fn error(line: usize, message: impl std::fmt::Display) -> Error {
    serde::de::Error::custom(format!("in the entry at line {line}: {message}"))
}

fn items(list: &str) -> Vec<String> {
    list.split_whitespace().map(str::to_owned).collect()
}

impl Node {
    fn has_name(&self, name: &str) -> bool {
        self.names.iter().any(|own| own == name)
    }

    fn insert(&mut self, path: &[&str], table: &Table, line: usize) {
        let Some((level, rest)) = path.split_first() else {
            for (&class, names) in &table.sub {
                self.children.push(Node {
                    names: items(names),
                    tables: vec![Table { class: Some(class), ..Table::default() }],
                    listed: true,
                    line,
                    ..Node::default()
                });
            }
            self.tables.push(table.clone());
            self.line = line;
            return;
        };
        let names: Vec<&str> = level.split('|').collect();
        let mut fresh = Node { line, ..Node::default() };
        for &name in &names {
            match self.children.iter_mut().find(|child| child.has_name(name)) {
                Some(child) if child.listed => {
                    child.names.retain(|own| own != name);
                    fresh.tables.clone_from(&child.tables);
                    fresh.names.push(name.to_owned());
                }
                Some(_) => {}
                None => fresh.names.push(name.to_owned()),
            }
        }
        if !fresh.names.is_empty() {
            self.children.push(fresh);
        }
        for child in &mut self.children {
            if names.iter().any(|name| child.has_name(name)) {
                child.insert(rest, table, line);
            }
        }
    }

    fn like(&self) -> Option<&String> {
        self.tables.iter().find_map(|table| table.like.as_ref())
    }

    fn with_likes(&self, sources: &[Source], depth: usize) -> Result<Node, Error> {
        if depth > MAX_DEPTH {
            return Err(error(self.line, "`like` leads back to this entry"));
        }
        let mut node = self.clone();
        for child in &mut node.children {
            *child = child.with_likes(sources, depth + 1)?;
        }
        let Some(like) = self.like() else {
            return Ok(node);
        };
        let mut model = sources
            .iter()
            .find_map(|Source(root)| {
                like.split_whitespace().try_fold(root, |node, name| {
                    node.children.iter().find(|child| child.has_name(name))
                })
            })
            .ok_or_else(|| error(self.line, format!("there is no entry `{like}`")))?
            .clone();
        // An entry may be like its own parent, as `docker container` is.
        model.children.retain(|child| child.like() != Some(like));
        let model = model.with_likes(sources, depth + 1)?;
        node.tables.splice(0..0, model.tables);
        for mut child in model.children {
            child.names.retain(|name| !self.children.iter().any(|own| own.has_name(name)));
            node.children.push(child);
        }
        Ok(node)
    }

    fn last<T>(&self, key: impl Fn(&Table) -> Option<T>) -> Option<T> {
        self.tables.iter().rev().find_map(key)
    }

    fn build(&self, parent: Option<&Entry>, inherited_flags: &[&str]) -> Result<Entry, Error> {
        let class = self.last(|table| table.class);
        let conditions = self.conditions()?;
        let mut flags = self.flags(&conditions, inherited_flags)?;
        let any_flag = flags.remove("*").is_some() || parent.is_some_and(|parent| parent.any_flag);
        let (mut flag_patterns, flags): (Vec<_>, Vec<_>) =
            flags.into_values().partition(|flag| flag.name.contains('*'));
        flag_patterns.sort_by_key(|flag| Reverse(flag.name.len()));

        let mut verbs = match (class, parent) {
            (None, Some(parent)) => parent.verbs.clone(),
            _ => Vec::new(),
        };
        let (mut reasons, mut marks) = (Vec::new(), Marks::default());
        for table in self.tables.iter().rev() {
            for (&class, list) in &table.verbs {
                verbs.extend(items(list).into_iter().map(|verb| (class, verb)));
            }
            reasons.extend(table.reason.clone());
            marks = marks.or(table.marks());
        }
        let mut operands = self.operands(&self.last(|table| table.operands.clone()))?;
        if let Some(parent) = parent {
            let Marks { network, privilege, signals, .. } = parent.marks;
            marks = marks.or(Marks { network, privilege, signals, ..Marks::default() });
            if self.listed {
                operands.clone_from(&parent.operands);
            }
        }

        let mut entry = Entry {
            title: match parent {
                Some(parent) => format!("{} {}", parent.title, self.names[0]),
                None => self.names[0].clone(),
            },
            names: self.names.clone(),
            class: class.or(parent.map(|parent| parent.class)).unwrap_or(Class::Code),
            bare: self.last(|table| table.bare),
            reasons,
            flags,
            flag_patterns,
            any_flag,
            operands,
            default_operand: self.last(|table| table.default_operand.clone()),
            subcommands: Vec::new(),
            verbs,
            conditions,
            style: self
                .last(|table| table.style)
                .or(parent.map(|parent| parent.style))
                .unwrap_or_default(),
            unknown_flag: self.last(|table| table.unknown_flag).or_else(|| parent?.unknown_flag),
            help: self
                .last(|table| table.help.as_deref().map(items))
                .or_else(|| parent?.help.clone()),
            marks,
            prints: self.last(|table| table.prints),
            code_if: self.tables.iter().flat_map(|table| table.code_if.clone()).collect(),
            handler: self.last(|table| table.handler).or_else(|| parent?.handler),
        };
        let mut known = inherited_flags.to_vec();
        known
            .extend(entry.flags.iter().filter(|flag| !flag.leading).map(|flag| flag.name.as_str()));
        let children = self.children.iter().filter(|child| !child.names.is_empty());
        let subcommands: Result<_, _> =
            children.map(|child| child.build(Some(&entry), &known)).collect();
        entry.subcommands = subcommands?;
        Ok(entry)
    }

    fn flags(
        &self,
        conditions: &[Condition],
        inherited: &[&str],
    ) -> Result<BTreeMap<String, Flag>, Error> {
        let mut flags = BTreeMap::new();
        let mut add = |name: &str, arity, role| {
            if !name.starts_with(['-', '*', '+']) {
                return Err(error(
                    self.line,
                    format!("the flag `{name}` does not start with a dash"),
                ));
            }
            flags.insert(
                name.to_owned(),
                Flag {
                    name: name.to_owned(),
                    arity,
                    role,
                    leading: self.tables.iter().any(|table| {
                        table.before_subcommand.split_whitespace().any(|own| own == name)
                    }),
                },
            );
            Ok(())
        };
        let tests = conditions.iter().flat_map(|when| when.flag.iter().chain(&when.unless));
        let mut tests: Vec<_> =
            tests.filter(|test| !inherited.contains(&test.name.as_str())).collect();
        tests.sort_by_key(|test| test.value.is_some());
        for test in tests {
            let arity = if test.value.is_some() { Arity::One } else { Arity::None };
            add(&test.name, arity, Role::Text)?;
        }
        for table in &self.tables {
            let lists = table.takes.iter().map(|(&role, list)| (role, Arity::One, list));
            for (role, plain, list) in
                [(Role::Text, Arity::None, &table.flags)].into_iter().chain(lists)
            {
                for item in list.split_whitespace() {
                    let (name, ending) = item.split_at(item.find('=').unwrap_or(item.len()));
                    let arity = match ending {
                        "" => plain,
                        "=" => Arity::One,
                        "==" => Arity::Two,
                        "=?" => Arity::Optional,
                        _ => {
                            return Err(error(
                                self.line,
                                format!("`{item}` may end only in =, == or =?"),
                            ));
                        }
                    };
                    // In `takes`, a flag with no ending keeps the one that it has in `flags`.
                    let two = ending.is_empty()
                        && table
                            .flags
                            .split_whitespace()
                            .any(|own| own.strip_suffix("==") == Some(name));
                    add(name, if two { Arity::Two } else { arity }, role)?;
                }
            }
        }
        Ok(flags)
    }

    fn conditions(&self) -> Result<Vec<Condition>, Error> {
        let mut conditions = Vec::new();
        for table in self.tables.iter().rev() {
            for when in &table.when {
                conditions.push(self.condition(when)?);
            }
            conditions.extend(table.with.iter().map(|(&class, list)| Condition {
                flag: flag_tests(list),
                class: Some(class),
                ..Condition::default()
            }));
        }
        Ok(conditions)
    }

    fn condition(&self, when: &When) -> Result<Condition, Error> {
        Ok(Condition {
            flag: flag_tests(&when.flag),
            unless: flag_tests(&when.unless),
            operand: items(&when.operand),
            first: items(&when.first),
            not_first: items(&when.not_first),
            min_operands: when.min_operands,
            max_operands: when.max_operands,
            class: when.class,
            reason: when.reason.clone(),
            operands: self.operands(&when.operands)?,
            takes: when
                .takes
                .iter()
                .flat_map(|(&role, list)| items(list).into_iter().map(move |name| (name, role)))
                .collect(),
            default_operand: when.default_operand.clone(),
            marks: when.marks(),
            prints: when.prints,
        })
    }

    fn operands(&self, list: &Option<String>) -> Result<Option<Operands>, Error> {
        let Some(list) = list else { return Ok(None) };
        let mut operands = Operands { roles: Vec::new(), repeats: None };
        for (index, item) in list.split_whitespace().enumerate() {
            let name = item.trim_end_matches("...");
            if name != item && operands.repeats.replace(index).is_some() {
                return Err(error(self.line, "only one role in `operands` may repeat"));
            }
            let role = Role::deserialize(StrDeserializer::<Error>::new(name));
            operands.roles.push(role.map_err(|cause| error(self.line, cause.message()))?);
        }
        Ok(Some(operands))
    }
}

fn flag_tests(list: &str) -> Vec<FlagTest> {
    let test = |item: &str| {
        let (name, value) = match item.split_once('=') {
            Some((name, "")) => (name, Some("*")),
            Some((name, "?")) => (name, None),
            Some((name, value)) => (name, Some(value)),
            None => (item, None),
        };
        FlagTest { name: name.to_owned(), value: value.map(str::to_owned) }
    };
    list.split_whitespace().map(test).collect()
}
