"""python -m petsc_riesz is the petsc-riesz command."""

from .cli.main import main

raise SystemExit(main())
