//! Times contenders, and prints the rows of Markdown tables.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use chatdock_testkit::Output;

use crate::chart::Bar;

const COMPARISONS: &str = "| Work | chatdock | Beside | Ratio | Aim |";

static BARS: Mutex<Vec<Bar>> = Mutex::new(Vec::new());

/// What a ratio of chatdock's figure to its peer's should be.
pub enum Aim {
    /// So many times faster, or more.
    Faster(f64),
    /// At most so many times as much.
    Within(f64),
    /// It is shown for what it is.
    None,
}

/// The median time of each contender, over `rounds` turns of `batch` calls each, after one turn to warm up.
pub fn medians<const N: usize>(rounds: usize, batch: usize, mut contenders: [&mut dyn FnMut(); N]) -> [Duration; N] {
    let mut times = [const { Vec::new() }; N];
    for round in 0..=rounds {
        for (contender, times) in contenders.iter_mut().zip(&mut times) {
            for _ in 0..batch {
                let started = Instant::now();
                contender();
                times.extend((round > 0).then(|| started.elapsed()));
            }
        }
    }
    times.map(median)
}

pub fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

/// Prints a row, under a new heading if the last row had another.
pub fn print(heading: &'static str, cells: &[&str]) {
    static LAST_HEADING: Mutex<&str> = Mutex::new("");
    if std::mem::replace(&mut *LAST_HEADING.lock().unwrap(), heading) != heading {
        println!("\n{heading}\n|{}", "---|".repeat(cells.len()));
    }
    println!("| {} |", cells.join(" | "));
}

/// A time to three digits or so.
pub fn shown(time: Duration) -> String {
    match time.as_secs_f64() * 1e3 {
        ms @ ..0.1 => format!("{:.1} µs", ms * 1e3),
        ms @ ..10.0 => format!("{ms:.2} ms"),
        ms @ ..100.0 => format!("{ms:.1} ms"),
        ms => format!("{ms:.0} ms"),
    }
}

pub fn compare(work: &str, ours: Duration, peer: &str, theirs: Duration, aim: Aim) {
    row(work, (shown(ours), format!("{peer}: {}", shown(theirs))), ours.div_duration_f64(theirs), aim);
}

/// `ratio` is chatdock's cost over its peer's.
pub fn row(work: &str, (ours, theirs): (String, String), ratio: f64, aim: Aim) {
    let judge = |aim: String, met| format!("{aim}: {}", if met { "met" } else { "**missed**" });
    let (faster, as_much) =
        (format!("{:.1$}x faster", 1.0 / ratio, if ratio > 0.1 { 2 } else { 0 }), format!("{ratio:.2}x as much"));
    let (ratio, aim) = match aim {
        Aim::Faster(times) => {
            BARS.lock().unwrap().push(Bar { label: work.to_owned(), times: 1.0 / ratio, aim: times });
            (faster, judge(format!("{times}x"), 1.0 / ratio >= times))
        }
        Aim::Within(times) => (as_much, judge(format!("within {times}x"), ratio <= times)),
        Aim::None => (as_much, String::new()),
    };
    print(COMPARISONS, &[work, &ours, &theirs, &ratio, &aim]);
}

/// Each row so far that has a speed-up for its aim.
pub fn bars() -> Vec<Bar> {
    std::mem::take(&mut BARS.lock().unwrap())
}

/// The most memory that a command holds, in MiB. GNU time starts it, as a child's figure starts at its parent's.
pub fn peak_mib(command: &Command) -> f64 {
    let mut timed = Command::new("/usr/bin/time");
    timed.args(["-f", "\n%M"]).arg(command.get_program()).args(command.get_args());
    timed.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let output = Output::from(timed.current_dir(command.get_current_dir().unwrap()).output().unwrap());
    output.ok();
    output.stderr.lines().last().unwrap().parse::<f64>().unwrap() / 1024.0
}

/// The Python that has the peers' libraries, and one of their scripts.
pub fn python(script: &str) -> [PathBuf; 2] {
    let python = std::env::var_os("PEER_PYTHON").expect("run this with `./dev bench`");
    [python.into(), chatdock_testkit::repository().join("tests/bench/peers").join(script)]
}

/// A runtime on this thread, so that no contender pays for a hand-over between threads.
pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}
