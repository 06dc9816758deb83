# What runs a model and scores its outputs, unless the runner names an `env` of its own.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - jinja2>=3.1
  - msgspec>=0.19
  - numpy>=1.26
  - pillow>=12
  - python-xxhash>=3.4.1
  - pyyaml>=6
  - scipy>=1.11
  - pip:
      - opencv-python-headless>=4.10.0.84
      - simplejpeg>=1.9.0
      - backports.zstd>=1.0
      - onnxruntime>=1.18
      - pycocotools>=2.0.8
      - rapidfuzz>=3.9
      - scikit-image>=0.22
      - obstore>=0.12
      - botocore>=1.34
