# Everything that scripts/run installs. Editing this file updates the environment on its next use.
name: petsc-riesz
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - setuptools>=77
  - petsc 3.25.* real*
  - petsc4py
  - mpi4py
  - mpich
  - numpy
  - scipy
  - numba
  - pyfftw
  - threadpoolctl
  - msgspec
  - psutil
  - matplotlib-base
  - pillow
  - tqdm
  - filelock
  - lazy_loader
  - scikit-learn
  # The tests, the checks and the examples.
  - slepc4py
  - gcc
  - gfortran
  - pytest
  - pytest-timeout
  - hypothesis
  - ruff
  - mypy
  - pip:
      - import-linter
      - h5py  # conda-forge's build holds PETSc back
      # Readers that share no code with our writers.
      - vtk
      - xarray
      - netCDF4
