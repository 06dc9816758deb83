# Real torchvision, for the `parity` target.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - msgspec>=0.19
  - numpy
  # Pillow 13 often resizes the height first, which a recipe does only with `passes: pillow-13`.
  - pillow>=12,<13
  - pyarrow
  - python-lmdb
  - python-xxhash
  - pytorch=*=cpu*
  - scipy
  - torchvision=*=cpu*
