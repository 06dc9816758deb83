# What every job needs, unless its pipeline runs through MMOCR.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - msgspec>=0.19
  - numpy>=1.26
  - pillow>=12
  - python-lmdb>=1.4.1
  - python-xxhash>=3.4.1
  - scipy>=1.11
  - pip:
      # The wheels, as without conda: conda-forge's OpenCV brings Qt, and rounds cubic differently.
      - opencv-python-headless>=4.10.0.84
      - simplejpeg>=1.9.0
      - pyarrow>=17
      - google-crc32c>=1.6
      - backports.zstd>=1.0
      - pillow-heif>=1.0
      - obstore>=0.12
      - botocore>=1.34
