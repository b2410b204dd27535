//! Trying a set-up before it is saved, and learning who its approver is.

use std::time::Duration;

use super::link::{Inbox, Link};
use super::service::{Fault, Incoming};
use super::setup::Setup;

const TIME_TO_PAIR: Duration = Duration::from_secs(10 * 60);

/// Fails unless the service takes the tokens.
pub async fn check(setup: &Setup) -> Result<(), Fault> {
    while_connected(setup, async |_| Ok(())).await
}

/// Calls `prompt` once connected, and gives the user and the chat that `code` then comes from.
pub async fn pair(
    setup: &Setup,
    code: &str,
    prompt: impl FnOnce(),
) -> Result<(String, String), Fault> {
    while_connected(setup, async |heard| {
        prompt();
        let sender = async {
            loop {
                let incoming = heard.recv().await?;
                if incoming.text.to_lowercase().contains(code) {
                    return Some((incoming.user, incoming.chat));
                }
            }
        };
        let sender = tokio::time::timeout(TIME_TO_PAIR, sender).await.ok().flatten();
        sender.ok_or_else(|| Fault::outage("the code did not arrive within ten minutes"))
    })
    .await
}

async fn while_connected<T>(
    setup: &Setup,
    work: impl AsyncFnOnce(&mut tokio::sync::mpsc::Receiver<Incoming>) -> Result<T, Fault>,
) -> Result<T, Fault> {
    let (service, link) = (setup.service()?, Link::default());
    let (inbox, mut heard) = Inbox::new(link.listening.clone());
    tokio::select! {
        Err(fault) = service.listen(&inbox) => Err(setup.scrub(fault)),
        result = async { link.connected().await; work(&mut heard).await } => result,
    }
}
