use chatdock_testkit::documents::compound_file;

use super::read_file;

const PARAGRAPH_PAGE: usize = 2;
const CHARACTER_PAGE: usize = 3;
const TEXT_OFFSET: usize = 2048;

fn encode_numbers(numbers: impl IntoIterator<Item = usize>) -> Vec<u8> {
    numbers.into_iter().flat_map(|number| (number as u32).to_le_bytes()).collect()
}

/// A page that gives each run its properties. Each run is its text and their encoding.
fn encode_page(runs: &[(&str, &[u8])], entry_bytes: usize) -> Vec<u8> {
    let starts = (0..=runs.len()).map(|count| TEXT_OFFSET + runs[..count].iter().map(|run| run.0.len()).sum::<usize>());
    let mut page = encode_numbers(starts);
    page.resize(512, 0);
    for (index, (_, properties)) in runs.iter().enumerate() {
        let offset = 256 + 16 * index;
        page[4 * (runs.len() + 1) + entry_bytes * index] = (offset / 2) as u8;
        page[offset..][..properties.len()].copy_from_slice(properties);
    }
    page[511] = runs.len() as u8;
    page
}

/// Style 1 strikes characters through, and style 2 is the second level of list 1.
fn encode_styles() -> Vec<u8> {
    let encode_style = |kind: u8, properties: &[u8]| {
        let mut style = [&[0, 0, 0xf0 | kind, 0xff][..], &[0; 10], &[properties.len() as u8, 0], properties].concat();
        style.resize(style.len().next_multiple_of(2), 0);
        [vec![style.len() as u8, 0], style].concat()
    };
    let (struck, item) = (encode_style(2, b"\x37\x08\x01"), encode_style(1, b"\x02\0\x0b\x46\x01\0\x0a\x26\x01"));
    [&[4, 0, 3, 0, 10, 0][..], &encode_style(1, &[0, 0]), &struck, &item].concat()
}

/// Nine levels: `3.`, `4.`… and then `a)`, `b)`…
fn encode_list_definition() -> Vec<u8> {
    let encode_level = |index: u8| {
        let (start, format, suffix) = if index == 0 { (3, 0, b'.') } else { (1, 4, b')') };
        [&[start, 0, 0, 0, format, 0, 1][..], &[0; 21], &[2, 0, index, 0, suffix, 0]].concat()
    };
    [vec![1, 0, 7], vec![0; 27], (0..9).flat_map(encode_level).collect()].concat()
}

#[test]
fn a_word_97_file_has_its_list_numbers_note_references_and_character_styles() {
    let (plain, item, styled_item): (&[u8], &[u8], &[u8]) =
        (b"\0\x01\0\0", b"\0\x03\0\0\x0b\x46\x01\0", b"\0\x01\x02\0");
    let note = "\x02 Monthly.\r";
    let paragraphs = [
        ("Pay 199 99\x02\r", item),
        ("Rent\r", styled_item),
        ("Both sign here.\r", plain),
        ("Insure\r", item),
        (note, plain),
    ];
    let text = paragraphs.map(|(text, _)| text).concat();
    let runs: [(&str, &[u8]); 3] = [(&text[..4], b"\0"), (&text[4..7], b"\x04\x30\x4a\x01\0"), (&text[7..], b"\0")];
    let (body_length, text_end) = (text.len() - note.len(), TEXT_OFFSET + text.len());

    let mut main = vec![0; 512 * PARAGRAPH_PAGE];
    main[..4].copy_from_slice(b"\xec\xa5\xc1\0");
    main[0x4c..0x54].copy_from_slice(&encode_numbers([body_length, note.len()]));
    main.extend([encode_page(&paragraphs, 13), encode_page(&runs, 1), text.clone().into_bytes()].concat());
    main.resize(4096, 0);
    let piece = [&[0; 2][..], &encode_numbers([(1 << 30) + 2 * TEXT_OFFSET]), &[0; 2]].concat();
    let structures = [
        (0xa2, encode_styles()),
        (0xaa, [encode_numbers([10, body_length]), vec![1, 0]].concat()),
        (0xfa, encode_numbers([TEXT_OFFSET, text_end, CHARACTER_PAGE])),
        (0x102, encode_numbers([TEXT_OFFSET, text_end, PARAGRAPH_PAGE])),
        (0x1a2, [vec![2], encode_numbers([16, 0, text.len()]), piece].concat()),
        (0x2e2, encode_list_definition()),
        (0x2ea, encode_numbers([1, 7, 0, 0, 0, 0])),
    ];
    let mut table = Vec::new();
    for (header_offset, content) in structures {
        main[header_offset..][..8].copy_from_slice(&encode_numbers([table.len(), content.len()]));
        table.extend(content);
    }
    let file = compound_file(&[("WordDocument", &main), ("0Table", &table)]);
    let expected = "3. Pay ~~199~~ 99[^1]\n\na) Rent\n\nBoth sign here.\n\n4. Insure\n\n[^1]: Monthly.";
    assert_eq!(read_file(&file).text(), expected);
}
