//! Reading an agent's own rules.
