//! What goes into each world's export, and what comes out.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use wasmtime::Store;
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{ComponentNamedList, Instance, InstancePre, Lift, Lower, Resource};

use crate::capability::Session;
use crate::capability::bindings::entry::{describe, resolve, run};
use crate::capability::bindings::wit::types;
use crate::error::{bail, error};
use crate::{Blob, Limits, MediaKind, Result, World, text};

/// Where a plugin's one export is, looked up once for all of its instances.
pub(crate) enum Entry {
    Resolve(resolve::GuestIndices),
    Describe(describe::GuestIndices),
    Run(run::GuestIndices),
}

impl Entry {
    pub fn find(world: World, plugin: &InstancePre<Session>) -> wasmtime::Result<Self> {
        Ok(match world {
            World::Resolver => {
                check_signature::<(&resolve::Attachment,), resolve::Resolved>(plugin, world)?;
                Self::Resolve(resolve::GuestIndices::new(plugin)?)
            }
            World::Describer => {
                check_signature::<(Resource<Blob>,), String>(plugin, world)?;
                Self::Describe(describe::GuestIndices::new(plugin)?)
            }
            World::Skill => {
                check_signature::<(&str,), run::Reply>(plugin, world)?;
                Self::Run(run::GuestIndices::new(plugin)?)
            }
        })
    }
}

/// The generated bindings check the type of an interface's function only on an instance, which is at each call.
fn check_signature<Parameters: ComponentNamedList + Lower, Output: Lift>(
    plugin: &InstancePre<Session>,
    world: World,
) -> wasmtime::Result<()> {
    let name = world.export_name();
    let interface = plugin.component().get_export_index(None, format!("chatdock:plugin/{name}@0.1.0").as_str());
    let export = interface.and_then(|interface| plugin.component().get_export(Some(&interface), name));
    let Some((ComponentItem::ComponentFunc(function), _)) = export else {
        wasmtime::bail!("it exports no function `{name}`");
    };
    function
        .typecheck::<Parameters, (Result<Output, types::Error>,)>(&plugin.instance_type())
        .map_err(|cause| wasmtime::format_err!("its export `{name}` has the wrong type: {cause:#}"))
}

/// The input of one world.
pub(crate) trait Input: Sized {
    type Output;
    const WORLD: World;

    /// The input for a new instance after a checkpoint, if this world has checkpoints.
    fn clone_for_restart(&self) -> Option<Self> {
        None
    }

    /// Calls the export. The outer error stopped the plugin; the inner one is its answer.
    fn enter(
        self,
        store: &mut Store<Session>,
        instance: &Instance,
        entry: &Entry,
    ) -> impl Future<Output = wasmtime::Result<Result<Self::Output>>> + Send;
}

/// A skill's arguments, as JSON.
pub(crate) struct Arguments(pub String);

/// What a skill answers.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Reply {
    /// What the agent reads.
    pub text: String,
    /// The same result for programs, or null.
    pub data: Value,
    /// Whether the agent's turn is over.
    pub ended: bool,
}

impl Input for Arguments {
    type Output = Reply;
    const WORLD: World = World::Skill;

    async fn enter(
        self,
        store: &mut Store<Session>,
        instance: &Instance,
        entry: &Entry,
    ) -> wasmtime::Result<Result<Reply>> {
        let Entry::Run(entry) = entry else { wasmtime::bail!("it is not a {}", Self::WORLD) };
        let answer = entry.load(&mut *store, instance)?.call_run(store, &self.0).await?;
        Ok(answer.map_err(Into::into).and_then(|run::Reply { text, data, ended }| {
            check_size(&text)?;
            let data = data.map_or(Ok(Value::Null), |json| {
                check_size(&json)?;
                json.parse().map_err(|cause| error!(Failed, "the skill's data is not JSON: {cause}"))
            })?;
            Ok(Reply { text, data, ended })
        }))
    }
}

/// What a describer describes.
pub(crate) struct Content(pub Blob);

pub(crate) struct Described {
    pub text: String,
    pub may_be_cached: bool,
}

impl Input for Content {
    type Output = Described;
    const WORLD: World = World::Describer;

    fn clone_for_restart(&self) -> Option<Self> {
        Some(Self(self.0.clone()))
    }

    async fn enter(
        self,
        store: &mut Store<Session>,
        instance: &Instance,
        entry: &Entry,
    ) -> wasmtime::Result<Result<Described>> {
        let Entry::Describe(entry) = entry else { wasmtime::bail!("it is not a {}", Self::WORLD) };
        let content = store.data_mut().handles.push(self.0)?;
        let answer = entry.load(&mut *store, instance)?.call_describe(&mut *store, content).await?;
        let may_be_cached = !store.data().skips_cache;
        Ok(answer.map_err(Into::into).and_then(|text| check_size(&text).map(|()| Described { text, may_be_cached })))
    }
}

/// An attachment as a resolver sees it.
pub(crate) struct Unresolved {
    pub kind: MediaKind,
    pub channel: String,
    /// A JSON object.
    pub fields: String,
    pub inline: Option<Blob>,
}

pub(crate) enum Resolved {
    Content(Blob),
    Url(String),
}

impl Input for Unresolved {
    type Output = Resolved;
    const WORLD: World = World::Resolver;

    async fn enter(
        self,
        store: &mut Store<Session>,
        instance: &Instance,
        entry: &Entry,
    ) -> wasmtime::Result<Result<Resolved>> {
        let Entry::Resolve(entry) = entry else { wasmtime::bail!("it is not a {}", Self::WORLD) };
        let kind = match self.kind {
            MediaKind::Image => resolve::MediaKind::Image,
            MediaKind::Video => resolve::MediaKind::Video,
            MediaKind::Audio => resolve::MediaKind::Audio,
            MediaKind::File => resolve::MediaKind::File,
        };
        let inline = self.inline.map(|blob| store.data_mut().handles.push(blob)).transpose()?;
        let attachment = resolve::Attachment { kind, channel: self.channel, fields: self.fields, inline };
        Ok(match entry.load(&mut *store, instance)?.call_resolve(&mut *store, &attachment).await? {
            Ok(resolve::Resolved::Content(blob)) => Ok(Resolved::Content(store.data_mut().handles.delete(blob)?)),
            Ok(resolve::Resolved::Url(url)) => check_size(&url).map(|()| Resolved::Url(url)),
            Err(error) => Err(error.into()),
        })
    }
}

fn check_size(text: &str) -> Result<()> {
    if text.len() > Limits::RESULT_BYTES {
        bail!(TooLarge, "the plugin's answer is longer than {}", text::size(Limits::RESULT_BYTES as u64));
    }
    Ok(())
}
