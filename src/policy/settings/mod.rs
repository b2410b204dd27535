//! The tables of a policy file that configure a feature.

pub mod channels;
pub mod confine;
pub mod fleet;
pub mod reviewer;
