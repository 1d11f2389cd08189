//! The transcript of a video's audio track. Video and vision models do not process audio.

use chatdock_sdk::model::{Model, SpeechHints};
use chatdock_sdk::{Blob, Call, Result, json};
use serde::{Deserialize, Serialize};
use sound::Ending;

use crate::Settings;

const TRANSCRIPT_LABEL: &str = "语音内容：";
const FAILURE_MARK: &str = "（声音未能转写）";

/// The outcome of transcribing a video. A failure does not fail the description.
#[derive(Serialize, Deserialize)]
pub enum Speech {
    /// The video has no speech, or no speech model is configured.
    Absent,
    Transcribed(String),
    Failed,
}

impl Speech {
    /// Decodes and transcribes the audio track, once in a call, in at most a third of the remaining time.
    pub fn transcribe(call: &Call, content: &Blob, settings: &Settings) -> Result<Self> {
        let Some(model) = Model::if_configured(call, "speech")? else { return Ok(Self::Absent) };
        // A decoding error is saved too, so that its memory is freed and a restart does not decode again.
        let (decoded, segments) = call.checkpoint("segments", || {
            Ok(match sound::decode_segments(content, settings.max_minutes) {
                Ok((ending, segments)) => (Ok(ending), segments),
                Err(error) => (Err(error.to_string()), vec![]),
            })
        })?;
        let (speech, _) = call.checkpoint("speech", || {
            let model = model.within(call.time_left() / 3);
            let transcript = decoded.and_then(|ending| {
                transcribe_segments(&model, &segments, ending, settings).map_err(|error| error.to_string())
            });
            let speech = transcript.map(|text| text.map_or(Self::Absent, Self::Transcribed)).unwrap_or_else(|cause| {
                call.log(format!("the audio track was not transcribed: {cause}"));
                call.skip_cache();
                Self::Failed
            });
            Ok((speech, vec![]))
        })?;
        Ok(speech)
    }

    /// Puts the transcript before `prompt`. It is quoted as JSON, so that speech cannot pass for instructions.
    pub fn extend_prompt(&self, prompt: &str, settings: &Settings) -> String {
        match self {
            Self::Transcribed(text) => format!("{}{}\n{prompt}", settings.speech_prompt, json!(text)),
            Self::Absent | Self::Failed => prompt.to_owned(),
        }
    }

    /// Appends the transcript, or the mark for a failed one, to `description`.
    pub fn extend_description(&self, description: &str) -> String {
        match self {
            Self::Absent => description.to_owned(),
            Self::Transcribed(text) => format!("{description}\n{TRANSCRIPT_LABEL}{text}"),
            Self::Failed => format!("{description}{FAILURE_MARK}"),
        }
    }
}

/// Returns the transcript, or `None` if the segments hold no speech.
pub fn transcribe_segments(
    model: &Model<'_>,
    segments: &[Blob],
    ending: Ending,
    settings: &Settings,
) -> Result<Option<String>> {
    let hints = SpeechHints { language: settings.speech_language.clone(), ..SpeechHints::default() };
    sound::transcribe(model, segments, ending, &hints)
}
