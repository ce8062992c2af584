"""The job scripts on a real SLURM of two nodes, which the program in $AIRY_SLURM starts."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from conftest import ROOT, airy
from long_jobs import JOBS, assert_same, output_of, stored


@pytest.fixture(scope="module")
def slurm():
    """Runs one of SLURM's commands."""
    starter = os.environ["AIRY_SLURM"]

    def run(*words, **options):
        return subprocess.check_output(
            [starter, "exec", state, *map(str, words)], text=True, **options
        ).strip()

    with tempfile.TemporaryDirectory() as state:
        subprocess.run([starter, "start", state], check=True)
        yield run
        subprocess.run([starter, "stop", state], check=True)


def submit(slurm, options, script, *words, each_second=lambda job: None, state="COMPLETED"):
    """Returns what SLURM knows of the job, or of each task of an array, once it has ended."""
    job = slurm(
        "sbatch", "--parsable", "-N2", "-o", "log", *options.split(), ROOT / "jobs" / script, *words
    )
    deadline = time.monotonic() + 600
    while slurm("squeue", "--noheader"):
        assert time.monotonic() < deadline
        each_second(job)
        time.sleep(1)
    tasks = [
        dict(word.split("=", 1) for word in line.split() if "=" in word)
        for line in slurm("scontrol", "--oneliner", "show", "job", job).splitlines()
    ]
    assert {task["JobState"] for task in tasks} == {state}, Path("log").read_text()
    return sorted(tasks, key=lambda task: task.get("ArrayTaskId"))


@pytest.fixture
def stand_in(monkeypatch, folder):
    """Puts a shell script in airy's place, for the job scripts."""

    def write(text):
        Path("stand-in").write_text(f"#!/bin/bash\nreal='{os.environ['AIRY']}'\n{text}\n")
        Path("stand-in").chmod(0o755)
        monkeypatch.setenv("AIRY", str(folder / "stand-in"))

    return write


# For a stand-in in an array: all tasks start before any goes on, or it fails.
MEET = """touch started.$SLURM_ARRAY_TASK_ID
until [ $(ls started.* | wc -l) = $SLURM_ARRAY_TASK_COUNT ]; do
  ((SECONDS < 60)) || exit 3
  sleep 0.1
done
"""
SIDE_BY_SIDE = "-N1 --ntasks-per-node=1 -c1"


def gpu_script(folder):
    """The nodes have no cards to ask for."""
    shutil.copy(ROOT / "jobs/airy.sbatch", folder)
    script = (ROOT / "jobs/gpu.sbatch").read_text().replace("#SBATCH --gpus-per-node=1", "")
    Path("gpu.sbatch").write_text(script)
    return folder / "gpu.sbatch"


def run_locally(words):
    airy(*words)
    expected = stored(output_of(words))
    output_of(words).unlink()
    return expected


def ranks_and_threads(path="report.json"):
    report = json.loads(Path(path).read_text())
    return report["ranks"], report["threads"]


@pytest.mark.parametrize("name", JOBS)
def test_two_nodes_give_the_local_result(slurm, name):
    words = JOBS[name](1)
    expected = run_locally(words)
    submit(
        slurm, "--exclusive --ntasks-per-node=2", "airy.sbatch", *words, "--report", "report.json"
    )
    assert ranks_and_threads() == (4, 2)
    assert_same(words, expected)


@pytest.mark.parametrize("name", JOBS)
def test_a_job_that_outlasts_its_time_limit_finishes_by_requeueing(slurm, name):
    """SLURM's least limit is a minute, so the first run is held back. SLURM wakes it to warn it."""
    words = JOBS[name](6)
    expected, held = run_locally(words), []

    def hold_back(job):
        if not held and Path(f"{output_of(words)}.partial").exists():
            held.append(slurm("scancel", "--signal=STOP", job))

    (facts,) = submit(slurm, "--time=1", "airy.sbatch", *words, each_second=hold_back)
    assert int(facts["Restarts"]) >= 1 and "run again with --resume" in Path("log").read_text()
    assert_same(words, expected)


@pytest.mark.parametrize(("nodes", "ranks"), [(2, 4), (1, 2)], ids=["in turn", "side by side"])
def test_a_survey_runs_a_task_for_each_set_up(slurm, stand_in, nodes, ranks):
    words = JOBS["vis"](0.1)
    expected = run_locally(words)
    for name in ("night 1", "night 2"):
        shutil.copy("obsparam.yaml", f"{name}.yaml")
    if nodes == 1:
        stand_in(MEET + 'exec "$real" "$@"')
    submit(slurm, f"--array=0-1 -N{nodes}", "survey.sbatch", "night 1.yaml", "night 2.yaml")
    for name in ("night 1", "night 2"):
        assert_same(["vis", "-o", f"{name}.uvh5"], expected)
        assert ranks_and_threads(f"{name}.json") == (ranks, 2)


@pytest.mark.parametrize("script", ["gpu.sbatch", "scaling.sbatch"])
def test_the_other_scripts_run_in_an_array(slurm, stand_in, folder, script):
    stand_in(MEET)
    script = gpu_script(folder) if script == "gpu.sbatch" else script
    submit(slurm, f"--array=0-1 {SIDE_BY_SIDE}", script, "bench", "vis")


def test_the_last_task_of_an_array_requeues_only_itself(slurm, stand_in):
    """When task 2 stops, task 0 has ended and task 1 is running."""
    stand_in(
        MEET
        + """echo run >>runs.$SLURM_ARRAY_TASK_ID
case $SLURM_ARRAY_TASK_ID/${SLURM_RESTART_COUNT:-0} in
  1/0) until [ -e again ]; do sleep 0.1; done ;;
  2/0) sleep 2; exit 75 ;;
  2/*) touch again ;;
esac"""
    )
    tasks = submit(slurm, f"--array=0-2 {SIDE_BY_SIDE}", "airy.sbatch", "vis")
    assert [task["Restarts"] for task in tasks] == ["0", "0", "1"]
    assert [Path(f"runs.{task}").read_text().count("run") for task in range(3)] == [1, 1, 2]


def test_a_job_that_saves_nothing_fails_on_its_third_run(slurm, stand_in):
    stand_in(
        """runs=$((${SLURM_RESTART_COUNT:-0} + 1))
((runs == 1)) && count="1 run in a row has" || count="$runs runs in a row have"
echo "airy: stopped; $count saved nothing new" >&2
exit 75"""
    )
    (facts,) = submit(slurm, SIDE_BY_SIDE, "airy.sbatch", "image", state="FAILED")
    log = Path("log").read_text()
    assert facts["Restarts"] == "2" and log.count("airy: stopped") == 3
    assert "giving up" in log and "longer --time" in log


RUN_TWICE = '"$AIRY" --version && "$AIRY" vis obsparam.yaml -o a.uvh5 --report report.json'


@pytest.mark.parametrize("plugin", ["none", "pmix", "pmi2"])
def test_one_task_runs_many_commands(slurm, plugin):
    slurm("srun", "-n1", f"--mpi={plugin}", "sh", "-c", RUN_TWICE)
    assert ranks_and_threads()[0] == 1


@pytest.mark.parametrize("plugin", ["none", "pmix", "pmi2"])
def test_commands_typed_under_srun_pty_run_alone_but_its_steps_do_not(slurm, plugin):
    step = '"$AIRY" vis obsparam.yaml -o b.uvh5 --report step.json'
    typed = f"{RUN_TWICE} && srun --overlap -n2 --mpi=pmix sh -c '{step}; exit'; exit\n"
    shell = f"srun -n2 --mpi={plugin} --pty sh"
    slurm("script", "-qec", shell, "/dev/null", input=typed, timeout=100)  # gives it a terminal
    assert (ranks_and_threads()[0], ranks_and_threads("step.json")[0]) == (1, 2)


def test_the_gpu_script_starts_a_rank_for_each_card(slurm, folder):
    """OpenCL's CPU device stands in."""
    words = [*JOBS["optics"](0.1), "--device", "opencl", "--report", "report.json"]
    expected = run_locally(words)
    submit(slurm, "-c2 --ntasks-per-node=2", gpu_script(folder), *words, "--overwrite")
    assert ranks_and_threads() == (4, 2)
    assert_same(words, expected)


@pytest.mark.parametrize(
    ("words", "kind", "times"),
    [
        ("vis obsparam.yaml -o out.uvh5", "strong", [2, 2, 2]),
        (
            "bench vis ants=9 sources=99 times={3*ranks} --device cpu --precision single",
            "weak",
            [3, 6, 12],
        ),
    ],
)
def test_scaling_runs_give_a_table(slurm, words, kind, times):
    Path("out.uvh5").write_text("an earlier result")
    submit(slurm, "--ntasks-per-node=2", "scaling.sbatch", *words.split())
    paths = sorted(Path().glob("scaling-*/*"))
    assert [path.name for path in paths] == [f"{kind}-{ranks}.json" for ranks in (1, 2, 4)]
    reports = [json.loads(path.read_text()) for path in paths]
    assert [(report[0] if kind == "weak" else report)["times"] for report in reports] == times
    assert len(subprocess.check_output([ROOT / "tools/scaling", *paths]).splitlines()) == 6
    assert Path("out.uvh5").read_text() == "an earlier result"
