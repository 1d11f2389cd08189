use chatdock_testkit::documents::{chinese_font, pdf, pdf_with_annotations};

use super::read_file;

const SCAN: &str = "q 500 0 0 700 0 0 cm BI /W 2 /H 1 /BPC 8 /CS /G /F /AHx ID 00ff> EI Q";

fn draw_text(x: u32, y: u32, text: &str) -> String {
    format!(" BT /Latin 12 Tf {x} {y} Td ({text}) Tj ET ")
}

fn draw_rows<const N: usize>(top: u32, rows: &[[&str; N]]) -> String {
    let draw_row = |(index, row): (u32, &[&str; N])| {
        (0..).zip(row).map(|(column, text)| draw_text(100 + 110 * column, top - 24 * index, text)).collect::<String>()
    };
    (0..).zip(rows).map(draw_row).collect()
}

fn define_font(glyph_names: &str) -> String {
    format!("<< /Type /Font /Subtype /Type1 /BaseFont /Times-Roman /Encoding << /Differences [65 {glyph_names}] >> >>")
}

#[test]
fn a_chinese_pdf_gives_its_text_in_each_encoding() {
    for (encoding, codes) in [("UniGB-UCS2-H", "516b70b9004f004b96c65408"), ("GBK-EUC-H", "b0cbb5e34f4bbcafbacf")] {
        let first =
            format!("BT /F 12 Tf 50 800 Td <{codes}> Tj /Latin 12 Tf 0 -20 Td [(Bring) -300 (w) 20 (ater)] TJ ET");
        let file = pdf(&chinese_font(encoding), &[&first, "BT /Latin 9 Tf 50 800 Td (Page two) Tj ET"]);
        assert_eq!(read_file(&file).text(), "八点OK集合 Bring water\n\nPage two", "{encoding}");
    }
}

#[test]
fn text_is_read_as_it_is_shown() {
    let bold_and_raised =
        "BT /Latin 12 Tf 50 700 Td (Pay ) Tj 2 Tr (10) Tj 0 Tr /Latin 7 Tf 5 Ts (6) Tj 0 Ts /Latin 12 Tf ( now) Tj ET";
    let file = pdf("null", &[&(bold_and_raised.to_owned() + &draw_text(900, 700, "Outside the page"))]);
    assert_eq!(read_file(&file).text(), "Pay 10^6 now");
    let look_alikes = pdf(&define_font("/uni2ED8 /uni2ED3 /uni2ECB /fi"), &["BT /F 12 Tf 50 700 Td (ABCD) Tj ET"]);
    assert_eq!(read_file(&look_alikes).text(), "青长车fi");
}

#[test]
fn values_stay_in_their_columns_in_whichever_order_they_are_drawn() {
    let columns = [
        (450, ["Credit", "500.00", ""]),
        (50, ["Date", "01-03", "01-04"]),
        (180, ["Item", "Salary", "Rent"]),
        (320, ["Debit", "", "200.00"]),
    ];
    let cells = columns
        .iter()
        .flat_map(|(x, texts)| [700, 680, 660].into_iter().zip(texts).map(|(y, text)| draw_text(*x, y, text)));
    let expected =
        "| Date | Item | Debit | Credit |\n|-|-|-|-|\n| 01-03 | Salary | | 500.00 |\n| 01-04 | Rent | 200.00 | |";
    assert_eq!(read_file(&pdf("null", &[&cells.collect::<String>()])).text(), expected);
}

#[test]
fn an_unruled_table_with_many_gaps_keeps_its_columns() {
    let rows = [
        ["Code", "Shelf", "Count", "Status"],
        ["A1", "North", "", ""],
        ["", "South", "289", ""],
        ["B2", "", "", "OK"],
        ["", "", "15", "Low"],
    ];
    let expected = "| Code | Shelf | Count | Status |\n|-|-|-|-|\n| A1 | North | | |\n| | South | 289 | |\n| B2 | | | OK |\n| | | 15 | Low |";
    assert_eq!(read_file(&pdf("null", &[&draw_rows(700, &rows)])).text(), expected);
}

/// Draws column rules for `draw_rows(700, ..)`, and a row rule above each of `row_indices`.
fn draw_rules(column_count: u32, row_indices: &[u32]) -> String {
    let (right, bottom) = (95 + 110 * column_count, 716 - 24 * row_indices[row_indices.len() - 1]);
    let row_rules = row_indices.iter().map(|index| format!("95 {0} m {right} {0} l S ", 716 - 24 * index));
    let column_rules = (0..=column_count).map(|index| format!("{0} 716 m {0} {bottom} l S ", 95 + 110 * index));
    row_rules.chain(column_rules).collect()
}

fn format_rows<const N: usize>(rows: &[[&str; N]]) -> String {
    let mut lines: Vec<_> = rows.iter().map(|row| format!("| {} |", row.join(" | "))).collect();
    lines.insert(1, format!("|{}", "-|".repeat(N)));
    lines.join("\n")
}

#[test]
fn a_table_with_a_rule_every_fifth_row_keeps_its_rows() {
    let values = Vec::from_iter((1..=10).map(|row| [format!("Depot{row}"), format!("{row}1"), format!("{row},500")]));
    let mut rows = vec![["Site", "Staff", "Cost"]];
    rows.extend(values.iter().map(|row| row.each_ref().map(String::as_str)));
    let page = draw_rows(700, &rows) + &draw_rules(3, &[0, 1, 6, 11]);
    assert_eq!(read_file(&pdf("null", &[&page])).text(), format_rows(&rows));
}

#[test]
fn wrapped_cells_of_a_ruled_table_stay_in_one_row() {
    let rows = [["Item", "Note", "Cost"], ["Tent", "Keep it", "120"], ["poles", "dry", ""], ["Rope", "New", "35"]];
    let page = draw_rows(700, &rows) + &draw_rules(3, &[0, 1, 3, 4]);
    let expected = format_rows(&[rows[0], ["Tent poles", "Keep it dry", "120"], rows[3]]);
    assert_eq!(read_file(&pdf("null", &[&page])).text(), expected);
}

#[test]
fn digits_that_character_spacing_puts_in_different_columns_are_different_values() {
    let rows = [["Site", "Lost", "Found"], ["North", "12", "14"], ["South", "15", "16"], ["West", "", ""]];
    let page = draw_rows(700, &rows) + "BT /Latin 12 Tf 103.3 Tc 210 628 Td [(30) 8608 (5)] TJ ET";
    let expected = format_rows(&[rows[0], rows[1], rows[2], ["West", "3", "05"]]);
    assert_eq!(read_file(&pdf("null", &[&(draw_rules(3, &[0, 1, 2, 3, 4]) + &page)])).text(), expected);
}

#[test]
fn an_unruled_table_with_merged_cells_keeps_its_columns() {
    let cells = [
        (50, 700, "Morning"),
        (370, 700, "Evening"),
        (50, 686, "Hall"),
        (210, 686, "Yoga"),
        (370, 686, "Chess"),
        (210, 672, "Judo"),
        (370, 672, "Choir"),
    ];
    let page = cells.map(|(x, y, text)| draw_text(x, y, text)).concat();
    let expected = "| Morning | | Evening |\n|-|-|-|\n| Hall | Yoga | Chess |\n| | Judo | Choir |";
    assert_eq!(read_file(&pdf("null", &[&page])).text(), expected);
}

#[test]
fn numbers_in_a_table_at_the_edge_of_the_page_are_not_page_numbers() {
    let rows =
        [["Month", "City", "Staff"], ["July", "Poway", "71"], ["August", "Irvine", "69"], ["October", "Tracy", "326"]];
    let text = read_file(&pdf("null", &[&draw_rows(80, &rows)])).text();
    assert!(text.ends_with("| August | Irvine | 69 |\n| October | Tracy | 326 |"), "{text}");
}

#[test]
fn raised_text_in_a_table_is_marked() {
    let rows = [["Sample", "Site", "Count"], ["One", "North", "10"], ["Two", "South", "106"]];
    let text = read_file(&pdf("null", &[&(draw_rows(700, &rows) + "BT /Latin 7 Tf 333.4 680 Td (6) Tj ET")])).text();
    assert!(text.ends_with("| One | North | 10^6 |\n| Two | South | 106 |"), "{text}");
}

#[test]
fn a_footnote_reference_is_marked_also_beside_right_to_left_text() {
    let page = "BT /Latin 12 Tf 50 700 Td (The rent is 500) Tj /Latin 7 Tf 80.1 4.7 Td (1) Tj \
                /Latin 12 Tf 3.9 -4.7 Td ( a month in ) Tj /F 12 Tf (A) Tj ET";
    assert_eq!(read_file(&pdf(&define_font("/uni05E9"), &[page])).text(), "The rent is 500^1 a month in ש");
}

#[test]
fn a_word_that_a_line_end_splits_is_joined() {
    let lines = [
        "Each tenant signs the lease, and each ten-",
        "ant then receives one copy of it with a non-",
        "refundable receipt that covers either short-",
        "or long-term rent.",
    ];
    let page: String = (0..).zip(lines).map(|(index, line)| draw_text(50, 700 - 14 * index, line)).collect();
    let expected = "Each tenant signs the lease, and each tenant then receives one copy of it with a non-refundable \
                    receipt that covers either short- or long-term rent.";
    assert_eq!(read_file(&pdf("null", &[&page])).text(), expected);
}

#[test]
fn text_that_is_overprinted_as_bold_is_read_once() {
    let page =
        [draw_text(50, 700, "Pay 27 dollars"), "1 0 0 1 0.3 0 cm".to_owned(), draw_text(50, 700, "Pay 27 dollars")];
    assert_eq!(read_file(&pdf("null", &[&page.concat()])).text(), "Pay 27 dollars");
}

#[test]
fn form_values_and_comments_follow_their_page() {
    let annotations = "<< /Subtype /Widget /FT /Tx /T (amount) /V (4200) >> << /Subtype /Text /T (Li) /Contents <feff5c71> >> \
                       << /Subtype /Text /F 2 /Contents (Hidden) >>";
    let file = pdf_with_annotations("null", annotations, &[&draw_text(50, 700, "Amount:")]);
    assert_eq!(read_file(&file).text(), "Amount:\n\n[表单] amount：4200\n\n[批注] Li：山");
}

#[test]
fn a_scanned_page_is_marked_also_with_a_watermark() {
    read_file(&pdf("null", &[SCAN])).assert_refused("not-found", "scanned");
    let file = pdf("null", &[&(SCAN.to_owned() + &draw_text(50, 300, "Scanned with an app")), SCAN]);
    let expected =
        "[第1页是扫描件或图片，其中的内容未能读取]\n\nScanned with an app\n\n[第2页是扫描件或图片，其中的内容未能读取]";
    assert_eq!(read_file(&file).text(), expected);
}

#[test]
fn glyphs_without_characters_are_marked_and_spoil_no_other_page() {
    let (font, unmapped) = (define_font("/G21 /G22 /G23"), "BT /F 12 Tf 50 700 Td (ABC) Tj ET");
    assert_eq!(
        read_file(&pdf(&font, &[&draw_text(50, 700, "Readable"), unmapped])).text(),
        "Readable\n\n[无法识别的文字]"
    );
    read_file(&pdf(&font, &[unmapped])).assert_refused("unsupported", "fonts");
    let glyph_numbers = pdf(&chinese_font("Identity-H"), &["BT /F 12 Tf <012301240125> Tj ET"]);
    read_file(&glyph_numbers).assert_refused("unsupported", "fonts");
}

#[test]
fn a_page_that_cannot_be_decoded_is_marked() {
    let file = pdf("null", &[&draw_text(50, 700, "Readable"), &"x".repeat(1000)]);
    // The same length, so that the cross-reference table stays valid.
    let damaged = String::from_utf8(file)
        .unwrap()
        .replace("1000 >>\nstream\nxxxxxxxxxxxxxxxxxxx", "981/Filter/FlateDecode >>\nstream\nx");
    assert_eq!(read_file(damaged.as_bytes()).text(), "Readable\n\n[第2页已损坏，内容未能完整读取]");
}
