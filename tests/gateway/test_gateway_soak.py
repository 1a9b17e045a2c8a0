"""A month of a hundred wells."""

import pytest

from tests.gateway import rig
from tests.gateway.rig import Gateway

DAY, STEP = 144, 600_000  # ten-minute rows


@pytest.mark.full
def test_memory_and_disk_are_flat_over_thirty_days(tmp_path, broker, ear):
    source, memory, disk = rig.rows("pcp", 6 * DAY, wells=1), [], []
    start = source[0].timestamp
    with Gateway(tmp_path, broker.url, "pcp").start(ear) as gateway:
        for day in range(30):
            for first in range(day * DAY, (day + 1) * DAY, 12):
                rows = [
                    source[n % len(source)].values | {"timestamp": start + n * STEP}
                    for n in range(first, first + 12)
                ]
                ear.send((f"wells/W{well}/telemetry", rows) for well in range(100))
            gateway.wait(lambda day=day: len(ear["diagnosis"]) >= 100 * (12 * day + 8))
            memory.append(gateway.mebibytes())
            disk.append(sum(file.stat().st_size for file in gateway.state.iterdir()) / 2**20)
        gateway.wait(lambda: ear.count("rows") == 30 * DAY * 100)
    for name, sizes in ("memory", memory), ("disk", disk):
        print(
            name,
            "MiB, most in each ten days:",
            [round(max(sizes[n : n + 10]), 1) for n in (0, 10, 20)],
        )
        assert max(sizes[20:]) < max(sizes[:15]) + 2
