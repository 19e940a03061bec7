"""A picture's bytes to upright RGB pixels."""

import io
import struct
import zlib
from typing import Any

import cv2
import numpy as np
import simplejpeg
from PIL import Image, UnidentifiedImageError

from expkit.data.pictures.orientation import UPRIGHT, Turn
from expkit.data.pictures.tiles import MAX_PIXELS, Box, Header, cut, read_header
from expkit.errors import BadSample

FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "PPM")

# libjpeg's warnings that mean lost pixels. Pillow would fill those in and say nothing.
_LOSSES = ("premature end of data", "bad huffman code", "bad arithmetic code", "instead of rst")
# Its warning once it has written the last row of a JPEG whose height was lowered.
_ROWS_LEFT_UNREAD = "extraneous bytes before marker 0xd9"
_SLIVER = 16  # pixels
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
        if jpeg := Jpeg.of(data, min_side, min_pixels):
            pixels = jpeg.whole()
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


class Jpeg:
    """An ordinary JPEG, of which a crop can be decoded alone. Sizes are upright and reduced."""

    def __init__(
        self, data: bytes | memoryview, header: Header, min_side: int, min_pixels: int
    ) -> None:
        _check_size(header.width, header.height)
        self.data, self.header = data, header
        self.scale = _scale(header.width, header.height, min_side, min_pixels)
        self.turn = _turn_of(data) if header.has_metadata else UPRIGHT
        self._stored = self._reduced(Box(0, 0, header.height, header.width))
        self.shape = self._stored[::-1] if self.turn.swaps else self._stored

    @classmethod
    def of(cls, data: bytes | memoryview, min_side: int, min_pixels: int) -> "Jpeg | None":
        header = read_header(data)
        ordinary = header and header.channels in (1, 3)
        return cls(data, header, min_side, min_pixels) if header and ordinary else None

    def whole(self) -> np.ndarray | None:
        """None for one that needs Pillow."""
        try:
            return self.turn(self._pixels(self.data, *self._stored))
        except (ValueError, KeyError) as error:  # KeyError: a chroma layout without a name
            if any(loss in str(error).lower() for loss in _LOSSES):
                raise BadSample(str(error)) from None
            return None

    def crop(self, box: Box) -> np.ndarray | None:
        """The very pixels of `whole` in the box, or None if it takes that to get them."""
        header, scale, (height, width) = self.header, self.scale, self._stored
        top, left, bottom, right = self.turn.stored(box, *self.shape)
        # Subsampled chroma is blended with its neighbours, and differently in a sliver.
        margin = 2 if max(header.block_width, header.block_height) > 8 else 0
        around = margin + (_SLIVER if min(bottom - top, right - left) < _SLIVER else 0)
        near = (top - around, left - around, bottom + around, right + around)
        edges = zip(near, (header.height, header.width) * 2, strict=True)
        wanted = Box(*(min(max(edge * scale, 0), most) for edge, most in edges))
        if min(height, width) < _SLIVER or not (found := cut(self.data, header, wanted)):
            return None
        part, covered = found
        pixels = np.empty((*self._reduced(covered), 3), np.uint8)
        try:
            if self._pixels(part, *pixels.shape[:2], into=pixels).shape != pixels.shape:
                return None
        except (ValueError, KeyError) as error:
            if header.interval or _ROWS_LEFT_UNREAD not in str(error):
                return None
        down, across = covered.top // scale, covered.left // scale
        return self.turn(pixels[top - down : bottom - down, left - across : right - across])

    def _reduced(self, box: Box) -> tuple[int, int]:
        return -((box.top - box.bottom) // self.scale), -((box.left - box.right) // self.scale)

    def _pixels(
        self, data: Any, height: int, width: int, into: np.ndarray | None = None
    ) -> np.ndarray:
        least = {"min_height": height, "min_width": width} if self.scale > 1 else {}
        return simplejpeg.decode_jpeg(data, fastdct=False, fastupsample=False, buffer=into, **least)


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
    turn = Turn.of(image)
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
    return turn(np.asarray(image))


def _open(data: bytes | memoryview) -> Image.Image:
    return Image.open(io.BytesIO(data), formats=FORMATS)


def _turn_of(jpeg: bytes | memoryview) -> Turn:
    try:
        return Turn.of(_open(jpeg))
    except Exception:  # whether the pixels are damaged too is for the decoder to say
        return UPRIGHT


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
