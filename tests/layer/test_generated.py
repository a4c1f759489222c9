"""Seeded random programs, each compared with its own model of what ran."""

import pytest

from tests.support.faults import faulty
from tests.support.generated import check_against_model
from tests.support.harness import SYNC_VALIDATION

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    ("seed", "timing"), [(1, "commands"), (2, "auto"), (3, "batches"), (4, "shader"), (5, "auto")]
)
@pytest.mark.parametrize("gates", [False, True], ids=["early signals", "late signals"])
def test_a_generated_program_matches_its_model(routed, seed, timing, gates):
    stack_number = 2 * (routed.api > (1, 3)) + (routed.route == "host")
    how = faulty(queues=1) if seed % 2 == 0 and not routed.gpu else {"env": {}}
    if gates:
        # 1.4's synchronisation validation sees false hazards here and crashes, even untraced.
        how["env"] |= dict.fromkeys(SYNC_VALIDATION, "false")
    check_against_model(routed, seed + 10 * stack_number, timing, gates, **how)
