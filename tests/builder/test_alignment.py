"""A partner's size and orientation are held against its image's."""

import pytest
from PIL import Image
from project import Project
from scenes import scene

from tensorbake.builder.plan.explain import closing_remarks
from tensorbake.errors import UserError


def bake(folder, image, mask, rules=("ignore", "ignore"), color="index"):
    """`image` and `mask` are each a stored size and an EXIF orientation. Gives the warnings."""
    project = Project(folder)
    for name, (size, tag), mode in (("images/1.jpg", image, "RGB"), ("masks/1.png", mask, "L")):
        (project.data / name).parent.mkdir(parents=True, exist_ok=True)
        (exif := Image.Exif())[274] = tag
        scene(0, size).convert(mode).save(project.data / name, exif=exif)
    recipes = [
        [
            {"decode": {"library": "pillow", "exif": rule, "color": own}},
            {"resize": {"exact": {"height": 8, "width": 8}, "filter": "pillow-nearest"}},
            {"tensor": {"layout": "chw", "dtype": "uint8"}},
        ]
        for rule, own in zip(rules, ("gray", color), strict=True)
    ]
    partners = {"m": {"replace": {"images/": "masks/", ".jpg": ".png"}}}
    project.set(datasets={"pictures": {"classes": "none", "partners": partners}})
    project.target(recipe=recipes[0], tensors={"m": {"source": "m", "recipe": recipes[1]}}).bake()
    return " ".join(closing_remarks(project.plan()))


WIDE, TALL = (48, 32), (32, 48)


@pytest.mark.parametrize(
    ("image", "mask", "rules", "warning"),
    [
        ((WIDE, 1), (WIDE, 1), ("ignore", "apply"), ""),
        ((WIDE, 6), (TALL, 1), ("apply", "apply"), ""),
        ((WIDE, 6), (WIDE, 1), ("ignore", "ignore"), ""),
        ((WIDE, 6), (WIDE, 6), ("ignore", "ignore"), ""),
        ((WIDE, 3), (WIDE, 1), ("ignore", "ignore"), "set `exif: apply`"),
        (((32, 32), 6), ((32, 32), 1), ("ignore", "ignore"), "set `exif: apply`"),
        ((WIDE, 1), (TALL, 1), ("ignore", "ignore"), "other proportions"),
        ((WIDE, 1), ((24, 16), 1), ("ignore", "ignore"), "only if both are resized alike"),
    ],
)
def test_what_is_built_and_what_gets_a_warning(image, mask, rules, warning, tmp_path):
    for _ in ("decoded", "from the cache"):
        said = bake(tmp_path, image, mask, rules)
        assert warning in said and bool(said) == bool(warning)


@pytest.mark.parametrize(
    ("image", "mask", "rules", "advice"),
    [
        ((WIDE, 6), (TALL, 1), ("ignore", "ignore"), "apply"),
        ((WIDE, 6), (WIDE, 1), ("apply", "apply"), "ignore"),
        ((WIDE, 3), (WIDE, 3), ("apply", "ignore"), "apply"),
    ],
)
def test_a_turned_mask_is_refused_with_the_rule_that_works(image, mask, rules, advice, tmp_path):
    with pytest.raises(UserError, match=f"its `m` is turned against it.*`exif: {advice}`"):
        bake(tmp_path, image, mask, rules)
    assert not bake(tmp_path, image, mask, (advice, advice))


def test_a_larger_picture_is_a_partner_like_any_other(tmp_path):
    assert not bake(tmp_path, ((25, 17), 1), ((101, 70), 1), color="rgb")
