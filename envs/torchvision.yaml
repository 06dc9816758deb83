# Real torchvision, for the `parity` target.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - msgspec>=0.19
  - numpy
  # Pillow 13 resizes tall images in another order than every release before it, and than we do.
  - pillow>=12,<13
  - python-lmdb
  - python-xxhash
  - pytorch=*=cpu*
  - scipy
  - torchvision=*=cpu*
