//! Sends pictures to a model, in as few requests as its providers' limits allow.

use chatdock_sdk::model::{Limits, Model, Part};
use chatdock_sdk::{Blob, Result};

/// Groq and GLM refuse more than 5. Ollama's default context holds 5 only with a very short prompt, and it silently
/// drops the first pictures that do not fit.
const DEFAULT_MAX_IMAGES: usize = 4;
/// Groq accepts 4 MB of base64 in one request.
const DEFAULT_MAX_BYTES: u64 = 2_900_000;

/// What one request may hold, for every provider of a service. Sizes are in bytes before base64.
#[derive(Debug, Clone, Copy)]
pub struct RequestLimits {
    /// The number of pictures in one request. Never 0.
    pub max_images: usize,
    /// The size of one picture.
    pub max_image_bytes: u64,
}

impl RequestLimits {
    /// The limits that the providers of `model` state, else defaults that every known provider accepts.
    pub fn of(model: &Model<'_>) -> Self {
        let defaults = Limits { max_images: Some(DEFAULT_MAX_IMAGES), max_image_bytes: Some(DEFAULT_MAX_BYTES) };
        let stated = model.limits_or(defaults);
        Self {
            max_images: stated.max_images.unwrap_or(DEFAULT_MAX_IMAGES),
            max_image_bytes: stated.max_image_bytes.unwrap_or(DEFAULT_MAX_BYTES),
        }
    }

    /// The total size of the pictures in one request.
    pub(crate) fn max_request_bytes(self) -> u64 {
        self.max_image_bytes.max(DEFAULT_MAX_BYTES)
    }

    /// How many consecutive pictures of these `sizes` share a request. The requests are about equally full.
    fn choose_batch_size(self, sizes: &[u64]) -> usize {
        let fits = |&batch_size: &usize| {
            sizes.chunks(batch_size).all(|batch| batch.iter().sum::<u64>() <= self.max_request_bytes())
        };
        let request_counts = sizes.len().div_ceil(self.max_images).max(1)..sizes.len();
        request_counts.map(|request_count| sizes.len().div_ceil(request_count)).find(fits).unwrap_or(1)
    }
}

/// Sends `pictures` in order, followed by `prompt`, and returns the answer.
///
/// If they exceed the [`RequestLimits`], consecutive pictures go in concurrent requests that share the length
/// limit. The answers are numbered and joined, because not every vision model accepts a request with only text.
pub fn ask(model: &Model<'_>, pictures: &[Blob], prompt: &str) -> Result<String> {
    let sizes: Vec<_> = pictures.iter().map(Blob::size).collect();
    let batch_size = RequestLimits::of(model).choose_batch_size(&sizes);
    let (picture_count, request_count) = (pictures.len(), pictures.len().div_ceil(batch_size));
    if request_count <= 1 {
        return model.chat(&build_message(pictures, prompt));
    }
    let format_prompt = |start: usize| {
        let (first, last) = (start + 1, picture_count.min(start + batch_size));
        format!(
            "[Pictures {first} to {last} of {picture_count}. Describe only these, in 1/{request_count} of the allowed length.]\n{prompt}"
        )
    };
    let prompts: Vec<_> = (0..picture_count).step_by(batch_size).map(format_prompt).collect();
    let messages: Vec<_> =
        pictures.chunks(batch_size).zip(&prompts).map(|(batch, prompt)| build_message(batch, prompt)).collect();
    let answers = model.chat_all(&Vec::from_iter(messages.iter().map(Vec::as_slice)))?;
    let numbered = (1..).zip(&answers).map(|(number, answer)| format!("({number}/{request_count}) {answer}"));
    Ok(numbered.collect::<Vec<_>>().join("\n"))
}

fn build_message<'a>(pictures: &'a [Blob], prompt: &'a str) -> Vec<Part<'a>> {
    pictures.iter().map(Part::Image).chain([Part::Text(prompt)]).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn requests_are_few_and_equally_full() {
        let limits = RequestLimits { max_images: 4, max_image_bytes: DEFAULT_MAX_BYTES };
        for (picture_count, expected) in [(0, 1), (1, 1), (4, 4), (5, 3), (9, 3), (12, 4)] {
            assert_eq!(limits.choose_batch_size(&vec![1000; picture_count]), expected, "{picture_count}");
        }
        assert_eq!(limits.choose_batch_size(&[1_000_000; 4]), 2);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_request_exceeds_the_limits(sizes in prop::collection::vec(1..=DEFAULT_MAX_BYTES, 1..30), max_images in 1..8usize) {
            let limits = RequestLimits { max_images, max_image_bytes: DEFAULT_MAX_BYTES };
            for batch in sizes.chunks(limits.choose_batch_size(&sizes)) {
                prop_assert!(batch.len() <= max_images && batch.iter().sum::<u64>() <= DEFAULT_MAX_BYTES);
            }
        }
    }
}
