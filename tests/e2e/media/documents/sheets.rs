use chatdock_testkit::documents::{xls, xlsx};

use super::{assert_reads_only_the_start, read_file};

#[test]
fn cells_are_shown_as_excel_shows_them_whatever_range_the_sheet_claims() {
    let sheet = r#"<dimension ref="A1:XFD1048576"/><sheetData>
        <row r="1"><c r="A1" t="s"><v>1</v></c><c r="B1" s="1"><v>46143</v></c><c r="C1" s="2"><v>0.15</v></c><c r="D1" s="3"><v>501</v></c></row>
        <row r="1048576"><c r="A1048576"><f>SUM(C1:D1)</f><v/></c><c r="B1048576"><v>13800138000</v></c><c r="XFD1048576"><v>0.30000000000000004</v></c></row>
        </sheetData>"#;
    let styles = r#"<styleSheet><numFmts><numFmt numFmtId="164" formatCode="00000"/></numFmts>
        <cellXfs><xf numFmtId="0"/><xf numFmtId="31"/><xf numFmtId="9"/><xf numFmtId="164"/></cellXfs></styleSheet>"#;
    let strings = "<sst><si><t>unused</t></si><si><t>老李</t><rPh><t>lao li</t></rPh></si></sst>";
    let file = xlsx(sheet, &[("styles", "styles.xml", styles), ("sharedStrings", "sharedStrings.xml", strings)]);
    let expected =
        "# 费用\n\n| 老李 | 2026-05-01 | 15% | 00501 | |\n|-|-|-|-|-|\n| =SUM(C1:D1) | 13800138000 | | | 0.3 |";
    assert_eq!(read_file(&file).text(), expected);
}

#[test]
fn a_value_after_many_empty_cells_keeps_its_column() {
    let headings: String = (1..=41).map(|number| format!("<c><v>{number}</v></c>")).collect();
    let sheet =
        format!(r#"<sheetData><row r="1">{headings}</row><row r="2"><c r="AO2"><v>7</v></c></row></sheetData>"#);
    assert_eq!(read_file(&xlsx(&sheet, &[])).text().lines().last(), Some(format!("|{} 7 |", " |".repeat(40)).as_str()));
}

#[test]
fn hidden_cells_are_left_out_and_a_picture_in_a_cell_is_marked() {
    let sheet = r#"<cols><col min="2" max="2" hidden="1"/></cols><sheetData>
        <row r="1"><c r="A1" t="str"><f>_xlfn.DISPIMG("ID_1",1)</f><v>=DISPIMG("ID_1",1)</v></c><c r="B1"><v>2</v></c><c r="C1"><v>3</v></c></row>
        <row r="2" hidden="1"><c r="A2"><v>4</v></c></row><row r="3"><c r="C3"><v>5</v></c></row></sheetData>"#;
    assert_eq!(read_file(&xlsx(sheet, &[])).text(), "# 费用\n\n| [图片] | | 3 |\n|-|-|-|\n| | | 5 |");
}

#[test]
fn a_huge_xlsx_is_read_only_to_the_length_limit() {
    const ROW_COUNT: usize = 300_000;
    // The first rows use the last strings.
    let rows: String =
        (0..ROW_COUNT).rev().map(|index| format!(r#"<row><c t="s"><v>{index}</v></c><c><v>1</v></c></row>"#)).collect();
    let strings: String = (0..ROW_COUNT).map(|index| format!("<si><t>s{index}</t></si>")).collect();
    let file = xlsx(
        &format!("<sheetData>{rows}</sheetData>"),
        &[("sharedStrings", "sharedStrings.xml", &format!("<sst>{strings}</sst>"))],
    );
    assert_reads_only_the_start(&file, "# 费用\n\n| s299999 | 1 |\n|-|-|\n| s299998 | 1 |");
}

#[test]
fn an_excel_97_file_has_its_formats_and_no_hidden_cells() {
    let (format, style, row, column_info, number) = (0x041e, 0x00e0, 0x0208, 0x007d, 0x0203);
    let encode_style = |format_id: u8| [&[0, 0, format_id][..], &[0; 17]].concat();
    let encode_cell = |row: u8, column: u8, style: u8, value: f64| {
        [&[row, 0, column, 0, style, 0][..], &value.to_le_bytes()].concat()
    };
    let file = xls(
        &[(format, b"\xa4\0\x05\0\x0000000"), (style, &encode_style(9)), (style, &encode_style(164))],
        &[
            (column_info, &[2, 0, 2, 0, 0, 0, 0, 0, 1, 0, 0, 0]),
            (row, &[1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x20, 0, 0, 0]),
            (number, &encode_cell(0, 0, 0, 0.15)),
            (number, &encode_cell(0, 1, 1, 501.0)),
            (number, &encode_cell(0, 2, 1, 8.0)),
            (number, &encode_cell(1, 0, 1, 9.0)),
        ],
    );
    assert_eq!(read_file(&file).text(), "# Data\n\n| 15% | 00501 |\n|-|-|");
}

#[test]
fn struck_cells_and_runs_are_marked() {
    let sheet = r#"<sheetData><row r="1"><c r="A1" t="s"><v>0</v></c><c r="B1" s="1"><v>7</v></c></row>
        <row r="2"><c r="A2"><v>1</v></c><c r="B2"><v>2</v></c></row></sheetData>"#;
    let styles = r#"<styleSheet><fonts><font><sz val="9"/></font><font><strike/></font></fonts>
        <cellXfs><xf numFmtId="0" fontId="0"/><xf numFmtId="0" fontId="1"/></cellXfs></styleSheet>"#;
    let strings = "<sst><si><r><rPr><strike/></rPr><t>199</t></r><r><rPr><b/></rPr><t>99</t></r></si></sst>";
    let file = xlsx(sheet, &[("styles", "styles.xml", styles), ("sharedStrings", "sharedStrings.xml", strings)]);
    assert_eq!(read_file(&file).text(), "# 费用\n\n| ~~199~~99 | ~~7~~ |\n|-|-|\n| 1 | 2 |");
}
