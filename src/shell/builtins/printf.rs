//! Where `printf` does more than print: `%n` sets the variable that its argument names, and zsh
//! takes the argument of `%d` and its kin for arithmetic, which can run a command.

use crate::shell::value::Value;

pub const EVALUATES: &str = "has a format that can set a variable or evaluate an argument";

pub fn only_prints(operands: &[Value], may_be_zsh: bool) -> bool {
    let operands = operands.strip_prefix(&[Value::known("--")]).unwrap_or(operands);
    let (format, arguments) = match operands {
        [] => return true,
        [Value::Known(format), arguments @ ..] => (format, arguments),
        [format, arguments @ ..] => return !format.splits() && arguments.is_empty(),
    };
    // For each argument that the format takes, whether it is a number.
    let mut numeric = Vec::new();
    let mut chars = format.chars();
    while chars.any(|c| c == '%') {
        for c in chars.by_ref() {
            match c {
                '*' => numeric.push(true),
                '0'..='9'
                | '-'
                | '+'
                | ' '
                | '#'
                | '.'
                | '\''
                | 'l'
                | 'h'
                | 'L'
                | 'j'
                | 'z'
                | 't' => {}
                '%' => break,
                'n' | '$' | '\\' => return arguments.is_empty(),
                _ => {
                    numeric.push(!"sbqc".contains(c));
                    break;
                }
            }
        }
    }
    if !may_be_zsh || !numeric.contains(&true) {
        return true;
    }
    let is_number = |value: &Value| {
        value.is_inert() || value.text().is_some_and(|text| text.parse::<f64>().is_ok())
    };
    let stays_in_place = !arguments.iter().any(Value::splits);
    let mut places = arguments.iter().zip(numeric.iter().cycle());
    places.all(|(argument, &numeric)| is_number(argument) || !numeric && stays_in_place)
}
