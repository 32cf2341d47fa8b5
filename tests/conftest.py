"""Fixtures that every test shares."""

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture
def options():
    """Sets PETSc options from a string; they are gone after the test."""
    from petsc4py import PETSc

    database = PETSc.Options()
    before = set(database.getAll())
    yield database.insertString
    for name in set(database.getAll()) - before:
        database.delValue(name)
