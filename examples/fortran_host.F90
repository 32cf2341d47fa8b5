! The program of c_host.c in Fortran. It runs with the same options.
#include <petsc/finclude/petscksp.h>
program fortran_host
  use petscksp
  implicit none

  Mat :: A
  Vec :: u, b, d
  KSP :: ksp
  PetscInt :: size, first, last, i, iterations
  PetscScalar, pointer :: values(:)
  PetscScalar, parameter :: one = 1
  PetscReal :: norm
  PetscBool :: given
  PetscErrorCode :: ierr
  character(len=80) :: line

  PetscCallA(PetscInitialize(ierr))
  size = 63*63
  PetscCallA(PetscOptionsGetInt(PETSC_NULL_OPTIONS, PETSC_NULL_CHARACTER, '-size', size, given, ierr))

  PetscCallA(MatCreate(PETSC_COMM_WORLD, A, ierr))
  PetscCallA(MatSetSizes(A, PETSC_DECIDE, PETSC_DECIDE, size, size, ierr))
  PetscCallA(MatSetFromOptions(A, ierr))
  PetscCallA(MatSetUp(A, ierr))

  PetscCallA(MatCreateVecs(A, u, b, ierr))
  PetscCallA(VecSet(b, one, ierr))
  PetscCallA(VecDuplicate(b, d, ierr))
  PetscCallA(VecGetOwnershipRange(d, first, last, ierr))
  PetscCallA(VecGetArray(d, values, ierr))
  values = [(100*one*i/size, i=first, last - 1)]
  PetscCallA(VecRestoreArray(d, values, ierr))
  PetscCallA(MatDiagonalSet(A, d, ADD_VALUES, ierr))

  PetscCallA(KSPCreate(PETSC_COMM_WORLD, ksp, ierr))
  PetscCallA(KSPSetOperators(ksp, A, A, ierr))
  PetscCallA(KSPSetErrorIfNotConverged(ksp, PETSC_TRUE, ierr))
  PetscCallA(KSPSetFromOptions(ksp, ierr))
  PetscCallA(KSPSolve(ksp, b, u, ierr))

  PetscCallA(KSPGetIterationNumber(ksp, iterations, ierr))
  PetscCallA(VecNorm(u, NORM_2, norm, ierr))
  write (line, '(a, es17.10, a, i0, a)') 'norm ', norm, ' after ', iterations, ' iterations'
  PetscCallA(PetscPrintf(PETSC_COMM_WORLD, trim(line)//new_line('a'), ierr))

  PetscCallA(KSPDestroy(ksp, ierr))
  PetscCallA(MatDestroy(A, ierr))
  PetscCallA(VecDestroy(u, ierr))
  PetscCallA(VecDestroy(b, ierr))
  PetscCallA(VecDestroy(d, ierr))
  PetscCallA(PetscFinalize(ierr))
end program fortran_host
