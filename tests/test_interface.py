"""The public interface is a promise: what is listed here is never removed or renamed.

In a listing, lines at the margin name some owners, and the indented lines below them say what each
of them has. Whatever is new must be added, and is then promised too.
"""

import inspect
import json
import re
from typing import Literal, get_args, get_origin

import numpy as np
import pyamg
import pytest
import typer

import krylovgpu as kg
from krylovgpu import cli, compat, experiments, gallery, io
from krylovgpu.experiments.config.methods import HINTS
from krylovgpu.experiments.config.plan import read_plan
from tests.distributed.test_distributed import run_on_ranks
from tests.experiments.support import POISSON, STORED
from tests.support import ROOT

PYTHON = """
solve
    (A, b, x0=None, *, coordinates=None, block_size=None, fields=None, gradient=None, solver=None,
        preconditioner='auto', rtol=None, atol=0.0, maxiter=None, norm='guarded', nullspace=None,
        warm_start=0, dtype=None, device='auto', check=True, callback=None, progress=False)
Auto
    (A, *, coordinates=None, block_size=None, fields=None, gradient=None, solver=None,
        preconditioner='auto', rtol=None, atol=0.0, maxiter=None, norm='guarded', nullspace=None,
        warm_start=0, dtype=None, device='auto', check=True)
CG MINRES BiCGStab
    (A, *, preconditioner=None, rtol=None, atol=0.0, maxiter=None, norm='guarded', nullspace=None,
        warm_start=0, dtype=None, device='auto', check=True)
Auto CG MINRES BiCGStab
    nullspace=constant nullspace=auto
solve Auto CG MINRES BiCGStab GMRES
    norm=guarded norm=scaled norm=unscaled
GMRES
    (A, *, restart=30, flexible=False, **)
Auto CG MINRES BiCGStab GMRES
    .solve(b, x0=None, *, rtol=None, atol=None, maxiter=None, norm=None, callback=None,
        progress=False, transpose='N')
    .update(A) .as_operator() .shape .dtype .device transpose=N transpose=T transpose=C
Krylov
    (solver='gmres', preconditioner=None, **) .build(A, device=None, **) .solver .preconditioner
step
    .iteration .residual .x
Result
    .x .converged .status .iterations .residual .history .setup_seconds .solve_seconds .device
    .method .notes .columns .condition_estimate .scaled_residual .choice
    .plot(ax=None, *, against='iterations')
solve_batch
    (pattern, values, b, x0=None, *, solver=None)
BatchResult
    .x .converged .status .iterations .residual .scaled_residual .solve_seconds .device .method
plot_convergence
    (results, ax=None, *, against='iterations')
Result plot_convergence
    against=iterations against=time
Status
    is:StrEnum .CONVERGED .MAX_ITERATIONS .STAGNATED .DIVERGED .BREAKDOWN .INDEFINITE .INCONSISTENT
    .NON_FINITE .STOPPED

Jacobi
    (*, absolute=False) .absolute
BlockJacobi
    (block_size=None) .block_size
ILU0
    (*, ordering='auto', precision='auto', method='auto', boost=None, matching=False)
    .boost .matching
BlockILU0
    (block_size=None, *, ordering='auto', precision='auto', method='auto', boost=None,
    matching=False)
    .block_size .boost .matching
IC0
    (*, ordering='auto', precision='auto', method='auto', shift='auto') .shift shift=auto
BlockIC0
    (block_size=None, *, ordering='auto', precision='auto', method='auto', shift='auto')
    .block_size .shift shift=auto
ILU0 BlockILU0 IC0 BlockIC0
    .ordering ordering=auto ordering=natural ordering=multicolor ordering=rcm
    .method method=auto method=native method=cusparse
ILU0 BlockILU0 IC0 BlockIC0 AMG
    .precision precision=auto precision=full precision=single
ILUT
    (drop_tol=0.0001, fill_factor=10, *, matching=True) .drop_tol .fill_factor .matching
Tridiagonal
    (stride=1) .stride
AMG
    (near_nullspace=None, block_size=None, *, smoother='auto', sweeps=None, precision='auto',
        coarse_rows=500, cycle='auto', strength=0.3, interleaved='auto', per_rank=False)
    .near_nullspace .block_size .smoother .sweeps .coarse_rows .strength .from_pyamg(ml, **)
    .per_rank .cycle smoother=auto smoother=chebyshev smoother=l1_jacobi cycle=auto cycle=V cycle=W
from_pyamg()
    .smoother .sweeps .precision .coarse_rows .cycle
LU
    ()
FieldSplit
    (fields='auto', preconditioners='auto', form='auto', schur='auto') .fields .form .schur
    fields=auto form=auto form=diagonal form=triangular schur=auto schur=diagonal schur=commutator
CPR
    (block_size=None, pressure=0, *, preconditioners='auto', interleaved='auto')
    .block_size .pressure
AMG CPR
    .interleaved interleaved=auto
AMS
    (gradient=None, coordinates=None, *, preconditioners='auto') .gradient .coordinates
FieldSplit CPR AMS
    .preconditioners preconditioners=auto
ShiftedLaplacian
    (shift=1.5, mass=None, *, preconditioner='auto') .shift .mass .preconditioner
    preconditioner=auto
LU FieldSplit CPR AMS ShiftedLaplacian
Jacobi BlockJacobi ILU0 BlockILU0 IC0 BlockIC0 ILUT Tridiagonal AMG from_pyamg()
    .build(A, device='auto', *, check=True)
BlockDiagonal
    (*parts)
Jacobi.build() BlockJacobi.build() ILU0.build() BlockILU0.build() IC0.build() BlockIC0.build()
LU.build() FieldSplit.build() CPR.build() AMS.build() ShiftedLaplacian.build()
ILUT.build() Tridiagonal.build() AMG.build() from_pyamg().build() BlockDiagonal
    @ .matvec(r) .matmat(r) .rmatvec(r) .update(A) .shape .dtype .device .notes
ILU0.build() BlockILU0.build() IC0.build() BlockIC0.build() ILUT.build() LU.build()
    .L .U .permutation .row_permutation
AMG.build() from_pyamg().build()
    .levels .operator_complexity
rigid_body_modes
    (coordinates, *, interleaved=True, centre=None)
TriangularPlan
    (T, lower=True, unit_diagonal=False, transpose='N', method='auto', device='auto')
    .solve(b) .update(T) .levels .shape .dtype .device

KrylovError
    is:Exception
InputError
    is:KrylovError is:ValueError
DeviceError
    is:KrylovError
ZeroPivotError
    is:KrylovError is:LinAlgError .row .kind
ConvergenceWarning
    is:UserWarning

read_matrix read_vector io.read_matrix io.read_vector io.read_system
    (path)
io.System
    is:tuple
io.read_system()
    .A .b
io.fetch_suitesparse
    (name)

gallery
    module
gallery.poisson gallery.neumann gallery.elasticity_nodes
    (shape)
gallery.diffusion
    (shape, *, full=False, seed=0)
gallery.anisotropic
    (shape, ratio=1000.0)
gallery.jumps
    (shape, contrast=1000000.0, *, width=8, seed=0)
gallery.helmholtz
    (shape, points_per_wavelength=10.0, *, damping=0.5)
gallery.elasticity
    (shape, poisson_ratio=0.3)
gallery.convection
    (m, peclet=1.0, *, seed=0)
gallery.cloud
    (n, k=12, *, seed=0)

compat.cg compat.bicgstab
    (A, b, x0=None, *, rtol=1e-05, atol=0.0, maxiter=None, M=None, callback=None, tol=None)
compat.gmres
    (A, b, x0=None, *, rtol=1e-05, atol=0.0, restart=None, maxiter=None, M=None, callback=None,
        callback_type=None, tol=None)
compat.minres
    (A, b, x0=None, *, rtol=1e-05, shift=0.0, maxiter=None, M=None, callback=None, show=False,
        check=False, tol=None)
compat.spsolve_triangular
    (A, b, lower=True, overwrite_A=False, overwrite_b=False, unit_diagonal=False)

experiments.run
    (config, output, *, resume=False, overwrite=False, progress=True)
experiments.load
    (path)
results
    .format_version .name .started .finished .planned_runs .config .versions .hardware .runs
run column
    .converged .status .iterations .residual .scaled_residual .history .solve_seconds
run
    .setup_seconds .device .method .notes .condition_estimate .columns .reason .error_in_x .rows
    .entries .dtype .right_hand_side .problem .solver .preconditioner .label .family .settings
    .checksums .all_setup_seconds .all_solve_seconds .time_limit
"""

MPI = """
distributed.DistributedMatrix
    (local_rows, comm=COMM_WORLD) @ .diagonal_block() .shape .dtype .nnz .rows .comm
distributed.scatter_matrix
    (A, comm=COMM_WORLD, *, root=0, counts=None)
distributed.scatter_vector
    (b, A, *, root=0)
distributed.gather_vector
    (x, comm=COMM_WORLD, *, root=0)
"""

COMMAND = """
krylovgpu
    solve run plot info
info
    --compile --device --dtype
solve
    matrix --rhs --solver --preconditioner --rtol --atol --maxiter --restart --dtype --device --seed
    --method --block-size --pressure --fields --form --schur --gradient --coordinates --shift --mass
    --preconditioners
    --norm --output --plot --json --overwrite
run
    config --output --resume --overwrite --dry-run
plot
    folder --format
"""

# Besides these, an entry takes the keywords of the class or function that it names.
YAML = """
config
    name problems solvers preconditioners devices repeats seed time_limit exclude figures
problem
    file gallery suitesparse pyamg
file suitesparse pyamg gallery:poisson gallery:neumann gallery:diffusion gallery:anisotropic
gallery:jumps gallery:helmholtz gallery:elasticity gallery:convection gallery:cloud
    name rhs solution x0 solvers preconditioners coordinates block_size fields gradient time_limit
solver
    coordinates block_size fields gradient
config solver
    rtol atol maxiter norm nullspace warm_start dtype check
solver preconditioner
    type name time_limit
solvers
    auto cg:CG minres:MINRES bicgstab:BiCGStab gmres:GMRES
preconditioners
    auto none jacobi:Jacobi block_jacobi:BlockJacobi ilu0:ILU0 csrilu02:ILU0 ic0:IC0 csric02:IC0
    block_ilu0:BlockILU0 bsrilu02:BlockILU0 block_ic0:BlockIC0 bsric02:BlockIC0 ilut:ILUT
    tridiagonal:Tridiagonal amg:AMG lu:LU field_split:FieldSplit cpr:CPR ams:AMS
    shifted_laplacian:ShiftedLaplacian
    krylov:GMRES cg:CG minres:MINRES bicgstab:BiCGStab gmres:GMRES
"""

MODULES = [kg, gallery, io, compat, experiments]
PAGE = (ROOT / "docs" / "interface.md").read_text("utf-8")


def assert_listed(listing, found):
    """`found` has what each owner has."""
    listed = set()
    for owners, body in re.findall(r"^((?:\S.*\n)+)((?: .*\n)+)", listing, re.MULTILINE):
        items = re.findall(r"[^\s(]*\((?:[^()]|\([^()]*\))*\)|\S+", " ".join(body.split()))
        listed |= {f"{owner} {item}" for owner in owners.split() for item in items}
    present = {f"{owner} {item}" for owner, items in found.items() for item in items}
    gone, new = ("\n".join(sorted(items)) for items in (listed - present, present - listed))
    assert listed == present, f"\nPromised, but gone or changed:\n{gone}\n\nNot listed:\n{new}"


def words_in(annotation):
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    return [word for member in get_args(annotation) for word in words_in(member)]


def call(function, name=""):
    """The signature with no types, and each word that an argument takes."""
    parameters = inspect.signature(function).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    signature = re.sub(r"\*\*\w+", "**", re.sub(r"<mpi4py.*?>", "COMM_WORLD", str(bare)))
    words = [f"{each.name}={word}" for each in parameters for word in words_in(each.annotation)]
    return [name + signature, *words]


def attributes(thing):
    """Without those that it has from Python or NumPy."""
    kind = thing if isinstance(thing, type) else type(thing)
    foreign = [base for base in kind.__mro__ if not base.__module__.startswith("krylovgpu")]
    found = ["@"] * hasattr(thing, "__matmul__")
    for name in set(dir(thing)).difference(*map(dir, foreign)):
        if not name.startswith("_"):
            is_method = callable(getattr(kind, name, None))
            found += call(getattr(thing, name), f".{name}") if is_method else [f".{name}"]
    return found


def exports(module):
    """Classes that users only get back, or catch, have no public constructor."""
    prefix = module.__name__.removeprefix("krylovgpu").removeprefix(".")
    found = {}
    for name in module.__all__:
        thing, owner = getattr(module, name), f"{prefix}.{name}".removeprefix(".")
        if inspect.ismodule(thing):
            found[owner] = ["module"]
        elif isinstance(thing, type) and issubclass(
            thing, Exception | tuple | kg.Result | kg.BatchResult | kg.Status
        ):
            found[owner] = [f"is:{base.__name__}" for base in thing.__bases__ if base is not object]
        else:
            found[owner] = call(thing)
    return found


def objects():
    """One of each kind that users hold."""
    A, b, steps = gallery.poisson((4, 4)), np.ones(16), []
    options = {
        name: getattr(kg, name) for name in kg.__all__ if hasattr(getattr(kg, name), "build")
    }
    options = {name: kind() for name, kind in options.items() if kind is not kg.BlockDiagonal}
    options |= {"FieldSplit": kg.FieldSplit(np.arange(16) % 2), "CPR": kg.CPR(2)}
    options["AMS"] = kg.AMS(np.diff(np.eye(17), axis=0), np.arange(34).reshape(17, 2))
    krylov = options.pop("Krylov")  # what it builds is a solver
    options["from_pyamg()"] = kg.AMG.from_pyamg(pyamg.smoothed_aggregation_solver(A, max_coarse=4))
    results = experiments.load(STORED)
    with pytest.raises(kg.ZeroPivotError) as caught:
        kg.ILU0().build([[0]])
    return {
        **{name: getattr(kg, name)(A) for name in ["Auto", "CG", "MINRES", "BiCGStab", "GMRES"]},
        **options,
        "Krylov": krylov,
        **{f"{name}.build()": each.build(A) for name, each in options.items()},
        "BlockDiagonal": kg.BlockDiagonal([kg.Jacobi().build(A)]),
        "TriangularPlan": kg.TriangularPlan(A),
        "Result": kg.CG(A).solve(b, callback=steps.append),
        "BatchResult": kg.solve_batch(A, [A.data], [b]),
        "step": steps[0],
        "Status": kg.Status,
        "ZeroPivotError": caught.value,
        "io.read_system()": io.read_system(STORED / "swap.mtx"),
        # Their attributes are also the fields of results.json.
        "results": results,
        "run": results.runs[0],
        "column": results.runs[-2].columns[0],
    }


def test_python():
    found = {}
    for module in MODULES:
        found |= exports(module)
    for owner, thing in objects().items():
        found[owner] = found.get(owner, []) + attributes(thing)
    assert_listed(PYTHON, found)


def print_distributed():
    from krylovgpu import distributed

    found = exports(distributed)
    found["distributed.DistributedMatrix"] += attributes(
        distributed.scatter_matrix(gallery.poisson(4))
    )
    print(json.dumps(found))


def test_mpi():
    """In a process of its own, since importing mpi4py starts MPI."""
    script = f"from {__name__} import print_distributed; print_distributed()"
    found = json.loads(run_on_ranks(1, "-c", script))
    assert_listed(MPI, found)
    assert not_on_the_page(owner.removeprefix("distributed.") for owner in found) == []


def flags():
    commands = typer.main.get_command(cli.app).commands
    found = {name: [f for each in commands[name].params for f in each.opts] for name in commands}
    return {"krylovgpu": list(commands), **found}


def test_command():
    assert_listed(COMMAND, flags())


def choices(**keys):
    """What a config is offered in the place of the name ``?``."""
    with pytest.raises(kg.InputError, match=r"unknown .* '\?'") as caught:
        read_plan({"problems": POISSON, "solvers": "cg"} | keys)
    return set(re.search(r"The choices are (.*)\.$", str(caught.value))[1].split(", "))


def keywords(function):
    parameters = inspect.signature(function).parameters.values()
    return {each.name for each in parameters if each.kind is not each.VAR_KEYWORD}


def yaml_keys():
    found = {"config": choices(**{"?": 0}), "problem": choices(problems={"?": 0})}
    file = str(STORED / "swap.mtx")
    for source, name in {"file": file, "suitesparse": "HB/nos3", "pyamg": "bar"}.items():
        found[source] = choices(problems={source: name, "?": 0}) - {source}
    for name in choices(problems={"gallery": "?"}):
        keys = choices(problems={"gallery": name, "?": 0})
        found[f"gallery:{name}"] = keys ^ keywords(getattr(gallery, name)) ^ {"gallery"}
    for role in ["solver", "preconditioner"]:
        found[role], found[f"{role}s"] = choices(**{f"{role}s": {"type": "auto", "?": 0}}), []
        for name in choices(**{f"{role}s": "?"}):
            (case,) = read_plan({"problems": POISSON, "solvers": "cg", f"{role}s": name}).cases
            kind = getattr(case, role).constructor
            kind = getattr(kind, "func", kind)  # cuSPARSE's names preset an option
            is_class = kind.__name__ in kg.__all__
            found[f"{role}s"].append(f"{name}:{kind.__name__}" if is_class else name)
            own = keywords(kind) - (keywords(kg.CG) if hasattr(kind, "solve") else set())
            if role == "preconditioner" and hasattr(kind, "solve"):  # an inner solve
                own |= keywords(kg.CG) - {"A", "device"} | (
                    {"solver"} if name == "krylov" else set()
                )
            own |= found[role] - (set() if name == "auto" else set(HINTS))
            assert choices(**{f"{role}s": {"type": name, "?": 0}}) == own
    return found


def test_yaml():
    assert_listed(YAML, yaml_keys())


def not_on_the_page(names):
    code = " ".join(re.findall(r"`([^`]+)`", PAGE))
    return sorted(set(names) - set(re.findall(r"[\w-]+", code)))


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_the_page_names_every_export(module):
    assert not_on_the_page(module.__all__) == []


def test_the_reference_has_every_export():
    """It draws the other modules whole."""
    reference = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/reference/*.rst"))
    drawn = set(re.findall(r"\.\. auto\w+:: (?:krylovgpu\.)?(\w+)", reference))
    assert {*kg.__all__, *re.findall(r"`krylovgpu\.(\w+)`", PAGE)} - {*io.__all__} <= drawn


def test_the_page_names_every_flag_and_key():
    options = [flag for each in flags().values() for flag in each if flag.startswith("--")]
    assert not_on_the_page([*flags(), *options, *choices(**{"?": 0})]) == []
