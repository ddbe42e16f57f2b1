# Data preparation and reporting: everything but torch.
channels: [conda-forge]
dependencies:
  - python==3.11.17
  - beautifulsoup4==4.15.0
  - charset-normalizer==3.5.2
  - filelock==4.2.0
  - jinja2==3.1.6
  - jsonschema==4.26.0
  - matplotlib-base==3.11.2
  - numpy==2.4.6
  - openpyxl==3.1.5
  - pandas==3.0.6
  - pillow==12.3.0
  - py-opencv==5.0.0
  - pydicom==3.0.2
  - pyyaml==6.0.3
  - requests==2.34.2
  - scikit-learn==1.9.1
  - scipy==1.17.1
