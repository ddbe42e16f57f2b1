# The training environment, and the libraries for diffusion models.
channels: [conda-forge]
dependencies:
  - python>=3.11
  - charset-normalizer>=3.3
  - jinja2>=3.1
  - jsonschema>=4.21
  - matplotlib-base>=3.9
  - numpy>=2.0
  - openpyxl>=3.1
  - pillow>=11.0
  - py-opencv>=4.10
  - pydicom>=3.0
  - pyyaml>=6.0
  - requests>=2.32
  - scikit-learn>=1.5
  - scipy>=1.13
  - pytorch>=2.13
  - pytorch_geometric>=2.6
  - safetensors>=0.4
  - timm>=1.0.20
  - torchvision>=0.28
  - pip
  # conda-forge's are older.
  - pip:
      - accelerate>=1.0
      - "bitsandbytes>=0.50; sys_platform != 'darwin'"
      - diffusers>=0.43
      - peft>=0.22
      - transformers>=5.27
