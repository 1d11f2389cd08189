//! The smallest PDF and Office files that hold a given content.

/// A font that the reader supplies, with one of Adobe's encodings for Chinese, or `Identity-H`.
pub fn chinese_font(encoding: &str) -> String {
    let ordering = if encoding == "Identity-H" { "Identity" } else { "GB1" };
    format!(
        "<< /Type /Font /Subtype /Type0 /BaseFont /STSong-Light /Encoding /{encoding} /DescendantFonts [<< /Type /Font \
         /Subtype /CIDFontType0 /BaseFont /STSong-Light \
         /CIDSystemInfo << /Registry (Adobe) /Ordering ({ordering}) /Supplement 2 >> >>] >>"
    )
}

/// A PDF with a page for each content stream. `font` is `/F`, and `/Latin` is Helvetica.
pub fn pdf(font: &str, pages: &[&str]) -> Vec<u8> {
    pdf_with_annotations(font, "", pages)
}

/// As `pdf`, with these annotation dictionaries on each page.
pub fn pdf_with_annotations(font: &str, annotations: &str, pages: &[&str]) -> Vec<u8> {
    let kids: String = (0..pages.len()).map(|page| format!("{} 0 R ", 3 + 2 * page)).collect();
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".to_owned(),
        format!(
            "<< /Type /Pages /Kids [{kids}] /Count {} /MediaBox [0 0 595 842] /Resources << /Font << /F {font} \
             /Latin << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >> >>",
            pages.len()
        ),
    ];
    for content in pages {
        objects.push(format!(
            "<< /Type /Page /Parent 2 0 R /Annots [{annotations}] /Contents {} 0 R >>",
            objects.len() + 2
        ));
        objects.push(format!("<< /Length {} >>\nstream\n{content}\nendstream", content.len()));
    }
    let (mut file, mut index) = ("%PDF-1.4\n".to_owned(), "0000000000 65535 f \n".to_owned());
    for (number, object) in (1..).zip(&objects) {
        index += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    let (size, start) = (objects.len() + 1, file.len());
    format!("{file}xref\n0 {size}\n{index}trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{start}\n%%EOF\n").into()
}

/// A zip archive of these names and texts, not compressed.
pub fn zip(entries: &[(&str, &str)]) -> Vec<u8> {
    let (mut file, mut directory) = (Vec::new(), Vec::new());
    let number = |number: usize| (number as u32).to_le_bytes();
    for (name, text) in entries {
        let (size, checksum) = (number(text.len()), crc32fast::hash(text.as_bytes()).to_le_bytes());
        let header = [&b"\x14\0\0\0\0\0\0\0\x21\0"[..], &checksum, &size, &size, &number(name.len())].concat();
        directory.extend([&b"PK\x01\x02\x14\0"[..], &header, &[0; 10], &number(file.len()), name.as_bytes()].concat());
        file.extend([&b"PK\x03\x04"[..], &header, name.as_bytes(), text.as_bytes()].concat());
    }
    let counts = (entries.len() as u16).to_le_bytes().repeat(2);
    [&file, &directory, &b"PK\x05\x06\0\0\0\0"[..], &counts, &number(directory.len()), &number(file.len()), &[0; 2]]
        .concat()
}

/// A Word file with this XML as its body.
pub fn docx(body: &str) -> Vec<u8> {
    docx_with_parts(body, &[])
}

/// A Word file whose body links `rId1`, `rId2`… to `parts`: each a relationship kind, a name under `word/`, and content.
pub fn docx_with_parts(body: &str, parts: &[(&str, &str, &str)]) -> Vec<u8> {
    let main = format_office_xml("w:document", &format!("<w:body>{body}</w:body>"));
    build_office_package("word/document.xml", "wordprocessingml.document", &main, parts)
}

/// An Excel file with one sheet, `费用`, whose XML holds `sheet`. `parts` are as for `docx_with_parts`, under `xl/`.
pub fn xlsx(sheet: &str, parts: &[(&str, &str, &str)]) -> Vec<u8> {
    let main = format_office_xml("workbook", r#"<sheets><sheet name="费用" sheetId="1" r:id="rId1"/></sheets>"#);
    let sheet = format_office_xml("worksheet", sheet);
    let parts = [&[("worksheet", "worksheets/sheet1.xml", sheet.as_str())], parts].concat();
    build_office_package("xl/workbook.xml", "spreadsheetml.sheet", &main, &parts)
}

/// A PowerPoint file that shows the slides `rId{n}` in the order of `slide_ids`. `parts` are under `ppt/`.
pub fn pptx(slide_ids: &[usize], parts: &[(&str, &str, &str)]) -> Vec<u8> {
    let slides: String = slide_ids.iter().map(|id| format!(r#"<p:sldId id="{}" r:id="rId{id}"/>"#, 256 + id)).collect();
    let main = format_office_xml("p:presentation", &format!("<p:sldIdLst>{slides}</p:sldIdLst>"));
    build_office_package("ppt/presentation.xml", "presentationml.presentation", &main, parts)
}

/// An element that declares the usual Office Open XML prefixes. `tag` may have attributes.
pub fn format_office_xml(tag: &str, content: &str) -> String {
    let namespaces = [
        ("", "spreadsheetml/2006/main"),
        (":a", "drawingml/2006/main"),
        (":c", "drawingml/2006/chart"),
        (":m", "officeDocument/2006/math"),
        (":p", "presentationml/2006/main"),
        (":r", "officeDocument/2006/relationships"),
        (":w", "wordprocessingml/2006/main"),
        (":wp", "drawingml/2006/wordprocessingDrawing"),
    ];
    let declarations =
        namespaces.map(|(prefix, path)| format!(r#" xmlns{prefix}="http://schemas.openxmlformats.org/{path}""#));
    format!("<{tag}{}>{content}</{}>", declarations.concat(), tag.split(' ').next().unwrap_or(tag))
}

/// A part with an empty relationship kind is stored, and not linked from the main part.
fn build_office_package(main_name: &str, main_type: &str, main: &str, parts: &[(&str, &str, &str)]) -> Vec<u8> {
    let (directory, file_name) = main_name.split_once('/').unwrap_or_default();
    let links: Vec<_> =
        parts.iter().filter(|(kind, ..)| !kind.is_empty()).map(|&(kind, name, _)| (kind, name)).collect();
    let content_types = format!(
        r#"<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types"><Default Extension="xml" ContentType="application/xml"/>
        <Override PartName="/{main_name}" ContentType="application/vnd.openxmlformats-officedocument.{main_type}.main+xml"/></Types>"#
    );
    let mut entries = vec![
        ("[Content_Types].xml".to_owned(), content_types),
        ("_rels/.rels".to_owned(), relationships(&[("officeDocument", main_name)])),
        (format!("{directory}/_rels/{file_name}.rels"), relationships(&links)),
    ];
    entries.extend(parts.iter().map(|(_, name, content)| (format!("{directory}/{name}"), (*content).to_owned())));
    entries.push((main_name.to_owned(), main.to_owned()));
    zip(&entries.iter().map(|(name, content)| (name.as_str(), content.as_str())).collect::<Vec<_>>())
}

/// An OpenDocument file of this `kind`: `text`, `spreadsheet` or `presentation`. `styles` are its automatic styles.
pub fn open_document(kind: &str, styles: &str, master_page: &str, body: &str) -> Vec<u8> {
    let prefixes = [
        ("office", "office"),
        ("style", "style"),
        ("text", "text"),
        ("table", "table"),
        ("draw", "drawing"),
        ("presentation", "presentation"),
    ];
    let declarations = prefixes
        .map(|(prefix, name)| format!(r#" xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0""#))
        .concat();
    let content = format!(
        "<office:document-content{declarations} xmlns:dc='http://purl.org/dc/elements/1.1/'><office:automatic-styles>{styles}</office:automatic-styles>\
         <office:body><office:{kind}>{body}</office:{kind}></office:body></office:document-content>"
    );
    let master_styles = format!(
        "<office:document-styles{declarations}><office:master-styles><style:master-page>{master_page}</style:master-page>\
         </office:master-styles></office:document-styles>"
    );
    let mime_type = format!("application/vnd.oasis.opendocument.{kind}");
    zip(&[("mimetype", &mime_type), ("content.xml", &content), ("styles.xml", &master_styles)])
}

/// An EPUB with one chapter, whose XHTML body holds `body`.
pub fn epub(body: &str) -> Vec<u8> {
    let container = r#"<container xmlns="urn:oasis:names:tc:opendocument:xmlns:container"><rootfiles>
        <rootfile full-path="book.opf" media-type="application/oebps-package+xml"/></rootfiles></container>"#;
    let package = r#"<package xmlns="http://www.idpf.org/2007/opf"><manifest>
        <item id="c" href="chapter.xhtml" media-type="application/xhtml+xml"/></manifest><spine><itemref idref="c"/></spine></package>"#;
    let chapter = format!(r#"<html xmlns="http://www.w3.org/1999/xhtml"><body>{body}</body></html>"#);
    zip(&[
        ("mimetype", "application/epub+zip"),
        ("META-INF/container.xml", container),
        ("book.opf", package),
        ("chapter.xhtml", &chapter),
    ])
}

/// A compound file, as of Office 97, with these named streams.
pub fn compound_file(streams: &[(&str, &[u8])]) -> Vec<u8> {
    let mut file = cfb::CompoundFile::create_with_version(cfb::Version::V3, std::io::Cursor::new(Vec::new())).unwrap();
    for (name, content) in streams {
        std::io::Write::write_all(&mut file.create_stream(name).unwrap(), content).unwrap();
    }
    file.into_inner().into_inner()
}

/// A Word 97 file with this text, in which `\r` ends a paragraph.
pub fn doc(text: &str) -> Vec<u8> {
    const TEXT_OFFSET: u32 = 1024;
    let char_count = (text.encode_utf16().count() as u32).to_le_bytes();
    let piece_table =
        [&b"\x02\x10\0\0\0\0\0\0\0"[..], &char_count, &[0; 2], &TEXT_OFFSET.to_le_bytes(), &[0; 2]].concat();
    let mut main = vec![0; TEXT_OFFSET as usize];
    main[..4].copy_from_slice(b"\xec\xa5\xc1\0");
    main[0x4c..0x50].copy_from_slice(&char_count);
    main[0x1a6] = piece_table.len() as u8;
    main.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
    compound_file(&[("WordDocument", &main), ("0Table", &piece_table)])
}

/// A PowerPoint 97 file with one slide, which has this ASCII title.
pub fn ppt(title: &str) -> Vec<u8> {
    compound_file(&[("PowerPoint Document", &encode_ppt_record(15, 0x03ee, &encode_ppt_text(0, title)))])
}

/// As `ppt`, with a notes page on which `notes` is in a text box, and not in a placeholder.
pub fn ppt_with_notes(title: &str, notes: &str) -> Vec<u8> {
    let encode_atom = |kind: u16, fields: &[usize]| {
        encode_ppt_record(0, kind, &Vec::from_iter(fields.iter().flat_map(|field| (*field as u32).to_le_bytes())))
    };
    let encode_list = |instance: u16, persist_id: usize| {
        encode_ppt_record(instance << 4 | 15, 0x0ff0, &encode_atom(0x03f3, &[persist_id, 0, 0, 256, 0]))
    };
    let notes_page = [encode_atom(0x03f1, &[256, 0]), encode_ppt_record(15, 0xf004, &encode_ppt_text(4, notes))];
    let pages = [
        encode_ppt_record(15, 0x03e8, &[encode_list(0, 2), encode_list(2, 3)].concat()),
        encode_ppt_record(15, 0x03ee, &encode_ppt_text(0, title)),
        encode_ppt_record(15, 0x03f0, &notes_page.concat()),
        // Padding, as a shorter stream is not stored in sectors of its own.
        encode_atom(0, &[0; 1024]),
    ];
    let mut stream = pages.concat();
    let directory_offset = stream.len();
    stream.extend(encode_atom(0x1772, &[3 << 20 | 1, 0, pages[0].len(), pages[0].len() + pages[1].len()]));
    let current_user = encode_atom(0x0ff6, &[20, 0xe391_c05f, stream.len(), 0, 0]);
    stream.extend(encode_atom(0x0ff5, &[256, 0, 0, directory_offset, 1, 4, 0]));
    compound_file(&[("PowerPoint Document", &stream), ("Current User", &current_user)])
}

fn encode_ppt_record(options: u16, kind: u16, content: &[u8]) -> Vec<u8> {
    [&options.to_le_bytes()[..], &kind.to_le_bytes(), &(content.len() as u32).to_le_bytes(), content].concat()
}

fn encode_ppt_text(text_type: u8, text: &str) -> Vec<u8> {
    let atoms = [encode_ppt_record(0, 0x0f9f, &[text_type, 0, 0, 0]), encode_ppt_record(0, 0x0fa8, text.as_bytes())];
    encode_ppt_record(15, 0xf00d, &atoms.concat())
}

/// An Excel 97 file with one sheet, `Data`. Each record is a type and its content.
pub fn xls(global_records: &[(u16, &[u8])], sheet_records: &[(u16, &[u8])]) -> Vec<u8> {
    let encode = |substream_kind: u8, records: &[(u16, &[u8])]| -> Vec<u8> {
        let start = [&[0, 6, substream_kind][..], &[0; 13]].concat();
        let records = [&[(0x0809, start.as_slice())], records, &[(0x000a, &[][..])]].concat();
        records
            .iter()
            .flat_map(|(kind, content)| [&kind.to_le_bytes(), &(content.len() as u16).to_le_bytes(), *content].concat())
            .collect()
    };
    let encode_globals = |sheet_offset: usize| {
        let sheet = [&(sheet_offset as u32).to_le_bytes()[..], b"\0\0\x04\0Data"].concat();
        encode(0x05, &[global_records, &[(0x0085, sheet.as_slice())]].concat())
    };
    compound_file(&[("Workbook", &[encode_globals(encode_globals(0).len()), encode(0x10, sheet_records)].concat())])
}

/// A part that links `rId1`, `rId2`… to these kinds and targets.
pub fn relationships(links: &[(&str, &str)]) -> String {
    let link = |(id, (kind, target))| {
        let kind = format!("http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}");
        format!(r#"<Relationship Id="rId{id}" Type="{kind}" Target="{target}"/>"#)
    };
    format!("<Relationships>{}</Relationships>", (1..).zip(links.iter().copied()).map(link).collect::<String>())
}
