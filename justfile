# Run these as ./dev RECIPE, which first installs what is missing.

set positional-arguments

# List the recipes
default:
    @just --list --unsorted

# Build target/release/chatdock
build:
    cargo build --release --locked

# Make an archive with one static binary, in target/dist
dist:
    scripts/dist

# Run the built-in plugins on a sample chat
demo:
    cargo run --release --locked -- demo

# Describe a real photo and real speech with local models (installs 3.5 GB)
demo-models: build
    scripts/with-models sh -c 'target/release/chatdock process --attach "$MODEL_SAMPLES/photo.jpg" --attach "$MODEL_SAMPLES/speech.wav" --text "What did I send you?"'

# Run all tests, or those whose names hold FILTER
test *FILTER:
    scripts/test "$@"

# Check what real local models say through the pipeline
test-models:
    scripts/with-models cargo test --release --locked --test models -- --test-threads 1 --nocapture

# Make a million mixed calls of one server, or CALLS, and check its answers, memory and descriptors
soak *CALLS:
    cargo test --release --locked --test soak -- "$@"

# Fuzz our parsers for SECONDS each: all targets, or those named
fuzz SECONDS="120" *TARGET:
    fuzz/run "$@"

# Check that every dependency's licence is one that deny.toml allows
licences:
    . scripts/install.sh && install_cargo_deny && cargo deny --workspace --locked check licenses

# Check formatting and lints, with warnings denied
lint:
    cargo fmt --all --check
    rustfmt --check --edition 2024 fuzz/src/*.rs
    cargo clippy --release --locked --all-targets --test models --test languages --test soak --package chatdock --package chatdock-testkit -- -D warnings
    cargo clippy --locked --all-targets --workspace --exclude chatdock --exclude chatdock-testkit -- -D warnings
    @# A check links nothing, so libFuzzer need not be built.
    CUSTOM_LIBFUZZER_PATH=./libunused.a cargo clippy --locked --manifest-path fuzz/Cargo.toml --target-dir target/fuzz -- -D warnings
    RUSTDOCFLAGS="-D warnings" cargo doc --release --locked --no-deps --lib
    RUSTDOCFLAGS="-D warnings" cargo doc --locked --no-deps --package chatdock-sdk
    scripts/lint-python

# Time chatdock beside its peers: all benchmarks, or those named
bench *NAME:
    . scripts/install.sh && install_mariadb && install_peers && cargo bench --locked --bench bench -- "$@"

# Build the Python and JavaScript examples, and run them in the pooled host
examples:
    scripts/examples
    cargo test --release --locked --test languages
