//! Nodes' requests become the gateway's own, so a terminal or a chat answers them like any other.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use async_nats::Subscriber;
use futures_util::StreamExt;

use super::{Gateway, tell};
use crate::approval::{self, Answer, Request, State};
use crate::fleet::link::Link;
use crate::fleet::message::{Answered, ToGateway, ToNode};
use crate::review::Packet;
use crate::store;

/// One node cannot crowd out the others. Its further requests follow as these close.
const MAX_OPEN_PER_NODE: usize = 200;

impl Gateway {
    pub(super) async fn serve_requests(
        self: Arc<Gateway>,
        link: Link,
        mut questions: Subscriber,
    ) -> Result<Infallible> {
        let mut events = self.approvals.subscribe();
        loop {
            tokio::select! {
                message = questions.next() => {
                    let message = message.context("the server ended a subscription")?;
                    if let Err(error) = self.hear(&link, &message).await {
                        self.reject(&message, error);
                    }
                }
                // After a lag, the nodes' greetings fetch what was missed.
                event = events.recv() => {
                    if let Ok(stored) = event
                        && let Some((node, _)) = stored.request.origin()
                        && let Some(ending) = self.ending(node, &stored.request.id)?
                    {
                        tell(&link, node, &ending).await?;
                    }
                }
            }
        }
    }

    async fn hear(&self, link: &Link, message: &async_nats::Message) -> Result<()> {
        match self.open(message)? {
            (node, ToGateway::Hello { report, open }) => {
                self.heard.lock().insert(node.to_owned(), (jiff::Timestamp::now(), report));
                self.reconcile(link, node, open).await
            }
            (node, ToGateway::Ask(request)) => self.raise(node, *request),
            (node, ToGateway::Review { id, binding, packet }) => {
                let (node, link) = (node.to_owned(), link.clone());
                let review = (self.reviewer)(Packet { host: node.clone(), ..*packet });
                tokio::spawn(async move {
                    let reviewed = review.await;
                    tell(&link, &node, &ToNode::Reviewed { id, binding, reviewed }).await
                });
                Ok(())
            }
        }
    }

    fn raise(&self, node: &str, request: Request) -> Result<()> {
        ensure!(approval::is_id(&request.id), "its request has no proper id");
        if self.store.request(&request.id)?.is_some() {
            return Ok(());
        }
        ensure!(
            self.open_requests_of(node)?.len() < MAX_OPEN_PER_NODE,
            "{MAX_OPEN_PER_NODE} requests of this node are waiting already"
        );
        self.approvals.raise(request.relayed_from(node)).map(drop)
    }

    /// Brings the gateway's requests of a node, and the node's own, into line.
    async fn reconcile(&self, link: &Link, node: &str, mut open_there: Vec<String>) -> Result<()> {
        open_there.truncate(approval::MAX_OPEN as usize);
        let mut room = MAX_OPEN_PER_NODE;
        for request in self.open_requests_of(node)? {
            if open_there.contains(&request.id) {
                room = room.saturating_sub(1);
            } else {
                self.approvals.withdraw(&request, "it was closed on its node")?;
            }
        }
        let mut requests = Vec::new();
        for id in open_there {
            if self.store.request(&id)?.is_none() {
                requests.push(id);
            } else if let Some(ending) = self.ending(node, &id)? {
                tell(link, node, &ending).await?;
            }
        }
        requests.truncate(room);
        if !requests.is_empty() {
            tell(link, node, &ToNode::Unknown { requests }).await?;
        }
        Ok(())
    }

    /// What a node is told of a request that is no longer open.
    fn ending(&self, node: &str, id: &str) -> Result<Option<ToNode>> {
        let request = id.to_owned();
        let Some((stored, until)) = self.store.request(id)? else {
            return Ok(None);
        };
        let Some((_, binding)) = stored.request.origin().filter(|(own, _)| *own == node) else {
            return Ok(Some(ToNode::Lapsed { request }));
        };
        let answer = match stored.state {
            State::Open => return Ok(None),
            State::Denied => Answer::Deny,
            State::AllowedOnce if store::now() < until => Answer::AllowOnce,
            State::AllowedAlways if store::now() < until => Answer::AllowAlways {
                expires: stored.request.always.first().and_then(|rule| rule.expires),
            },
            _ => return Ok(Some(ToNode::Lapsed { request })),
        };
        Ok(Some(ToNode::Answered(Answered {
            request,
            binding: binding.to_owned(),
            answer,
            by: stored.answered_by.unwrap_or_default(),
            until,
        })))
    }

    pub(super) fn open_requests_of(&self, node: &str) -> Result<Vec<Request>> {
        let open = self.store.open_requests_with_binding_prefix(&approval::relayed_prefix(node))?;
        Ok(open.into_iter().map(|stored| stored.request).collect())
    }
}
