"""Starting under each launcher, and the job script around a stand-in for srun."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest
from conftest import ROOT, RUN, airy, needs, report, snapshot
from examples import COMMANDS, example

SRUN = {"SLURM_STEP_NUM_TASKS": "4"}
SRUN_PMIX = SRUN | {"PMIX_RANK": "0", "PMIX_NAMESPACE": "slurm.pmix.7.0"}
SRUN_PMI2 = SRUN | {"PMI_RANK": "0", "PMI_SIZE": "4", "PMI_JOBID": "7.0"}
HYDRA = {"PMI_RANK": "0", "PMI_SIZE": "4", "MPI_LOCALNRANKS": "4"}
TERMINAL = {"SLURM_PTY_PORT": "1"}
ONE_TASK = {"SLURM_STEP_NUM_TASKS": "1"}

UNJOINED = [
    (SRUN, "srun started 4 tasks without MPI"),
    ({"PMI_RANK": "1", "PMI_SIZE": "4"}, "started 4 tasks, but MPI joined only 1"),
    (HYDRA | ONE_TASK, "MPICH's mpiexec started 4 tasks"),
]


def mpirun(*words, **variables):
    """With Open MPI's default binding, which the other tests turn off."""
    needs("mpirun", *words)
    kept = {name: value for name, value in os.environ.items() if "binding_policy" not in name}
    kept.pop("OMP_NUM_THREADS", None)
    words = [os.environ["AIRY_MPIRUN"], *words]
    result = subprocess.run(words, env=kept | variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stderr


@pytest.mark.parametrize(("variables", "message"), UNJOINED)
def test_tasks_that_mpi_has_not_joined_may_only_print(variables, message):
    needs("mpirun" if "MPI joined" in message else "")
    launch = {"env": os.environ | {"ASAN_OPTIONS": "detect_leaks=0"} | variables}
    before = snapshot()
    for words in (RUN, ["bench", "vis"]):
        assert message in airy(*words, code=2, **launch).stderr
    assert snapshot() == before
    for line in ("--version", "--help", "vis --help", "bench vis --help", "devices"):
        assert airy(*line.split(), **launch).stdout


def test_a_step_that_inherits_the_terminal_s_variables_is_no_shell():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as task:  # which leads no session
        variables = SRUN | TERMINAL | {"SLURM_TASK_PID": str(task.pid)}
        assert "without MPI" in airy(*RUN, code=2, env=os.environ | variables).stderr


@pytest.mark.parametrize(
    "variables",
    [step | how for step in (SRUN, SRUN_PMIX) for how in (TERMINAL, ONE_TASK)]
    + [SRUN_PMI2 | TERMINAL, SRUN | HYDRA | {"PMI_SIZE": "1"}],
)
def test_a_lone_command_starts_no_mpi(variables):
    airy(*RUN, "--report", "report.json", env=os.environ | variables)
    assert (report()["ranks"], report()["traffic"]["collectives"]) == (1, 0)


def test_one_task_of_mpirun_runs_every_command_in_turn():
    script = "".join(f'"$AIRY" {shlex.join(example(name))} --overwrite\n' for name in COMMANDS)
    assert mpirun("-n", "1", "sh", "-ec", script).count("airy: wrote") == 6


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core cannot be left idle")
@pytest.mark.parametrize(
    ("options", "own_options", "variables", "warns"),
    [
        ("", "", {}, True),
        ("", "; true", {}, True),  # the shell stays, between mpirun and airy
        ("--bind-to none", "", {}, False),
        ("", "--threads 1", {}, False),
        ("", "", {"OMP_NUM_THREADS": "1"}, False),
    ],
)
def test_a_default_binding_that_leaves_cores_idle(options, own_options, variables, warns):
    script = f'"$AIRY" vis obsparam.yaml --dry-run {own_options}'
    said = mpirun("-n", "1", *options.split(), "bash", "-c", script, **variables)
    assert ("--bind-to none" in said) == warns


def run_job_script(srun, *words, **variables):
    for name, body in (("srun", srun), ("scontrol", "")):
        Path(name).write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" > {name}.log\n{body}\n')
        Path(name).chmod(0o755)
    variables |= {"PATH": f"{Path.cwd()}:{os.environ['PATH']}", "SLURM_JOB_ID": "7"}
    words = ["bash", ROOT / "jobs/airy.sbatch", *words]
    return subprocess.run(words, env=os.environ | variables, capture_output=True, text=True)


def lines_of(path):
    return Path(path).read_text().splitlines()


@pytest.mark.parametrize(("code", "requeued"), [(0, False), (2, False), (75, True)])
def test_the_job_script_passes_its_words_on_and_requeues_on_75(code, requeued):
    words = ["vis", "my $obs.yaml", "-o", "a.uvh5"]
    result = run_job_script(f"echo out; echo ' err \\ ' >&2; exit {code}", *words)
    assert (result.stdout, result.stderr) == ("out\n", " err \\ \n")
    assert result.returncode == (0 if requeued else code)
    assert lines_of("srun.log")[-6:] == [os.environ["AIRY"], *words, "--resume"]
    assert Path("scontrol.log").exists() == requeued


def test_the_job_script_requeues_only_its_own_task():
    run_job_script("exit 75", "vis")
    assert lines_of("scontrol.log") == ["requeue", "7"]
    run_job_script("exit 75", "vis", SLURM_ARRAY_JOB_ID="7", SLURM_ARRAY_TASK_ID="0")
    assert lines_of("scontrol.log") == ["requeue", "7_0"]


@pytest.mark.parametrize(
    ("count", "fails"),
    [("1 run", False), ("2 runs", False), ("3 runs", True), ("10 runs", True)],
)
def test_the_job_script_gives_up_on_runs_that_save_nothing(count, fails):
    said = f"airy: stopped; {count} in a row {'has' if count == '1 run' else 'have'}"
    result = run_job_script(f"echo '{said} saved nothing new' >&2; exit 75", "image")
    assert result.returncode == int(fails)
    assert ("longer --time" in result.stderr) == fails != Path("scontrol.log").exists()
