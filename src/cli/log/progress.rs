//! A bar on standard error for long work. It shows only at a terminal.

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::store::Store;
use crate::store::log::Filter;
use crate::store::log::summary::Summary;

pub fn summarize(store: &Store, filter: &Filter) -> Result<Summary> {
    let blocks = store.blocks(filter)?;
    let bar = bar(blocks.len() as u64, "reading the log");
    store.summarize(filter, &blocks, || bar.inc(1))
}

pub fn bar(length: u64, what: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left");
    ProgressBar::new(length)
        .with_style(style.expect("the template is valid"))
        .with_message(what)
        .with_finish(ProgressFinish::AndClear)
}
