//! Separates table cells that a PDF writer positioned with character spacing, as in `4 Tc (30) Tj` for a 3 and a 0.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use unpdf::Result;
use unpdf::parser::backend::{
    BackendFontInfo, ContentOp, DecodedRun, DecodedText, ExtGState, GlyphAdvance, PageBox, PageContent, PageId,
    PaintedXObject, PdfBackend, PdfMetadataRaw, PdfValue, RawOutlineItem, RawXObject, ResourceScope, Type3Font,
    get_number_from_value,
};

/// In units of the font size. Smaller spacing is tracking within a word.
const MIN_CELL_SPACING: f32 = 1.0;

/// Gives the library one page in which wide character spacing is replaced by `TJ` adjustments, at which it ends a span.
pub struct SpacingBackend<'a> {
    inner: &'a dyn PdfBackend,
    page_id: PageId,
    has_wide_spacing: AtomicBool,
}

#[derive(Clone, Default)]
struct TextState {
    font_name: Vec<u8>,
    font_size: f32,
    character_spacing: f32,
}

impl<'a> SpacingBackend<'a> {
    pub fn new(inner: &'a dyn PdfBackend, page_id: PageId) -> Self {
        Self { inner, page_id, has_wide_spacing: AtomicBool::new(false) }
    }

    /// Whether any of the content that was decoded so far had its spacing replaced.
    pub fn has_wide_spacing(&self) -> bool {
        self.has_wide_spacing.load(Ordering::Relaxed)
    }

    /// The `TJ` array that shows `operand` without character spacing. `None` if the spacing is narrow or the codes vary in length.
    fn expand_spacing(&self, operand: &PdfValue, state: &TextState) -> Option<Vec<PdfValue>> {
        let spacing = Some(state.character_spacing / state.font_size)
            .filter(|spacing| spacing.is_finite() && *spacing >= MIN_CELL_SPACING)?;
        let items = if let PdfValue::Array(items) = operand { items } else { std::slice::from_ref(operand) };
        let mut expanded = Vec::new();
        for item in items {
            match (item, expanded.last_mut()) {
                (PdfValue::Str(codes), _) if codes.is_empty() => {}
                (PdfValue::Str(codes), _) => {
                    let glyphs = self.glyph_advances(ResourceScope::page(self.page_id), &state.font_name, codes)?;
                    let code_length = [1, 2].into_iter().find(|length| length * glyphs.len() == codes.len())?;
                    for code in codes.chunks(code_length) {
                        expanded.extend([PdfValue::Str(code.to_vec()), PdfValue::Real(-1000.0 * spacing)]);
                    }
                }
                (_, Some(PdfValue::Real(adjustment))) => *adjustment += get_number_from_value(item)?,
                _ => expanded.push(item.clone()),
            }
        }
        Some(expanded)
    }
}

macro_rules! delegate_methods {
    ($($name:ident($($parameter:ident: $kind:ty),*) -> $output:ty;)*) => {
        $(fn $name(&self, $($parameter: $kind),*) -> $output { self.inner.$name($($parameter),*) })*
    };
}

impl PdfBackend for SpacingBackend<'_> {
    fn decode_content(&self, data: &[u8]) -> Result<Vec<ContentOp>> {
        let (mut state, mut saved_states, mut operations) = (TextState::default(), Vec::new(), Vec::new());
        let set_spacing = |spacing| ContentOp::new("Tc", vec![PdfValue::Real(spacing)]);
        for operation in self.inner.decode_content(data)? {
            match (operation.operator.as_str(), operation.operands.as_slice()) {
                ("q", _) => saved_states.push(state.clone()),
                ("Q", _) => state = saved_states.pop().unwrap_or(state),
                ("Tc", [spacing]) | ("\"", [_, spacing, _]) => {
                    state.character_spacing = get_number_from_value(spacing).unwrap_or(0.0);
                }
                ("Tf", [PdfValue::Name(name), size]) => {
                    (state.font_name, state.font_size) = (name.clone(), get_number_from_value(size).unwrap_or(0.0));
                }
                ("Tj" | "TJ", [operand]) if let Some(items) = self.expand_spacing(operand, &state) => {
                    self.has_wide_spacing.store(true, Ordering::Relaxed);
                    let show_text = ContentOp::new("TJ", vec![PdfValue::Array(items)]);
                    operations.extend([set_spacing(0.0), show_text, set_spacing(state.character_spacing)]);
                    continue;
                }
                _ => {}
            }
            operations.push(operation);
        }
        Ok(operations)
    }

    delegate_methods! {
        pages() -> BTreeMap<u32, PageId>;
        page_fonts(scope: ResourceScope) -> Result<Vec<BackendFontInfo>>;
        page_content(page: PageId) -> Result<Vec<u8>>;
        page_content_with_losses(page: PageId) -> Result<PageContent>;
        decode_text(scope: ResourceScope, font_name: &[u8], codes: &[u8]) -> DecodedText;
        decode_run(scope: ResourceScope, font_name: &[u8], codes: &[u8]) -> DecodedRun;
        glyph_advances(scope: ResourceScope, font_name: &[u8], codes: &[u8]) -> Option<Vec<GlyphAdvance>>;
        is_vertical_font(scope: ResourceScope, font_name: &[u8]) -> bool;
        font_bounds(scope: ResourceScope, font_name: &[u8]) -> Option<PageBox>;
        type3_font(scope: ResourceScope, font_name: &[u8]) -> Option<Type3Font>;
        ext_gstate(scope: ResourceScope, name: &[u8]) -> Option<ExtGState>;
        xobject(scope: ResourceScope, name: &[u8]) -> Option<PaintedXObject>;
        page_xobjects(page: PageId) -> Result<Vec<RawXObject>>;
        page_box(page: PageId) -> PageBox;
        crop_box(page: PageId) -> PageBox;
        page_rotation(page: PageId) -> u16;
        struck_out_areas(page: PageId) -> Vec<PageBox>;
        metadata() -> PdfMetadataRaw;
        outline() -> Result<Vec<RawOutlineItem>>;
    }
}
