# Four small problems of krylovgpu's gallery. Needs no GPU and no network.
#   krylovgpu run configs/quick-start.yaml --output results/quick-start
name: Quick start
problems:
  # Elasticity by finite elements, and diffusion on an unstructured graph.
  - {name: beam, gallery: elasticity, shape: [12, 6, 6]}
  - {name: cloud, gallery: cloud, n: 2000}
  # Heat in a material that conducts best along one axis, and in a mixture of two.
  - {name: fibres, gallery: anisotropic, shape: [40, 40], ratio: 100}
  - {name: composite, gallery: jumps, shape: [40, 40], contrast: 100}
solvers: [cg, bicgstab]
preconditioners: [none, jacobi, ic0, amg]
rtol: 1e-8
repeats: 5
