//! The little languages of sed, awk and SQL, and code given on a command line.

pub mod awk;
pub mod inline;
pub mod sed;
mod signs;
pub mod sql;
