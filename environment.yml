# From the root of a clone: micromamba create -f environment.yml (or conda env create).
name: gfxflow
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python >=3.11
  - anywidget >=0.9
  - click >=8.2
  - jupyterlab >=4.2
  - matplotlib-base >=3.9
  - ml_dtypes >=0.5
  - msgpack-python >=1.0
  - networkx >=3.4
  - numpy >=2.0
  - pandas >=2.2
  - pillow >=10
  - pyarrow >=16
  - pyelftools >=0.31
  - pygraphviz >=2.0
  - python-graphviz >=0.20
  - rich >=13
  - python-zlib-ng >=0.5
  - zstandard >=0.23
  - pip
  # gfxflow itself, and with it the dependencies that conda-forge lacks.
  - pip:
      - --editable .[lab]
