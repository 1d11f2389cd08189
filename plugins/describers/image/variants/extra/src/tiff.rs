//! TIFF, with one page or several.
//!
//! `oxideav_tiff` reads the most compressions and colour spaces. The sample layouts that it lacks are in [`samples`].

mod samples;

use chatdock_sdk::{Error, ErrorKind, Result};
use image::{RgbImage, RgbaImage};
use oxideav_tiff::ifd::{Entry, ParsedHeader, find, parse_header, parse_ifd};
use oxideav_tiff::{DecodeOptions, TiffError};
use picture_describer::{Decoded, Limits, MOST_PIXELS, Profile, Still, check, damaged};
use tiff::tags::Tag;

/// The decoder holds up to three copies of a page's samples.
const MAX_SAMPLE_BYTES: u64 = 120_000_000;
/// Bounds the search for pages among thumbnails and masks.
const MAX_DIRECTORIES: usize = 1024;
/// The bits of `NewSubfileType` that mark a reduced-resolution copy and a transparency mask.
const NOT_A_PAGE: u32 = 0b101;

/// An image file directory: the tags of one page.
struct Directory<'a> {
    header: &'a ParsedHeader,
    index: usize,
    offset: u64,
    entries: Vec<Entry>,
}

impl Directory<'_> {
    /// The values of a numeric tag. Empty if it is absent or invalid.
    fn get_values(&self, tag: Tag) -> Vec<u32> {
        let values = find(&self.entries, tag.to_u16()).map(|entry| entry.as_u32_vec(self.header.byte_order));
        values.and_then(Result::ok).unwrap_or_default()
    }

    fn get_value(&self, tag: Tag) -> Option<u32> {
        self.get_values(tag).first().copied()
    }
}

/// Decodes the first `max_tiles` pages.
pub fn decode(file: &[u8], limits: &Limits) -> Result<Decoded> {
    let header = parse_header(file).map_err(convert_error)?;
    let (directories, is_complete) = find_pages(file, &header, limits.max_tiles.get().into())?;
    if let ([directory], true) = (&directories[..], is_complete) {
        return decode_page(file, directory).map(Decoded::Still);
    }
    let pages = directories.iter().map(|directory| {
        let page = decode_page(file, directory)?;
        let factor = (f64::from(limits.side()) / f64::from(page.size.long)).min(1.0);
        page.normalize(factor)
    });
    Ok(Decoded::Pages { pages: pages.collect::<Result<_>>()?, is_complete })
}

/// The directories of up to `max_pages` pages, and whether those are all that the file has.
fn find_pages<'a>(file: &[u8], header: &'a ParsedHeader, max_pages: usize) -> Result<(Vec<Directory<'a>>, bool)> {
    let (mut pages, mut visited_offsets, mut offset) = (Vec::new(), Vec::new(), header.first_ifd_offset);
    for index in 0..MAX_DIRECTORIES {
        let (entries, next_offset) = match parse_ifd(file, header.byte_order, header.variant, offset) {
            Ok(parsed) => parsed,
            Err(error) if index == 0 => return Err(convert_error(error)),
            Err(_) => break,
        };
        let directory = Directory { header, index, offset, entries };
        if index == 0 || directory.get_value(Tag::NewSubfileType).unwrap_or(0) & NOT_A_PAGE == 0 {
            if pages.len() == max_pages {
                break;
            }
            pages.push(directory);
        }
        visited_offsets.push(offset);
        if next_offset == 0 || visited_offsets.contains(&next_offset) {
            return Ok((pages, true));
        }
        offset = next_offset;
    }
    Ok((pages, false))
}

fn decode_page(file: &[u8], directory: &Directory<'_>) -> Result<Still> {
    let [width, height] = [Tag::ImageWidth, Tag::ImageLength].map(|tag| directory.get_value(tag).unwrap_or(0));
    check((width, height).into(), MOST_PIXELS)?;
    let icc_profile = find(&directory.entries, Tag::IccProfile.to_u16()).map(|entry| &entry.data[..]);
    let still = match samples::Layout::detect(directory) {
        Some(layout) => samples::decode(file, directory, layout)?,
        None => {
            let options = DecodeOptions::new().with_max_bytes(MAX_SAMPLE_BYTES);
            let page = oxideav_tiff::decode_page_at_with(file, directory.offset, &options).map_err(convert_error)?;
            // The decoder has applied the orientation.
            let (width, height, image) = (page.width(), page.height(), page.image);
            let still = if image.has_alpha() {
                RgbaImage::from_raw(width, height, image.to_rgba8()).map(Still::from)
            } else {
                RgbImage::from_raw(width, height, image.to_rgb8()).map(Still::from)
            };
            still.ok_or_else(|| damaged("pixels are missing"))?
        }
    };
    Ok(Still { profile: Profile::read(icc_profile), ..still })
}

fn convert_error(error: TiffError) -> Error {
    match error {
        TiffError::LimitExceeded(cause) => Error::new(ErrorKind::TooLarge, format!("the TIFF is too large: {cause}")),
        TiffError::Unsupported(cause) => Error::unsupported(cause),
        // The library reports a valid layout that it lacks as invalid data.
        TiffError::InvalidData(cause) if cause.contains("not supported") => Error::unsupported(cause),
        error => damaged(error),
    }
}
