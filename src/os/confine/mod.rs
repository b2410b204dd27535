//! Confinement with bubblewrap.
