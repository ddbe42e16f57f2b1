# Fetching datasets. conda-forge's builds of the two clients are too old.
channels: [conda-forge]
dependencies:
  - python>=3.11
  - jsonschema>=4.21
  - pyyaml>=6.0
  - requests>=2.32
  - pip
  - pip: [gdown>=7.0, kaggle>=2.0, six>=1.16]
