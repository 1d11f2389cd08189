//! `just bench [NAME]…`: chatdock beside its peers, on the same work in the same run.
//!
//! Each contender's result is checked before it is timed. Contenders take turns, so that a change in the
//! machine's load falls on all of them, and each figure is a median.
#![expect(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

mod chart;
mod documents;
mod doors;
mod instance;
mod measure;
mod media;
mod mention;
mod pipeline;
mod served;
mod wide;
mod wire;

const BENCHMARKS: &[(&str, fn())] = &[
    ("post", served::one_post),
    ("relay", served::relay),
    ("instance", instance::run),
    ("mention", mention::run),
    ("pipeline", pipeline::run),
    ("media", media::run),
    ("documents", documents::run),
    ("wide-skills", wide::skills),
    ("wide-resolvers", wide::resolvers),
    ("wide-describers", wide::describers),
    ("wide-host", wide::host),
];

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|wanted| name.starts_with(wanted));
    let chosen: Vec<_> = BENCHMARKS.iter().filter(|(name, _)| is_wanted(name)).collect();
    assert!(!chosen.is_empty(), "the benchmarks are {:?}", BENCHMARKS.iter().map(|(name, _)| name).collect::<Vec<_>>());
    chosen.iter().for_each(|(_, run)| run());

    let chart = chatdock_testkit::binary().with_file_name("performance.svg");
    std::fs::write(&chart, chart::draw(&measure::bars())).unwrap();
    println!("\nThe chart is {}", chart.display());
}
