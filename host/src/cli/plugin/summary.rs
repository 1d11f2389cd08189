//! A plugin and its review, in plain words.

use chatdock::text::one_line;
use chatdock::{Ask, PluginFile, Review};

/// What the file is. Its author wrote most of this, so each part is held to one line.
pub fn identity(file: &PluginFile) -> String {
    let manifest = file.manifest();
    let mut text = format!("{} {}, a {}\n", manifest.name, manifest.version, manifest.world);
    let facts = [
        ("about", manifest.description.clone()),
        ("channels", manifest.channels.join(", ")),
        ("describes", manifest.media_types.join(", ")),
        ("size", format!("{} KiB", file.bytes().len().div_ceil(1024))),
        ("SHA-256", file.sha256()),
    ];
    for (label, value) in facts.iter().filter(|(_, value)| !value.is_empty()) {
        text += &format!("  {label:9}  {}\n", one_line(value));
    }
    text
}

pub fn asks(asks: &[Ask]) -> String {
    match asks {
        [] => "It asks for nothing: it can reach no network, table or file.\n".to_owned(),
        asks => list("It asks to:", asks) + legend(asks),
    }
}

pub fn review(review: &Review) -> String {
    let asks = match &review.upgrades {
        None => asks(&review.new),
        Some(old) => {
            let new = match review.new.as_slice() {
                [] => format!("It upgrades {old}, and asks for nothing new.\n"),
                new => list(&format!("It upgrades {old}, and NEWLY asks to:"), new),
            };
            let all = [&review.new[..], &review.approved].concat();
            new + &list("As approved before, it asks to:", &review.approved) + legend(&all)
        }
    };
    asks + &list("It takes over:", review.takeovers.iter().map(|taken| format!("! {taken}")))
}

fn list(heading: &str, items: impl IntoIterator<Item: std::fmt::Display>) -> String {
    let lines: String = items.into_iter().map(|item| format!("  {item}\n")).collect();
    if lines.is_empty() { lines } else { format!("{heading}\n{lines}") }
}

fn legend(asks: &[Ask]) -> &'static str {
    if asks.iter().any(|ask| ask.broad) {
        "A line with ! is not held to the calling chat, or concerns a secret: read it twice.\n"
    } else {
        ""
    }
}
