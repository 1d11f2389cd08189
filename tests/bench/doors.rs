//! One installation, called through each of its doors. Every call gives its answer, for the caller to check.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use chatdock::{CallOptions, Config, Context, Host, Request};
use chatdock_testkit::{Chatdock, Output, Served};
use serde_json::{Value, json};

use crate::measure;

pub const GROUP: &str = "4400001@chatroom";
pub const ASKER: &str = "wxid_asker";

/// A process that stays running, and answers each line of input with a line.
pub struct Dialogue(Child, Lines<BufReader<ChildStdout>>);

impl Dialogue {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap()).lines();
        Self(child, answers)
    }

    pub fn tell(&mut self, line: impl ToString) {
        self.0.stdin.as_mut().unwrap().write_all((line.to_string() + "\n").as_bytes()).unwrap();
    }

    pub fn ask(&mut self, line: impl ToString) -> String {
        self.tell(line);
        self.1.next().unwrap().unwrap()
    }
}

impl Drop for Dialogue {
    fn drop(&mut self) {
        let _already_ended = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// What is asked of the host.
pub enum Work<'a> {
    Skill(&'a str, Value),
    Process(Value),
}

pub struct Doors {
    pub runtime: tokio::runtime::Runtime,
    host: Host,
    served: Served,
    mcp: RefCell<Dialogue>,
    pub chatdock: Chatdock,
}

impl Doors {
    /// The library reads the installation's `chatdock.toml`, so that must hold all of its configuration.
    pub fn open(chatdock: Chatdock) -> Self {
        let chatdock = chatdock.env([("ROBOT_FROM_WX_ID", GROUP), ("ROBOT_SENDER_WX_ID", ASKER)]);
        let config = Config::load(Some(&chatdock.home().join("chatdock.toml"))).unwrap().with_home(chatdock.home());
        let (runtime, served) = (measure::runtime(), chatdock.serve(&[]));
        let host = runtime.block_on(async { Host::new(config) }).unwrap();

        let mut mcp = Dialogue::start(chatdock.command(&["mcp"]).stderr(Stdio::null()));
        let client = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}});
        mcp.ask(json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": client}));
        mcp.tell(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        Self { runtime, host, served, mcp: mcp.into(), chatdock }
    }

    pub fn library(&self, work: &Work<'_>) -> String {
        let (host, options) = (&self.host, CallOptions::new(Context::of(GROUP, ASKER)));
        self.runtime.block_on(async {
            match work {
                Work::Skill(name, arguments) => {
                    host.run_skill(&host.plugin(name).unwrap(), arguments, &options).await.unwrap().text
                }
                Work::Process(request) => {
                    let request: Request = serde_json::from_value(request.clone()).unwrap();
                    json!(host.process(request, &options).await).to_string()
                }
            }
        })
    }

    /// The one-shot process for the work.
    pub fn command(&self, work: &Work<'_>) -> Command {
        match work {
            Work::Skill(name, arguments) => self.chatdock.command(&["run", name, "--json", &arguments.to_string()]),
            Work::Process(request) => {
                self.chatdock.write("request.json", request.to_string());
                self.chatdock.command(&["process", "request.json"])
            }
        }
    }

    pub fn http(&self, work: &Work<'_>) -> String {
        match work {
            Work::Skill(name, arguments) => self.post(&format!("/v1/skills/{name}"), json!({"arguments": arguments})),
            Work::Process(request) => self.post("/v1/process", request.clone()),
        }
    }

    pub fn mcp_over_stdio(&self, call: &Value) -> String {
        self.mcp.borrow_mut().ask(call)
    }

    pub fn mcp_over_http(&self, call: &Value) -> String {
        self.post("/mcp", call.clone())
    }

    fn post(&self, path: &str, body: Value) -> String {
        let request = self.served.request("POST", path).header("content-type", "application/json");
        let request = request.header("accept", "application/json, text/event-stream").body(body.to_string());
        self.runtime.block_on(async { request.send().await.unwrap().text().await.unwrap() })
    }
}

impl Work<'_> {
    /// The same work as an MCP call. Of the pipeline, MCP offers only the describing of one URL.
    pub fn tool_call(&self) -> Option<Value> {
        let (name, arguments) = match self {
            Self::Skill(name, arguments) => (*name, arguments),
            Self::Process(request) => match request["attachments"].as_array()?.as_slice() {
                [link] if request["channel"].is_null() => ("describe_attachment", link),
                _ => return None,
            },
        };
        Some(
            json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}),
        )
    }
}

/// Runs a one-shot process, and gives what it printed.
pub fn run(command: &mut Command) -> String {
    Output::from(command.output().unwrap()).ok().to_owned()
}
