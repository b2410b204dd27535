//! Each case is a text and its plan, written in one line: steps apart by ` ; `, bookkeeping and
//! assignments left out, `<...>` for what is unknown, and `@folders` where they are not `/p`.

use super::*;

fn word(word: &Word) -> String {
    match word {
        Word::Known(text) if text.is_empty() || text.contains([' ', '\n']) => format!("{text:?}"),
        Word::Known(text) => text.clone(),
        Word::Glob(pattern) => format!("glob({pattern})"),
        Word::Unknown(unknown) => {
            let kind = match unknown.producer {
                Some(_) => "output",
                None if unknown.numeric => "number",
                None => "",
            };
            let splits = if unknown.splits { "..." } else { "" };
            format!("{}<{kind}{splits}>{}", unknown.prefix, unknown.suffix)
        }
    }
}

fn place(cwd: &Cwd) -> String {
    match cwd {
        Cwd::OneOf(folders) if **folders == [Path::new("/p")] => String::new(),
        Cwd::OneOf(folders) => {
            let names: Vec<_> = folders.iter().map(|path| path.to_string_lossy()).collect();
            format!(" @{}", names.join(","))
        }
        Cwd::Unknown => " @?".to_owned(),
    }
}

fn planned(text: &str, dialect: Dialect) -> Result<Plan, LimitExceeded> {
    let start = Start {
        cwd: Cwd::OneOf(["/p".into()].into()),
        home: Path::new("/h"),
        variables: &[("TMPDIR".to_owned(), "/tmp".to_owned())],
        arguments: &[],
        depth: 0,
        dialect,
    };
    let walk = || plan(text, &start);
    let thread = std::thread::Builder::new().stack_size(16 << 20);
    std::thread::scope(|scope| thread.spawn_scoped(scope, walk).unwrap().join().unwrap())
}

fn summary(text: &str, dialect: Dialect) -> String {
    let steps = planned(text, dialect).unwrap().steps.into_iter();
    let lines = steps.filter_map(|step| match step {
        Step::Run(run) if !run.bookkeeping => {
            let words: Vec<_> = run.words.iter().map(word).collect();
            let held: String = run.variables.iter().flat_map(|name| [" $", name]).collect();
            Some(words.join(" ") + &held + &place(&run.cwd))
        }
        Step::Redirect(to) => {
            Some(format!("{:?} {}{}", to.access, word(&to.target), place(&to.cwd)))
        }
        Step::Opaque { .. } => Some("OPAQUE".to_owned()),
        _ => None,
    });
    lines.collect::<Vec<_>>().join(" ; ")
}

#[track_caller]
fn check(dialect: Dialect, cases: &[(&str, &str)]) {
    let results = cases.iter().map(|(text, expected)| (text, expected, summary(text, dialect)));
    let wrong: Vec<_> = results.filter(|(_, expected, found)| **expected != found).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[track_caller]
fn check_opaque(dialect: Dialect, texts: &[&str]) {
    let understood = |text: &&&str| !summary(text, dialect).contains("OPAQUE");
    assert_eq!(texts.iter().filter(understood).collect::<Vec<_>>(), [&""; 0]);
}

#[test]
fn words_are_expanded() {
    check(
        Dialect::Any,
        &[
            (r#"a 'b c' "d"e \f $'\x67\n' """#, r#"a "b c" de f "g\n" """#),
            ("a ~ ~/x '~' x~ of=~/y ~root", "a /h /h/x ~ x~ of=/h/y <>"),
            ("a {b,c{d,e}}f {1..3} {} @{u} {08..10}", "a bf cdf cef 1 2 3 {} @{u} 08 09 10"),
            ("a f{1..5000}", "a f<number...>"),
            ("a *.rs '*'.rs [ [ab] \"x*\"?", r"a glob(*.rs) *.rs [ glob([ab]) glob(x\*?)"),
            (
                "a /tmp/x.$$.$RANDOM $? $((1+2)) ${#x}",
                "a /tmp/x.<number>.0 <number> <number> <number>",
            ),
            ("a \"$A/x\" b$B", "a <> b<...> $A $B"),
            (
                "a \"$(pwd)\" $(echo b c) `dirname /x/y`",
                "pwd ; echo b c ; dirname /x/y ; a /p b c /x",
            ),
            ("a \"$(mktemp -d)/x\"", "mktemp -d ; a <output>/x"),
            ("a <(b) >(c)", "b ; c ; a /dev/fd/<number> /dev/fd/<number>"),
            ("a \"$(cat <<'E'\nit's ) \"\nE\n)\"", r#"cat ; a "it's ) \"""#),
            ("a b\\\nc # d", "a bc"),
        ],
    );
}

#[test]
fn commands_are_found_wherever_they_hide() {
    check(
        Dialect::Bash,
        &[
            ("( (a) )", "a"),
            ("((a); b)", "a ; b"),
            ("x=$((a) )", "a"),
            (": ${x:-$(a)} \"${y#`b`}\" ${z:-<(c)}", "a ; b ; c"),
            (": <<E\n$(a) '`b`'\nE\nc", "a ; b ; c"),
            (": <<'E'\n$(a)\nE", ""),
            ("((1)); : <<E\na\nE", ""),
            (r": \$'\'; a; : '\'", "a"),
            ("x=$(case y in y) a;; esac)", "a"),
            ("case $(a) in $(b)) c;; *) case x in y) d; esac;; esac", "a ; b ; c ; d"),
            ("[[ $(a) =~ ^(b|c)$ ]] && d", "a ; d"),
            ("x=(1 $(a))", "a"),
            ("exit; a", "a"),
            ("eval 'a; b' c", "a ; b c"),
            ("time command exec a; builtin eval b; command -v c", "a ; b ; command -v c"),
            ("f() { a \"$1\"; }; f b; g() { c; }", "a b ; c"),
            ("trap 'a $x' EXIT; x=1", "a <...> $x"),
            ("x=1; trap 'a $x' EXIT; b", "b ; a 1"),
            ("a\n(", "a ; OPAQUE"),
            ("a >b 2>>c <d 2>&1 >&e", "Truncate b ; Append c ; Read d ; Truncate e ; a"),
        ],
    );
}

#[test]
fn cd_can_fail() {
    check(
        Dialect::Any,
        &[
            ("cd x && a", "a @/p/x"),
            ("cd x; a", "a @/p,/p/x"),
            ("cd x || a", "a"),
            ("cd x || exit; a", "a @/p/x"),
            ("cd x || (exit); a", "a @/p,/p/x"),
            ("set -e; cd x; a", "a @/p/x"),
            ("set -e; cd x && :; a", "a @/p,/p/x"),
            ("set -e; f() { cd x; a; }; f || :", "a @/p,/p/x"),
            ("set -e; : $(cd x; a)", "a @/p,/p/x"),
            ("(cd x); a", "a"),
            ("time -p 'cd' x && noglob cd y && a", "a @/p/x/y"),
            (": | cd x; a", "a @/p,/p/x"),
            ("cd && cd .. && a && cd - && b", "a @/ ; b @/h"),
            ("pushd x && a && popd && b", "a @/p/x ; b"),
            ("cd x/../y && a", "a @/p/x/../y,/p/y"),
            ("cd $X && a", "a @?"),
            ("CDPATH=/ cd x && a", "a @?"),
            ("while :; do cd x; done; a", "a @?"),
            ("cd \"$(mktemp -d)\" && a", "mktemp -d ; a @/tmp/tmp.XXXXXXXXXX"),
        ],
    );
}

#[test]
fn a_variable_is_known_only_if_every_path_agrees() {
    check(
        Dialect::Bash,
        &[
            ("x='b c'; a $x \"$x\"", r#"a b c "b c""#),
            ("x=b; y=c x=d a $x; a $x", "a b ; a b"),
            ("x=/b; : && x=/c; a \"$x\"", "a /<>"),
            ("x=b; (x=c); x=d & a $x", "a b"),
            ("x=b; while :; do a \"$x\"; x=c; done", "a <>"),
            ("for x in b c; do a $x; done; a $x", "a b ; a c ; a c"),
            ("for x in b c; do : && break; done; a \"$x\"", "a <>"),
            ("for x in *.rs; do a \"$x\"; done", "a glob(*.rs)"),
            ("for x in *.rs; do a $x; done", "a glob(*.rs) <...>"),
            ("for ((i=0; i<3; i++)); do a $i; done", "a <number>"),
            ("n=$(wc -l </dev/null); a $((n+1))", "Read /dev/null ; wc -l ; a <number>"),
            ("x=b; read -rp y x; a \"$x\"", "a <>"),
            ("x=b; printf -v x c; a \"$x\"", "a <>"),
            ("x=b; f() { local x=c; }; f; a \"$x\"", "a <>"),
            ("readonly x=b\nx=c\na \"$x\"", "a <>"),
            ("x=b; unset x; a $x ${x:=c} $x", "a c c"),
            ("x=b:c; IFS=:; a $x", "a <...>"),
            ("x=(b 'c d'); x+=(e); a \"${x[@]}\"", r#"a b "c d" e"#),
            ("set -- b c; shift; a \"$@\" $2", "a c"),
            ("x=b/c.d.e; a ${x%.*} ${x%%.*} ${x##*/}", "a b/c.d b/c c.d.e"),
            ("export x=$TOKEN; a \"${x:0:3}\"", "echo <> $TOKEN ; a <> $TOKEN"),
            ("{ a; } <<<$TOKEN", "echo <> $TOKEN ; a"),
        ],
    );
}

#[test]
fn what_can_run_unseen_text_is_opaque() {
    check_opaque(
        Dialect::Bash,
        &[
            "eval \"$x\"",
            "x=$(a); : $((x))",
            "x='y[$(a)]'; [[ $x -eq 1 ]]",
            "read x; : ${y[x]}",
            "read x; : ${y:x}",
            "read x; : ${!x}",
            ": ${x@P}",
            "declare -n x=y",
            "declare -i x; read x",
            "declare -a x='($(a))'",
            "read 'x[$(a)]'",
            "unset 'x[$(a)]'",
            "[ -v 'x[$(a)]' ]",
            "[ $(a) ]",
            "printf \"$(a)\" b",
            "PS4='$(a)'",
            "RANDOM=$(a)",
            ": 'x[$(a)]'; : $((_))",
            ":(){ :|:& };:",
            "alias a=b\na",
            "trap \"$x\" EXIT",
            "trap 'cd /' DEBUG",
            "export -f f",
            "export x={a,b}",
            "shopt -s dotglob",
            "set -k",
            ": $x{a,b}",
            "x[a #]=1",
            "coproc a",
            "a b\\",
            "printf %n PATH",
            "[ * ]",
            "a b() { c; }",
            ": \"$\\\n(a)\"",
            "x=$(: <<E\nE)\na\nE\n)",
            "a 99999999999>b",
            "a 'b",
            "a \0",
        ],
    );
}

#[test]
fn dash_and_zsh_readings_count() {
    check(
        Dialect::Any,
        &[
            ("((a > b))", "Truncate b ; a"),
            ("((i++))", ""),
            ("printf '%-9s %3d%%' a 1", r#"printf "%-9s %3d%%" a 1"#),
            ("[[ x || a b ]]", "a b ]]"),
            (
                "a $RANDOM \"$!\" /x-$RANDOM/y /$RANDOM .en$!v",
                "a <number...> <number> /x-<number>/y /<> .en<>",
            ),
            (
                "a \"/$(echo b <c)\" \"/$(x=${y?} echo b)\"",
                "Read c ; echo b ; echo b $y ; a /<> /<>",
            ),
            ("[[ x > b ]]", "Truncate b"),
            ("[[ -f x || -f y ]]", ""),
            ("a =b ===", "a <> ==="),
            ("x=/b/c; a \"$x:h\"", "a <>"),
            ("x='/b c'; a $x", r#"a /b c ; a "/b c""#),
        ],
    );
    check_opaque(
        Dialect::Any,
        &[
            "a &>b c",
            r": $'\'; a #'",
            ": *(e:a:)",
            ": ${(e)x}",
            ": $~x",
            "a >! b",
            "read x; : \"$PATH[x]\"",
            "read x; read -t \"$x\"",
            "read x; [ -t \"$x\" ]",
            "read x; [[ -t $x ]]",
            "COLUMNS=$(a) b",
            "printf '%s %d' 1 'x[$(a)]'",
            "{a b}",
        ],
    );
}

#[test]
fn input_and_output_are_followed() {
    let steps = planned("cat >f <<-E\n\tx $HOME\n\tE\na | b", Dialect::Any).unwrap().steps;
    let [Step::Redirect(file), _, _, Step::Run(reader)] = steps.as_slice() else {
        panic!("{steps:?}")
    };
    assert_eq!(file.content.as_deref(), Some("x /h\n"));
    assert_eq!(reader.stdin, Stdin::Pipe(Some(2)));
    for text in ["a <&-", "{ a; } </dev/null", "a &", "{ exec <f; }; a", "trap a EXIT"] {
        let steps = planned(text, Dialect::Any).unwrap().steps;
        assert!(
            matches!(steps.last(), Some(Step::Run(run)) if run.stdin == Stdin::anything()),
            "{text}"
        );
    }
}

#[test]
fn steps_that_can_overtake_each_other_are_marked() {
    let unordered = |text| planned(text, Dialect::Any).unwrap().unordered;
    assert!(
        ["a & b", "while a; do b; done", "trap a INT; b", "a >(b)", "a < <(b)"]
            .into_iter()
            .all(unordered)
    );
    assert!(!unordered("a $(b) && for x in c d; do e; done"));
}

#[test]
fn nesting_works_up_to_the_limit_and_is_refused_beyond() {
    let shapes = [
        ("( ", " )"),
        ("{ ", "; }"),
        ("a \"$(", ")\""),
        ("a <(", ")"),
        ("if a; then ", "; fi"),
        ("while a; do ", "; done"),
        ("for x in b c; do ", "; done"),
        ("case x in y) ", " ; esac"),
    ];
    for (open, close) in shapes {
        let nest = |inner, depth| format!("{}{inner}{}", open.repeat(depth), close.repeat(depth));
        assert!(summary(&nest("inner", 64), Dialect::Any).contains("inner"), "{open}");
        assert_eq!(summary(&nest("a | | b", 64), Dialect::Any), "OPAQUE", "{open}");
        assert_eq!(planned(&nest("a", 65), Dialect::Any), Err(LimitExceeded::Nesting), "{open}");
    }
    for open in ["(", "$(", "$((", "${x:-", "${x[", "\"$(", "x=(", "{ "] {
        assert_eq!(
            planned(&open.repeat(100_000), Dialect::Any),
            Err(LimitExceeded::Nesting),
            "{open}"
        );
    }
}

#[test]
fn text_that_unfolds_without_end_is_refused() {
    let doubling = format!("x=ab; {}", "x=$x$x; ".repeat(60));
    let calls: String = (0..60).map(|n| format!("f{}() {{ f{n}; f{n}; }}; ", n + 1)).collect();
    for text in [doubling, calls + "f60"] {
        assert_eq!(planned(&text, Dialect::Any), Err(LimitExceeded::Unfolding));
    }
    assert_eq!(planned("x='eval $x'; eval $x", Dialect::Any), Err(LimitExceeded::Nesting));
    assert_eq!(planned(&"a".repeat(MAX_TEXT + 1), Dialect::Any), Err(LimitExceeded::Length));
    assert_eq!(planned(&"a;".repeat(70_000), Dialect::Any).unwrap().steps.len(), 70_000);
}
