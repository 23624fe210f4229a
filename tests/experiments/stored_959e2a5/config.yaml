# Commit 959e2a5 made results.json from this. Every release must open both: never edit them.
name: Made by 959e2a5
problems:
  - {gallery: poisson, shape: [[3, 3], [4, 4], [5, 5]], solution: ones, preconditioners: csric02, solvers: cg}
  - gallery: neumann
    shape: [2, 3]
    rhs: ones
    solvers: {type: minres, nullspace: [constant, ones.txt], atol: 1e-10}
    preconditioners: {type: jacobi, absolute: true}
  - file: rod.mtx
    rhs: loads.txt
    x0: loads.txt
    name: tige chauffée
    solvers: [auto, {type: bicgstab, name: rough, dtype: float32, rtol: 1e-3, check: false}]
    preconditioners: [auto, {type: amg, near_nullspace: ones.txt, coarse_rows: 2, sweeps: [1, 2]}]
  - {file: 'sw*.mtx', rhs: ones}
solvers: {type: gmres, restart: [1, 2], maxiter: 4}
preconditioners: [none, {type: ilu0, ordering: natural, boost: [none, [1e-12, 1e-6]]}]
devices: cpu
rtol: 1e-6
repeats: 2
seed: 3
