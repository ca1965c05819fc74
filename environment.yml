# From the checkout: conda env create -f environment.yml && conda activate uqlib
# Packages come from pip, and from the one lock file, because conda-forge has no ANDES 2.
name: uqlib
channels:
  - conda-forge
dependencies:
  - python=3.15
  - make
  - pip
  - pip:
      - -r requirements.lock
      - -e .[dev]
