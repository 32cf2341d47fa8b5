/* A PETSc program that knows nothing of petsc_riesz. It solves (A + diag(d)) u = 1, and the options
   in riesz.options make A a Riesz operator. */
#include <petscksp.h>

int main(int argc, char **argv)
{
  Mat            A;
  Vec            u, b, d;
  KSP            ksp;
  PetscInt       size = 63 * 63, first, last, iterations;
  PetscScalar   *values;
  PetscReal      norm;
  PetscLogDouble start, end;

  PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
  PetscCall(PetscOptionsGetInt(NULL, NULL, "-size", &size, NULL));

  PetscCall(MatCreate(PETSC_COMM_WORLD, &A));
  PetscCall(MatSetSizes(A, PETSC_DECIDE, PETSC_DECIDE, size, size));
  PetscCall(MatSetFromOptions(A));
  PetscCall(MatSetUp(A));

  PetscCall(MatCreateVecs(A, &u, &b));
  PetscCall(VecSet(b, 1.0));
  PetscCall(VecDuplicate(b, &d));
  PetscCall(VecGetOwnershipRange(d, &first, &last));
  PetscCall(VecGetArray(d, &values));
  for (PetscInt i = first; i < last; i++) values[i - first] = 100.0 * i / size;
  PetscCall(VecRestoreArray(d, &values));
  PetscCall(MatDiagonalSet(A, d, ADD_VALUES));

  PetscCall(KSPCreate(PETSC_COMM_WORLD, &ksp));
  PetscCall(KSPSetOperators(ksp, A, A));
  PetscCall(KSPSetErrorIfNotConverged(ksp, PETSC_TRUE));
  PetscCall(KSPSetFromOptions(ksp));
  PetscCall(PetscTime(&start));
  PetscCall(KSPSolve(ksp, b, u));
  PetscCall(PetscTime(&end));

  PetscCall(KSPGetIterationNumber(ksp, &iterations));
  PetscCall(VecNorm(u, NORM_2, &norm));
  PetscCall(PetscPrintf(PETSC_COMM_WORLD, "norm %.10e after %" PetscInt_FMT " iterations in %.4f s\n", (double)norm, iterations, end - start));

  PetscCall(KSPDestroy(&ksp));
  PetscCall(MatDestroy(&A));
  PetscCall(VecDestroy(&u));
  PetscCall(VecDestroy(&b));
  PetscCall(VecDestroy(&d));
  PetscCall(PetscFinalize());
  return 0;
}
