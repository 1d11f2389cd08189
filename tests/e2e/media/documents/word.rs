use chatdock_testkit::documents::{doc, docx, docx_with_parts, format_office_xml, relationships, zip};

use super::{assert_reads_only_the_start, read_file};

fn format_run(properties: &str, text: &str) -> String {
    format!("<w:r><w:rPr>{properties}</w:rPr><w:t xml:space='preserve'>{text}</w:t></w:r>")
}

fn format_paragraph(properties: &str, text: &str) -> String {
    format!("<w:p><w:pPr>{properties}</w:pPr>{}</w:p>", format_run("", text))
}

#[test]
fn formatting_that_changes_the_meaning_is_kept() {
    let runs = [
        format_run("", "10"),
        format_run("<w:vertAlign w:val='superscript'/>", "2"),
        format_run("<w:vanish/>", "hidden"),
        format_run("<w:b/>", " m &amp; "),
        format_run("<w:strike/>", "199"),
        "<w:del><w:r><w:delText>old</w:delText></w:r></w:del>".to_owned(),
        format_run("", "99 "),
        "<w:r><w:sym w:font='Symbol' w:char='F06D'/><w:sym w:font='Wingdings 2' w:char='0052'/></w:r>".to_owned(),
        format!(
            "<w:r><w:ruby><w:rt>{}</w:rt><w:rubyBase>{}</w:rubyBase></w:ruby></w:r>",
            format_run("", "shān"),
            format_run("", "山")
        ),
    ];
    assert_eq!(read_file(&docx(&format!("<w:p>{}</w:p>", runs.concat()))).text(), "10^2 m & ~~199~~99 μ☑山");
}

#[test]
fn an_equation_becomes_latex() {
    let argument = |name: &str, text: &str| format!("<m:{name}><m:r><m:t>{text}</m:t></m:r></m:{name}>");
    let (fraction, power) = (argument("num", "1") + &argument("den", "2"), argument("e", "3") + &argument("sup", "2"));
    let equation =
        format!("<m:f>{fraction}</m:f><m:sSup>{power}</m:sSup><m:rad><m:deg/>{}</m:rad>", argument("e", "16"));
    assert_eq!(
        read_file(&docx(&format!("<w:p><m:oMath>{equation}</m:oMath></w:p>"))).text(),
        r"$\frac{1}{2}3^{2}\sqrt{16}$"
    );
}

#[test]
fn list_items_and_headings_have_their_numbers() {
    let level = |index: u8, format: &str, text: &str| {
        format!(
            "<w:lvl w:ilvl='{index}'><w:start w:val='1'/><w:numFmt w:val='{format}'/><w:lvlText w:val='{text}'/></w:lvl>"
        )
    };
    let definitions = format!(
        "<w:abstractNum w:abstractNumId='0'>{}{}</w:abstractNum><w:abstractNum w:abstractNumId='1'>{}</w:abstractNum>\
         <w:num w:numId='1'><w:abstractNumId w:val='0'/></w:num><w:num w:numId='2'><w:abstractNumId w:val='1'/></w:num>",
        level(0, "decimal", "%1."),
        level(1, "decimal", "%1.%2"),
        level(0, "chineseCounting", "第%1章"),
    );
    let item = |list: u8, level: u8| format!("<w:numPr><w:ilvl w:val='{level}'/><w:numId w:val='{list}'/></w:numPr>");
    let body = [
        format_paragraph(&(item(2, 0) + "<w:outlineLvl w:val='0'/>"), "Terms"),
        format_paragraph(&item(1, 0), "Pay"),
        format_paragraph("", "Aside"),
        format_paragraph(&item(1, 0), "Insure"),
        format_paragraph(&item(1, 1), "Abroad"),
    ];
    let file = docx_with_parts(
        &body.concat(),
        &[("numbering", "numbering.xml", &format_office_xml("w:numbering", &definitions))],
    );
    assert_eq!(read_file(&file).text(), "# 第一章 Terms\n\n1. Pay\n\nAside\n\n2. Insure\n  2.1 Abroad");
}

#[test]
fn a_style_has_the_list_level_that_names_it() {
    let definitions = "<w:abstractNum w:abstractNumId='0'>\
        <w:lvl w:ilvl='0'><w:start w:val='1'/><w:numFmt w:val='decimal'/><w:pStyle w:val='Clause'/><w:lvlText w:val='%1.'/></w:lvl>\
        <w:lvl w:ilvl='1'><w:start w:val='1'/><w:numFmt w:val='lowerLetter'/><w:pStyle w:val='Point'/><w:lvlText w:val='%2)'/></w:lvl>\
        </w:abstractNum><w:num w:numId='1'><w:abstractNumId w:val='0'/></w:num>";
    let styles = ["Clause", "Point"].map(|id| {
        format!("<w:style w:type='paragraph' w:styleId='{id}'><w:pPr><w:numPr><w:numId w:val='1'/></w:numPr></w:pPr></w:style>")
    });
    let styles =
        styles.concat() + "<w:style w:type='paragraph' w:styleId='Detail'><w:basedOn w:val='Point'/></w:style>";
    let body = [("Clause", "Pay"), ("Point", "Rent"), ("Detail", "Water"), ("Clause", "Insure")]
        .map(|(id, text)| format_paragraph(&format!("<w:pStyle w:val='{id}'/>"), text));
    let (numbering, styles) = (format_office_xml("w:numbering", definitions), format_office_xml("w:styles", &styles));
    let file = docx_with_parts(
        &body.concat(),
        &[("numbering", "numbering.xml", &numbering), ("styles", "styles.xml", &styles)],
    );
    assert_eq!(read_file(&file).text(), "1. Pay\n  a) Rent\n  b) Water\n2. Insure");
}

#[test]
fn empty_merged_and_skipped_cells_keep_their_columns() {
    let cell = |span: u8, text| {
        format!("<w:tc><w:tcPr><w:gridSpan w:val='{span}'/></w:tcPr>{}</w:tc>", format_paragraph("", text))
    };
    let rows = [
        cell(1, "") + &cell(1, "Q1") + &cell(1, "Q2"),
        cell(2, "Total") + &cell(1, "99"),
        "<w:trPr><w:gridBefore w:val='2'/></w:trPr>".to_owned() + &cell(1, "7"),
    ];
    let file = docx(&format!("<w:tbl>{}</w:tbl>", rows.map(|row| format!("<w:tr>{row}</w:tr>")).concat()));
    assert_eq!(read_file(&file).text(), "| | Q1 | Q2 |\n|-|-|-|\n| Total | | 99 |\n| | | 7 |");
}

#[test]
fn notes_comments_headers_and_pictures_are_labelled_and_split_no_sentence() {
    let picture = "<w:drawing><wp:inline><wp:docPr descr='Map'/><a:graphic><a:graphicData><pic:pic xmlns:pic='pic'><pic:blipFill>\
                   <a:blip r:embed='rId4'/></pic:blipFill></pic:pic></a:graphicData></a:graphic></wp:inline></w:drawing>";
    let body = format!(
        "<w:p>{}<w:r><w:commentReference w:id='0'/></w:r>{}<w:r><w:footnoteReference w:id='2'/></w:r></w:p><w:p><w:r>{picture}</w:r></w:p>\
         <w:sectPr><w:headerReference w:type='default' r:id='rId3'/></w:sectPr>",
        format_run("", "Pay by "),
        format_run("", "Friday"),
    );
    let footnotes = format_office_xml(
        "w:footnotes",
        &format!("<w:footnote w:id='2'>{}</w:footnote>", format_paragraph("", "At noon")),
    );
    let comments = format_office_xml(
        "w:comments",
        &format!("<w:comment w:id='0' w:author='Li'>{}</w:comment>", format_paragraph("", "Too soon")),
    );
    let header = format_office_xml("w:hdr", &format_paragraph("", "Draft"));
    let parts = [
        ("footnotes", "footnotes.xml", footnotes.as_str()),
        ("comments", "comments.xml", &comments),
        ("header", "header1.xml", &header),
        ("image", "media/map.png", "pixels"),
    ];
    let expected = "Pay by Friday[^2]\n\n[批注] Li：Too soon\n\n[^2]: At noon\n\n[图片：Map]\n\n[页眉] Draft";
    assert_eq!(read_file(&docx_with_parts(&body, &parts)).text(), expected);
}

#[test]
fn imported_html_and_mhtml_are_read_in_place() {
    let mhtml = "MIME-Version: 1.0\r\nContent-Type: multipart/related; boundary=b\r\n\r\n--b\r\nContent-Type: text/html; charset=utf-8\r\n\
                 Content-Transfer-Encoding: quoted-printable\r\n\r\n<p>=E5=B1=B1</p>\r\n--b--\r\n";
    let body = format!(
        "<w:altChunk r:id='rId1'/>{}<w:altChunk r:id='rId2'/><w:altChunk r:id='rId3'/>",
        format_paragraph("", "Between")
    );
    let parts = [
        ("aFChunk", "a.html", "<p>m<sup>2</sup></p>"),
        ("aFChunk", "b.mht", mhtml),
        ("aFChunk", "c.rtf", r"{\rtf1 x}"),
    ];
    assert_eq!(read_file(&docx_with_parts(&body, &parts)).text(), "m^2\n\nBetween\n\n山\n\n[嵌入对象]");
}

#[test]
fn part_names_may_have_backslashes_and_another_main_name() {
    let main = format_office_xml("w:document", &format!("<w:body>{}</w:body>", format_paragraph("", "Exported")));
    let links = relationships(&[("officeDocument", "word/document2.xml")]);
    assert_eq!(read_file(&zip(&[(r"_rels\.rels", &links), (r"word\document2.xml", &main)])).text(), "Exported");
}

#[test]
fn a_huge_docx_is_read_only_to_the_length_limit() {
    assert_reads_only_the_start(&docx(&format_paragraph("", "One more line").repeat(200_000)), "One more line\n\nOne");
}

#[test]
fn a_word_97_file_gives_its_paragraphs() {
    assert_eq!(read_file(&doc("停水通知\rWater is off on Friday.\r")).text(), "# 停水通知\n\nWater is off on Friday.");
}
