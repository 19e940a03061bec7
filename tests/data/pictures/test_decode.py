import io
import struct
import zlib
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image, ImageOps

from expkit.data.pictures.decode import decode
from expkit.errors import BadSample

KINDS = [
    ("JPEG", "RGB", {}),
    ("JPEG", "RGB", {"progressive": True}),
    ("JPEG", "RGB", {"subsampling": 0}),
    ("JPEG", "RGB", {"keep_rgb": True}),
    ("JPEG", "L", {}),
    ("JPEG", "CMYK", {}),
    *[("PNG", mode, {}) for mode in ("RGB", "L", "1", "P", "LA", "RGBA")],
    ("PNG", "P", {"transparency": bytes(range(200))}),
    ("WEBP", "RGB", {}),
    ("WEBP", "RGBA", {"lossless": True}),
    ("BMP", "RGB", {}),
    ("TIFF", "RGB", {}),
    ("TIFF", "CMYK", {}),
    ("GIF", "P", {}),
    ("PPM", "RGB", {}),
]


def pillows_reading(data):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    return np.asarray(image.convert("RGBA").convert("RGB"))


def orientation(value):
    exif = Image.Exif()
    exif[0x0112] = value
    return exif


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(45, 67), (1, 300), (300, 1), (1, 1)])
@pytest.mark.parametrize(("kind", "mode", "options"), KINDS)
def test_every_kind_of_picture_matches_pillow(photo, encode, kind, mode, options, shape):
    data = encode(Image.fromarray(photo(*shape)).convert(mode), kind, **options)
    for form in (data, memoryview(data), data + b"\0trailing bytes"):
        np.testing.assert_array_equal(decode(form), pillows_reading(data), strict=True)


@pytest.mark.parametrize("turn", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_pictures_come_upright(photo, encode, kind, turn):
    data = encode(photo(20, 30), kind, exif=orientation(turn))
    assert decode(data).shape == ((20, 30, 3) if turn < 5 else (30, 20, 3))
    np.testing.assert_array_equal(decode(data), pillows_reading(data))


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_damaged_exif_leaves_the_pixels_usable(photo, encode):
    data = encode(photo(), "JPEG", exif=b"Exif\0\0not a TIFF header")
    np.testing.assert_array_equal(decode(data), decode(encode(photo(), "JPEG")))


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_are_scaled_not_clipped(encode, kind):
    levels = np.array([[0, 257, 100 * 257, 65535]], np.uint16)
    assert decode(encode(levels, kind))[0].tolist() == [[n] * 3 for n in (0, 1, 100, 255)]


@pytest.mark.parametrize("levels", [np.float32([[0.5]]), np.int32([[70_000]]), np.int32([[-1]])])
def test_pixels_without_a_known_range_are_refused(encode, levels):
    with pytest.raises(BadSample, match="8 or 16 bits"):
        decode(encode(levels, "TIFF"))


def test_an_animation_gives_its_first_frame(encode):
    red, blue = (Image.new("RGB", (4, 4), name) for name in ("red", "blue"))
    assert (decode(encode(red, "GIF", save_all=True, append_images=[blue])) == (255, 0, 0)).all()


@pytest.mark.parametrize(("kind", "mode"), [("JPEG", "RGB"), ("JPEG", "CMYK"), ("PNG", "L")])
@pytest.mark.parametrize(
    ("limits", "scale"),
    [
        ({"min_side": 101}, 1),
        ({"min_side": 100}, 2),
        ({"min_side": 26}, 4),
        ({"min_side": 25}, 8),
        ({"min_side": 25, "min_pixels": 4001}, 2),
    ],
)
def test_a_picture_is_reduced_as_far_as_asked(photo, encode, gap, kind, mode, limits, scale):
    data = encode(Image.fromarray(photo(200, 320)).convert(mode), kind)
    whole = Image.fromarray(pillows_reading(data))
    assert gap(decode(data, **limits), whole.reduce(scale)).mean() < 3


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF"])
def test_a_cut_file_is_a_bad_sample(photo, encode, kind):
    data = encode(photo(), kind)
    for length in (0, 2, 20, len(data) // 2):
        with pytest.raises(BadSample):
            decode(data[:length])


def test_a_jpeg_with_missing_rows_is_not_filled_in(photo, encode):
    data = encode(photo(), "JPEG")
    with pytest.raises(BadSample, match="premature end"):
        decode(data[: len(data) // 2] + b"\xff\xd9")


def test_a_jpeg_with_harmless_padding_is_read(photo, encode):
    data = encode(photo(), "JPEG")
    np.testing.assert_array_equal(decode(data[:-2] + bytes(40) + data[-2:]), decode(data))


def test_a_web_page_is_not_a_picture():
    with pytest.raises(BadSample, match="not a picture"):
        decode(b"<html><body>This photo is no longer available.</body></html>")


@pytest.mark.parametrize("side", [9_000, 60_000])
def test_the_pixel_limit_is_applied_from_the_header(photo, encode, side):
    jpeg, png = bytearray(encode(photo(8, 8), "JPEG")), bytearray(encode(photo(8, 8)))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, side, side)
    struct.pack_into(">II", png, 16, side, side)
    struct.pack_into(">I", png, 29, zlib.crc32(png[12:29]))
    for data in (jpeg, png, png + b"\0"):
        with pytest.raises(BadSample, match="limit of 80,000,000 pixels"):
            decode(bytes(data))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "BMP", "GIF"])
def test_a_flipped_byte_gives_pixels_or_a_bad_sample(photo, encode, kind):
    data, rng = encode(photo(24, 32), kind), np.random.default_rng(0)
    for _ in range(100):
        damaged = bytearray(data)
        damaged[rng.integers(len(data))] ^= 1 << rng.integers(8)
        with suppress(BadSample):
            pixels = decode(bytes(damaged), min_side=8)
            assert (pixels.dtype, pixels.shape[2]) == (np.uint8, 3)
