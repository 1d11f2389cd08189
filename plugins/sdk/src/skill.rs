//! The skill world.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::skill::exports::chatdock::plugin::run;
use crate::bindings::types;
use crate::{Call, Error, Result};

/// Acts for the agent. Export it with [`export_skill!`](crate::export_skill).
pub trait Skill {
    /// The arguments, read from the JSON object that the model wrote. See [`args`](crate::args).
    type Args: DeserializeOwned;

    /// Does the work.
    fn run(call: &Call, args: Self::Args) -> Result<Reply>;
}

/// What a skill answers.
#[derive(Debug)]
#[must_use]
pub struct Reply(run::Reply);

impl Reply {
    /// A reply that the agent reads.
    pub fn text(text: impl Into<String>) -> Self {
        Self(run::Reply { text: text.into(), data: None, ended: false })
    }

    /// A reply whose text and data are both `value` as JSON.
    pub fn json(value: &impl Serialize) -> Result<Self> {
        let json = serde_json::to_string(value)?;
        Ok(Self(run::Reply { data: Some(json.clone()), text: json, ended: false }))
    }

    /// Adds the result in a form for programs.
    pub fn with_data(mut self, data: &impl Serialize) -> Result<Self> {
        self.0.data = Some(serde_json::to_string(data)?);
        Ok(self)
    }

    /// Says whether the agent's turn is over.
    pub fn ended(mut self, ended: bool) -> Self {
        self.0.ended = ended;
        self
    }
}

#[doc(hidden)]
pub struct Export<S>(PhantomData<fn() -> S>);

impl<S: Skill> Export<S> {
    pub const NEW: Self = Self(PhantomData);
}

impl<S: Skill> run::Guest for Export<S> {
    fn run(arguments: String) -> Result<run::Reply, types::Error> {
        let args = crate::args::parse(&arguments).map_err(Error::invalid_input)?;
        Ok(S::run(&Call(()), args)?.0)
    }
}

/// Makes this crate a skill, with the `plugin.toml` and `SKILL.md` beside its `Cargo.toml`.
#[macro_export]
macro_rules! export_skill {
    ($skill:ty) => {
        $crate::__export!(skill, SkillExport, $skill);
        #[cfg(target_family = "wasm")]
        $crate::__embed!("chatdock:skill", "SKILL.md");
    };
}
