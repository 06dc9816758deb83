"""img2dataset on local files, at its fastest settings: `img2dataset_shards.py SOURCE OUT`."""

import os
import sys
from pathlib import Path

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

if __name__ == "__main__":
    from img2dataset import download

    source, out = Path(sys.argv[1]).absolute(), Path(sys.argv[2])
    labels = {name: label for label, name in enumerate(sorted(os.listdir(source)))}
    rows = (f"{path.as_uri()},{labels[path.parent.name]}\n" for path in sorted(source.glob("*/*")))
    out.mkdir()
    (out / "urls.csv").write_text("".join(["url,label\n", *rows]))
    download(
        str(out / "urls.csv"),
        input_format="csv",
        save_additional_columns=["label"],
        output_folder=str(out),
        output_format="webdataset",
        number_sample_per_shard=1000,
        image_size=256,
        resize_mode="center_crop",
        upscale_interpolation="cubic",
        encode_quality=95,
        processes_count=len(os.sched_getaffinity(0)),
        thread_count=2,
        extract_exif=False,
        compute_hash=None,
    )
