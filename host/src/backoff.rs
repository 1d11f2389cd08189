//! The retry policy for idempotent requests: a request to a model, and the resolving of an attachment.

use std::time::{Duration, Instant};

const FIRST_DELAY: Duration = Duration::from_millis(250);
const MAX_DELAY: Duration = Duration::from_secs(5);

/// Exponential backoff with jitter, under a deadline.
pub(crate) struct Backoff {
    deadline: Instant,
    failure_count: u32,
}

impl Backoff {
    /// The attempts for a failure that is unlikely to pass, or that has a fallback.
    pub const FEW_ATTEMPTS: u32 = 3;
    /// As many attempts as fit before the deadline.
    pub const UNLIMITED_ATTEMPTS: u32 = u32::MAX;

    pub fn new(deadline: Instant) -> Self {
        Self { deadline, failure_count: 0 }
    }

    /// Counts a failure, and returns the delay before the next attempt, which is at least `min_delay`.
    ///
    /// Returns `None` after `max_attempts` failures, or if the delay would end too close to the deadline. The caller
    /// then reports the failure itself, which says more than a timeout.
    pub fn next_delay(&mut self, max_attempts: u32, min_delay: Duration) -> Option<Duration> {
        let delay = FIRST_DELAY.saturating_mul(2u32.saturating_pow(self.failure_count)).min(MAX_DELAY);
        // Between 75% and 100%, so that requests which failed together do not return together.
        let delay = delay - delay / 1024 * (getrandom::u32().unwrap_or(0) % 256);
        self.failure_count += 1;
        let time_left = self.deadline.saturating_duration_since(Instant::now());
        let fits = delay.max(min_delay).saturating_add(delay) < time_left;
        (self.failure_count < max_attempts && fits).then(|| delay.max(min_delay))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_backoff(seconds: u64) -> Backoff {
        Backoff::new(Instant::now() + Duration::from_secs(seconds))
    }

    #[test]
    fn delays_double_up_to_the_maximum_and_end_with_the_attempts() {
        let mut backoff = create_backoff(3600);
        let delays: Vec<_> = std::iter::from_fn(|| backoff.next_delay(8, Duration::ZERO)).collect();
        assert_eq!(delays.len(), 7);
        for (delay, expected_ms) in delays.into_iter().zip([250, 500, 1000, 2000, 4000, 5000, 5000]) {
            assert!((expected_ms * 3 / 4..=expected_ms).contains(&delay.as_millis()), "{delay:?}");
        }
    }

    #[test]
    fn a_requested_delay_is_honoured_if_it_ends_before_the_deadline() {
        let get_delay = |min_delay| create_backoff(3600).next_delay(Backoff::UNLIMITED_ATTEMPTS, min_delay);
        assert_eq!(get_delay(Duration::from_secs(60)), Some(Duration::from_secs(60)));
        assert_eq!((get_delay(Duration::from_secs(3600)), get_delay(Duration::MAX)), (None, None));
    }
}
