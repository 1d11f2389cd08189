//! `chatdock notices`: the third-party crates in this binary. `scripts/notices.py` adds their licence texts.

use super::output::{Outcome, print};

const INTRODUCTION: &str = "\
chatdock and its built-in plugins contain the crates below, all unmodified.
The source code of each, with its licence text and copyright notices, is at
https://crates.io/crates/NAME/VERSION.

The source code of the crates under MPL-2.0 is available there under the terms
of that licence: https://www.mozilla.org/MPL/2.0/.

This software is based in part on the work of the Independent JPEG Group.
";
const DEPENDENCIES: &str = include_str!(concat!(env!("OUT_DIR"), "/dependencies.txt"));

pub fn print_notices() -> Outcome {
    print(format!("{INTRODUCTION}\n{DEPENDENCIES}"))
}
