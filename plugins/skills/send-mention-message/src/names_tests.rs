//! The tests of `names`. They stand apart because the benchmark compiles that module too.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::names::{Member, find_member, fold_unicode, needs_unicode_folding};

/// The id that `name` matches among (id, remark, nickname) rows.
fn matched(name: &str, rows: &[(&str, &str, &str)]) -> Option<String> {
    let json = chatdock_sdk::serde_json::to_string(rows).unwrap();
    let members: Vec<Member<'_>> = chatdock_sdk::serde_json::from_str(&json).unwrap();
    find_member(name, &members).map(|found| found.wechat_id.to_owned())
}

#[test]
fn the_four_rules_apply_in_order() {
    let rows = [("d", "", "小王子"), ("c", "隔壁小王", ""), ("b", "", "小王"), ("a", "小王", "")];
    for (count, id) in [(4, "a"), (3, "b"), (2, "c"), (1, "d")] {
        assert_eq!(matched("小王", &rows[..count]).unwrap(), id);
    }
}

#[test]
fn case_width_and_surrounding_spaces_are_ignored() {
    let rows = [("x", "", "Alice Wu 2"), ("a", "", " Alice Wu\u{2005}")];
    assert_eq!(matched("ＡＬＩＣＥ\u{3000}ｗｕ", &rows).unwrap(), "a");
    assert_eq!(matched("＠alice wu\u{2005}", &rows).unwrap(), "a");
}

#[test]
fn a_leading_at_sign_counts_when_a_name_has_it() {
    assert_eq!(matched("@飞", &[("a", "", "飞"), ("b", "", "@飞")]).unwrap(), "b");
    assert_eq!(matched("@", &[("a", "", "飞")]), None);
}

#[test]
fn a_name_that_only_contains_the_at_sign_is_not_preferred() {
    assert_eq!(matched("@小王", &[("a", "", "客服@小王子"), ("b", "", "小王")]).unwrap(), "b");
}

#[test]
fn a_decorated_name_equals_its_plain_form() {
    for (decorated, plain) in [
        ("❤\u{fe0f}小美", "❤小美"),
        ("Ann\u{a0}Lee", "ann lee"),
        ("Ann \u{200b} Lee", "Ann Lee"),
        ("Ann  Lee", "Ann Lee"),
        ("Jose\u{301}", "JOSÉ"),
        ("O’Brien", "O'Brien"),
        ("O´Brien", "O'Brien"),
        ("“老”王", "\"老\"王"),
        ("𝓐𝓵𝓲𝓬𝓮", "alice"),
        ("ΟΔΟΣ", "οδος"),
        ("\u{3164}", "\u{3164}"),
    ] {
        for (stored, requested) in [(decorated, plain), (plain, decorated)] {
            let rows = [("partial", &*format!("{requested}2"), ""), ("equal", "", stored)];
            assert_eq!(matched(requested, &rows).as_deref(), Some("equal"), "{requested}");
        }
    }
    assert_eq!(matched("Jose", &[("a", "", "Jose\u{301}")]), None);
}

#[test]
fn the_fast_path_agrees_with_unicode_folding_on_every_character() {
    let mut buffer = String::new();
    for name in ('\0'..=char::MAX).map(|character| format!("A{character}b")).filter(|name| !needs_unicode_folding(name))
    {
        fold_unicode(&name, &mut buffer);
        assert_eq!(buffer, name.to_ascii_lowercase());
    }
}

#[test]
fn a_row_without_an_id_does_not_hide_a_later_one() {
    assert_eq!(matched("张三", &[("", "张三", ""), ("b", "", "张三")]).unwrap(), "b");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_member_is_found_by_its_own_remark(remark in "\\PC{1,12}") {
        prop_assume!(!remark.trim().is_empty());
        let longer = format!("x{remark}x");
        prop_assert_eq!(matched(&remark, &[("other", &longer, &remark), ("own", &remark, "")]).unwrap(), "own");
    }
}
