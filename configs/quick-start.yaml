# No one method is best: four kinds of problem, each by the usual methods and by `auto`.
# Needs no GPU and no network.
#   krylovgpu run configs/quick-start.yaml --output results/quick-start
name: Quick start
problems:
  # Heat in a mixture of two materials, of which one conducts 10,000 times as well.
  - {name: composite, gallery: jumps, shape: [500, 500], contrast: 1e4}
  # A slender solid. The coordinates of its nodes are a hint, which only `auto` gets.
  - {name: beam, gallery: elasticity, shape: [140, 11, 11], coordinates: own}
  # Transport by a fast flow. It is not symmetric, which rules out CG and IC(0).
  - name: convection
    gallery: convection
    m: 80
    peclet: 100
    solvers: [auto, bicgstab]
    preconditioners: [jacobi, ilu0, amg]
  # Damped sound waves, which are complex and indefinite.
  - name: waves
    gallery: helmholtz
    shape: [46, 46, 46]
    points_per_wavelength: 16
    damping: 0.1
    solvers: [auto, bicgstab]
    preconditioners: [jacobi, ilu0, shifted_laplacian]
solvers: [auto, cg]
preconditioners: [jacobi, ic0, amg]
rtol: 1e-8
figures: [overview, iterations, time]
