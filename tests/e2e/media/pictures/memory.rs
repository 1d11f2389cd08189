//! The memory that decoding takes is released before the model is asked.

use std::process::Stdio;

use chatdock_testkit::pictures::Picture;
use chatdock_testkit::{Chatdock, Server, eventually, memory_mib, model};

use super::opaque;

#[test]
fn decoded_pixels_are_not_held_while_the_model_answers() {
    let (server, permits) = Server::gated(model::answer);
    let chatdock = Chatdock::new(&format!("[services]\n{}", model::config("vision", &server)));
    // 92 MiB as RGBA.
    chatdock.write("large.png", Picture::quarters(6000, 4000, 0).png(opaque));
    let mut child = chatdock.command(&["run", "image", "large.png"]).stdout(Stdio::null()).spawn().unwrap();
    eventually("the model has the request", || server.received().len() == 1);
    let (peak_mib, resident_mib) = (memory_mib(child.id(), "VmHWM"), memory_mib(child.id(), "VmRSS"));
    permits.add_permits(1);
    assert!(child.wait().unwrap().success());
    assert!(peak_mib - resident_mib > 80.0, "{resident_mib} MiB after a peak of {peak_mib}");
}
