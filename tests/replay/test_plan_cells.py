"""A table of plans, as spreadsheets save it."""

import pytest

from boundfor.messages.errors import BoundforError
from tests.replay.helpers import START, read, save


def going_to(folder, ts=START, site="Mill", due="", dwell="", **options):
    header = "vehicle;ts;lat;lon;going_to.site;going_to.due_ts;going_to.dwell_s"
    (ping,), _ = read(save(folder / "plans.csv", f"{header}\nvan;{ts};1;2;{site};{due};{dwell}\n"), **options)
    return ping.going_to


def test_a_sites_accents_are_composed_as_in_a_file_of_sites(tmp_path):
    assert going_to(tmp_path, site="Cafe\u0301").stops[0].site == "Caf\u00e9"


@pytest.mark.parametrize(("dwell", "seconds"), [("90,5", 90.5), ("300 s", 300), ("1\xa0800", 1800)])
def test_a_stay_is_read_as_it_is_typed(tmp_path, dwell, seconds):
    assert going_to(tmp_path, dwell=dwell).stops[0].dwell_s == seconds


@pytest.mark.parametrize("dwell", ["1,800", "1.800"])
def test_half_an_hour_is_never_read_as_two_seconds(tmp_path, dwell):
    assert "dwell_s" in going_to(tmp_path, dwell=dwell).fault.detail


@pytest.mark.parametrize(
    ("ts", "due"), [("13/07/2024 10:00:00", "01/08/2024 10:00"), ("7/13/2024 10:00:00", "8/1/2024 10:00 AM")]
)
def test_a_due_date_is_in_the_order_of_the_tables_other_dates(tmp_path, ts, due):
    assert going_to(tmp_path, ts, due=due, timezone="UTC").stops[0].due_ms == (START + 19 * 86_400) * 1000


@pytest.mark.parametrize(("due", "option"), [("01/08/2024 10:00Z", "--date-order"), ("2024-08-01 10:00", "--timezone")])
def test_a_due_time_that_could_be_two_is_refused_with_its_option(tmp_path, due, option):
    with pytest.raises(BoundforError, match=f"due_ts.*{option}"):
        going_to(tmp_path, due=due)
