//! One queue for each model provider. It learns how many requests the provider takes at once, shares them fairly
//! between chats, retries transient failures, and suspends a provider that is out of quota.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use http::StatusCode;

use super::message::Response;
use super::model_reply::{self, ReplyClass};
use crate::backoff::Backoff;
use crate::call::Call;
use crate::capability::service::Provider;
use crate::error::bail;
use crate::{ErrorKind, EventKind, FairPermit, FairSemaphore, Result};

/// Each success raises a learned limit by one, except for this long after the provider has confirmed the limit.
const LIMIT_HOLD_TIME: Duration = Duration::from_secs(10);
/// A learned limit is dropped after this long without a refusal.
const LIMIT_LIFETIME: Duration = Duration::from_secs(120);
const QUOTA_SUSPENSION: Duration = Duration::from_secs(60);
/// The suspension of a provider that has no fallback. DashScope reports its limit on tokens a minute as a lack of
/// quota, so such a provider is probed often.
const SHORT_QUOTA_SUSPENSION: Duration = Duration::from_secs(5);
/// The longest `Retry-After` that is honoured. A longer one is probed at this interval.
const MAX_PAUSE: Duration = Duration::from_secs(300);
/// The longest pause that a request waits for when a fallback provider could answer instead.
const MAX_PAUSE_WITH_FALLBACK: Duration = Duration::from_secs(5);
/// The attempts after a server error. Each uploads the media again, and some errors are caused by the media.
const MAX_TRANSIENT_ATTEMPTS: u32 = 6;
/// An error is looked for in replies up to this size.
const MAX_REPLY_BYTES: u64 = 4 << 20;

/// The queues of all providers that have been used. The configuration bounds their number.
#[derive(Default)]
pub(crate) struct ProviderQueues(Mutex<HashMap<Vec<String>, Arc<ProviderQueue>>>);

pub(super) struct ProviderQueue {
    /// One permit for each request in flight. The capacity is the learned limit.
    permits: FairSemaphore,
    state: Mutex<State>,
}

#[derive(Default, Clone, Copy)]
struct State {
    last_throttled: Option<Instant>,
    /// The limit before successes raised it. A refusal at or below it confirms it; one above it may be random.
    limit_before_growth: Option<usize>,
    limit_held_until: Option<Instant>,
    /// From `Retry-After`. Requests wait for it.
    paused_until: Option<Instant>,
    /// From a quota error. New requests fail without being sent.
    suspended_until: Option<Instant>,
}

/// One request's parameters.
pub(super) struct QueuedRequest<'a> {
    pub call: &'a Call,
    /// The provider, as messages name it.
    pub peer: &'a str,
    pub deadline: Instant,
    /// Whether the service has a later provider.
    pub has_fallback: bool,
}

impl ProviderQueues {
    /// Limits and quotas belong to an account and a model, so services that name the same ones share a queue.
    pub(super) fn get_queue(&self, provider: &Provider) -> Arc<ProviderQueue> {
        let key = [provider.url.as_str(), &provider.settings].into_iter().chain(provider.secrets());
        let mut queues = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        Arc::clone(queues.entry(key.map(str::to_owned).collect()).or_insert_with(|| Arc::new(ProviderQueue::new())))
    }
}

impl ProviderQueue {
    fn new() -> Self {
        Self { permits: FairSemaphore::new(usize::MAX), state: Mutex::default() }
    }

    /// Calls `send` until it gives a final reply or the retries end, and returns the last result.
    pub async fn send<F>(&self, request: QueuedRequest<'_>, send: impl Fn() -> F) -> Result<Response>
    where
        F: Future<Output = Result<Response>>,
    {
        let (mut backoff, mut is_retry) = (Backoff::new(request.deadline), false);
        loop {
            let permit = self.acquire_permit(&request, is_retry).await?;
            let (started, result) = (Instant::now(), send().await);
            let (class, mut retry_after) = classify_result(&result).await;
            if class == ReplyClass::OutOfQuota {
                retry_after = if request.has_fallback { QUOTA_SUSPENSION } else { SHORT_QUOTA_SUSPENSION };
            }
            let has_other_requests = self.record_reply(permit, class, retry_after, is_retry);
            let is_429 = result.as_ref().is_ok_and(|response| response.status == StatusCode::TOO_MANY_REQUESTS);
            let is_unreachable = result.is_err() && !request.call.history.is_service_reachable();
            let max_attempts = match class {
                ReplyClass::OutOfQuota if is_429 => Backoff::FEW_ATTEMPTS,
                ReplyClass::Final | ReplyClass::OutOfQuota => return result,
                _ if request.has_fallback || is_unreachable => Backoff::FEW_ATTEMPTS,
                ReplyClass::Throttled => Backoff::UNLIMITED_ATTEMPTS,
                ReplyClass::Overloaded if has_other_requests => Backoff::UNLIMITED_ATTEMPTS,
                ReplyClass::Overloaded | ReplyClass::Transient => MAX_TRANSIENT_ATTEMPTS,
            };
            is_retry = true;
            let delay = backoff.next_delay(max_attempts, retry_after);
            let Some(delay) = delay.filter(|&delay| request.can_wait(delay)) else { return result };
            request.call.emit(EventKind::Log, started, || {
                let failure = result.as_ref().map_or_else(ToString::to_string, Response::to_string);
                format!("{} failed ({failure}); trying again in {delay:.1?}", request.peer)
            });
            drop(result);
            tokio::time::sleep(delay).await;
        }
    }

    async fn acquire_permit(&self, request: &QueuedRequest<'_>, is_retry: bool) -> Result<FairPermit> {
        self.drop_expired_limit();
        loop {
            let permit = self.permits.acquire(request.call.chat_key).await;
            let State { paused_until, suspended_until, .. } = *self.lock();
            let get_time_left = |until: Option<Instant>| until?.checked_duration_since(Instant::now());
            if let Some(time_left) = get_time_left(suspended_until).filter(|_| request.has_fallback || !is_retry) {
                bail!(
                    Unavailable,
                    "{} is out of quota, and is suspended for {time_left:.0?}; add credit",
                    request.peer
                );
            }
            let Some(pause) = get_time_left(paused_until) else { return Ok(permit) };
            if !request.can_wait(pause) {
                bail!(Unavailable, "{} is rate-limited, and takes no request for {pause:.0?}", request.peer);
            }
            drop(permit);
            tokio::time::sleep(pause).await;
        }
    }

    fn drop_expired_limit(&self) {
        let mut state = self.lock();
        if state.last_throttled.take_if(|time| time.elapsed() > LIMIT_LIFETIME).is_some() {
            state.limit_before_growth = None;
            self.permits.set_capacity(usize::MAX);
        }
    }

    /// Updates the state and releases `permit`. Returns whether other requests are in flight.
    fn record_reply(&self, permit: FairPermit, class: ReplyClass, retry_after: Duration, is_retry: bool) -> bool {
        // The lock is held until the permit is released, so that simultaneous refusals do not count each other.
        let (mut state, now) = (self.lock(), Instant::now());
        let (limit, other_count) = (self.permits.capacity(), self.permits.held_count() - 1);
        if class == ReplyClass::Throttled {
            state.paused_until = state.paused_until.max(Some(now + retry_after.min(MAX_PAUSE)));
        }
        match class {
            ReplyClass::Throttled | ReplyClass::Overloaded if other_count > 0 => {
                // A request may be refused for its own content, so its retries only undo growth.
                let min_limit = if is_retry { state.limit_before_growth.unwrap_or(limit) } else { 1 };
                self.permits.set_capacity(limit.min(other_count.max(min_limit)));
                state.last_throttled = Some(now);
                if state.limit_before_growth.take_if(|previous| other_count <= *previous).is_some() {
                    state.limit_held_until = Some(now + LIMIT_HOLD_TIME);
                }
            }
            ReplyClass::OutOfQuota => {
                // After the suspension, one request probes the provider.
                *state =
                    State { last_throttled: Some(now), suspended_until: Some(now + retry_after), ..State::default() };
                self.permits.set_capacity(1);
            }
            ReplyClass::Final if limit < usize::MAX && state.limit_held_until < Some(now) => {
                state.limit_before_growth.get_or_insert(limit);
                self.permits.set_capacity(limit + 1);
            }
            _ => {}
        }
        drop(permit);
        other_count > 0
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl QueuedRequest<'_> {
    fn can_wait(&self, delay: Duration) -> bool {
        delay < self.deadline.saturating_duration_since(Instant::now())
            && (!self.has_fallback || delay <= MAX_PAUSE_WITH_FALLBACK)
    }
}

/// The class of a result, and the delay that it requests.
async fn classify_result(result: &Result<Response>) -> (ReplyClass, Duration) {
    match result {
        Ok(response) => {
            let body = response.body.read(0, MAX_REPLY_BYTES).await.unwrap_or_default();
            let error = model_reply::find_error(&body).unwrap_or_default();
            let retry_after = model_reply::get_retry_after(&response.headers, &error, SystemTime::now());
            (model_reply::classify_reply(response.status, &error), retry_after.unwrap_or_default())
        }
        Err(error) if error.kind() == ErrorKind::Unavailable => (ReplyClass::Transient, Duration::ZERO),
        Err(_) => (ReplyClass::Final, Duration::ZERO),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Starts `count` requests, and refuses all but `accepted_count`. Returns the accepted ones.
    async fn start_requests(
        queue: &ProviderQueue,
        count: usize,
        accepted_count: usize,
        is_retry: bool,
    ) -> Vec<FairPermit> {
        let mut permits = futures::future::join_all((0..count).map(|_| queue.permits.acquire(0))).await;
        for permit in permits.drain(accepted_count..) {
            queue.record_reply(permit, ReplyClass::Throttled, Duration::ZERO, is_retry);
        }
        permits
    }

    /// Answers the requests, and returns the limit after that.
    fn answer_requests(queue: &ProviderQueue, permits: Vec<FairPermit>) -> usize {
        permits.into_iter().for_each(|permit| _ = queue.record_reply(permit, ReplyClass::Final, Duration::ZERO, false));
        queue.permits.capacity()
    }

    #[tokio::test]
    async fn a_limit_is_learned_probed_once_and_then_held() {
        let queue = ProviderQueue::new();
        let accepted = start_requests(&queue, 9, 2, false).await;
        assert_eq!((queue.permits.capacity(), answer_requests(&queue, accepted)), (2, 4));
        assert_eq!(answer_requests(&queue, start_requests(&queue, 4, 2, true).await), 2);

        queue.lock().limit_held_until = None;
        assert_eq!(answer_requests(&queue, start_requests(&queue, 2, 2, false).await), 4);
    }

    #[tokio::test]
    async fn random_refusals_do_not_stop_the_limit_from_growing() {
        let (queue, mut limit) = (ProviderQueue::new(), 6);
        for _ in 0..4 {
            limit = answer_requests(&queue, start_requests(&queue, limit, limit - limit / 6, false).await);
        }
        assert!(limit > 40, "{limit}");
    }

    #[tokio::test]
    async fn neither_a_lone_refusal_nor_a_repeated_one_sets_a_limit() {
        let queue = ProviderQueue::new();
        start_requests(&queue, 1, 0, false).await;
        assert_eq!(answer_requests(&queue, start_requests(&queue, 3, 2, true).await), usize::MAX);
    }
}
