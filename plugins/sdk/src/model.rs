//! A client for OpenAI-compatible models, with fallback providers. Media stays in the host.
//!
//! ```no_run
//! # use chatdock_sdk::model::{Model, Part};
//! # fn describe(call: &chatdock_sdk::Call, photo: chatdock_sdk::Blob) -> chatdock_sdk::Result<String> {
//! Model::new(call, "vision")?.chat(&[Part::Image(&photo), Part::Text("What is this?")])
//! # }
//! ```
//!
//! The manifest lists the service with the `settings` `model` and, for chat, `stream`, and with the route
//! `POST /chat/completions` or `POST /audio/transcriptions`. The host queues and retries requests to these routes.

mod failure;
mod length;
mod phrases;
mod reasoning;
mod refusal;
mod reply;
mod request;
mod transcript;

use std::num::NonZero;
use std::time::{Duration, Instant};

use serde::Deserialize;

use self::reply::Answer;
pub use self::request::{Part, Prompt, Recording, SpeechHints};
use crate::http::{Batch, Request, Response};
use crate::{Call, Error, ErrorKind, Provider, Result};

/// Kept back from the call's deadline, so that the plugin can still say who stalled.
const TIME_TO_REPORT: Duration = Duration::from_millis(50);
const REQUESTS_AT_ONCE: usize = 4;
/// Appended to an answer whose end is missing.
const TRUNCATION_MARK: &str = "…（其后被截断）";

/// The providers of one service, tried in order until one answers.
#[derive(Debug)]
pub struct Model<'a> {
    call: &'a Call,
    service: &'a str,
    providers: Vec<Provider<Settings>>,
    deadline: Instant,
    max_length: Option<u32>,
}

/// The limits on one request that every provider of a service accepts. `None` where no provider states one.
///
/// An operator can state them if the manifest lists their names in the service's `settings`.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    /// The maximum number of images in one request. Never 0.
    pub max_images: Option<usize>,
    /// The maximum size of one image in bytes, before base64 encoding. Never 0.
    pub max_image_bytes: Option<u64>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Settings {
    #[serde(deserialize_with = "name")]
    model: Option<String>,
    stream: bool,
    max_images: Option<NonZero<usize>>,
    max_image_bytes: Option<NonZero<u64>>,
}

/// A name such as 4 may have been written without quotes.
fn name<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let name = serde_json::Value::deserialize(deserializer)?;
    Ok(Some(name.as_str().map_or_else(|| name.to_string(), str::to_owned)))
}

impl<'a> Model<'a> {
    /// The model behind `service`. Fails with `not-configured` when the operator has named none.
    pub fn new(call: &'a Call, service: &'a str) -> Result<Self> {
        Self::if_configured(call, service)?.ok_or_else(|| {
            let message = format!("no {service} model is configured; set `url` and `model` in `services.{service}`");
            Error::new(ErrorKind::NotConfigured, message)
        })
    }

    /// The model behind `service`, if the operator has named one.
    pub fn if_configured(call: &'a Call, service: &'a str) -> Result<Option<Self>> {
        let providers = call.providers(service)?;
        let deadline = Instant::now() + call.time_left().saturating_sub(TIME_TO_REPORT);
        Ok((!providers.is_empty()).then_some(Self { call, service, providers, deadline, max_length: None }))
    }

    /// Gives up after `time`, so that the plugin has the rest for something else.
    #[must_use]
    pub fn within(mut self, time: Duration) -> Self {
        self.deadline = Instant::now() + time.min(time_until(self.deadline));
        self
    }

    /// Sets the length that the prompt requests, in Chinese characters or in words. [`chat`](Self::chat) truncates
    /// and marks an answer of more than about twice that length.
    #[must_use]
    pub fn max_length(mut self, length: u32) -> Self {
        self.max_length = Some(length);
        self
    }

    /// The strictest `max_images` and `max_image_bytes` in the providers' settings.
    pub fn limits(&self) -> Limits {
        self.limits_or(Limits::default())
    }

    /// As [`limits`](Self::limits), but a provider that does not state a limit counts with the one in `defaults`.
    pub fn limits_or(&self, defaults: Limits) -> Limits {
        let settings = || self.providers.iter().map(|provider| &provider.settings);
        let max_images = |settings: &Settings| settings.max_images.map(NonZero::get).or(defaults.max_images);
        let max_bytes = |settings: &Settings| settings.max_image_bytes.map(NonZero::get).or(defaults.max_image_bytes);
        Limits {
            max_images: settings().filter_map(max_images).min(),
            max_image_bytes: settings().filter_map(max_bytes).min(),
        }
    }

    /// Sends one user message and returns the answer, without any reasoning. After a refusal, an empty answer or
    /// an incomplete one, the next provider is tried.
    ///
    /// If no provider gives a complete answer, the longest incomplete one is returned with a truncation mark, and
    /// the call's result is not cached.
    pub fn chat(&self, message: &[Part<'_>]) -> Result<String> {
        Ok(self.chat_all(&[message])?.concat())
    }

    /// As [`chat`](Self::chat) for several independent messages, a few at a time. The answers are in their order.
    pub fn chat_all(&self, messages: &[&[Part<'_>]]) -> Result<Vec<String>> {
        self.request_answers(messages, |provider, message| request::chat(provider, message), reply::parse_chat)
            .map(|answers| answers.into_iter().map(|answer| self.mark_truncation(answer)).collect())
    }

    /// Returns what is said in each recording, in their order. One without speech gives an empty text, also when
    /// the model answers it with a subtitle credit or a channel advertisement from its training data.
    pub fn transcribe(&self, recordings: &[Recording<'_>], hints: &SpeechHints) -> Result<Vec<String>> {
        let answers = self.request_answers(
            recordings,
            |provider, &recording| request::transcription(provider, recording, hints),
            |body| reply::parse_transcript(body).map(|text| Answer { text, interruption: None }),
        )?;
        Ok(answers.into_iter().map(|answer| answer.text).collect())
    }

    fn mark_truncation(&self, Answer { text, interruption }: Answer) -> String {
        let kept = self.max_length.map_or(text.as_str(), |max_length| length::truncate_text(&text, max_length));
        if interruption.is_none() && kept.len() == text.len() { text } else { format!("{kept}{TRUNCATION_MARK}") }
    }

    /// Gets an answer to each question. What one provider has answered completely is not asked of the next.
    fn request_answers<'q, Q>(
        &self,
        questions: &[Q],
        build_request: impl Fn(&Provider<Settings>, &Q) -> Request<'q>,
        parse_reply: fn(&str) -> Result<Answer>,
    ) -> Result<Vec<Answer>> {
        let mut answers = vec![None; questions.len()];
        let mut errors = Vec::new();
        for (provider_index, provider) in self.providers.iter().enumerate() {
            // Each remaining provider gets an equal share of the time, so that a stall leaves time for the others.
            let deadline = Instant::now() + time_until(self.deadline) / (self.providers.len() - provider_index) as u32;
            let build_request = |index: usize| build_request(provider, &questions[index]).timeout(time_until(deadline));
            let Err(error) = fill_answers(&mut answers, build_request, parse_reply) else {
                return Ok(answers.into_iter().flatten().collect());
            };
            let error = match self.providers.len() {
                1 => error.context(format_args!("services.{}", self.service)),
                _ => error.context(format_args!("services.{}, provider {}", self.service, provider_index + 1)),
            };
            self.call.log(error.to_string());
            errors.push(error);
        }
        // If every question has an answer here, at least one of them is incomplete.
        if let Some(answers) = answers.into_iter().collect() {
            self.call.skip_cache();
            return Ok(answers);
        }
        let kind = errors.last().map_or(ErrorKind::Failed, Error::kind);
        Err(Error::new(kind, errors.iter().map(Error::to_string).collect::<Vec<_>>().join("; ")))
    }
}

/// Requests each missing or incomplete answer, `REQUESTS_AT_ONCE` at a time, and fails unless all are then complete.
/// After a failed request it only collects those in flight. Of two incomplete answers it keeps the longer.
fn fill_answers<'q>(
    answers: &mut [Option<Answer>],
    build_request: impl Fn(usize) -> Request<'q>,
    parse_reply: fn(&str) -> Result<Answer>,
) -> Result<()> {
    let is_pending = |&index: &usize| answers[index].as_ref().is_none_or(|answer| answer.interruption.is_some());
    let mut pending = Vec::from_iter((0..answers.len()).filter(is_pending)).into_iter();
    let mut batch = Batch::new();
    for index in pending.by_ref().take(REQUESTS_AT_ONCE) {
        batch.start(index, &build_request(index));
    }
    let (mut failure, mut interruption) = (None, None);
    while let Some((index, response)) = batch.next() {
        match response.and_then(read_body).and_then(|body| parse_reply(body.trim_prefix('\u{feff}'))) {
            Ok(answer) => {
                interruption = interruption.or_else(|| answer.interruption.clone());
                let is_longer = answers[index].as_ref().is_none_or(|previous| answer.text.len() > previous.text.len());
                if answer.interruption.is_none() || is_longer {
                    answers[index] = Some(answer);
                }
            }
            Err(error) => failure = failure.or(Some(error)),
        }
        if let (None, Some(index)) = (&failure, pending.next()) {
            batch.start(index, &build_request(index));
        }
    }
    failure.or(interruption).map_or(Ok(()), Err)
}

/// Returns the body of a 2xx response, or else the provider's error.
fn read_body(response: Response) -> Result<String> {
    let body = response.text()?;
    if response.is_success() {
        return Ok(body);
    }
    let hint = if response.status == 404 { " (check `model`, and `url`, which usually ends in /v1)" } else { "" };
    Err(Error::new(response.error().kind(), failure::message(response.status, &body) + hint))
}

fn time_until(deadline: Instant) -> Duration {
    deadline.saturating_duration_since(Instant::now())
}
