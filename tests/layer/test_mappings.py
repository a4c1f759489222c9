"""The layer shares an address space with the program, and unmaps only what is its own."""

from tests.support.harness import SYSTEM, case, record


def test_a_window_stays_mapped_while_its_pages_are_faulted_in():
    """Else it would be unmapped twice, and by the second time its address may be the program's."""
    facts = record(SYSTEM, case("mappings", "moving_on", 30), validate=False).facts
    assert facts["faults_ahead"] >= 30
    assert facts["unmapped_meanwhile"] == 0
