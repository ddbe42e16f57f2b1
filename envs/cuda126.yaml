# As cuda.yaml, for a driver older than 580 or a GPU older than Turing. `torch=cu126` chooses it.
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
  - safetensors==0.8.0
  - tensorboardx==2.6.2.2
  - pip==26.2.1
  # torch is its makers' wheel for CUDA 12.6, which only their own index has.
  # cuda126.post-deploy.sh lets it share a process with conda's libraries.
  - pip:
      - --extra-index-url https://download.pytorch.org/whl/cu126
      - torch==2.13.0+cu126
      - torchvision==0.28.0+cu126
      - accelerate==1.13.0
      - bitsandbytes==0.50.2
      - diffusers==0.43.0
      - huggingface-hub==2.8.0
      - peft==0.22.0
      - timm==1.0.27
      - torch-geometric==2.7.0
      - transformers==5.27.1
