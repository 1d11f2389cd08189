//! Word 97 files. The library reads their text and tables; list numbers, note references and character styles are added here.

mod lists;
mod model;
mod streams;

use std::io::Cursor;

use office_oxide::cfb::CfbReader;
use office_oxide::ir::DocumentIR;

use self::lists::ParagraphNumber;
pub use self::model::MARKER_END;
use self::streams::Streams;
use crate::compound::{edit_stream, read_u16};

const WORD_97_VERSION: u16 = 0xc1;
// Flags of the file header.
/// A fast save stores changes of format in the piece table.
const FAST_SAVE_FLAG: u16 = 1 << 2;
const ENCRYPTION_FLAG: u16 = 1 << 8;
const SECOND_TABLE_FLAG: u16 = 1 << 9;

/// What the library's model of a file lacks.
#[derive(Default)]
pub struct Supplement {
    numbers: Vec<ParagraphNumber>,
}

impl Supplement {
    /// Reads it from `file`, and edits `file` for the library. It is empty for an older or damaged file.
    pub fn prepare(file: &mut [u8]) -> Self {
        let read_table = |name| CfbReader::new(Cursor::new(&*file)).ok()?.open_stream(name).ok();
        let tables = ["0Table", "1Table"].map(|name| read_table(name).unwrap_or_default());
        let mut supplement = None;
        edit_stream(file, "WordDocument", |main| supplement = Self::from_streams(main, [&tables[0], &tables[1]]));
        supplement.unwrap_or_default()
    }

    /// As `prepare`, for the `main` stream and the two `tables`, of which its header selects one.
    pub fn from_streams(main: &mut [u8], tables: [&[u8]; 2]) -> Option<Self> {
        let flags = read_u16(main, 0x0a)?;
        if read_u16(main, 2)? < WORD_97_VERSION || flags & ENCRYPTION_FLAG != 0 {
            return None;
        }
        let original = main.to_vec();
        let streams = Streams { main: &original, table: tables[usize::from(flags & SECOND_TABLE_FLAG != 0)] };
        let text = streams.read_text()?;
        streams.mark_note_references(&text, main);
        let styles = streams.read_styles()?;
        streams.inline_character_styles(&styles, main);
        let numbers = (flags & FAST_SAVE_FLAG == 0).then(|| lists::number_paragraphs(&streams, &styles, &text))??;
        Some(Self { numbers })
    }

    pub fn apply(self, model: &mut DocumentIR) {
        model::insert_numbers(model, self.numbers);
        model::link_notes(model);
    }
}
