//! The execs that only the guard sees.
