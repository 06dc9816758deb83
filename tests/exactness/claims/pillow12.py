"""Decoding and the `pillow-` filters. Record it with Pillow 12."""

from exactness.pillow_claims import pillow_claims

NEEDS = {"PIL": "12."}
ALSO_WITHOUT_C = True


def claims():
    return pillow_claims("width-first")
