"""A cycle model of one compute unit, fed by the emulator. It takes anyone's kernel; see docs/cycle-model.md.

result = record(code_object, "name", grid, block, args).profile()
result.whole.cycles, result.main_loop.steady.utilisation
print(summary(result), timeline(result))
"""

from subtile.cycles.figures import Phase, Profile
from subtile.cycles.run import Recording, record
from subtile.cycles.text import summary, timeline

__all__ = ["Phase", "Profile", "Recording", "record", "summary", "timeline"]
