//! End-to-end tests: real `.wasm` files, real databases and the real binary.
//!
//! A test that needs a server has `on_mariadb`, `on_postgres`, `on_seaweedfs` or `with_pgbouncer` in its name, and one that needs
//! a real client has `with_python_tools` or `with_mcp_conformance`, so that `./dev test` can leave out,
//! and report, what it could not install.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod admission;
mod channels;
mod command_line;
mod configuration;
mod database;
mod database_model;
mod describing;
mod doctor;
mod examples;
mod export;
mod faults;
mod gate;
mod housekeeping;
mod lenient_json;
mod limits;
mod load;
mod manual;
mod mcp;
mod mcp_conformance;
mod mcp_errors;
mod media;
mod misbehaving;
mod model_answers;
mod notices;
mod pipeline;
mod plugins;
mod probe;
mod providers;
mod released;
mod retries;
mod sdk;
mod secrecy;
mod serve;
mod server_load;
mod skill_cases;
mod skills;
mod user_data;
mod workspace;

/// Makes a module of tests from a function that takes a running database: one for each engine, or for those listed.
macro_rules! on_each_database {
    ($test:ident) => {
        crate::on_each_database!($test, on_sqlite: Sqlite, on_mariadb: MariaDb, on_postgres: Postgres);
    };
    ($test:ident, $($name:ident: $engine:ident),+) => {
        mod $test {
            use chatdock_testkit::database::{Database, Engine};

            $(
                #[test]
                fn $name() {
                    super::$test(Database::start(Engine::$engine));
                }
            )+
        }
    };
}

use on_each_database;
