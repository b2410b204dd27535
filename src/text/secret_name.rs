//! The shim compiles this file by itself, so it uses nothing else in the crate.

/// Whether an environment variable's name suggests that its value is a secret.
pub fn is_secret_name(name: &str) -> bool {
    const PARTS: &[&str] =
        &["TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "APIKEY"];
    const WORDS: &[&str] = &["KEY", "PASS", "AUTH", "PAT", "DSN", "COOKIE", "WEBHOOK"];
    let name = name.to_ascii_uppercase();
    PARTS.iter().any(|part| name.contains(part))
        || name.split('_').any(|word| WORDS.contains(&word))
        || name.ends_with("_PWD")
        || name.ends_with("DATABASE_URL")
}
