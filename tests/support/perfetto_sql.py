"""Queries through Perfetto's own trace processor."""

import json
import subprocess
from pathlib import Path

TOOLS = Path(__file__).parents[1] / "tools"
_FAULTS = """
select name, value from stats
where value > 0 and (severity != 'info' or name in
    ('tokenizer_skipped_packets', 'track_event_tokenizer_errors'))
union all select 'unclosed slice', id from slice where dur < 0
"""


def query(trace, *statements):
    """One list of rows for each statement. Fails unless the trace imports cleanly."""
    command = ["node", TOOLS / "perfetto-query", trace, _FAULTS, *statements]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    faults, *results = map(json.loads, output.splitlines())
    assert faults == []
    return results
