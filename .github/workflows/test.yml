name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # The runner has Chromium already. Tests that need the real corpora skip, with that reason.
      - name: Install LaTeX and a font for Ge'ez
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq --no-install-recommends \
            fonts-sil-abyssinica texlive-latex-base texlive-latex-recommended
      # The default build brings several GB of CUDA. `make` keeps the torch that it finds in .venv.
      - name: Install the CPU build of torch
        run: |
          python -m venv .venv
          pipx run uv pip install --python .venv --constraint constraints.txt --torch-backend cpu torch
      - name: Install an S3 server
        run: |
          conda create --yes --quiet --prefix "$RUNNER_TEMP/minio" --override-channels --channel conda-forge minio-server
          echo "$RUNNER_TEMP/minio/bin" >> "$GITHUB_PATH"
      - run: make test
