from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest

from ringfence_schemas.errors import InputError
from ringfence_services.files.problems import Problems, Screen
from ringfence_services.files.times import TimeReader

MOMENT = datetime(2027, 1, 13, 15, 4, 5, tzinfo=UTC)
SECONDS = int(MOMENT.timestamp())


def read(values, order=None):
    screen = Screen(np.arange(len(values)) + 2, Problems("log"))
    seconds = TimeReader(order).read(pa.array(values), screen)
    return [s if good else None for s, good in zip(seconds.tolist(), screen.good, strict=True)]


@pytest.mark.parametrize(
    "spelling",
    [
        *(SECONDS * 1000**power for power in range(4)),
        *(str(SECONDS * 1000**power) for power in range(4)),
        f"{SECONDS},0",
        MOMENT,
        "2027-01-13T15:04:05Z",
        "2027-01-13 15:04:05",
        " 2027-01-13T20:34:05.000000000+05:30",
        "2027-01-13T10:04:05-0500",
        "2027-01-13 15:04:05 UTC",
        "2027-01-13 16:04:05 +0100 CET",
        "2027-01-13T16:04:05+01:00[Europe/Paris]",
        "20270113T150405Z",
        "20270113150405",
        20270113150405,
        "2027/01/13 15:04:05",
        "13.01.2027 15:04:05",
        "13/01/2027 15:04:05",
        "1/13/27 3:04:05 PM",
        "Wed, 13 Jan 2027 15:04:05 GMT",
        "Wed Jan 13 2027 16:04:05 GMT+0100 (Central European Time)",
        "[13/Jan/2027:16:04:05 +0100]",
    ],
)
def test_spellings_of_one_instant(spelling):
    assert read([spelling]) == [SECONDS]
    if isinstance(spelling, str):
        assert read([spelling, "Total", None]) == [SECONDS, None, None]


@pytest.mark.parametrize(
    "spelling", ["", "15:04", "Jan 13", "2027-01-13 09:04:05 CST", "2027-02-30", "-5", "1e300"]
)
def test_what_names_no_one_instant_is_a_bad_row(spelling):
    assert read([spelling]) == [None]


def test_eight_digits_are_a_date_if_all_of_them_can_be():
    assert read([20270113]) == read(["2027-01-13"])
    assert read([20270113, 20270199]) == [20270113, 20270199]


def test_day_and_month_are_never_guessed():
    with pytest.raises(InputError, match=r"line 3: '01/02/2027'.*--date-order"):
        read(["01/01/2027", "01/02/2027"])
    february = read(["2027-02-01"])[0]
    assert read(["01/02/2027"], "dmy") == read(["02/01/2027"], "mdy") == [february]
    assert read(["01/02/2027", "13/02/2027", "02/14/2027"])[::2] == [february, None]
