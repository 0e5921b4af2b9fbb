name: sedlab
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  # Under pip, because MLflow's virtualenv and uv managers skip conda's own dependencies.
  - pip:
      - cachetools==8.0.5
      - filelock==4.7.0
      - gitpython==3.2.1
      - h5py==3.16.0
      - huggingface-hub==2.10.0
      - jinja2==3.1.6
      - matplotlib==3.11.2
      - mlflow==3.19.0
      - numba==0.68.1
      - numpy==2.5.5
      - onnx==1.24.0
      - onnxruntime==1.32.0
      - onnxscript==0.7.2
      - optuna==5.1.0
      - platformdirs==4.16.0
      - psutil==7.2.2
      - pydantic==2.14.4
      - pyyaml==6.0.5
      - rich==15.0.0
      - safetensors==0.8.0
      - scikit-learn==1.10.0
      - scipy==1.18.1
      - soundfile==0.14.0
      - soxr==1.2.0
      - sqlalchemy==2.1.11
      - threadpoolctl==3.8.0
      - torch==2.16.0
      - transformers==5.27.1
      - typer==0.37.1
