//! A seccomp notification on every exec below an agent.
