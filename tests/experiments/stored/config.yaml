# With results.json, as format_version 1 wrote it. Every release must open both: never edit them.
name: Stored experiment
problems:
  - {gallery: poisson, shape: [[3, 3], [4, 4], [5, 5]]}
  - gallery: neumann
    shape: [3, 3]
    rhs: ones
    solvers: {type: minres, nullspace: constant}
    preconditioners: {type: jacobi, absolute: true}
  - pyamg: unit_cube
    solution: ones
    solvers: [auto, {type: bicgstab, name: rough, dtype: float32, atol: 1e-3, check: false}]
    preconditioners: [auto, {type: ilu0, boost: [1e-12, 1e-6]}]
  - {file: 'sw*.mtx', rhs: two-columns.mtx, x0: two-columns.mtx, name: échange}
solvers: [cg, {type: gmres, restart: 2, maxiter: 4}]
preconditioners: [none, {type: csrilu02, ordering: natural}]
devices: cpu
rtol: 1e-6
repeats: 2
seed: 1
