//! What SQL text does, with the meta-commands of psql, mysql and sqlite3.

/// Ordered from harmless to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Read,
    Write,
    Unknown,
    /// Runs programs or touches files.
    Host,
    Destructive,
}

/// How one family of databases reads quotes and comments.
#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Postgres,
    MySql,
    Sqlite,
}

const READING_STATEMENTS: &str = "SELECT WITH VALUES TABLE FROM SHOW DESCRIBE DESC EXPLAIN SUMMARIZE USE BEGIN START COMMIT END ROLLBACK";
const WRITING_STATEMENTS: &str = "INSERT UPDATE DELETE REPLACE MERGE UPSERT CREATE ALTER COMMENT ANALYZE VACUUM REINDEX REFRESH SAVEPOINT RELEASE LOCK UNLOCK SET RENAME";
/// Statements that a query can hold, and `INTO`, which makes it store its result.
const WRITING_WORDS: &str = "INSERT UPDATE DELETE MERGE CREATE INTO";
const HOST_STATEMENTS: &str = "ATTACH COPY LOAD INSTALL IMPORT EXPORT SOURCE SYSTEM TEE PAGER EDIT";
const HOST_WORDS: &str = "OUTFILE DUMPFILE LOAD_FILE LOAD_EXTENSION READFILE WRITEFILE FSDIR ZIPFILE LO_IMPORT LO_EXPORT \
    PG_READ_FILE PG_READ_BINARY_FILE PG_LS_DIR PG_STAT_FILE XP_CMDSHELL SYS_EXEC SYS_EVAL READ_CSV READ_CSV_AUTO \
    READ_TEXT READ_BLOB READ_JSON READ_JSON_AUTO READ_PARQUET GETENV";
/// What may stand before `(` in a query that only reads: keywords, types and pure functions.
const PURE_CALLS: &str = "SELECT FROM WHERE AND OR NOT IN ON AS BY JOIN USING EXISTS ANY ALL SOME VALUES OVER FILTER GROUP \
    HAVING UNION EXCEPT INTERSECT DISTINCT CASE WHEN THEN ELSE BETWEEN LIKE IS LATERAL MATERIALIZED EXPLAIN LIMIT OFFSET ROW ARRAY \
    CAST CONVERT CHAR VARCHAR DECIMAL NUMERIC COUNT SUM AVG MIN MAX TOTAL ABS ROUND FLOOR CEIL CEILING MOD POWER SQRT RANDOM RAND \
    COALESCE NULLIF IFNULL IF IIF GREATEST LEAST LENGTH CHAR_LENGTH OCTET_LENGTH LOWER UPPER TRIM LTRIM RTRIM SUBSTR SUBSTRING LEFT RIGHT \
    REPLACE CONCAT CONCAT_WS INSTR POSITION SPLIT_PART FORMAT PRINTF HEX QUOTE TYPEOF MD5 ENCODE REGEXP_REPLACE GROUP_CONCAT STRING_AGG \
    ARRAY_AGG ARRAY_LENGTH ARRAY_TO_STRING UNNEST GENERATE_SERIES BOOL_AND BOOL_OR STDDEV PERCENTILE_CONT ROW_NUMBER RANK DENSE_RANK LAG LEAD \
    NOW DATE TIME DATETIME STRFTIME JULIANDAY UNIXEPOCH DATE_TRUNC DATE_PART DATE_FORMAT DATE_ADD DATE_SUB DATEDIFF EXTRACT AGE YEAR MONTH DAY \
    CURDATE FROM_UNIXTIME TO_CHAR TO_DATE TO_TIMESTAMP JSON JSON_EXTRACT JSON_EACH JSON_TREE JSON_TYPE JSON_VALID JSON_OBJECT JSON_AGG \
    JSON_ARRAY_LENGTH JSON_GROUP_ARRAY JSON_BUILD_OBJECT JSONB_AGG JSONB_PRETTY JSONB_ARRAY_LENGTH JSONB_ARRAY_ELEMENTS JSONB_OBJECT_KEYS \
    ROW_TO_JSON TO_JSON TO_JSONB VERSION SQLITE_VERSION DATABASE USER CURRENT_DATABASE CURRENT_SCHEMA CURRENT_SETTING PG_SIZE_PRETTY \
    PG_DATABASE_SIZE PG_RELATION_SIZE PG_TABLE_SIZE PG_TOTAL_RELATION_SIZE PG_TYPEOF PG_IS_IN_RECOVERY PRAGMA_TABLE_INFO";
const READING_PRAGMAS: &str = "TABLE_INFO TABLE_XINFO TABLE_LIST INDEX_LIST INDEX_INFO INDEX_XINFO FOREIGN_KEY_LIST FOREIGN_KEY_CHECK \
    INTEGRITY_CHECK QUICK_CHECK DATABASE_LIST COMPILE_OPTIONS PAGE_COUNT FREELIST_COUNT";
/// These only report, as long as they are given no value.
const SETTING_PRAGMAS: &str =
    "USER_VERSION SCHEMA_VERSION JOURNAL_MODE PAGE_SIZE FOREIGN_KEYS ENCODING SYNCHRONOUS";
const READING_DOT_COMMANDS: &str = "tables schema fullschema indexes indices databases dbinfo dump header headers mode width \
    nullvalue separator timer show help print quit exit";
const READING_BACKSLASH_COMMANDS: &str =
    "l list x q a t G conninfo timing pset echo sf sv z encoding h ?";

fn lists(list: &str, word: &str) -> bool {
    list.contains(word) && list.split(' ').any(|listed| listed == word)
}

/// The text does not say which database reads it, so the worst reading counts.
pub fn scan(text: &str) -> Effect {
    let readings =
        [Dialect::Postgres, Dialect::MySql, Dialect::Sqlite].map(|dialect| read(text, dialect));
    readings.into_iter().fold(Effect::Read, Effect::max)
}

fn read(mut rest: &str, dialect: Dialect) -> Effect {
    let mut worst = Effect::Read;
    // Words in upper case, symbols, and `'` for anything in quotes.
    let mut tokens: Vec<String> = Vec::new();
    while let Some(first) = rest.chars().next() {
        let length = if let Some(length) = comment_length(rest, dialect) {
            length
        } else if let Some(length) = quoted_length(rest, dialect, tokens.last()) {
            tokens.push("'".to_owned());
            length
        } else if first == '\\' || first == '.' && tokens.is_empty() {
            let (effect, length) = meta_command(rest);
            worst = worst.max(effect);
            length
        } else if first == ';' {
            worst = worst.max(statement(&std::mem::take(&mut tokens)));
            1
        } else {
            let in_word = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
            let length = rest.find(|c| !in_word(c)).unwrap_or(rest.len()).max(first.len_utf8());
            if !first.is_whitespace() && first != '\u{feff}' {
                tokens.push(rest[..length].to_ascii_uppercase());
            }
            length
        };
        rest = &rest[length..];
    }
    worst.max(statement(&tokens))
}

fn comment_length(text: &str, dialect: Dialect) -> Option<usize> {
    let mysql = dialect == Dialect::MySql;
    let ends_line = |c: char| c == '\n' || c == '\r' && dialect == Dialect::Postgres;
    let dashes = text
        .strip_prefix("--")
        .is_some_and(|after| !mysql || after.starts_with(char::is_whitespace));
    if dashes || mysql && text.starts_with('#') {
        return Some(text.find(ends_line).unwrap_or(text.len()));
    }
    let body = text.strip_prefix("/*")?;
    // MySQL runs what stands in `/*!50000 ... */`.
    if let Some(code) = body.trim_start_matches('M').strip_prefix('!').filter(|_| mysql) {
        return Some(text.len() - code.trim_start_matches(|c: char| c.is_ascii_digit()).len());
    }
    let (mut rest, mut depth) = (body.as_bytes(), 1);
    while depth > 0 {
        (rest, depth) = match rest {
            [b'*', b'/', rest @ ..] => (rest, depth - 1),
            [b'/', b'*', rest @ ..] if dialect == Dialect::Postgres => (rest, depth + 1),
            [_, rest @ ..] => (rest, depth),
            [] => break,
        };
    }
    Some(text.len() - rest.len())
}

/// A quote that is never closed takes the rest, and the database refuses that statement.
fn quoted_length(text: &str, dialect: Dialect, before: Option<&String>) -> Option<usize> {
    let close = match (text.as_bytes()[0], dialect) {
        (quote @ (b'\'' | b'"'), _) | (quote @ b'`', Dialect::MySql | Dialect::Sqlite) => quote,
        (b'[', Dialect::Sqlite) => b']',
        (b'$', Dialect::Postgres) => {
            let name = text[1..].find(|c: char| !c.is_alphanumeric() && c != '_')?;
            let (tag, body) = text.split_at_checked(name + 2)?;
            let is_tag = tag.ends_with('$') && !tag[1..].starts_with(|c: char| c.is_ascii_digit());
            return is_tag.then(|| body.find(tag).map_or(text.len(), |end| end + 2 * tag.len()));
        }
        _ => return None,
    };
    let has_escapes = match dialect {
        Dialect::MySql => close != b'`',
        Dialect::Postgres => close == b'\'' && before.is_some_and(|word| word == "E"),
        Dialect::Sqlite => false,
    };
    let mut rest = &text.as_bytes()[1..];
    loop {
        rest = match rest {
            [b'\\', _, rest @ ..] if has_escapes => rest,
            [a, b, rest @ ..] if [*a, *b] == [close; 2] && close != b']' => rest,
            [byte, rest @ ..] if *byte != close => rest,
            _ => return Some(text.len() - rest.len().saturating_sub(1)),
        };
    }
}

/// The effect of the meta-command that `text` starts with, and its length.
fn meta_command(text: &str) -> (Effect, usize) {
    let is_sqlite = text.starts_with('.');
    // In the other clients, the same line can hold more commands.
    let ends = |c: char| c == '\n' || c == '\r' || !is_sqlite && (c == ';' || c == '\\');
    let (command, after) = text[1..].split_at(text[1..].find(ends).unwrap_or(text.len() - 1));
    let name = command.split([' ', '\t', ';']).next().unwrap_or("").trim_end_matches('+');
    let describes =
        name.starts_with('d') && name.len() <= 4 && name.chars().all(char::is_alphabetic);
    let may_end_in_quotes = after.starts_with([';', '\\']) && command.contains(['\'', '"']);
    let effect = match name {
        _ if is_sqlite && lists(READING_DOT_COMMANDS, name) => Effect::Read,
        // psql runs what stands in backquotes.
        _ if is_sqlite || command.contains('`') || may_end_in_quotes => Effect::Host,
        // mysql reads on after two characters.
        _ if destroys(&command.to_ascii_uppercase().split_whitespace().collect::<Vec<_>>()) => {
            Effect::Destructive
        }
        _ if describes || lists(READING_BACKSLASH_COMMANDS, name) => Effect::Read,
        "c" | "connect" | "set" | "gexec" => Effect::Unknown,
        _ => Effect::Host,
    };
    (effect, 1 + command.len())
}

fn statement(tokens: &[String]) -> Effect {
    let words: Vec<&str> =
        tokens.iter().map(String::as_str).skip_while(|word| *word == "(").collect();
    let Some(&first) = words.first() else {
        return Effect::Read;
    };
    let has = |word: &str| words.contains(&word);
    let only_shows = matches!(first, "SHOW" | "DESCRIBE" | "DESC") && !has("ANALYZE")
        || first == "EXPLAIN" && !has("ANALYZE") && !has("ANALYSE");
    if !only_shows && destroys(&words) {
        return Effect::Destructive;
    }
    if lists(HOST_STATEMENTS, first)
        || words.iter().any(|word| word.len() > 4 && lists(HOST_WORDS, word))
        || words.windows(2).any(|pair| pair == ["EDIT", "("])
        || first == "VACUUM" && has("INTO")
    {
        return Effect::Host;
    }
    match words[..] {
        ["PRAGMA", name, ..] if lists(READING_PRAGMAS, name) => Effect::Read,
        ["PRAGMA", name] if lists(SETTING_PRAGMAS, name) => Effect::Read,
        ["PRAGMA", ..] => Effect::Write,
        // These hold code, or change who may do what.
        ["CREATE" | "ALTER" | "SET", ..]
            if words.iter().take(4).any(|word| {
                lists("FUNCTION PROCEDURE EXTENSION SYSTEM USER ROLE GLOBAL PASSWORD", word)
            }) =>
        {
            Effect::Unknown
        }
        ["START", next, ..] if next != "TRANSACTION" => Effect::Unknown,
        _ if lists(WRITING_STATEMENTS, first) => Effect::Write,
        _ if !lists(READING_STATEMENTS, first) => Effect::Unknown,
        _ if !only_shows && words.iter().any(|word| lists(WRITING_WORDS, word)) => Effect::Write,
        _ if words.windows(2).any(|pair| pair[1] == "(" && may_have_effects(pair[0])) => {
            Effect::Unknown
        }
        _ => Effect::Read,
    }
}

fn may_have_effects(called: &str) -> bool {
    called.starts_with(|c: char| c.is_alphabetic() || c == '_' || c == '\'')
        && !lists(PURE_CALLS, called)
}

fn destroys(words: &[&str]) -> bool {
    // For each open parenthesis, whether an `UPDATE` within it still lacks a condition.
    let mut unbounded = vec![false];
    for (index, &word) in words.iter().enumerate() {
        let before = index.checked_sub(1).map_or("", |index| words[index]);
        let after = &words[index + 1..];
        let lacks_condition = match word {
            "DROP" if !matches!(after, ["NOT" | "DEFAULT", ..]) => return true,
            "TRUNCATE" if after.first() != Some(&"(") => return true,
            "REPLACE"
                if before == "OR" && matches!(after, ["TABLE" | "DATABASE" | "SCHEMA", ..]) =>
            {
                return true;
            }
            "DELETE" if !lists("ON BEFORE AFTER OF OR GRANT REVOKE ,", before) => return true,
            "UPDATE" if !lists("ON FOR DO KEY THEN BEFORE AFTER OF OR GRANT REVOKE ,", before) => {
                true
            }
            "WHERE" if !is_always_true(after) => false,
            "(" => {
                unbounded.push(false);
                continue;
            }
            ")" if unbounded.len() > 1 && unbounded.pop() == Some(true) => return true,
            _ => continue,
        };
        if let Some(innermost) = unbounded.last_mut() {
            *innermost = lacks_condition;
        }
    }
    unbounded.contains(&true)
}

/// `WHERE 1 = 1` and the like.
fn is_always_true(condition: &[&str]) -> bool {
    let rest = match condition {
        [left, "=", right, rest @ ..] if left == right => rest,
        ["TRUE" | "1", rest @ ..] => rest,
        _ => return false,
    };
    matches!(rest, [] | ["OR" | ")" | "RETURNING", ..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(effect: Effect, texts: &[&str]) {
        for text in texts {
            assert_eq!(scan(text), effect, "{text}");
        }
    }

    #[test]
    fn queries_read() {
        check(
            Effect::Read,
            &[
                "select count(*), replace(a, 'x', '') from t where b in (1, 2); -- drop table t",
                "SELECT 'it''s; DROP TABLE t' /* ; delete from t */",
                "with a as (select 1) select * from a",
                "explain delete from t",
                "show create table t",
                "\\dt+ public.*",
                "select 1\\G",
                ".schema t\nselect t.a from t",
                "pragma table_info(t)",
                "",
            ],
        );
    }

    #[test]
    fn bounded_changes_write() {
        check(
            Effect::Write,
            &[
                "insert into t values (1) on conflict do update set a = 1",
                "update t set a = (select 1) where 1 = 1 and b = 2",
                "select * into u from t",
                "pragma user_version = 2",
                "create table t (a int references u on delete cascade)",
                "alter table t alter a drop not null",
            ],
        );
    }

    #[test]
    fn removals_and_unbounded_updates_destroy() {
        check(
            Effect::Destructive,
            &[
                "select 1; DROP TABLE t",
                "truncate t",
                "select 1\\G drop table t",
                "delete from t",
                "delete from t where id = 1",
                "update t set a = 1 -- where a",
                "update t set a = 1 where 1=1",
                "update t set a = (select b from u where c)",
                "with a as (delete from t returning *) select * from a where b",
                "explain analyze delete from t",
                "alter table t drop column a",
                "/*!50000 drop table t */",
                r"select 'a\'; drop table t; --'",
                r"select 'a\''; drop table t; --'",
                "select $$'$$; drop table t; --'",
                "select 1 /* /* */ ' */; drop table t; --'",
                "\\x\\\\ \ndrop table t",
            ],
        );
    }

    #[test]
    fn programs_and_files_are_the_host() {
        check(
            Effect::Host,
            &[
                "\\! ls",
                "\\dt \\o f",
                "\\echo `ls`",
                ".shell ls",
                ".sh ls",
                "select 1;\n.output f",
                "copy t to program 'x'",
                "select writefile('f', 'x')",
                "select edit('a', 'sh')",
                "select 1 into outfile 'f'",
                "attach 'f' as a",
                "vacuum into 'f'",
                "system ls",
            ],
        );
    }

    #[test]
    fn other_code_is_unknown() {
        check(
            Effect::Unknown,
            &[
                "call p()",
                "select pg_terminate_backend(1)",
                "select \"f\"(1)",
                "grant all on t to u",
                "do $$ x $$",
            ],
        );
    }
}
