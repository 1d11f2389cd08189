//! What a stranger's plugin might try.

use std::hint::black_box;
use std::io::Write;
use std::net::{TcpStream, ToSocketAddrs, UdpSocket};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use chatdock_sdk::{Blob, BlobWriter, Result, http};
use serde::Deserialize;
use wasip2::http::types::{Fields, Method, OutgoingRequest};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mischief {
    Sleep,
    Recurse,
    HoldBlobs,
    /// Makes and drops blobs without end.
    ChurnBlobs,
    /// Keeps small blobs alive inside requests to this URL, where they take no handle.
    HoardParts(String),
    /// Answers how many bytes one unsent `wasi:http` request can make the host keep.
    HoardWasi,
    /// Makes a `wasi:http` header of this many KiB.
    Header(usize),
    /// Asks for this URL without end.
    Flood(String),
    /// Writes this many KiB to standard output.
    Print(usize),
    /// Answers with this many KiB.
    Answer(usize),
    /// Fills this many MiB, and keeps them while it asks for the URL.
    Occupy(usize, String),
    /// Leaves marks in its memory, and answers with those of earlier calls.
    Remember,
    Variable(String),
    ReadFile(String),
    /// Tries each kind of socket on this loopback port.
    Sockets(u16),
}

pub fn make(mischief: Mischief) -> Result<String> {
    Ok(match mischief {
        Mischief::Sleep => loop {
            std::thread::sleep(Duration::from_secs(3600));
        },
        Mischief::Recurse => recurse(0).to_string(),
        Mischief::HoldBlobs => loop {
            std::mem::forget(Blob::from_bytes(b"x")?);
        },
        Mischief::ChurnBlobs => loop {
            BlobWriter::new().write_all(&[0; 1 << 16])?;
        },
        Mischief::HoardParts(url) => {
            let request = (0..200).fold(http::post(url), |request, _| request.bytes([0; 1 << 10]));
            let mut batch = http::Batch::new();
            (0..50).for_each(|index| batch.start(index, &request));
            batch.try_for_each(|(_, response)| response.map(drop)).map(|()| String::new())?
        }
        Mischief::HoardWasi => hoard_wasi().to_string(),
        Mischief::Header(kib) => Fields::new().set("a", &[vec![b'a'; kib << 10]]).is_ok().to_string(),
        Mischief::Flood(url) => loop {
            http::get(&url).send()?;
        },
        Mischief::Print(kib) => (0..kib).map(|_| println!("{:1023}", "chatter")).count().to_string(),
        Mischief::Answer(kib) => "a".repeat(kib << 10),
        Mischief::Occupy(mib, url) => {
            let filled = black_box(vec![1u8; mib << 20]);
            http::get(url).send()?;
            black_box(filled).len().to_string()
        }
        Mischief::Remember => remember().to_string(),
        Mischief::Variable(name) => format!("{:?}", std::env::var(name).ok()),
        Mischief::ReadFile(path) => format!("{:?}", std::fs::read_to_string(path).ok()),
        Mischief::Sockets(port) => {
            let tcp = TcpStream::connect(("127.0.0.1", port)).is_ok();
            let udp = UdpSocket::bind("127.0.0.1:0").and_then(|socket| socket.send_to(b"x", ("127.0.0.1", port)));
            format!("{tcp} {} {}", udp.is_ok(), ("localhost", port).to_socket_addrs().is_ok())
        }
    })
}

fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(recurse(depth + 1)) ^ depth }
}

fn remember() -> u32 {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    // A static is never cleared by the guest itself, so it shows what the host left in these pages.
    static PAGES: [AtomicU32; 1 << 14] = [const { AtomicU32::new(0) }; 1 << 14];
    let marks = black_box(&PAGES).iter().step_by(1 << 10).map(|word| word.swap(1, Ordering::Relaxed));
    black_box(&CALLS).fetch_add(1, Ordering::Relaxed) + marks.sum::<u32>()
}

fn hoard_wasi() -> usize {
    let longest = |keep: &dyn Fn(&str) -> bool| (0..23).map(|bits| 1 << bits).filter(|&n| keep(&"a".repeat(n))).max();
    let request = OutgoingRequest::new(Fields::new());
    let in_head = [
        longest(&|text| request.set_method(&Method::Other(text.to_owned())).is_ok()),
        longest(&|text| request.set_authority(Some(text)).is_ok()),
        longest(&|text| request.set_path_with_query(Some(&format!("/{}", &text[1..]))).is_ok()),
    ];
    let mut kept = in_head.into_iter().flatten().sum();
    if let Ok(body) = request.body()
        && let Ok(stream) = body.write()
    {
        while let Ok(room @ 1..) = stream.check_write()
            && stream.write(&vec![0; room as usize]).is_ok()
        {
            kept += room as usize;
        }
    }
    kept
}
