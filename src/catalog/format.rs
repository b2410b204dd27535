//! A catalogue file as it is written. The build script shares this file.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::class::Class;
use super::entry::{Handler, Marks, Prints, Role, Style};

/// Declares a table that also has the true-or-false keys. Serde's `flatten` would lose the
/// check for misspelt keys.
macro_rules! with_marks {
    ($name:ident { $($field:ident: $kind:ty,)* }) => {
        #[derive(Clone, Default, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $(pub $field: $kind,)*
            pub network: Option<bool>,
            pub privilege: Option<bool>,
            pub signals: Option<bool>,
            pub needs_host: Option<bool>,
            pub opens_session: Option<bool>,
            pub writes_git: Option<bool>,
            pub changes_gate: Option<bool>,
        }

        impl $name {
            pub fn marks(&self) -> Marks {
                Marks {
                    network: self.network,
                    privilege: self.privilege,
                    signals: self.signals,
                    needs_host: self.needs_host,
                    opens_session: self.opens_session,
                    writes_git: self.writes_git,
                    changes_gate: self.changes_gate,
                }
            }
        }
    };
}

with_marks!(Table {
    class: Option<Class>,
    bare: Option<Class>,
    reason: BTreeMap<Class, String>,
    flags: String,
    before_subcommand: String,
    takes: BTreeMap<Role, String>,
    operands: Option<String>,
    default_operand: Option<String>,
    sub: BTreeMap<Class, String>,
    verbs: BTreeMap<Class, String>,
    with: BTreeMap<Class, String>,
    when: Vec<When>,
    like: Option<String>,
    style: Option<Style>,
    unknown_flag: Option<Class>,
    help: Option<String>,
    prints: Option<Prints>,
    handler: Option<Handler>,
    code_if: BTreeMap<String, String>,
    examples: BTreeMap<Class, Vec<IgnoredAny>>,
});

with_marks!(When {
    flag: String,
    unless: String,
    operand: String,
    first: String,
    not_first: String,
    takes: BTreeMap<Role, String>,
    min_operands: Option<usize>,
    max_operands: Option<usize>,
    class: Option<Class>,
    reason: Option<String>,
    operands: Option<String>,
    default_operand: Option<String>,
    prints: Option<Prints>,
});
