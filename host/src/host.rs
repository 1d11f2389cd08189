//! The library's front: all that the command line and the server do, they do through a [`Host`].

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;

use crate::call::hash_chat;
use crate::error::error;
use crate::manifest::ContextKey;
use crate::pipeline::{Pipeline, Stages};
use crate::registry::{Current, Registry};
use crate::sandbox::{Lifetime, Sandbox};
use crate::{
    Attachment, Blob, CallOptions, Config, Description, Error, Input, Media, Output, Plugin, PluginFile, Processed,
    Reply, Request, Result, skill,
};

/// Plugins, and the pools that their calls share. A clone is the same host.
///
/// Its calls need a Tokio runtime with I/O and timers. Dropping a call's future stops the plugin.
#[derive(Clone)]
pub struct Host(Arc<Inner>);

struct Inner {
    config: Arc<Config>,
    registry: Arc<Current>,
    sandbox: Arc<Sandbox>,
    pipeline: Arc<Pipeline>,
}

impl Host {
    /// A host for many calls. It reserves a pool of instances, and connects to nothing until a call does.
    /// It picks up each plugin that is added, upgraded or removed while it lives.
    pub fn new(config: Config) -> Result<Self> {
        let (sandbox, config) = (Arc::new(Sandbox::new(&config, Lifetime::Long)?), Arc::new(config));
        Self::start(Current::watched(config, &sandbox)?, sandbox)
    }

    /// A host for a process that makes a call or two: quicker to start, slower for each call.
    pub fn one_shot(config: Config) -> Result<Self> {
        Self::fixed(Registry::new(Arc::new(config), None)?)
    }

    /// A one-shot host with a [granted](Self::grant) file, whose names the configuration may use.
    pub fn one_shot_with(config: Config, file: PluginFile) -> Result<(Self, Plugin)> {
        let host = Self::fixed(Registry::new(Arc::new(config), Some(&file))?)?;
        host.grant(file).map(|plugin| (host, plugin))
    }

    pub(crate) fn fixed(registry: Registry) -> Result<Self> {
        let sandbox = Arc::new(Sandbox::new(registry.config(), Lifetime::OneShot)?);
        Self::start(Current::fixed(registry), sandbox)
    }

    fn start(registry: Arc<Current>, sandbox: Arc<Sandbox>) -> Result<Self> {
        let config = Arc::clone(registry.get().config());
        Ok(Self(Arc::new(Inner { pipeline: Arc::new(Pipeline::new(&config)?), config, registry, sandbox })))
    }

    /// The configuration that it was made with.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// Its plugins, in order of name.
    pub fn plugins(&self) -> Vec<Plugin> {
        self.registry().plugins().cloned().collect()
    }

    /// Why each installed plugin that [`plugins`](Self::plugins) leaves out cannot be called.
    pub fn plugin_faults(&self) -> Vec<Error> {
        self.registry().faults().collect()
    }

    /// Calls `observer`, on a thread of the host's, with each plugin that is added or upgraded while the host
    /// lives, or with why it could not be loaded.
    pub fn on_reload(&self, observer: impl Fn(&Result<Plugin>) + Send + 'static) {
        self.0.registry.observe(Box::new(observer));
    }

    /// The plugin of that name.
    pub fn plugin(&self, name: &str) -> Result<Plugin> {
        self.registry().plugin(name).cloned()
    }

    /// Approves all that a file [asks](crate::Manifest::asks) for, and gives the plugin to call. It is not
    /// installed: nothing else can reach it.
    pub fn grant(&self, file: PluginFile) -> Result<Plugin> {
        self.registry().grant(file)
    }

    /// Compiles a plugin now, or reads it from the compile cache, so that its first call need not.
    pub async fn prepare(&self, plugin: &Plugin) -> Result<()> {
        self.0.sandbox.prepare(plugin).await
    }

    /// Calls one plugin of any world.
    pub async fn run(&self, plugin: &Plugin, input: Input, options: &CallOptions) -> Result<Output> {
        Ok(match input {
            Input::Arguments(arguments) => Output::Reply(self.run_skill(plugin, &arguments, options).await?),
            Input::Attachment(attachment) => Output::Media(self.run_resolver(plugin, attachment, options).await?),
            Input::Content(content) => Output::Description(self.run_describer(plugin, content, options).await?),
        })
    }

    /// Calls a skill with a JSON object of arguments.
    pub async fn run_skill(&self, skill: &Plugin, arguments: &Value, options: &CallOptions) -> Result<Reply> {
        skill::run(&self.0.sandbox, skill, arguments, options).await
    }

    /// Turns a message's attachments into text, all at once and under one deadline. An attachment that
    /// fails has its error in its outcome, and the others go on.
    pub async fn process(&self, request: Request, options: &CallOptions) -> Processed {
        self.stages(options).process(request).await
    }

    /// Fetches one attachment, by the resolver for its `source`, else for `channel`, else by its own data or URL.
    pub async fn resolve(&self, attachment: Attachment, channel: Option<&str>, options: &CallOptions) -> Result<Media> {
        self.stages(options).resolve(attachment, channel).await
    }

    /// Describes media with the plugin for its type, through the description cache.
    pub async fn describe(&self, media: &Media, options: &CallOptions) -> Result<Description> {
        self.stages(options).describe(media).await
    }

    /// Calls one resolver, with no fallback.
    pub async fn run_resolver(
        &self,
        resolver: &Plugin,
        attachment: Attachment,
        options: &CallOptions,
    ) -> Result<Media> {
        let stages = Stages { registry: self.registry().with_services_of(resolver), ..self.stages(options) };
        stages.run_resolver(resolver, attachment).await
    }

    /// Calls one describer, with no cache.
    pub async fn run_describer(&self, describer: &Plugin, content: Blob, options: &CallOptions) -> Result<String> {
        Ok(self.stages(options).run_describer(describer, content).await?.text)
    }

    /// Reads a local file as an attachment's bytes. No folder confines it, so the path must be the caller's own.
    pub async fn read_file(&self, path: &Path) -> Result<Blob> {
        let file = tokio::fs::File::open(path).await;
        let file = file.map_err(|cause| error!(NotFound, "cannot read {}: {cause}", path.display()))?;
        let Sandbox { resources, limits, .. } = &*self.0.sandbox;
        let blob = resources.spool.copy(file.into_std().await, limits.attachment_bytes()).await;
        blob.map_err(|error| error.context(path.display()))
    }

    /// Closes idle database connections politely. Call it before the process ends.
    pub async fn close(&self) {
        tokio::join!(self.0.sandbox.resources.close(), self.0.pipeline.close());
    }

    pub(crate) fn sandbox(&self) -> &Sandbox {
        &self.0.sandbox
    }

    pub(crate) fn pipeline(&self) -> &Pipeline {
        &self.0.pipeline
    }

    fn stages(&self, options: &CallOptions) -> Stages {
        let deadline = options.deadline.unwrap_or_else(|| Instant::now() + self.0.sandbox.limits.call_time());
        let conversation = options.context.get(ContextKey::Conversation);
        Stages {
            // A request that names no chat counts as a chat of its own.
            chat_key: conversation.map_or_else(|| hash_chat(deadline), |id| hash_chat(Some(id))),
            pipeline: Arc::clone(&self.0.pipeline),
            registry: self.registry(),
            sandbox: Arc::clone(&self.0.sandbox),
            options: options.clone(),
            deadline,
        }
    }

    pub(crate) fn registry(&self) -> Arc<Registry> {
        self.0.registry.get()
    }
}
