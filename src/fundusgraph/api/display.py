"""How results show themselves in a notebook: as HTML that needs no file and no script."""

import base64
import io
from pathlib import Path
from typing import Any

from PIL import Image

from fundusgraph.core.errors import DataError
from fundusgraph.data.images import ImageSource, read_picture
from fundusgraph.reporting.templating import environment

_THUMBNAIL_SIDE = 144


def render(template: str, **values: Any) -> str:
    """Fill one of this package's templates, which escapes all text."""
    html = environment("fundusgraph.api").get_template(template).render(**values)
    # A file's name need not be valid Unicode, and a notebook must be.
    return html.encode(errors="replace").decode()


def data_uri(picture: Image.Image, side: int) -> str:
    """Shrink a picture in place to fit `side`, and return it as a JPEG for an <img> tag."""
    picture.thumbnail((side, side))
    picture.save(content := io.BytesIO(), "JPEG", quality=85, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"


def thumbnail(source: ImageSource) -> str | None:
    """Return a small copy of a photograph for an <img> tag, or None if it cannot be read."""
    try:
        if isinstance(source, Path) and not source.is_file():  # A named pipe would never end.
            return None
        return data_uri(Image.fromarray(read_picture(source, _THUMBNAIL_SIDE)), _THUMBNAIL_SIDE)
    except (DataError, OSError, MemoryError):
        return None
