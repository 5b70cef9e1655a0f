"""Reads a picture of a word with ONNX Runtime, NumPy and Pillow alone.

zoo export words --out words.onnx
python examples/read_word.py words.onnx sign.png
"""

import itertools
import json
import sys

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

session = onnxruntime.InferenceSession(sys.argv[1])
about = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}

given = ImageOps.exif_transpose(Image.open(sys.argv[2])).convert("RGBA")
picture = Image.alpha_composite(Image.new("RGBA", given.size, "white"), given).convert(
    about["mode"]
)
aspect, step = picture.width / picture.height, about["width_step"]
base, slope = about["squat_aspect"]  # Squat pictures are widened.
width = about["width_per_aspect"] * max(aspect, base + slope * aspect)
size = step * max(round(width / step), 2), about["height"]
pixels = np.atleast_3d(np.float32(picture.resize(size, Image.Resampling.BICUBIC)))
pixels = (pixels - pixels.mean()) / (pixels.std() + 4)

[logits] = session.run(None, {"pictures": pixels.transpose(2, 0, 1)[None]})
classes = (own for own, _ in itertools.groupby(logits[0].argmax(axis=1)))
print("".join(about["charset"][own - 1] for own in classes if own).strip())  # Class 0 is the blank.
