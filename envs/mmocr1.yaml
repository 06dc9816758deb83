# MMOCR 1.x, for configs whose test pipeline has no native equivalent.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - mmcv=2.0.1
  - pytorch=2.0=cpu*
  - torchvision
  # For the opencv-python wheel that MMOCR requires; servers often lack them.
  - libgl
  - libglib
  - numpy<2
  - setuptools<80
  - msgspec
  - pillow
  - python-lmdb
  - python-xxhash
  - pyyaml
  - scipy
  - pip
  - pip:
      - mmocr==1.0.1
      - mmdet==3.1.0
      - opencv-python==4.11.0.86
      - simplejpeg>=1.9.0
      - google-crc32c>=1.6
      # Without this pin, pip upgrades numpy past what torch and mmcv were built for.
      - numpy<2
