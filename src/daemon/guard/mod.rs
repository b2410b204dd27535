//! The guard: every exec below `execgate run` is judged, whether or not it goes through a shim.

mod promises;

pub use promises::Promises;
