"""One picture, from a file to upright 8-bit pixels of a given size."""

from __future__ import annotations

import contextlib
import functools
import io
from dataclasses import dataclass
from typing import Any, BinaryIO, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from zoo.errors import InputError

Pixels = NDArray[np.uint8]

MAX_PIXELS = 120_000_000
FORMAT_NAMES = "JPEG, PNG, BMP, GIF, TIFF, WebP, AVIF, JPEG 2000 and PNM"
# Pillow opens more, but some of those, such as EPS, are programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "JPEG2000", "PPM")
# HEIC is here to be refused by name, and not passed over.
SUFFIX = r"(?i:\.(?:jpe?g|jpe|jfif|png|bmp|gif|tiff?|webp|avif|jp2|p[bgpn]m|hei[cf]))"
_GREY_MODES = ("1", "L", "LA", "La", "I", "F")
_BITS_PER_SAMPLE, _PHOTOMETRIC, _ORIENTATION = 258, 262, 274  # Tags of TIFF and EXIF.
_WHITE_IS_ZERO = 0


class BadPicture(InputError):
    """The message says why, and leaves the file's name to the caller."""


@dataclass(frozen=True)
class Frame:
    """The form that pictures are brought to.

    Attributes:
        channels: 1 for grey or 3 for RGB.
        fit: For other proportions: ``crop`` keeps the middle, ``pad`` keeps all and adds mid-grey
            round it, and ``stretch`` distorts.
        crop_share: How much of the largest middle part ``crop`` keeps, by side.
        bit_depth: The bits in use in a picture that stores more than 8. None trusts the file.
    """

    height: int
    width: int
    channels: int = 3
    fit: Literal["crop", "pad", "stretch"] = "crop"
    crop_share: float = 1.0
    bit_depth: int | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels


def open_picture(stream: BinaryIO) -> Image.Image:
    """Read only the header."""
    too_large = f"more than the limit of {MAX_PIXELS:,} pixels; scale it down"
    try:
        picture = Image.open(stream, formats=_formats())
    except Image.DecompressionBombError:
        raise BadPicture(too_large) from None
    except Exception:  # noqa: BLE001 - decoders raise all kinds
        stream.seek(0)
        raise BadPicture(_what_it_is(stream.read(32))) from None
    if picture.width * picture.height > MAX_PIXELS:
        raise BadPicture(f"{picture.width:,} x {picture.height:,} is {too_large}")
    return picture


def read_picture(stream: BinaryIO, frame: Frame) -> Pixels:
    """(height, width, channels). Of an animation or a stack of pages, the first."""
    picture = open_picture(stream)
    # A JPEG decodes several times faster at a half, a quarter or an eighth of its size.
    picture.draft(None, (2 * max(frame.height, frame.width),) * 2)
    return to_pixels(picture, frame)


def as_picture(pixels: Pixels) -> Image.Image:
    """From (H, W, C), with 1 to 4 channels."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def to_pixels(picture: Image.Image, frame: Frame) -> Pixels:
    fitted = _fitted(flattened(picture, frame.channels, frame.bit_depth), frame)
    return np.asarray(fitted).reshape(frame.shape)


def flattened(picture: Image.Image, channels: int, bit_depth: int | None = None) -> Image.Image:
    """At its own size: upright, opaque, and in 8-bit grey or RGB."""
    is_deep_colour = picture.mode[0] not in "IF" and ";16" in str(getattr(picture, "tile", ""))
    if is_deep_colour and bit_depth and bit_depth < 16:  # Pillow keeps only their high bytes.
        raise BadPicture("--bit-depth is only for grey; scale this 16-bit colour to its full range")
    try:
        picture.load()
        tags = getattr(picture, "tag_v2", {})
        bit_depth = bit_depth or tags.get(_BITS_PER_SAMPLE, [None])[0]
    except Exception:  # noqa: BLE001 - decoders raise all kinds
        raise BadPicture("cut short or damaged") from None
    picture = _upright(picture)
    if picture.mode[0] in "IF":
        picture = _eight_bits(picture, bit_depth)
        if tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO:  # Pillow obeys this only up to 8 bits.
            picture = ImageOps.invert(picture)
    elif picture.mode in ("CMYK", "LAB"):
        picture = _in_rgb(picture)
    elif picture.has_transparency_data:
        picture = _on_background(picture.convert("RGBA"))
    return picture.convert("L" if channels == 1 else "RGB")


def upright_shape(picture: Image.Image) -> tuple[int, int]:
    """Height and width. Pillow turns a TIFF's size itself."""
    with contextlib.suppress(Exception):  # Faulty tags, or a damaged file.
        if picture.format != "TIFF" and picture.getexif().get(_ORIENTATION) in (5, 6, 7, 8):
            return picture.width, picture.height
    return picture.height, picture.width


def is_grey(picture: Image.Image) -> bool:
    """By its header alone."""
    return picture.mode.partition(";")[0] in _GREY_MODES


@functools.cache
def _formats() -> list[str]:
    Image.init()
    return [name for name in _FORMATS if name in Image.OPEN]


def _what_it_is(head: bytes) -> str:
    if not head:
        return "an empty file"
    if head[4:8] == b"ftyp" and head[8:11] in (b"hei", b"hev", b"mif"):
        return "a HEIC photo; export it as JPEG"
    if head.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer; run git lfs pull"
    if head.lstrip().lower().startswith((b"<!doctype", b"<html")):
        return "a web page, not a picture; download it again"
    return "damaged, or not a picture"


def _upright(picture: Image.Image) -> Image.Image:
    try:
        # `ImageOps.exif_transpose` writes the tags again, and fails on faults in any of them.
        orientation = picture.getexif().get(_ORIENTATION)
    except Exception:  # noqa: BLE001 - the pixels are still good
        return picture
    turns = "FLIP_LEFT_RIGHT ROTATE_180 FLIP_TOP_BOTTOM TRANSPOSE ROTATE_270 TRANSVERSE ROTATE_90"
    turn = dict(enumerate(turns.split(), 2)).get(orientation or 1)
    return picture.transpose(Image.Transpose[turn]) if turn else picture


def _eight_bits(picture: Image.Image, bit_depth: int | None) -> Image.Image:
    values: NDArray[Any] = np.asarray(picture)
    low, high = values.min(), values.max()
    if picture.mode == "F":
        white = 1 if high <= 1.5 else 255  # Filters overshoot a little.
    else:
        white = 2 ** min(bit_depth or 16, 16) - 1
    if not (low >= -white / 2 and high <= white * (1.5 if picture.mode == "F" else 1)):
        raise BadPicture(f"its values run from {low:g} to {high:g}, and not from 0 to {white}")
    scaled = (values.astype(np.float32) * (255 / white) + 0.5).clip(0, 255).astype(np.uint8)
    if "transparency" in picture.info:
        scaled[values == picture.info["transparency"]] = 255
    return Image.fromarray(scaled)


def _in_rgb(picture: Image.Image) -> Image.Image:
    if profile := picture.info.get("icc_profile"):
        from PIL import ImageCms

        try:
            profiles = io.BytesIO(profile), ImageCms.createProfile("sRGB")
            picture = ImageCms.profileToProfile(picture, *profiles, outputMode="RGB") or picture
        except ImageCms.PyCMSError:
            pass  # The plain formula is near enough.
    return picture.convert("RGB")


def _on_background(picture: Image.Image) -> Image.Image:
    """On white, unless that leaves nothing to see."""
    flat = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    if flat.convert("L").getextrema()[0] == 255 and picture.getbbox():
        return Image.alpha_composite(Image.new("RGBA", picture.size, "black"), picture)
    return flat


def _fitted(picture: Image.Image, frame: Frame) -> Image.Image:
    size, (width, height) = (frame.width, frame.height), picture.size
    bicubic = Image.Resampling.BICUBIC
    if frame.fit == "stretch":
        return picture.resize(size, bicubic)
    if frame.fit == "pad":
        scale = min(frame.width / width, frame.height / height)
        inner = max(round(width * scale), 1), max(round(height * scale), 1)
        return ImageOps.pad(picture.resize(inner, bicubic), size, bicubic, color="gray")
    # Rounded as torchvision's resize and centre crop are, which ImageNet weights were scored with.
    least = [int(side / frame.crop_share) for side in size]
    scale = max(least[0] / width, least[1] / height)
    box = []
    for own, wanted in zip(picture.size, size, strict=True):
        scaled = int(own * scale + 1e-6)
        start = round((scaled - wanted) / 2)
        box.append((start * own / scaled, min((start + wanted) * own / scaled, own)))
    (left, right), (top, bottom) = box
    return picture.resize(size, bicubic, (left, top, right, bottom))
