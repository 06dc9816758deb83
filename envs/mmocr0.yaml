# MMOCR 0.x, for configs whose test pipeline has no native equivalent.
channels:
  - conda-forge
dependencies:
  - python=3.10
  - mmcv-full=1.7.1
  - pytorch=1.13.1=cpu*
  - torchvision
  - py-opencv=4.7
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
      - mmocr==0.6.3
      - mmdet==2.28.2
      - yapf==0.40.1
      - simplejpeg>=1.9.0
      - google-crc32c>=1.6
      # Without this pin, pip upgrades numpy past what torch and mmcv were built for.
      - numpy<2
