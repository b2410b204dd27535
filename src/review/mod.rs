//! The model reviewer.
