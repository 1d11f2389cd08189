//! `chatdock doctor`: what works, what does not, and how to mend it.

use chatdock::doctor::{self, Finding, Health};
use chatdock::{Config, Host};

use super::Global;
use super::output::{Failure, Outcome, print};

pub async fn run(global: &Global) -> Outcome {
    let host = Host::one_shot(global.config()?)?;
    let usual = host.config().home().join("chatdock.toml");
    match Config::named_file(global.config.as_deref()).or_else(|| usual.exists().then(|| usual.clone())) {
        Some(file) => line(Health::Sound, "configuration", &file.display().to_string())?,
        None => line(Health::Unused, "configuration", &format!("there is none; it would be {}", usual.display()))?,
    }
    let findings = doctor::examine(&host).await;
    host.close().await;
    findings.iter().try_for_each(|Finding { health, subject, text, .. }| line(*health, subject, text))?;
    match findings.iter().filter(|finding| finding.health == Health::Broken).count() {
        0 => Ok(()),
        failed => Err(Failure::usage(format!("{failed} of {} checks failed", findings.len()))),
    }
}

fn line(health: Health, subject: &str, text: &str) -> Outcome {
    let mark = match health {
        Health::Sound => "ok",
        Health::Unused => "off",
        Health::Doubtful => "warn",
        Health::Broken => "FAIL",
    };
    print(format!("{mark:5} {subject}: {text}\n"))
}
