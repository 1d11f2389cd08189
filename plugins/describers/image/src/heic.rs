//! HEIC. An EXIF orientation only repeats the container's transforms, so it is ignored.

use chatdock_sdk::{Error, Result};
use heifer::heifer_isobmff::HeifFile;
use heifer::heifer_isobmff::boxes::Property;
use image::metadata::Orientation;
use image::{RgbImage, RgbaImage};
use picture_describer::{MOST_PIXELS, Profile, Still, check, damaged, unsupported};

/// The size and type of an `irot` box. Its only other byte counts quarter turns anticlockwise.
const ROTATION_BOX_HEADER: &[u8] = b"\0\0\0\x09irot";

pub fn decode(file: &[u8]) -> Result<Still> {
    let container = HeifFile::parse(file).map_err(damaged)?;
    if let Some(size) = container.image_size(container.primary_id).map_err(damaged)? {
        check(size.into(), MOST_PIXELS)?;
    }
    let profile = Profile::read(container.icc_profile(container.primary_id).ok().flatten());
    let unrotated = remove_rotation(file);
    let (file, orientation) = match &unrotated {
        Some((file, orientation)) => (file.as_slice(), *orientation),
        None => (file, Orientation::NoTransforms),
    };

    let options = heifer::Options { max_threads: 1, max_pixels: MOST_PIXELS };
    let decoded = heifer::decode_rgba8(file, &options).map_err(convert_error)?;
    let (width, height) = (decoded.width, decoded.height);
    let still = if decoded.has_alpha {
        RgbaImage::from_raw(width, height, decoded.data).map(Still::from)
    } else {
        RgbImage::from_raw(width, height, decoded.into_rgb8()).map(Still::from)
    };
    Ok(Still { orientation, profile, ..still.ok_or_else(|| damaged("pixels are missing"))? })
}

/// A copy of `file` without its final rotation, and that rotation.
///
/// The decoder rotates into a second full-size buffer. Rotating after scaling halves the memory for a portrait photo.
fn remove_rotation(file: &[u8]) -> Option<(Vec<u8>, Orientation)> {
    let quarter_turns = find_final_rotation(file)?;
    let orientation = match quarter_turns {
        1 => Orientation::Rotate270,
        2 => Orientation::Rotate180,
        3 => Orientation::Rotate90,
        _ => return None,
    };
    let rotation_box = [ROTATION_BOX_HEADER, &[quarter_turns]].concat();
    let offset = file.windows(rotation_box.len()).position(|window| window == rotation_box)?;
    let mut unrotated = file.to_vec();
    unrotated[offset + ROTATION_BOX_HEADER.len()] = 0;
    // The box that was found may belong to another item.
    (find_final_rotation(&unrotated)? == 0).then_some((unrotated, orientation))
}

/// The quarter turns of the primary item's last transform, if that is a rotation.
fn find_final_rotation(file: &[u8]) -> Option<u8> {
    let container = HeifFile::parse(file).ok()?;
    let properties = container.item_properties(container.primary_id).ok()?;
    properties.fold(None, |rotation, property| match *property {
        Property::Rotation(quarter_turns) => Some(quarter_turns),
        Property::Mirror(_) | Property::CleanAperture { .. } => None,
        _ => rotation,
    })
}

fn convert_error(error: heifer::Error) -> Error {
    match error {
        heifer::Error::Unsupported(_) => unsupported(),
        error => damaged(error),
    }
}
