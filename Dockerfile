# docker build -t petsc-riesz .
# docker run --rm petsc-riesz mpiexec -n 2 petsc-riesz solve paper-5.1 -riesz_n 512
FROM python:3.12-slim
WORKDIR /opt/petsc_riesz
COPY . .
# The first command creates the environment, and compiles the kernels so that no container has to.
RUN scripts/run petsc-riesz solve paper-5.1 && rm -rf /root/.cache
ENTRYPOINT ["/opt/petsc_riesz/scripts/run"]
CMD ["petsc-riesz", "--help"]
