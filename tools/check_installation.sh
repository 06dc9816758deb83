#!/usr/bin/env bash
# Run the main job and an example with the `tensorbake` that is on the PATH, as after installing a
# wheel. It fails if the C library is missing, or gives other bytes than Pillow and numpy do.
set -euo pipefail
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

python -c 'import sys; from tensorbake.imaging import native; sys.exit(not native.available() and "no C library")'
tensorbake run imagenet_val_bin
tensorbake verify imagenet_val_bin
TENSORBAKE_NO_NATIVE=1 tensorbake run imagenet_val_bin --config output_dir=plain cache_dir=plain-cache
tensorbake diff results/imagenet_val_bin plain/imagenet_val_bin

tensorbake examples
cd examples
python make_data.py
tensorbake run own-function --configfile own-function.yaml
