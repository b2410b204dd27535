//! What the services on the web share.

use std::net::IpAddr;

use reqwest::{Client, Url, redirect};

use super::service::{Fault, PATIENCE};

/// A client for `base_url`, which is about to be trusted with a token.
pub fn client(base_url: &str) -> Result<Client, Fault> {
    let url = private_url(base_url, "https", "http").ok_or_else(|| {
        Fault::rejected("base_url must start with https://, or with http:// for this machine")
    })?;
    let mut client = Client::builder().connect_timeout(PATIENCE).redirect(redirect::Policy::none());
    if is_loopback(&url) {
        client = client.no_proxy();
    }
    client.build().map_err(unreachable)
}

/// `url`, if nobody on the network can read what is sent to it.
pub fn private_url(url: &str, encrypted: &str, plain: &str) -> Option<Url> {
    let url = Url::parse(url).ok()?;
    (url.scheme() == encrypted || url.scheme() == plain && is_loopback(&url)).then_some(url)
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// The URL is left out, since it can hold a token.
pub fn unreachable(error: reqwest::Error) -> Fault {
    let error = anyhow::Error::new(error.without_url());
    Fault::outage(format!("cannot reach the service: {}", error.root_cause()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_crosses_no_network_in_the_clear() {
        let is_private = |url| private_url(url, "https", "http").is_some();
        assert!(
            ["https://example.com", "http://127.0.0.1:1", "http://[::1]", "http://LocalHost"]
                .into_iter()
                .all(is_private)
        );
        assert!(
            !["http://example.com", "http://127.0.0.1.example.com", "example.com", ""]
                .into_iter()
                .any(is_private)
        );
    }
}
