"""`tensorbake import timm:`. Record it with timm on Pillow 12."""

from exactness.support import SMALL, Claim, imported, opened

NEEDS = {"PIL": "12.", "timm": "1."}
SQUARE = {"input_size": [3, 32, 32], "interpolation": "bicubic"}
FOR_TESTS = SQUARE | {"crop_pct": 0.95, "test_input_size": [3, 45, 45], "test_crop_pct": 1.0}
CONFIGS = {
    "defaults": (SQUARE, False),
    "its own statistics": (SQUARE | {"mean": [0.5, 0.4, 0.3], "std": [0.2, 0.5, 0.9]}, False),
    "bilinear": (SQUARE | {"interpolation": "bilinear", "crop_pct": 0.9}, False),
    "squash": (SQUARE | {"input_size": [3, 24, 41], "crop_mode": "squash"}, False),
    "border": (SQUARE | {"crop_mode": "border", "crop_pct": 1.0}, False),
    "border, cropped": (SQUARE | {"input_size": [3, 41, 30], "crop_mode": "border"}, False),
    "not square": (SQUARE | {"input_size": [3, 48, 16]}, False),
    "a crop that pads": (SQUARE | {"crop_pct": 1.15}, False),
    "a test size, not asked for": (FOR_TESTS, False),
    "a test size": (FOR_TESTS, True),
}


def transform(config, test_size):
    def run(data):
        from timm.data import create_transform, resolve_data_config

        settings = resolve_data_config({}, config, use_test_size=test_size)
        return create_transform(**settings)(opened(data))

    return run


def claims():
    for name, (config, test_size) in CONFIGS.items():
        yield Claim(name, imported(config, None, test_size), transform(config, test_size), SMALL)
