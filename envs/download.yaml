# Fetching datasets.
channels: [conda-forge]
dependencies:
  - python==3.11.17
  - filelock==4.2.0
  - jsonschema==4.26.0
  - pyyaml==6.0.3
  - requests==2.34.2
  - six==1.17.0
  - pip==26.2.1
  # conda-forge's are older than pyproject.toml allows.
  - pip:
      - gdown==7.0.0
      - kaggle==2.2.5
