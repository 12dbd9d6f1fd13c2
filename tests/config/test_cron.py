import itertools
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest

from config.cron import BadCron, Timing, checked, zone_named

ROOT = Path(__file__).parents[2]


def moment(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("cron", "problem"),
    [
        ("", "fields"),
        ("@daily", "fields"),
        ("0 0 3 * * *", "fields"),
        pytest.param("0," * 200 + "0 3 * * *", "fields", id="too long"),
        ("60 3 * * *", "minute"),
        ("*/0 3 * * *", "minute"),
        ("*/90 * * * *", "minute"),
        ("*/60 */24 * * *", None),
        ("0 */36 * * *", "hour"),
        ("0 3 */45 * *", "day-of-month"),
        ("0 3 * * */14", "day-of-week"),
        ("6-0 3 * * *", "minute"),
        ("0 ３ * * *", "hour"),
        ("0 3 0 * *", "day-of-month"),
        ("0 3 * 13 *", "month"),
        ("0 3 * * FRI-MON", "day-of-week"),
        ("0 3 * * ²L", "day-of-week"),
        ("0 3 * * mon#1", None),
        ("0 3 31 2 *", "never"),
        ("0 3 */30 2 MON#5", "never"),
        ("* 3 * * *", "too_often"),
        ("0,58 * * * *", "too_often"),
        ("0,58 0,23 * * *", "too_often"),
        ("0,58 3 * * *", None),
        ("*/5 * * * *", None),
        ("0 0 29 2 *", None),
        ("30 9 L jan-jun mon-fri", None),
    ],
)
def test_an_expression_is_taken_or_its_problem_is_named(cron, problem):
    try:
        checked(cron)
    except BadCron as error:
        assert error.problem == problem
    else:
        assert problem is None


@pytest.mark.parametrize(
    ("cron", "start", "times"),
    [
        ("30 2 * * *", "2027-03-27T12:00+01", ["2027-03-28T03:00+02", "2027-03-29T02:30+02"]),
        ("0,30 2,3 * * *", "2027-03-27T12:00+01", ["2027-03-28T03:00+02", "2027-03-28T03:30+02"]),
        ("30 2 * * *", "2027-10-30T12:00+02", ["2027-10-31T02:30+02", "2027-11-01T02:30+01"]),
        ("30 2 * * *", "2027-10-31T02:10+01", ["2027-11-01T02:30+01"]),
        ("30 * * * *", "2027-10-31T02:00+02", ["2027-10-31T02:30+02", "2027-10-31T02:30+01", "2027-10-31T03:30+01"]),
        ("30 * * * *", "2027-03-28T01:00+01", ["2027-03-28T01:30+01", "2027-03-28T03:30+02"]),
    ],
    ids=["skipped", "several skipped", "repeated", "inside the repeat", "hourly in autumn", "hourly in spring"],
)
def test_the_times_around_a_change_of_daylight_saving(cron, start, times):
    found = itertools.islice(Timing(cron, "Europe/Berlin").after(moment(start)), len(times))
    assert list(found) == [*map(moment, times)]


@pytest.mark.parametrize(
    ("cron", "latest"),
    [
        ("*/5 * * * *", "2027-10-31T02:10+01"),
        ("30 2 * * *", "2027-10-31T02:30+02"),
        ("0 0 1 1 *", "2027-01-01T00:00+01"),
    ],
    ids=["often", "nightly", "yearly"],
)
def test_the_latest_time_is_found_after_years(cron, latest):
    timing = Timing(cron, "Europe/Berlin")
    assert timing.latest(timing.next_after(moment("2020-01-01T00:00Z")), moment("2027-10-31T02:12+01")) == moment(
        latest
    )


@pytest.mark.parametrize(
    ("days", "same"), [("sat-sun", "6,0"), ("MON-SUN", "*"), ("1,5-0", "1,5,6,0"), ("sun-sun", "0"), ("0-0", "0")]
)
def test_a_range_of_days_may_end_on_sunday(days, same):
    found, wanted = (itertools.islice(Timing(checked(f"0 9 * * {it}"), "UTC").after(0), 8) for it in (days, same))
    assert list(found) == list(wanted)


def test_a_zone_is_known_in_any_case_but_no_other_file_is():
    assert [*map(zone_named, ("asia/SHANGHAI", "utc", "localtime", "../UTC"))] == ["Asia/Shanghai", "UTC", None, None]


def test_time_zones_work_without_the_systems_own():
    code = "from config.cron import Timing; print(Timing('0 9 * * *', 'Asia/Shanghai').next_after(0))"
    ran = subprocess.run([sys.executable, "-c", code], env={"PYTHONTZPATH": ""}, cwd=ROOT, capture_output=True)
    assert float(ran.stdout) == 3600
