"""A picture's bytes to upright RGB pixels."""

import io
import struct
import zlib

import cv2
import numpy as np
import simplejpeg
from PIL import Image, UnidentifiedImageError

from expkit.errors import BadSample

MAX_PIXELS = 80_000_000  # 240 MB decoded, in each loader worker at once
FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "PPM")

_ORIENTATION_TAG = 0x0112
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# libjpeg's warnings that mean lost pixels. Pillow would fill those in and say nothing.
_LOSSES = ("premature end of data", "bad huffman code", "bad arithmetic code", "instead of rst")
# A PNG's signature and header, and the size and name of the chunk that follows.
_PNG_START = struct.Struct(">8s8xIIBB7xI4s")
_PNG_END = 16  # that chunk's checksum, and an empty closing chunk


def decode(data: bytes | memoryview, *, min_side: int = 0, min_pixels: int = 0) -> np.ndarray:
    """The first frame as (H, W, 3) uint8, possibly read-only; alpha is dropped.

    Given `min_side` or `min_pixels`, it may come reduced by a power of two, as long as its
    short side and its area stay at least that large.
    """
    if not len(data):
        raise BadSample("the file is empty")
    try:
        if data[:2] == b"\xff\xd8":
            pixels = _with_simplejpeg(data, min_side, min_pixels)
        else:
            pixels = _with_opencv(data, min_side, min_pixels)
        return _with_pillow(data, min_side, min_pixels) if pixels is None else pixels
    except (BadSample, MemoryError):
        raise
    except UnidentifiedImageError:
        raise BadSample(f"not a picture in a known format ({', '.join(FORMATS)})") from None
    except Image.DecompressionBombError:
        raise BadSample(f"its size is past the limit of {MAX_PIXELS:,} pixels") from None
    except Exception as error:  # on damaged input, Pillow's parsers raise errors of many types
        raise BadSample(str(error) or type(error).__name__) from error


def _with_simplejpeg(data: bytes | memoryview, min_side: int, min_pixels: int) -> np.ndarray | None:
    """The pixels of an ordinary JPEG, or None for one that needs Pillow."""
    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
    except (ValueError, KeyError):  # KeyError: a chroma layout that simplejpeg has no name for
        return None
    _check_size(width, height)
    if colours in ("CMYK", "YCCK"):
        return None
    scale = _scale(width, height, min_side, min_pixels)
    try:
        pixels = simplejpeg.decode_jpeg(
            data,
            fastdct=False,
            fastupsample=False,
            min_height=-(-height // scale) if scale > 1 else 0,
            min_width=-(-width // scale) if scale > 1 else 0,
        )
    except ValueError as error:
        if any(loss in str(error).lower() for loss in _LOSSES):
            raise BadSample(str(error)) from None
        return None
    if _has_metadata(data) and (turn := _turn(_open(data))) is not None:
        return np.asarray(Image.fromarray(pixels).transpose(turn))
    return pixels


def _has_metadata(jpeg: bytes | memoryview) -> bool:
    """Whether an EXIF or XMP segment may be there; most files can skip the parsing of those."""
    at = 2
    while at + 4 <= len(jpeg) and jpeg[at] == 0xFF and jpeg[at + 1] not in (0xE1, 0xFF):
        if jpeg[at + 1] == 0xDA:  # the pixels start
            return False
        at += 2 + (jpeg[at + 2] << 8 | jpeg[at + 3])
    return True


def _with_opencv(data: bytes | memoryview, min_side: int, min_pixels: int) -> np.ndarray | None:
    """The pixels of a PNG that holds nothing else, or None for a picture that needs Pillow.

    On a picture as small as MNIST's, Pillow spends three quarters of its time on the metadata.
    """
    if len(data) < _PNG_START.size:
        return None
    signature, width, height, bits, colours, size, name = _PNG_START.unpack_from(data)
    end = _PNG_START.size + size
    if (signature, bits, name, end + _PNG_END) != (b"\x89PNG\r\n\x1a\n", 8, b"IDAT", len(data)):
        return None
    _check_size(width, height)
    if colours not in (0, 2) or _scale(width, height, min_side, min_pixels) > 1:  # 0 grey, 2 RGB
        return None
    if zlib.crc32(data[_PNG_START.size - 4 : end]) != int.from_bytes(data[end : end + 4]):
        return None  # libpng would print its complaint
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)


def _with_pillow(data: bytes | memoryview, min_side: int, min_pixels: int) -> np.ndarray:
    image = _open(data)
    width, height = image.size
    _check_size(width, height)
    if (scale := _scale(width, height, min_side, min_pixels)) > 1:
        image.draft(None, (width // scale, height // scale))  # only JPEGs heed this
    image.load()
    if (turn := _turn(image)) is not None:
        image = image.transpose(turn)
    if image.mode == "F":
        raise BadSample("floating-point pixels have no fixed range; save it with 8 or 16 bits")
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow's conversion would clip
        levels = np.asarray(image)
        if levels.min() < 0 or levels.max() > 0xFFFF:
            raise BadSample("its pixels are negative or past 16 bits; save it with 8 or 16 bits")
        image = Image.fromarray((levels >> 8).astype(np.uint8))
    if image.mode != "RGB":
        image.info.pop("transparency", None)  # or Pillow warns that it is dropped
        image = image.convert("RGB")
    if (scale := _scale(*image.size, min_side, min_pixels)) > 1:
        image = image.reduce(scale)
    return np.asarray(image)


def _open(data: bytes | memoryview) -> Image.Image:
    return Image.open(io.BytesIO(data), formats=FORMATS)


def _turn(image: Image.Image) -> Image.Transpose | None:
    try:
        return _TURNS.get(image.getexif().get(_ORIENTATION_TAG, 1))
    except Exception:  # damaged metadata leaves the pixels usable
        return None


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise BadSample(f"{width}x{height} is past the limit of {MAX_PIXELS:,} pixels")


def _scale(width: int, height: int, min_side: int, min_pixels: int) -> int:
    if min_side or min_pixels:
        for scale in (8, 4, 2):
            columns, rows = width // scale, height // scale
            if min(columns, rows) >= max(min_side, 1) and columns * rows >= min_pixels:
                return scale
    return 1
