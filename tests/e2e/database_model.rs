//! Random queries give, on each real database, what a few lines of Rust say that they should.

use std::cmp::Ordering;

use chatdock::{CallOptions, Config, Context, Host};
use chatdock_testkit::database::Database;
use chatdock_testkit::{Chatdock, block_on};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::probe::{self, CONVERSATION};

const COLUMNS: [&str; 5] = ["id", "type", "is_recalled", "content", "from_wxid"];
/// Every collation sorts these alike, and each could break out of a careless query.
const TEXTS: [&str; 7] = ["", "%", "'", "' or ''='", "?", "a", "a'b"];
/// Ours, and those that a database might take for it.
const CHATS: [&str; 5] = [CONVERSATION, "theirs@chatroom", CONVERSATION, "OURS@chatroom", "ours@chatroom "];

type Condition = (&'static str, &'static str, Vec<Value>);

crate::on_each_database!(any_query_gives_the_rows_of_the_model);

fn any_query_gives_the_rows_of_the_model(database: Database) {
    let row = |id: usize| {
        let (recalled, content) = ([0, 1].get(id % 3), TEXTS.get(id % 8));
        json!({"id": id, "type": id % 7, "is_recalled": recalled, "content": content, "from_wxid": CHATS[id % 5], "age_s": 0})
    };
    let rows: Vec<_> = (0..120).map(row).collect();
    database.fill("messages", &rows);
    let home = Chatdock::new("");
    let host = Host::new(Config::parse(&database.config()).unwrap().with_home(home.home())).unwrap();
    let asks = format!("[tables.messages]\ncolumns = {COLUMNS:?}\nscope = {{ from_wxid = 'conversation' }}");
    let plugin = host.grant(probe::file(&asks)).unwrap();
    let options = CallOptions::new(Context::of(CONVERSATION, "a"));

    let queries = (
        prop::collection::vec(select(&COLUMNS), 1..4),
        prop::collection::vec(condition(), 0..3),
        prop::collection::vec((select(&COLUMNS), any::<bool>()), 0..3),
        prop::option::of(0..30usize),
    );
    let config =
        ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() };
    let checked = TestRunner::new(config).run(&queries, |(columns, conditions, mut order, limit)| {
        order.push(("id", false));
        let keys: Vec<_> = order.iter().map(|&(name, down)| format!("{}{name}", if down { "-" } else { "" })).collect();
        let query =
            json!({"table": "messages", "columns": columns, "conditions": conditions, "order": keys, "limit": limit});
        let answer = block_on(host.run_skill(&plugin, &json!({"select": query}), &options)).unwrap().text;

        let passes = |row: &&Value| row["from_wxid"] == CONVERSATION && conditions.iter().all(|test| holds(test, row));
        let mut expected: Vec<_> = rows.iter().filter(passes).collect();
        for &(name, down) in order.iter().rev() {
            expected.sort_by(|a, b| if down { compare(&b[name], &a[name]) } else { compare(&a[name], &b[name]) });
        }
        let cells = |row: &Value| Value::from_iter(columns.iter().map(|&name| row[name].clone()));
        let expected = Value::from_iter(expected.into_iter().take(limit.unwrap_or(usize::MAX)).map(cells));
        prop_assert_eq!(answer.parse::<Value>().unwrap(), expected);
        Ok(())
    });
    checked.unwrap();
}

fn condition() -> impl Strategy<Value = Condition> {
    let numbers = vec![json!(-1), json!(0), json!(1), json!(2.5), json!(5), json!(60), json!(i64::MAX), Value::Null];
    let with_null = |values: &[Value]| [values, &[Value::Null]].concat();
    let pools = vec![
        ("id", numbers.clone()),
        ("type", numbers),
        ("is_recalled", with_null(&[json!(0), json!(1)])),
        ("content", with_null(&TEXTS.map(Value::from))),
        ("from_wxid", with_null(&[json!(CONVERSATION), json!("theirs@chatroom"), json!("a")])),
    ];
    let tests = select(&["one_of", "none_of", "below", "at_most", "above", "at_least"]);
    let conditions = (select(pools), tests).prop_flat_map(|((column, pool), test)| {
        let count = if test.ends_with("_of") { 0..4 } else { 1..2 };
        (Just(column), Just(test), prop::collection::vec(select(pool), count))
    });
    conditions
        .prop_filter("naming a chat is denied outright", |&(column, test, _)| (column, test) != ("from_wxid", "one_of"))
}

fn holds((column, test, values): &Condition, row: &Value) -> bool {
    let cell = &row[column];
    let is_listed = values.iter().any(|value| compare(cell, value).is_eq());
    match *test {
        "one_of" => is_listed,
        "none_of" => !is_listed,
        _ if cell.is_null() || values[0].is_null() => false,
        "below" => compare(cell, &values[0]).is_lt(),
        "at_most" => compare(cell, &values[0]).is_le(),
        "above" => compare(cell, &values[0]).is_gt(),
        _ => compare(cell, &values[0]).is_ge(),
    }
}

/// Null is the smallest.
fn compare(a: &Value, b: &Value) -> Ordering {
    (a.as_f64(), a.as_str()).partial_cmp(&(b.as_f64(), b.as_str())).unwrap()
}
