//! What the kernel knows and enforces. The library's only unsafe code is here.

#![allow(unsafe_code)]

pub mod account;
pub mod confine;
pub mod environment;
pub mod folder_watch;
pub mod guard;
pub mod paths;
pub mod process;
pub mod spawn;
