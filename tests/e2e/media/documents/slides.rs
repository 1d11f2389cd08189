use chatdock_testkit::documents::{format_office_xml, ppt, ppt_with_notes, pptx, relationships};

use super::read_file;

fn format_slide(tag: &str, text: &str, other_shapes: &str) -> String {
    let shape = format!(
        "<p:sp><p:nvSpPr><p:nvPr><p:ph type='body'/></p:nvPr></p:nvSpPr><p:txBody><a:p><a:r><a:t>{text}</a:t></a:r></a:p></p:txBody></p:sp>"
    );
    format_office_xml(tag, &format!("<p:cSld><p:spTree>{shape}{other_shapes}</p:spTree></p:cSld>"))
}

#[test]
fn visible_slides_come_in_the_order_of_the_show_with_their_charts_and_notes() {
    let chart_frame = "<p:graphicFrame><a:graphic><a:graphicData uri='http://schemas.openxmlformats.org/drawingml/2006/chart'>\
                       <c:chart r:id='rId2'/></a:graphicData></a:graphic></p:graphicFrame>";
    let series =
        "<c:ser><c:tx><c:v>Sales</c:v></c:tx><c:cat><c:v>North</c:v></c:cat><c:val><c:v>417</c:v></c:val></c:ser>";
    let links = relationships(&[("notesSlide", "../notesSlides/notesSlide1.xml"), ("chart", "../charts/chart1.xml")]);
    let parts = [
        ("slide", "slides/slide1.xml", format_slide("p:sld", "结尾", "")),
        ("slide", "slides/slide2.xml", format_slide("p:sld", "开场", chart_frame)),
        ("slide", "slides/slide3.xml", format_slide("p:sld show='0'", "Old prices", "")),
        ("", "slides/_rels/slide2.xml.rels", links),
        ("", "notesSlides/notesSlide1.xml", format_slide("p:notes", "Smile", "")),
        ("", "charts/chart1.xml", format_office_xml("c:chartSpace", series)),
    ];
    let file = pptx(&[2, 3, 1], &parts.each_ref().map(|(kind, name, xml)| (*kind, *name, xml.as_str())));
    let expected = "[幻灯片 1]\n\n开场\n\nCategories: North\n\nSales: 417\n\n[备注] Smile\n\n[幻灯片 3]\n\n结尾";
    assert_eq!(read_file(&file).text(), expected);
}

#[test]
fn text_boxes_on_a_notes_page_are_notes() {
    let shapes = [("", "Wave"), ("<p:ph type='sldNum'/>", "1")].map(|(placeholder, text)| {
        format!("<p:sp><p:nvSpPr><p:nvPr>{placeholder}</p:nvPr></p:nvSpPr><p:txBody><a:p><a:r><a:t>{text}</a:t></a:r></a:p></p:txBody></p:sp>")
    });
    let parts = [
        ("slide", "slides/slide1.xml", format_slide("p:sld", "Welcome", "")),
        ("", "slides/_rels/slide1.xml.rels", relationships(&[("notesSlide", "../notesSlides/notesSlide1.xml")])),
        ("", "notesSlides/notesSlide1.xml", format_slide("p:notes", "Smile", &shapes.concat())),
    ];
    let file = pptx(&[1], &parts.each_ref().map(|(kind, name, xml)| (*kind, *name, xml.as_str())));
    assert_eq!(read_file(&file).text(), "[幻灯片 1]\n\nWelcome\n\n[备注] Smile\n\nWave");
    assert_eq!(read_file(&ppt_with_notes("Welcome", "Wave")).text(), "[幻灯片 1]\n\n# Welcome\n\n[备注] Wave");
}

#[test]
fn a_powerpoint_97_file_gives_its_slides() {
    assert_eq!(read_file(&ppt("Welcome")).text(), "[幻灯片 1]\n\n# Welcome");
}
