"""Decoding and the `pillow-` filters. Record it with Pillow 13."""

from exactness.pillow_claims import pillow_claims

NEEDS = {"PIL": "13."}
ALSO_WITHOUT_C = True


def claims():
    return pillow_claims("pillow-13")
