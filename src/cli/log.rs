use std::process::ExitCode;

use anyhow::Result;

use super::output;
use crate::os::paths::Paths;
use crate::store::Store;

/// Show past decisions
#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Show the last N records
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let Some(store) = Store::open_to_read(&paths.database())? else {
            return Ok(ExitCode::SUCCESS);
        };
        let records = store.records_after(0, u32::MAX)?;
        for record in &records[records.len().saturating_sub(self.limit)..] {
            if self.json {
                output::json_line(std::io::stdout(), record)?;
            } else {
                output::say!(
                    "{:7} {}",
                    output::verdict(record.verdict),
                    crate::text::visible_line(&record.command)
                )?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
