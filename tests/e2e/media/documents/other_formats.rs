use chatdock_testkit::documents::{epub, open_document};

use super::{assert_reads_only_the_start, describe_with, read_file};

#[test]
fn a_web_page_gives_its_visible_text() {
    let page = format!(
        "\n<!doctype html><style>{}</style><script>run()</script><h1>Notice</h1><p hidden>Old</p>\
         <p>5 m<sup>2</sup> <ruby>山<rt>shān</rt></ruby> <img src='data:,' alt='Map'></p>\
         <table><tr><td>A<td>B<td>C<tr><td colspan=2>Total<td>99</table>",
        "p{margin:0}".repeat(20_000)
    );
    assert_eq!(
        read_file(page.as_bytes()).text(),
        "# Notice\n\n5 m^2 山 [图片：Map]\n\n| A | B | C |\n|-|-|-|\n| Total | | 99 |"
    );
    let markdown = "<p align=center>Logo</p>\n\n# Title\n- item";
    assert_eq!(read_file(markdown.as_bytes()).text(), markdown);
}

#[test]
fn an_odt_keeps_raised_text_comments_and_headers_and_no_hidden_text() {
    let styles = "<style:style style:name='Up' style:family='text'><style:text-properties style:text-position='super 58%'/></style:style>\
                  <style:style style:name='No' style:family='text'><style:text-properties text:display='none'/></style:style>";
    let body = "<text:h text:outline-level='1'>Notice</text:h><text:p>10<text:span text:style-name='Up'>6</text:span>\
                <office:annotation><dc:creator>Li</dc:creator><text:p>Check</text:p></office:annotation> litres\
                <text:span text:style-name='No'>hidden</text:span></text:p>";
    let file = open_document("text", styles, "<style:header><text:p>Draft</text:p></style:header>", body);
    assert_eq!(read_file(&file).text(), "# Notice\n\n10^6 litres\n\n[批注] Li：Check\n\n[页眉] Draft");
}

#[test]
fn an_ods_shows_its_visible_cells_as_formatted() {
    let cell = |text| {
        format!(
            "<table:table-cell office:value-type='percentage' office:value='0.15'><text:p>{text}</text:p></table:table-cell>"
        )
    };
    let body = format!(
        "<table:table table:name='Rates'><table:table-column/><table:table-column table:visibility='collapse'/><table:table-column/>\
         <table:table-row>{0}{0}{0}</table:table-row><table:table-row table:visibility='collapse'>{0}</table:table-row></table:table>",
        cell("15%")
    );
    let text = read_file(&open_document("spreadsheet", "", "", &body)).text();
    assert!(text.ends_with("| 15% | | 15% |\n|-|-|-|"), "{text}");
}

#[test]
fn an_odp_gives_its_visible_slides_and_their_notes() {
    let styles = "<style:style style:name='No' style:family='drawing-page'><style:drawing-page-properties presentation:visibility='hidden'/></style:style>";
    let frame = |text| format!("<draw:frame><draw:text-box><text:p>{text}</text:p></draw:text-box></draw:frame>");
    let body = format!(
        "<draw:page>{}<presentation:notes>{}</presentation:notes></draw:page><draw:page draw:style-name='No'>{}</draw:page>",
        frame("Welcome"),
        frame("Smile"),
        frame("Old prices"),
    );
    assert_eq!(read_file(&open_document("presentation", styles, "", &body)).text(), "Welcome\n\n[备注] Smile");
}

#[test]
fn an_rtf_keeps_raised_text_comments_and_headers_and_no_hidden_text() {
    let rtf = br"{\rtf1\ansi\ansicpg936{\header Draft\par}\pard{\b\i \'c9\'bd} 10{\super 6}{\*\annotation Check} H\sub 2\nosupersub O{\v hidden}\par}";
    assert_eq!(read_file(rtf).text(), "山 10^6 H_2O\n\n[页眉] Draft\n\n[批注] Check");
}

#[test]
fn an_epub_gives_its_chapters() {
    let file = epub("<h1>One</h1><p>10<sup>6</sup> <ruby>山<rt>shān</rt></ruby></p><ol start='3'><li>Third</li></ol>");
    assert_eq!(read_file(&file).text(), "# One\n\n10^6 山\n\n3. Third");
}

#[test]
fn the_document_settings_apply_to_every_format() {
    let settings = "[plugins.document]\nlength = 3\ncut_mark = '…'";
    assert_eq!(describe_with(&[], settings, "a", br"{\rtf1 Friday}").text(), "Fri…");
}

#[test]
fn huge_files_are_read_only_to_the_length_limit() {
    let repeat = |paragraph: &str| paragraph.repeat(300_000);
    assert_reads_only_the_start(
        &open_document("text", "", "", &repeat("<text:p>One line</text:p>")),
        "One line\n\nOne",
    );
    assert_reads_only_the_start(&epub(&repeat("<p>One line</p>")), "One line\n\nOne");
    assert_reads_only_the_start(format!(r"{{\rtf1 {}}}", repeat(r"One line\par ")).as_bytes(), "One line\n\nOne");
}

#[test]
fn styles_that_change_a_numbers_meaning_are_kept() {
    let page = "<html><h2 hidden>Old</h2><p><span style='text-decoration: line-through'>199</span><span>99</span> \
                10<span style='vertical-align:super'>6</span> <math><mn>1</mn><mn>2</mn></math></p>";
    assert_eq!(read_file(page.as_bytes()).text(), "~~199~~99 10^6 [嵌入对象]");
    assert_eq!(read_file(br"{\rtf1\ansi 25 m\up6 2\up0  costs 300\par}").text(), "25 m^2 costs 300");
    let xml = "<?xml version='1.0'?><tables><price>12</price><qty>3</qty></tables>";
    assert_eq!(read_file(xml.as_bytes()).text(), xml);
}
