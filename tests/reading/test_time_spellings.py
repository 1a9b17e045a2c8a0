from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from liftwatch.edge_runtime.errors import InputError
from liftwatch.training.reading.table import read

MOMENTS = [datetime(2026, 3, 4, 9, 30, tzinfo=UTC), datetime(2026, 3, 14, 15, 0, tzinfo=UTC)]


def table(times):
    return "well\ttime\tamps\n" + "".join(f"A\t{time}\t{i}\n" for i, time in enumerate(times))


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S.0000000",
        "%Y-%m-%d %H:%M:%S,000",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M:%S %p",
        "%m/%d/%y %I:%M%p",
        "%d.%m.%Y %H:%M",
        "%d-%b-%y %H:%M:%S",
        "%d %B %Y %H:%M",
        "%b %d, %Y %I:%M %p",
        "%Y%m%d%H%M%S",
    ],
)
def test_spellings(read_text, form):
    frame = read_text(table(moment.strftime(form) for moment in MOMENTS)).frame
    assert frame["timestamp"].to_list() == MOMENTS


@pytest.mark.parametrize(
    "times",
    [
        [1772616600, 1773500400],
        [1772616600000, 1773500400000],
        [1772616600 * 10**9, 1773500400 * 10**9],
        [46085.395833, 46095.625],
        ["2026-03-04T15:00+05:30", "2026-03-14 10:00:00-0500"],
        ["2026-03-04 09:30", "3/14/2026 3:00 PM"],
    ],
)
def test_numbers_offsets_and_mixtures(read_text, times):
    assert read_text(table(times)).frame["timestamp"].to_list() == MOMENTS


def test_day_or_month_is_never_guessed(read_text):
    text = table(["03/04/2026", "03/05/2026"])
    with pytest.raises(InputError, match=r"'03/04/2026' .*--date-order dmy or --date-order mdy"):
        read_text(text)
    assert read_text(text, date_order="dmy").frame["timestamp"][0].month == 4
    assert read_text(text, date_order="mdy").frame["timestamp"][0].month == 3


def test_a_wrong_or_mixed_order_loses_no_rows(read_text):
    with pytest.raises(InputError, match="--date-order"):
        read_text(table(["03/04/2026", "03/14/2026"]), date_order="dmy")
    with pytest.raises(InputError, match="--date-order"):
        read_text(table(["03/04/2026", "03/14/2026", "03/15/2026", "16/03/2026"]))


def test_one_file_of_a_folder_settles_the_order_for_all(tmp_path):
    (tmp_path / "a.csv").write_text(table(["04/03/2026 09:30"]))
    (tmp_path / "b.csv").write_text(table(["14/03/2026 15:00"]))
    assert read(tmp_path, "scada").frame["timestamp"].to_list() == MOMENTS


def test_a_row_with_no_time_is_reported(read_text):
    found = read_text(table([*MOMENTS, "end of report"]))
    assert len(found.frame) == 2
    assert "no readable time (first in row 4; such as 'end of report')" in found.notes[-1]


@pytest.mark.parametrize("step", [20, 60, 7])
@pytest.mark.parametrize("newest_first", [False, True])
def test_the_repeated_autumn_hour_keeps_its_order(read_text, step, newest_first):
    start = datetime(2026, 11, 1, 4, tzinfo=UTC)
    moments = [start + timedelta(minutes=m) for m in range(0, 360, step)]
    rows = [
        f"{well},{moment.astimezone(ZoneInfo('America/Chicago')):%Y-%m-%d %H:%M},{i}\n"
        for i, moment in enumerate(moments)
        for well in "AB"
    ]
    text = "well,time,n\n" + "".join(reversed(rows) if newest_first else rows)
    frame = read_text(text, timezone="America/Chicago").frame
    assert frame["timestamp"].to_list() == moments * 2
    assert frame["n"].to_list() == list(range(len(moments))) * 2
    if step != 7:
        assert "same well and time" in read_text(text).notes[-1]


def test_an_offset_wins_over_the_zone_and_a_skipped_hour_is_refused(read_text):
    text = table(["2026-03-04 03:30", "2026-03-14T15:00Z"])
    assert read_text(text, timezone="America/Chicago").frame["timestamp"].to_list() == MOMENTS
    with pytest.raises(InputError, match=r"row 2: .* does not exist in America/Chicago"):
        read_text(table(["2026-03-08 02:30"]), timezone="America/Chicago")
