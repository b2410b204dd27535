//! A node's questions to the gateway's people and reviewer, and the checks on what comes back.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::Node;
use crate::approval::{self, Answer, Request, State};
use crate::catalog::Class;
use crate::fleet::link::Link;
use crate::fleet::message::{Answered, Report, ToGateway};
use crate::fleet::subject;
use crate::review::{Packet, Reviewed};
use crate::store;

const GREET_EVERY: Duration = Duration::from_secs(5);
const LONGEST_REVIEW: Duration = Duration::from_secs(60);
const LOOK_FOR_OUTAGE: Duration = Duration::from_millis(250);

impl Node {
    /// A greeting lists the open requests, so the next one mends whatever message was lost.
    pub(super) async fn relay_requests(&self, link: &Link) -> Result<Infallible> {
        let mut events = self.approvals.subscribe();
        let mut greetings = tokio::time::interval(GREET_EVERY);
        loop {
            let opened = tokio::select! {
                event = events.recv() => event.ok().filter(|stored| stored.state == State::Open),
                _ = greetings.tick() => None,
                () = self.greet_now.notified() => None,
            };
            match opened {
                Some(opened) => self.ask(link, opened.request.clone()).await,
                None => self.greet(link).await?,
            }
        }
    }

    async fn greet(&self, link: &Link) -> Result<()> {
        let report = Report {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            policy: self.policy.version(),
            unshipped: self.unshipped()?,
        };
        let open = self.approvals.pending()?.into_iter().map(|request| request.id).collect();
        self.tell(link, &ToGateway::Hello { report, open }).await
    }

    async fn tell(&self, link: &Link, message: &ToGateway) -> Result<()> {
        link.send(&subject::to_gateway(&self.name), message).await
    }

    /// One request that is too large must not end the connection for the others.
    async fn ask(&self, link: &Link, request: Request) {
        let failure = format!("cannot send request {} to the gateway", request.id);
        if let Err(error) = self.tell(link, &ToGateway::Ask(Box::new(request))).await {
            self.rejection.set(&error.context(failure));
        }
    }

    pub(super) async fn ask_again(&self, link: &Link, ids: &[String]) -> Result<()> {
        for request in self.approvals.pending()? {
            if ids.contains(&request.id) {
                self.ask(link, request).await;
            }
        }
        Ok(())
    }

    /// The signature has shown that the gateway meant this answer for this node.
    pub(super) fn accept(&self, answered: &Answered) -> Result<()> {
        let Answered { request: id, binding, answer, by, until } = answered;
        let (stored, _) =
            self.store.request(id)?.with_context(|| format!("there is no request {id}"))?;
        ensure!(
            stored.request.binding == *binding,
            "the answer to request {id} is bound to another command"
        );
        ensure!(
            *answer == Answer::Deny || store::now() < *until,
            "the approval of request {id} has expired; if it is new, this host's clock or the gateway's is wrong"
        );
        self.approvals.answer_until(id, *answer, &format!("{by}, through the gateway"), *until)?;
        Ok(())
    }

    /// Otherwise the command's retries would join a request that nobody can see.
    pub(super) fn lapse(&self, id: &str) -> Result<()> {
        if let Some((stored, _)) = self.store.request(id)? {
            self.approvals.withdraw(&stored.request, "it has lapsed at the gateway")?;
        }
        Ok(())
    }

    /// What the gateway's reviewer says of the command with this binding, within `patience`.
    pub async fn review(&self, packet: Packet, binding: &str, patience: Duration) -> Reviewed {
        let deadline = Instant::now() + patience.min(LONGEST_REVIEW);
        let reviewed = self.wait_for_review(packet, binding, deadline).await;
        reviewed.unwrap_or_else(|error| Reviewed::failed(format_args!("{error:#}")))
    }

    async fn wait_for_review(
        &self,
        packet: Packet,
        binding: &str,
        deadline: Instant,
    ) -> Result<Reviewed> {
        ensure!(packet.class < Class::Danger, "only a person can allow it");
        let cut_off = "this node is cut off from its gateway";
        let (link, _) = self.contact().context(cut_off)?;
        let (id, binding, packet) = (approval::new_id()?, binding.to_owned(), Box::new(packet));
        let (waiter, mut reviewed) = oneshot::channel();
        {
            let mut reviews = self.reviews.lock();
            reviews.retain(|_, waiter| !waiter.is_closed());
            reviews.insert((id.clone(), binding.clone()), waiter);
        }
        self.tell(&link, &ToGateway::Review { id, binding, packet }).await?;
        while Instant::now() < deadline {
            if let Ok(reviewed) = timeout(LOOK_FOR_OUTAGE, &mut reviewed).await {
                return Ok(reviewed?);
            }
            self.contact().context(cut_off)?;
        }
        bail!("the gateway's reviewer did not answer in time")
    }
}
