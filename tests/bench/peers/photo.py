"""Given PATH and SIDE, makes that photo ready for a model, once for each line of input: `plain` or `draft`."""

import io
import sys
from pathlib import Path

from PIL import Image, ImageOps


def prepare(photo: bytes, side: int, *, draft: bool) -> tuple[int, int]:
    """Open, transpose, resize and save, with Pillow's default filter. Gives the size that it saved."""
    picture = Image.open(io.BytesIO(photo))
    factor = side / max(picture.size)
    if draft:
        picture.draft("RGB", (round(picture.width * factor), round(picture.height * factor)))
    upright = ImageOps.exif_transpose(picture)
    factor = side / max(upright.size)
    small = upright.resize((round(upright.width * factor), round(upright.height * factor)))
    small.save(io.BytesIO(), "JPEG", quality=85)
    return small.size


if __name__ == "__main__":
    photo = Path(sys.argv[1]).read_bytes()
    for line in sys.stdin:
        print(*prepare(photo, int(sys.argv[2]), draft=line.strip() == "draft"), flush=True)
