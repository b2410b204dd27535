//! When a model is not called: it seems to be down, or has been called too often.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::client::Failure;

const MINUTE: Duration = Duration::from_secs(60);
const SLOW_FAILURES: u32 = 2;
const FIRST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct RateLimit {
    calls: Mutex<VecDeque<Instant>>,
}

impl RateLimit {
    pub fn admit(&self, now: Instant, per_minute: u32) -> Result<(), String> {
        let mut calls = self.calls.lock();
        while calls.pop_front_if(|call| now - *call >= MINUTE).is_some() {}
        if calls.len() >= per_minute as usize {
            return Err(format!(
                "the limit of {per_minute} reviews a minute is reached (reviews_per_minute)"
            ));
        }
        calls.push_back(now);
        Ok(())
    }
}

/// Pauses calls after failures that made a command wait. One that fails at once costs nothing,
/// so the next command simply tries again.
#[derive(Default)]
pub struct Breaker(Mutex<State>);

#[derive(Default)]
struct State {
    slow_failures: u32,
    paused_until: Option<Instant>,
    last_failure: Option<String>,
}

impl Breaker {
    pub fn admit(&self, now: Instant, timeout: Duration) -> Result<(), String> {
        let mut state = self.0.lock();
        if let Some(until) = state.paused_until.filter(|until| now < *until) {
            let cause = state.last_failure.as_deref().unwrap_or_default();
            return Err(format!("{cause}; the next try is in {} s", (until - now).as_secs() + 1));
        }
        // One command finds out whether the provider is back; the others do not wait for it.
        state.paused_until = (state.slow_failures >= SLOW_FAILURES).then(|| now + timeout);
        Ok(())
    }

    pub fn note(&self, now: Instant, failure: Option<&Failure>) {
        let mut state = self.0.lock();
        let slow_failures = match failure {
            Some(failure) if failure.was_slow => state.slow_failures.saturating_add(1),
            _ => 0,
        };
        let back_off = slow_failures
            .checked_sub(SLOW_FAILURES)
            .map(|repeats| FIRST_PAUSE * 2u32.pow(repeats.min(8)));
        let pause = back_off.max(failure.and_then(|failure| failure.retry_after));
        *state = State {
            slow_failures,
            paused_until: pause.map(|pause| now + pause.min(LONGEST_PAUSE)),
            last_failure: failure.map(|failure| failure.message.clone()),
        };
    }

    pub fn last_failure(&self) -> Option<String> {
        self.0.lock().last_failure.clone()
    }

    pub fn pause(&self, now: Instant) -> Option<Duration> {
        self.0.lock().paused_until?.checked_duration_since(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_limit_frees_a_call_after_a_minute() {
        let (limit, now) = (RateLimit::default(), Instant::now());
        assert!(limit.admit(now, 1).is_ok());
        assert!(limit.admit(now + MINUTE / 2, 1).is_err());
        assert!(limit.admit(now + MINUTE, 1).is_ok());
    }

    #[test]
    fn after_a_pause_one_call_tries_and_its_success_ends_the_pause() {
        let (breaker, now, timeout) = (Breaker::default(), Instant::now(), Duration::from_secs(5));
        let failure = Failure { message: "no reply".to_owned(), was_slow: true, retry_after: None };
        for _ in 0..SLOW_FAILURES {
            assert!(breaker.admit(now, timeout).is_ok());
            breaker.note(now, Some(&failure));
        }
        assert!(breaker.admit(now, timeout).is_err());
        let later = now + FIRST_PAUSE;
        assert!(breaker.admit(later, timeout).is_ok());
        assert!(breaker.admit(later, timeout).is_err());
        breaker.note(later, None);
        assert!(breaker.admit(later, timeout).is_ok());
    }
}
