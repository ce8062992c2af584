"""Which cards --device auto takes. Each command's own estimates are tested with its budgets."""

import os
import re
from pathlib import Path

import pytest
from conftest import JD, airy, report, write_large_job, write_obsparam
from counting import all_launches, counts_of_ranks
from small_jobs import JOBS


def plan(times, *options, ranks=None, **card):
    write_obsparam(
        time={"start_time": JD, "integration_time": 0.1, "Ntimes": times},
        freq={"start_freq": 1e8, "channel_width": 1e5, "Nfreqs": 16},
    )
    variables = os.environ | {f"STAND_IN_{name.upper()}": str(card[name]) for name in card}
    words = ["vis", "obsparam.yaml", "--method", "matrix", "--dry-run", *options]
    printed = airy(*words, ranks=ranks, env=variables).stdout
    return dict(re.findall(r"(?m)^(.+?): +(.+)$", printed))


@pytest.fixture(autouse=True)
def many_antennas_and_sources():
    write_large_job(200, 20000, 1)


def estimates(times):
    core_s = plan(times, "--device", "cpu")["estimated core seconds"]
    return float(core_s), float(plan(times, "--device", "cuda")["estimated gpu seconds"])


def test_a_card_must_beat_sixteen_cores_by_its_start():
    core_s, gpu_s = estimates(1000)
    level_times = 1000 / (core_s / 16 - gpu_s)
    assert level_times > 4
    assert plan(int(0.75 * level_times))["device"] == "cpu"
    assert plan(int(1.3 * level_times) + 1)["device"] == "cuda"


def test_a_job_that_would_lose_opens_no_card():
    assert plan(1, counts="opened")["device"] == "cpu"
    assert not Path("opened").exists()
    assert plan(1000, counts="opened")["device"] == "cuda"
    assert Path("opened").exists()


def test_the_estimate_is_scaled_by_the_cards_rate_in_double():
    core_s, gpu_s = estimates(1000)
    level_slowness = (core_s / 16 - 1) / gpu_s
    assert plan(1000, double_slowness=0.8 * level_slowness)["device"] == "cuda"
    assert plan(1000, double_slowness=1.2 * level_slowness)["device"] == "cpu"
    assert plan(1000, "--device", "cuda", double_slowness=64)["device"] == "cuda"


def test_ranks_share_a_card_only_if_asked():
    assert plan(1000, ranks=2, cards=2)["device"] == "cuda"
    assert plan(1000, ranks=3, cards=2)["device"] == "cpu"
    assert plan(1000, "--device", "cuda", ranks=3, cards=2)["device"] == "cuda"


def test_a_job_that_does_not_fit_stays_on_the_cpu():
    assert plan(1000, memory_bytes=1e6)["device"] == "cpu"


@pytest.mark.parametrize("name", ["vis", "relax", "integrate", "optics", "deconvolve", "image"])
def test_the_report_counts_what_the_driver_was_asked(name):
    ranks = counts_of_ranks(*JOBS[name](), "--memory", "8M", "--report", "report.json", ranks=2)
    traffic = report()["traffic"]
    assert traffic["launches"] == sum(map(all_launches, ranks)) > 0
    assert 0 < traffic["waits"] <= sum(counts["waits"] for counts in ranks)
    for way in ("upload", "download"):
        assert traffic[f"{way}ed_bytes"] == sum(
            counts[f"pinned_{way}_bytes"] + counts[f"pageable_{way}_bytes"] for counts in ranks
        )
