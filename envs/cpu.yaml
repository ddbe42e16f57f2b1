# Grading, segmentation and view generation without a GPU.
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
  - accelerate==1.13.0
  - pytorch=2.13.0=cpu*
  - pytorch_geometric==2.7.0
  - safetensors==0.8.0
  - tensorboardx==2.6.2.2
  - timm==1.0.27
  - torchvision=0.28.0=cpu*
  - pip==26.2.1
  # conda-forge's are older than pyproject.toml allows, or than transformers needs.
  - pip:
      - diffusers==0.43.0
      - huggingface-hub==2.8.0
      - peft==0.22.0
      - transformers==5.27.1
