//! `chatdock serve` and `chatdock mcp`: one host, for many calls.

use chatdock::{Host, Token};
use clap::Args;
use tokio::net::TcpListener;

use super::output::{Failure, Outcome};
use super::{ContextFlags, Global};
use crate::server;

const FALLBACK: &str = "For calls that name no chat of their own";

#[derive(Args)]
#[command(after_help = "Clients present $CHATDOCK_TOKEN, else the token in the file `token` in the home folder.")]
pub struct Serve {
    /// Where to listen; with port 0, the log says which port was free
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:7280")]
    listen: String,
    #[command(flatten, next_help_heading = FALLBACK)]
    context: ContextFlags,
}

#[derive(Args)]
pub struct Mcp {
    #[command(flatten, next_help_heading = FALLBACK)]
    context: ContextFlags,
}

impl Serve {
    pub async fn run(&self, global: &Global) -> Outcome {
        let host = Host::new(global.config()?)?;
        let token = Token::load(host.config())?;
        let listener = TcpListener::bind(&self.listen).await.map_err(|cause| {
            Failure::usage(format!("cannot listen on {}: {cause}; give --listen a free ADDRESS:PORT", self.listen))
        })?;
        server::over_http(host, self.context.context(), listener, token).await.map_err(Failure::usage)
    }
}

impl Mcp {
    pub async fn run(&self, global: &Global) -> Outcome {
        server::over_stdio(Host::new(global.config()?)?, self.context.context()).await.map_err(Failure::usage)
    }
}
