//! chatdock as a library: describes the file that is named on the command line.
//!
//! `cargo run --release --example embed -- cat.jpg`

use chatdock::{Attachment, CallOptions, Config, Host, Request};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).ok_or("name a picture, a video or a voice note")?;
    // Make one host, and clone it into each task that needs it.
    let host = Host::new(Config::load(None)?)?;

    let attachment = Attachment::from_blob(&path, host.read_file(path.as_ref()).await?);
    let processed = host.process(Request::new("这是什么？", vec![attachment]), &CallOptions::default()).await;
    host.close().await;

    println!("{}", processed.content);
    match processed.outcomes.into_iter().find_map(|outcome| outcome.error) {
        Some(error) => Err(error.message().into()),
        None => Ok(()),
    }
}
